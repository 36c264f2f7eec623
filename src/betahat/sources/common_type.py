"""One type for a column whose files or batches each declare their own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from betahat.sources.columns.from_polars import polars_field


def one_of_each_kind(dtypes: Iterable[pl.DataType]) -> list[pl.DataType]:
    """Numbers, durations, booleans, dates and text have no type in common."""
    fields = {dtype: polars_field(dtype) for dtype in dtypes}
    return list({(field.kind, field.duration): dtype for dtype, field in fields.items()}.values())


def common_type(dtypes: Sequence[Any]) -> pl.DataType:
    """One type for the values of several that are of one kind."""
    field = polars_field(dtypes[0])
    if all(isinstance(dtype, pl.Enum) for dtype in dtypes):
        return _joint_levels([dtype.categories.to_list() for dtype in dtypes])
    if field.kind == "text":
        return pl.String() if pl.String in dtypes else pl.Categorical()
    if field.kind == "date":
        return pl.Datetime("us")
    if field.duration:
        return pl.Duration("us")
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int128() if {pl.UInt64, pl.Int128} & {dtype.base_type() for dtype in dtypes} else pl.Int64()
    return pl.Float64()


def _joint_levels(orders: Sequence[list[str]]) -> pl.DataType:
    """The one order that several files' orders are parts of: the longest of them, or that of numbers."""
    candidates = [max(orders, key=len)]
    with suppress(ValueError):
        candidates.append(sorted(set[str]().union(*orders), key=float))
    for whole in candidates:
        if all(_is_subsequence(order, whole) for order in orders):
            return pl.Enum(whole)
    return pl.Categorical()


def _is_subsequence(part: Sequence[str], whole: Sequence[str]) -> bool:
    rest = iter(whole)
    return all(level in rest for level in part)
