"""How a column's cells are to be understood, and their values when they are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from betahat.sources.file_options import File
from betahat.sources.files.cell_types.written_dates import Dates, iso_moments
from betahat.sources.files.cell_types.written_numbers import (
    CODE,
    blank,
    decimals,
    plain_numbers,
    units,
    written_numbers,
)
from betahat.sources.files.cells import Cells, Plain
from betahat.sources.source import Kind
from betahat.sources.spelling import MISSING_VALUE, looks_like_number, numbers_among

_FULL_WIDTH = {chr(code + 0xFEE0): chr(code) for code in b"0123456789.,+-%$"}
_GLANCE_STEP = 64


@dataclass(frozen=True)
class ColumnFormat:
    """What is believed of a column, from its first rows or, if `final`, from all of them."""

    kind: Kind
    final: bool = False
    refusal: str | None = None  # why the column, taken as text, will do only as labels
    decimal: str = "."
    marks: str = ""  # those of "." and "," whose meaning is settled
    unit: str | None = None  # "%" or a currency
    levels: Literal["whole", "float", "text"] = "float"  # what numbers are as labels
    order: str | None = None  # of day, month and year
    plain: Plain | None = None
    notes: tuple[str, ...] = ()


class FormatMismatch(Exception):
    """A cell does not fit what was believed of its column."""


def tidied(cells: pl.Series, options: File) -> pl.Series:
    """Cells without the spaces and spreadsheet escapes round them, and null where they spell "missing"."""
    cells = cells.str.strip_chars()
    gaps = cells.str.to_lowercase().is_in(list(MISSING_VALUE)) | cells.is_in(list(options.missing_cells))
    if cells.str.contains("^['=]|[\uff04-\uff19]").any():
        cells = cells.str.replace(r"""^(?:'([-0-9.,]+)|="(.*)")$""", "${1}${2}").str.replace_many(_FULL_WIDTH)
    return blank(cells, gaps)


def without_sentinels(numbers: pl.Series, options: File) -> pl.Series:
    """Numbers, with null for those that `missing` names: -99 stands for -99.0 too."""
    for code in numbers_among(options.missing_cells):
        numbers = blank(numbers, numbers == code)
    return numbers


def _without_missing(text: pl.Series, options: File) -> pl.Series:
    return blank(text, text.is_in(list(options.missing_cells))) if options.missing_cells else text


def values(cells: Cells, form: ColumnFormat, options: File) -> pl.Series:
    """A column of numbers, booleans or dates, in that type."""
    if form.kind == "number":
        return without_sentinels(_numbers(cells, form, options), options)
    numbers = None if cells.numbers is None else without_sentinels(cells.numbers, options)
    text = _without_missing(Cells(cells.text, numbers).as_text(), options)
    if form.kind == "boolean":
        return _completed(_booleans(text), text, options, _booleans)
    return _completed(
        iso_moments(text), text, options, lambda rest: pl.Series(Dates(rest).moments(form.order))
    )


def levels(cells: Cells, form: ColumnFormat, options: File) -> pl.Series:
    """A column in the type that its labels have. Text is left as it stands."""
    if form.kind == "text":
        text = cells.as_text()
        if not form.final and _has_numbers(text.gather_every(_GLANCE_STEP)):
            raise FormatMismatch
        return text
    if form.levels == "text":
        return tidied(cells.as_text(), options)
    if form.kind != "number":
        return values(cells, form, options)
    if form.levels == "float":
        if not form.final and not _are_shortest(tidied(cells.as_text(), options), form.decimal):
            raise FormatMismatch
        return values(cells, form, options)
    text = cells.as_text()
    numbers = _completed(_integers(text), text, options, _integers)
    return without_sentinels(numbers, options)


def _are_shortest(cells: pl.Series, mark: str) -> bool:
    """Then different labels are different numbers, as 1.1 and 1.10 are not."""
    return not decimals(cells, mark)[1] and not cells.str.contains(CODE).any()


def _has_numbers(cells: pl.Series) -> bool:
    wordless = cells.filter(cells.str.contains("^[^A-Za-z]*[0-9][^A-Za-z]*$"))
    return any(map(looks_like_number, wordless.head(_GLANCE_STEP)))


def _booleans(cells: pl.Series) -> pl.Series:
    words = cells.str.to_lowercase()
    true = words == "true"
    return blank(true, ~true & (words != "false"))


def _integers(cells: pl.Series) -> pl.Series:
    numbers = cells.cast(pl.Int64, strict=False)
    return blank(numbers, cells.str.starts_with("0") & (cells != "0"))


def _numbers(cells: Cells, form: ColumnFormat, options: File) -> pl.Series:
    given = None if cells.numbers is None else cells.numbers.cast(pl.Float64)
    if cells.text is None:
        assert given is not None
        return given
    text = _without_missing(cells.text, options)
    quick = plain_numbers(text, form.decimal, form.marks)
    if form.unit == "%":
        _check_percentages(quick, options)
    numbers = _completed(quick, text, options, lambda rest: _written(rest, form, options))
    return numbers if given is None else given.zip_with(given.is_not_null(), numbers)


def _written(cells: pl.Series, form: ColumnFormat, options: File) -> pl.Series:
    numbers = plain_numbers(cells, form.decimal, form.marks)
    unit = pl.Series([None], dtype=pl.String)
    if numbers.has_nulls():
        if any(cells.str.contains(mark, literal=True).any() for mark in ".," if mark not in form.marks):
            raise FormatMismatch
        numbers = numbers.zip_with(numbers.is_not_null(), written_numbers(cells, form.decimal))
        unit = units(cells)
    if unit.drop_nulls().ne_missing(form.unit).any():
        raise FormatMismatch
    if form.unit == "%":
        _check_percentages(numbers.filter(unit.is_null()), options)
    return numbers


def _check_percentages(bare: pl.Series, options: File) -> None:
    if (without_sentinels(bare, options).fill_nan(0) != 0).any():
        raise FormatMismatch


def _completed(
    quick: pl.Series, text: pl.Series, options: File, parse: Callable[[pl.Series], pl.Series]
) -> pl.Series:
    """Fill in, by a slower way, the cells that a quick way left null."""
    if quick.null_count() == text.null_count():
        return quick
    rows = (quick.is_null() & text.is_not_null()).arg_true()
    rest = tidied(text.gather(rows), options)
    rows, rest = rows.filter(rest.is_not_null()), rest.drop_nulls()
    if not len(rest):
        return quick
    found = parse(rest)
    if found.has_nulls():
        raise FormatMismatch
    return quick.scatter(rows, found)
