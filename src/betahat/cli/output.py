"""What the commands print: strict JSON, files and remarks. No text of the data can drive a terminal."""

from __future__ import annotations

import json
import math
import shutil
import sys
import warnings
from collections.abc import Callable, Iterable
from typing import Any, BinaryIO, TypeVar

from betahat.api.exporting import columns_of
from betahat.api.fit import Fit
from betahat.errors import BetahatWarning, counted, without_passwords
from betahat.present.export.sheet import Sheet
from betahat.present.page import Displayed, Page
from betahat.present.wording import in_command_words
from betahat.terminal import printable, printable_lines

Result = TypeVar("Result")


def page_text(shown: Displayed | Page) -> str:
    return (shown if isinstance(shown, Page) else shown._page()).reworded(in_command_words).text()


def records(frame: Any) -> list[dict[str, Any]]:
    return Sheet("", columns_of(frame)).rows


def remarks_of(job: Callable[[], Result]) -> tuple[Result, list[str]]:
    """With its warnings as notes, for a command that prints them beside the result."""
    with warnings.catch_warnings(record=True, action="always", category=BetahatWarning) as caught:
        result = job()
    return result, [in_command_words(str(own.message)) for own in caught if own.category is BetahatWarning]


def print_fit_notes(fit: Fit) -> list[str]:
    """What a summary would say, for a command that prints none."""
    dropped = [f"Dropped {counted(rows, 'row')}: {reason}." for reason, rows in fit.dropped.items()]
    for note in (notes := [*dropped, *_reworded(fit.notes)]):
        print_remark("Note", note)
    return notes


def print_remark(kind: str, text: object) -> None:
    print(f"{kind}: {printable_lines(without_passwords(in_command_words(str(text))))}", file=sys.stderr)


def print_file(file: BinaryIO) -> None:
    """Byte for byte, unless it goes to a terminal."""
    if not sys.stdout.isatty():
        shutil.copyfileobj(file, sys.stdout.buffer)
        return
    for line in file:
        print(printable(line.decode(errors="replace").removesuffix("\n")))


def print_json(value: object) -> None:
    """At full precision, with null for what is not a finite number."""
    print(json.dumps(_strict(value), indent=2, allow_nan=False, default=str))


def _strict(value: object) -> object:
    if isinstance(value, dict):
        return {key: _strict(_reworded(item) if key == "notes" else item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _reworded(notes: Iterable[str]) -> list[str]:
    return list(map(in_command_words, notes))
