"""Rows as CSV, in which text cannot become a spreadsheet formula."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from betahat.naming import unused_name
from betahat.sources import Labels, spell

# With the full-width forms of those signs.
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?")


def defused(text: str) -> str:
    """With an apostrophe before whatever a spreadsheet would run.

    >>> defused("=1+1"), defused("-2.5"), defused("north")
    ("'=1+1", '-2.5', 'north')
    """
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def write_rows(file: BinaryIO, columns: Mapping[str, NDArray[Any] | Labels], *, header: bool) -> None:
    """Numbers keep their full precision, and a missing value is an empty cell."""
    import polars as pl

    def series(name: str, values: NDArray[Any] | Labels) -> pl.Series:
        if not isinstance(values, Labels):
            return pl.Series(name, values.tolist() if values.dtype == object else values, nan_to_null=True)
        names = [*(defused(spell(level)) for level in values.levels.tolist()), None]
        return pl.Series(name, names, pl.String).gather(
            np.where(values.codes < 0, len(names) - 1, values.codes)
        )

    named: dict[str, pl.Series] = {}
    for name, values in columns.items():
        name = unused_name(defused(name), named)
        named[name] = series(name, values)
    pl.DataFrame(named).write_csv(file, include_header=header)
