"""Values for columns, as --set and --at give them: price=100,110."""

from __future__ import annotations

import csv
import datetime as dt
import math
from collections.abc import Sequence
from typing import Any

from betahat.errors import RequestError, suggest
from betahat.model.model import Model
from betahat.sources import Field

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_WANTED = {"number": "numbers", "boolean": "true or false", "date": "dates such as 2025-03-04"}


def settings(option: str, texts: Sequence[str], model: Model) -> dict[str, list[Any]]:
    fields, found = model.design.bound.predictors.fields, dict[str, list[Any]]()
    for text in texts:
        # A column's name may hold an equals sign, and a level a comma.
        name = max((own for own in fields if text.startswith(f"{own}=")), key=len, default=None)
        if name is None and "=" not in text:
            raise RequestError(
                f"{option} takes COLUMN=VALUE, with commas between several values, not {text!r}."
            )
        if name is None:
            unknown = text.partition("=")[0]
            raise RequestError(f"The model reads no column {unknown!r}. {suggest(unknown, fields)}")
        written = text[len(name) + 1 :]
        whole = written in model.column_levels.get(name, ()) or "\n" in written or "\r" in written
        cells = [written] if whole else next(csv.reader([written], skipinitialspace=True)) or [""]
        found.setdefault(name, []).extend(_value(option, name, fields[name], cell) for cell in cells)
    return found


def _value(option: str, name: str, field: Field, cell: str) -> Any:
    try:
        if field.kind == "boolean":
            return _TRUTHS[cell.lower()]
        if field.kind == "date":
            return dt.date.fromisoformat(cell) if len(cell) <= 10 else dt.datetime.fromisoformat(cell)
        if field.kind == "text":
            return cell
        if math.isfinite(float(cell)):
            return int(cell) if cell.lstrip("-").isdecimal() else float(cell)
    except (KeyError, ValueError):
        pass
    raise RequestError(f"{option} {name}= takes {_WANTED[field.kind]}, not {cell!r}.")
