"""A table's cells as the numbers among which totals are looked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import polars as pl

from betahat.core.arrays import Floats, Indices
from betahat.sources.file_options import File
from betahat.sources.files.cell_types.cell_counts import CellCounts
from betahat.sources.files.cell_types.infer_format import shown_sign
from betahat.sources.files.cell_types.written_numbers import plain_numbers, written_numbers
from betahat.sources.files.cells import Cells, Excerpt
from betahat.sources.files.header_footer import MEAN_WORDS, SUM_WORDS
from betahat.sources.files.totals.evidence import END_ROWS, Numbers, zero_filled
from betahat.sources.spelling import looks_like_number, numbers_among

SHORT_RUN = 200  # the sum of fewer rows may not stand out from its neighbours
_STEMS = "(?i-u)total|sum|mean|average"  # a quicker search than for whole words
_MOST_COLUMNS = 64
_JUDGED_ROWS = 500
_HELD_CELLS = 1 << 21


def decimal_marks(first: Excerpt, options: File, separator: str | None) -> dict[str, str]:
    """The decimal mark of each column of numbers, and "" for the first few of text, which may name a row."""
    numeric: list[str] = []
    labels, commas = [], False
    for name, cells in first.cells.items():
        if len(numeric) == _MOST_COLUMNS:
            break
        written = list(filter(None, cells.take(slice(64)).as_text().to_list()))
        if 3 * sum(map(looks_like_number, written[:9])) > len(written[:9]):
            numeric.append(name)
            commas = commas or "," in "".join(written)
        else:
            labels.append(name)
    if not numeric:
        return {}
    marks: dict[str, str] = dict.fromkeys(numeric, options.decimal or ".")
    if not options.decimal and (commas or separator == ";"):
        marks = _shown_marks(first.take(slice(_JUDGED_ROWS)), numeric, options, separator)
    return marks | dict.fromkeys(labels[:3], "")


def _shown_marks(head: Excerpt, names: Sequence[str], options: File, separator: str | None) -> dict[str, str]:
    """As in reading: a column's own cells decide, then the other columns, then the separator."""
    shown = {name: _shown_mark(head, name, options) for name in names}
    others = set(shown.values()) - {"", separator}
    usual = "," if separator == ";" else "."
    if len(others) == 1:
        usual = others.pop()
    return {name: mark or usual for name, mark in shown.items()}


def _shown_mark(head: Excerpt, name: str, options: File) -> str:
    text = head.cells[name].text
    if text is None or not text.str.contains("[.,]").any():
        return ""
    counts = CellCounts(options)
    counts.add(head.cells[name], head.places)
    sign = shown_sign(counts)
    return sign if sign in (".", ",") else ""


def numbers_of(excerpt: Excerpt, marks: Mapping[str, str]) -> Numbers:
    """Some rows, each on its own."""
    values = np.column_stack([_values(excerpt.cells[name], mark) for name, mark in marks.items() if mark])
    rows, count = np.asarray(excerpt.places.rows), len(values)
    # The columns of labels go end to end, since each call to polars has a fixed cost.
    columns = [excerpt.cells[name].as_text() for name, mark in marks.items() if not mark]
    says_sum, says_mean = np.zeros((2, count), bool)
    if not columns:
        return Numbers(values, rows, says_sum, says_mean, np.empty((count, 0), np.int64))
    labels = pl.concat(columns)
    if (has_stem := labels.str.contains(_STEMS)).any():
        found = has_stem.arg_true().to_numpy()
        for flags, words in ((says_sum, SUM_WORDS), (says_mean, MEAN_WORDS)):
            flags[found[labels[found].str.contains(rf"(?i)\b(?:{words})\b").to_numpy()] % count] = True
    tags = np.concatenate(_tags(labels)).reshape(2 * len(columns), count).T
    return Numbers(values, rows, says_sum, says_mean, tags)


def _tags(text: pl.Series) -> list[Indices]:
    """The same number for labels with the same first word, and another for those with the same last."""
    if not text.str.contains(" ", literal=True).any():
        whole = text.hash().to_numpy().view(np.int64)
        return [whole, whole]
    words = text.str.split(" ").list
    return [word.hash().to_numpy().view(np.int64) for word in (words.first(), words.last())]


def readings(
    table: Numbers, skipped: Numbers | None, marks: Mapping[str, str], options: File
) -> list[Numbers]:
    """The table as its author may have added it up: with or without the skipped rows, and the codes."""
    tables = [table]
    if skipped is not None:
        joined = _joined([table, skipped])
        tables.append(joined.take(joined.rows.argsort()))
    codes = [numbers_among(options.meanings.missing_in(name)) for name, mark in marks.items() if mark]
    for own in tuple(tables) if any(codes) else ():
        coded = np.column_stack([np.isin(*pair) for pair in zip(own.values.T, codes, strict=True)])
        if coded.any():
            tables.append(own._replace(values=np.where(coded, np.nan, own.values)))
    return tables


def all_numbers(excerpts: Iterable[Excerpt], marks: Mapping[str, str]) -> tuple[Numbers, bool]:
    """A whole table, and whether each row stands on its own. Past a size, most are added up in runs."""
    parts: list[Numbers] = []
    cells, whole = 0, True
    for excerpt in excerpts:
        if cells > _HELD_CELLS:
            parts[-1], whole = _added_up(parts[-1]) if len(parts) > 1 else parts[-1], False
        parts.append(numbers_of(excerpt, marks))
        cells += parts[-1].values.size
    return _joined(parts), whole


def _joined(parts: Sequence[Numbers]) -> Numbers:
    return Numbers(*map(np.concatenate, zip(*parts, strict=True)))


def _added_up(part: Numbers) -> Numbers:
    """One row for each run between the rows that stand out."""
    values = zero_filled(part.values)
    usual = np.quantile(np.abs(values), 0.99, axis=0)
    alone = ((np.abs(values) > 10 * usual) & (usual > 0)).any(axis=1)
    alone[0] = alone[-END_ROWS:] = True
    starts = np.flatnonzero(alone | np.roll(alone, 1))
    sums = np.where(alone[starts, None], part.values[starts], np.add.reduceat(values, starts))
    return part.take(starts)._replace(values=sums)


def _values(cells: Cells, mark: str) -> Floats:
    numbers = cells.numbers
    if (text := cells.text) is not None:
        written = plain_numbers(text, mark, mark)
        if (
            written.null_count() > text.null_count()
            and text.filter(written.is_null()).str.contains("[0-9]").any()
        ):
            written = written.fill_null(written_numbers(text.str.strip_chars(), mark))
        numbers = written if numbers is None else numbers.fill_null(written)
    assert numbers is not None
    return numbers.to_numpy()
