"""`betahat columns`."""

import math
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import click

from betahat.cli.options import FILES, Reading, Showing, options_of
from betahat.cli.problems import command_line, tried
from betahat.errors import DataError, counted, listing, without_passwords
from betahat.formula.tokens import spelled
from betahat.present.export.sheet import Sheet
from betahat.present.numbers import moment, number
from betahat.present.page import Grid, Heading, Page, Part
from betahat.present.wording import in_command_words
from betahat.sources import Source, open_source, spell
from betahat.sources.file_options import first_offer
from betahat.sources.survey import MOST_DISTINCT, ColumnSurvey, survey
from betahat.terminal import printable

_KINDS = {"number": "number", "boolean": "yes/no", "date": "date", "text": "categories"}
_MOST_LEVELS, _MOST_TERMS = 20, 10  # in the formula to start from
_IDENTIFIER = re.compile(r"(?i)(.*[\W_])?(id|rownames)")
_NO_OUTCOME = re.compile(r"(?i)(.*[\W_])?(id|year|month|day|code|zip|no|rownames)")
_CODE = re.compile(
    r"(?i)(.*[\W_])?(block|batch|group|site|plot|rep|replicate|subject|treatment|variety|region|state|type"
    r"|category|code|zip)([\W_]?(no|nr|num|number))?"
)


@click.command(epilog=FILES)
@click.argument("file")
@options_of(Showing)
@options_of(Reading)
def columns(file: str, showing: Showing, reading: Reading) -> None:
    """Show what each column holds, and a formula to start from.

    \b
    Example:
      betahat columns survey.xlsx
    """
    showing.check(file)
    latest: list[tuple[Source, list[ColumnSurvey]]] = []

    def look(data: Any) -> bool:
        source = open_source(data)
        found = survey(source)
        latest[:] = [(source, found)]  # it is shown even if no option settles its problems
        if refused := next((own for own in found if first_offer(own.refusal)), None):
            raise DataError(refused.refusal)
        return True

    trial = tried(reading, file, look)
    if not latest or not any(own.field for own in latest[0][1]):
        raise trial.problems[-1] if trial.problems else DataError(_nothing_read(latest[0][1]))
    source, found = latest[0]
    problems = list(map(str, trial.problems))
    rows = [_row(own, problems) for own in found]
    doubts = [*map(_one_line, problems), *(doubt for row in rows for doubt in row["doubts"])]
    doubts = list(dict.fromkeys([*doubts, *(_one_line(note) for own in found for note in own.notes)]))
    formula, size = _formula(found), max(own.rows for own in found)
    command = formula and without_passwords(command_line(["fit", file, formula, *_typed(trial.reading)]))
    page = _page(f"{source.origin}: {counted(size, 'row')}, {counted(len(rows), 'column')}", rows, doubts)
    text = page.text()
    if trial.options:
        text += (
            "\n\nThe table is as the first choice of each doubt would have it, and so is the command below."
        )
    if command:
        text += f"\n\nTo start from, with what is to be explained before the ~:\n  {printable(command)}"
    record = {"rows": size, "columns": rows, "doubts": doubts, "formula": formula, "command": command}
    table = {name: [row[name] for row in rows] for name in ("name", "kind", "missing", "distinct", "values")}
    showing.show(text, record, lambda: [Sheet("Columns", table, doubts)], source.files)


def _nothing_read(found: Sequence[ColumnSurvey]) -> str:
    return found[0].refusal if found else "The data has no columns. Check the step that wrote it."


def _one_line(message: str) -> str:
    return in_command_words(message).replace("\n", " ")


def _typed(reading: Reading) -> list[str]:
    words = []
    for own in fields(reading):
        given = getattr(reading, own.name)
        for value in given if isinstance(given, tuple) else [given]:
            if value is not None and value is not False:
                words += [f"--{own.name}"] if value is True else [f"--{own.name}", str(value)]
    return words


def _row(column: ColumnSurvey, problems: Sequence[str]) -> dict[str, Any]:
    field, counts = column.field, column.counts
    own = [problem for problem in problems if problem.startswith(f"Column {column.name!r}")]
    ends = [_end(column, value) for value in (column.low, column.high)]
    levels = None
    if column.is_text and counts is not None:
        levels = [level for level, _ in counts.most_common()]
    shown = [end if isinstance(end, str) else _short(end) for end in ends if end is not None]
    return {
        "name": column.name,
        "kind": "unreadable" if field is None else "days" if field.duration else _KINDS[field.kind],
        "missing": column.missing if field else None,
        "distinct": len(counts) if field and counts is not None else None,
        "low": ends[0],
        "high": ends[1],
        "levels": levels,
        "values": listing((str(level)[:20] for level in levels), 4) if levels else " to ".join(shown),
        "doubts": list(dict.fromkeys(map(_one_line, [*own, *column.doubts()]))),
    }


def _short(value: float) -> str:
    return spell(value) if len(spell(value)) < 12 else number(value)


def _end(column: ColumnSurvey, value: float) -> float | str | None:
    if math.isnan(value):
        return None
    if column.field and column.field.kind == "date" and (when := moment(value // 1)):
        return str(when.date())
    return value


def _page(title: str, rows: Sequence[dict[str, Any]], doubts: Sequence[str]) -> Page:
    def counts(row: dict[str, Any]) -> list[str]:
        if row["missing"] is None:
            return ["", ""]
        return [
            f"{row['missing']:,}",
            f"{row['distinct']:,}" if row["distinct"] is not None else f">{MOST_DISTINCT:,}",
        ]

    cells = [[spelled(row["name"]), row["kind"], row["values"], *counts(row)] for row in rows]
    parts: list[Part] = [Heading(title), Grid(["column", "kind", "values", "missing", "distinct"], cells, 3)]
    return Page(parts).with_notes(doubts, "Doubts")


def _is_code(column: ColumnSurvey) -> bool:
    """Whole numbers that stand for categories: by their name, or 1, 2, 3 and so on, each equally often."""
    counts = column.counts
    if not (column.field and column.field.kind == "number" and column.whole and counts and len(counts) > 2):
        return False
    numbered = column.low in (0, 1) and column.high - column.low + 1 == len(counts)
    balanced = len(set(counts.values())) == 1 and len(counts) <= min(_MOST_LEVELS, column.rows // 2)
    return bool(_CODE.fullmatch(column.name)) or (numbered and balanced)


def _formula(found: Sequence[ColumnSurvey]) -> str | None:
    """The last column if it is a measurement, or else the first that is, on those that cost few rows."""
    sound = [own for own in found if not any(own.doubts()) and 5 * own.missing <= own.rows]
    numbers = [own for own in sound if own.field and own.field.kind == "number"]
    if not numbers:
        return None
    named = [own for own in numbers if not (_NO_OUTCOME.fullmatch(own.name) or _is_code(own))] or numbers
    measured = [own for own in named if own.counts is None or len(own.counts) > 10] or named
    response = measured[-1] if measured[-1] is found[-1] else measured[0]
    most = min(_MOST_LEVELS, response.rows // 3)
    terms = [
        f"C({spelled(own.name)})" if _is_code(own) else spelled(own.name)
        for own in sound
        if own is not response and not _IDENTIFIER.fullmatch(own.name)
        if not (own.is_text or _is_code(own)) or (own.counts is not None and len(own.counts) <= most)
    ]
    return f"{spelled(response.name)} ~ {' + '.join(terms[: min(_MOST_TERMS, response.rows // 3)]) or 1}"
