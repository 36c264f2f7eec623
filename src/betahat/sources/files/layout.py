"""Where the table lies among a sheet's rows: below any titles, and above any notes."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

import numpy as np
import polars as pl

from betahat.errors import DataError
from betahat.sources.file import File, option
from betahat.sources.files.numbers import written_numbers
from betahat.sources.mixtures import quoted
from betahat.sources.spelling import MISSING_VALUE, looks_like_number

SAMPLE_ROWS = 200
_MOST_TITLES = 30
_TOTAL = "(grand |sub)?totals?|sum|summe|gesamt"
_SUMMARY = f"{_TOTAL}|mean|average"
_STATISTIC = rf"{_SUMMARY}|median|min(imum)?|max(imum)?|count|n|sd|se|st(d|andard)?\.? ?(dev(iation|\.)?)?"


class Row(NamedTuple):
    """A row that holds something, and its number as a spreadsheet shows it."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


def find_header(rows: Sequence[Row], options: File, title: str) -> Row:
    """The row of column names among a table's first rows. Without one, columns are numbered."""
    if not rows:
        raise DataError(f"{title} is empty. Check the step that wrote it.")
    if options.header == 0:
        return Row(0, [f"column_{position + 1}" for position in range(len(rows[0].cells))])
    if options.header is None:
        header = _likely_header(rows)
    elif not (header := next((row for row in rows if row.number == options.header), Row(0, []))).cells:
        raise DataError(f"{title} has nothing in row {options.header:,}. Give header the row with the names.")
    names = [unicodedata.normalize("NFC", " ".join(re.split(r"\s*[\r\n]\s*", cell))) for cell in header.cells]
    return Row(header.number, [re.sub(r"^# +(?=\w)", "", names[0]), *names[1:]])  # as numpy.savetxt writes it


def header_advice(header: Row, options: File) -> str:
    """What to tell a user who misses a column, if the header was a guess that could be wrong."""
    if options.header is not None or (header.number == 1 and not any(map(_is_value, header.filled))):
        return ""
    return (
        f"The column names were read from row {header.number:,}. If they stand in another, give its number, "
        f"as in {option('header', header.number + 1)}, or 0 if there are none."
    )


def _likely_header(rows: Sequence[Row]) -> Row:
    typical = median_high(len(row.filled) for row in rows[len(rows) // 2 :])
    # The first cell of a header is often empty, above the names of the rows.
    wide = (at for at, row in enumerate(rows) if 2 * (len(row.filled) + _has_corner(row)) > typical)
    start = next(wide)
    header = rows[start]
    for above, row in zip(rows[start:], rows[start + 1 : start + _MOST_TITLES], strict=False):
        if any(map(_is_value, row.filled)):
            if len(row.filled) >= max(typical, 3) and not row.cells[0].startswith("#"):
                break
        elif _replaces(row, header, after_gap=row.number > above.number + 1):
            header = row
    return header


def _has_corner(row: Row) -> bool:
    return len(row.cells) == 2 and not row.cells[0]


def _replaces(row: Row, header: Row, after_gap: bool) -> bool:
    """Whether a row of words is a better header than the one above it."""
    if len(set(row.filled)) > len(set(header.filled)) + (not header.cells[0] and bool(row.cells[0])):
        return True
    if header.cells[0].startswith("# "):
        return len(row.filled) > 1 or len(header.filled) == 1
    # "Source,Survey" above a gap. A second table under the same names is no reason to skip the first.
    return (
        after_gap
        and len(header.filled) <= min(2, len(row.filled))
        and not set(row.filled) & set(header.filled)
    )


def _is_value(cell: str) -> bool:
    word = cell.lower()
    return word in MISSING_VALUE or word in ("true", "false") or looks_like_number(cell) or _is_date(cell)


def _is_date(cell: str) -> bool:
    return re.match(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]", cell) is not None


def count_footer(rows: Sequence[Row], options: File, title: str) -> int:
    """How many of a table's last rows are not data."""
    if options.footer is not None:
        if options.footer > len(rows):
            raise DataError(f"{title} does not end with {options.footer:,} rows to leave out. Lower footer.")
        return options.footer
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        if not _is_remark(rows[at]):
            break
        if rows[at].number > rows[at - 1].number + 1 and len(rows[at - 1].filled) > 1:
            end = at  # lone sentences below a gap are footnotes
    _refuse_summaries(rows[:end], len(rows), title)
    return len(rows) - end


def _refuse_summaries(rows: Sequence[Row], with_footnotes: int, title: str) -> None:
    """Look among the statistics and remarks that end a table for a total or a mean."""
    start = len(rows)
    while start > 1 and (_statistic(rows[start - 1]) or _is_remark(rows[start - 1])):
        start -= 1
    seen = Counter(cell for row in rows for cell in row.filled) if start < len(rows) else Counter[str]()
    wordy = [at for at in range(start, len(rows)) if seen[_wordy_label(rows[at])] == 1]
    plain = [word for row in rows[start:] if (word := _label(row, _SUMMARY))]
    unprecedented = any(not any(word in row.cells for row in rows[:start]) for word in plain)
    if unprecedented or _add_up(rows, start, wordy):
        first = next(at for at in range(start, len(rows)) if _label(rows[at], _STATISTIC) or at in wordy)
        raise DataError(
            f"{title} has {quoted(_statistic(rows[first]))} in row {rows[first].number:,}, which looks like "
            f"a summary of the rows above.\nPass {option('footer', with_footnotes - first)} to end the table "
            "above it, or 0 to keep it as data."
        )


def _first_word(row: Row) -> str:
    return next((cell for cell in row.filled if not _is_value(cell)), "")


def _statistic(row: Row) -> str:
    return _label(row, _STATISTIC) or _wordy_label(row)


def _label(row: Row, pattern: str) -> str:
    """The row's first cell, if it fits. After numbers only a total counts: "Average" may be a rating."""
    word = _first_word(row)
    pattern = pattern if word == row.filled[0] else _TOTAL
    return word if re.fullmatch(rf"({pattern})\s*:?", word, re.IGNORECASE) else ""


def _wordy_label(row: Row) -> str:
    """A label such as "Total sales", which could also be a firm's name."""
    word = _first_word(row)
    found = re.search(rf"^({_SUMMARY})\s+\S|\S\s+({_SUMMARY})\s*:?$", word, re.IGNORECASE)
    return word if found and len(row.filled) > 1 else ""


def _add_up(rows: Sequence[Row], start: int, candidates: Sequence[int]) -> bool:
    """Whether a candidate row holds the sum or the mean of a column's values before `start`.

    Of a long table only the end is at hand. There a value beyond all the others may be the sum.
    """
    if not candidates:
        return False
    width, long = max(len(rows[at].cells) for at in candidates), rows[-1].number > SAMPLE_ROWS
    cells = pl.Series([cell for row in rows for cell in [*row.cells, *[""] * width][:width]])
    for decimal in ".,":
        for column in written_numbers(cells, decimal).to_numpy().reshape(-1, width).T:
            own, above = column[candidates], column[:start][np.isfinite(column[:start])]
            if len(np.unique(above)) < 3:  # counts of ones and zeros agree by chance
                continue
            with np.errstate(all="ignore"):
                near = np.isclose(own[:, None], [above.sum(), above.mean()], rtol=1e-3, atol=0)
            if near.any() or (long and ((own < above.min()) | (own > above.max())).any()):
                return True
    return False


def _is_remark(row: Row) -> bool:
    return len(row.filled) == 1 and not _is_value(row.filled[0])
