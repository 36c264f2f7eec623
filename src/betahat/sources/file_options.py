"""A file, and what its user says about how to read it."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Integral
from typing import Any, Literal, TypeAlias

from betahat.errors import RequestError, listing
from betahat.sources.source import Meanings

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_CHOICES = {
    "decimal": (".", ","),
    "dates": ("dmy", "mdy", "ymd"),
    "ragged": ("pad", "drop"),
    "case": ("fold", "keep"),
    "totals": ("keep",),
}
_Cells: TypeAlias = str | float | Sequence[str | float]


@dataclass(frozen=True)
class File:
    """One or more files, with the options that settle what their contents leave open.

    path: a file, folder or glob, a list of those, or "-" for standard input.
    sheet: a workbook's sheet, by name or by number from 1.
    separator: the character between cells; "tab" and "space" are understood.
    decimal: the decimal mark, "." or ",".
    encoding: the text encoding, by any name that Python knows.
    missing: a value, or several, that also mean "missing"; {"age": 99} holds for one column.
    keep: a usual spelling or code of missing, or several, that are real here, as "NA" is for Namibia.
    case: "fold" joins labels that differ only in case, spacing or a closing full stop; "keep" does not.
    dates: the order of dates such as 03/04/2025: "dmy", "mdy" or "ymd".
    header: the row with the column names, counted from 1; 0 if there is none.
    footer: how many filled rows at the end are not data.
    skip: rows to leave out, numbered as a spreadsheet shows them.
    table: which of several tables, one below the other, to read, from 1; or a database's, by name.
    query: the rows to read from an SQLite or DuckDB file, in SQL.
    totals: "keep" reads as data a row that is the sum of others.
    ragged: "pad" fills short rows with missing values; "drop" makes all of a short or long row missing.
    codes: read Stata's and SPSS's labelled values as their numbers, and not as categories.

    >>> File("survey.csv", separator=";", decimal=",", missing=["?", -99]).missing
    ('?', '-99')
    """

    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
    _: KW_ONLY
    sheet: str | int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    missing: _Cells | Mapping[str, _Cells] | None = None
    keep: _Cells | None = None
    case: Literal["fold", "keep"] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    header: int | None = None
    footer: int | None = None
    skip: int | Sequence[int] | None = None
    table: int | str | None = None
    query: str | None = None
    totals: Literal["keep"] | None = None
    ragged: Literal["pad", "drop"] | None = None
    codes: bool = False

    def __post_init__(self) -> None:
        if not self.paths or not all(isinstance(path, str | os.PathLike) for path in self.paths):
            raise RequestError(f"path must be a path or a list of paths, not {self.path!r}.")
        for name in ("missing", "keep"):
            object.__setattr__(self, name, _spellings(name, getattr(self, name)) or None)
        if both := set(self.missing_cells) & set(self.kept_cells):
            raise RequestError(f"{min(both)!r} is in both missing and keep. Take it out of one.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                allowed = listing(map(repr, choices)).replace(" and ", " or ")
                raise RequestError(f"{name} must be {allowed}, not {getattr(self, name)!r}.")
        for name, least in (("header", 0), ("footer", 0), ("table", 1)):
            count = getattr(self, name)
            named = name == "table" and isinstance(count, str)
            if count is not None and not named and (type(count) is not int or count < least):
                raise RequestError(f"{name} must be a whole number, {least} or more, not {count!r}.")
        if not all(isinstance(row, Integral) and int(row) > 0 for row in self.skipped_rows):
            raise RequestError(f"skip must be a list of row numbers, counted from 1, not {self.skip!r}.")
        object.__setattr__(self, "skip", self.skipped_rows or None)
        if self.header in self.skipped_rows:
            raise RequestError(f"Row {self.header} is both the header and in skip. Take it out of one.")
        if self.sheet is not None and type(self.sheet) not in (str, int):
            raise RequestError(f"sheet must be a sheet's name or its number from 1, not {self.sheet!r}.")
        if not isinstance(self.codes, bool):
            raise RequestError(f"codes must be True or False, not {self.codes!r}.")
        if self.separator is not None:
            object.__setattr__(self, "separator", _separator(self.separator))
        if self.encoding is not None:
            _check_encoding(self.encoding)

    @property
    def paths(self) -> list[Any]:
        """The paths, whether one or several were given."""
        return list(self.path) if isinstance(self.path, list | tuple) else [self.path]

    @property
    def missing_cells(self) -> tuple[str, ...]:
        """The spellings that `missing` adds."""
        return _spellings("missing", self.missing)

    @property
    def kept_cells(self) -> tuple[str, ...]:
        """The spellings that `keep` protects."""
        return _spellings("keep", self.keep)

    @property
    def skipped_rows(self) -> tuple[Any, ...]:
        """The rows that `skip` names."""
        return _several(self.skip)

    @property
    def meanings(self) -> Meanings:
        """The options that a model remembers."""
        return Meanings(self.missing_cells, self.kept_cells, self.case)

    @property
    def table_number(self) -> int | None:
        """Which of a sheet's or a text's tables to read. Only a database's have names."""
        if isinstance(self.table, str):
            raise RequestError(f"table must be a number from 1, not {self.table!r}: this is not a database.")
        return self.table

    def given(self) -> list[str]:
        # The names of the options that were set.
        return [
            option.name for option in fields(self)[1:] if getattr(self, option.name) is not option.default
        ]


