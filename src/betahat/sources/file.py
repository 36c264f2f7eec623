"""A file, and what its user says about how to read it."""

from __future__ import annotations

import codecs
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import Any, Literal

from betahat.errors import RequestError, listing

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_CHOICES = {"decimal": (".", ","), "dates": ("dmy", "mdy", "ymd"), "ragged": ("pad", "drop")}


@dataclass(frozen=True)
class File:
    """One or more files, with the options that settle what their contents leave open.

    path: a file, folder or glob, a list of those, or "-" for standard input.
    sheet: a workbook's sheet, by name or by number from 1.
    separator: the character between cells; "tab" and "space" are understood.
    decimal: the decimal mark, "." or ",".
    encoding: the text encoding, by any name that Python knows.
    missing: a value, or several, that also mean "missing".
    keep: a usual spelling of missing, or several, that are real text here, as "NA" is for Namibia.
    dates: the order of dates such as 03/04/2025: "dmy", "mdy" or "ymd".
    header: the row with the column names, counted from 1; 0 if there is none.
    footer: how many filled rows at the end are not data.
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
    missing: str | float | Sequence[str | float] | None = None
    keep: str | Sequence[str] | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    header: int | None = None
    footer: int | None = None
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
        for name in ("header", "footer"):
            if (count := getattr(self, name)) is not None and (type(count) is not int or count < 0):
                raise RequestError(f"{name} must be a whole number, 0 or more, not {count!r}.")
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

    def given(self) -> list[str]:
        """The names of the options that were set."""
        return [
            option.name for option in fields(self)[1:] if getattr(self, option.name) is not option.default
        ]


def option(name: str, value: str | int) -> str:
    """An option as a message offers it, for Python and for the command line.

    >>> option("missing", "?")
    'missing="?" in bh.File (--missing "?" on the command line)'
    """
    written = f'"{value}"' if isinstance(value, str) else value
    return f"{name}={written} in bh.File (--{name} {written} on the command line)"


def _spellings(name: str, given: Any) -> tuple[str, ...]:
    values = () if given is None else given if isinstance(given, list | tuple | set | frozenset) else [given]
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