def remembering(file: File, remembered: Meanings) -> File:
    """With what a model remembers, where the file's own options say nothing else."""
    joint = remembered.union(file.meanings)
    return replace(file, missing=joint.missing, keep=joint.keep, case=joint.case)


def for_column(file: File, name: str) -> File:
    """With the `missing` cells that hold in one column."""
    return replace(file, missing=file.meanings.missing_in(name), keep=None) if file.missing else file


def option(name: str, value: str | int | Sequence[str] | Sequence[int]) -> str:
    """An option as a message offers it, for Python and for the command line.

    >>> option("missing", "?")
    'missing="?" in bh.File (--missing "?" on the command line)'
    """
    values = _several(value)
    each = [f'"{own}"' if isinstance(own, str) else str(own) for own in values]
    written = f"[{', '.join(each)}]" if len(each) > 1 or name == "skip" else each[0]
    typed = ("," if name == "skip" else f" --{name} ").join(each)
    return f"{name}={written} in bh.File (--{name} {typed} on the command line)"


def first_offer(message: str) -> tuple[str, list[str]] | None:
    """The first `option` in a message: its name, and its values as the command takes them.

    >>> first_offer(f"Pass {option('missing', ['?', 'not known'])}.")
    ('missing', ['?', 'not known'])
    """
    if not (found := re.search(r" in bh\.File \(--(\w+) (.*?) on the command line\)", message)):
        return None
    if found[1] not in {own.name for own in fields(File)[1:]}:
        return None
    return found[1], [own.removeprefix('"').removesuffix('"') for own in found[2].split(f" --{found[1]} ")]


def _several(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, list | tuple | set | frozenset | range) else (given,)


def _spellings(name: str, given: Any) -> tuple[str, ...]:
    """A value that holds for one column is spelled "column=value"."""
    if isinstance(given, Mapping):
        return tuple(f"{column}={cell}" for column, own in given.items() for cell in _spellings(name, own))
    values = _several(given)
    if not all(isinstance(value, str | int | float) for value in values):
        raise RequestError(f"{name} must be a value or a list of values, not {given!r}.")
    return tuple(str(value).strip() for value in values)


def _separator(given: object) -> str:
    separator = _SEPARATOR_NAMES.get(given, given) if isinstance(given, str) else ""
    if len(separator) != 1 or not separator.isascii() or separator.isalnum() or separator in '"\r\n':
        raise RequestError(
            f'separator must be one mark such as "," or ";", or "tab" or "space", not {given!r}.'
        )
    return separator


def _check_encoding(encoding: Any) -> None:
    try:
        "".encode(codecs.lookup(encoding).name)
    except (LookupError, TypeError, ValueError):
        raise RequestError(
            f'{encoding!r} is not a text encoding. Use a name such as "utf-8", "cp1252" or "utf-16".'
        ) from None
