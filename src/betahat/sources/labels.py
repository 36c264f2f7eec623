"""Building `Labels`: codes from keys, and one spelling for each value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Codes, Flags, Indices
from betahat.core.codes import factorise
from betahat.sources.base import Labels


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """The values as they are, where `np.array` would turn a mixture into text or tuples into rows."""
    return np.fromiter(values, object, len(values))


def representatives(codes: Codes, count: int) -> Indices:
    """One row for each code."""
    rows = np.empty(count, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def through(codes: NDArray[Any], inner: Labels) -> Labels:
    """Labels for rows that point at the rows of `inner`. A code of -1 stays missing."""
    if np.array_equal(inner.codes, np.arange(len(inner.codes))):
        return Labels(codes.astype(np.int32, copy=False), inner.levels)
    return Labels(np.append(inner.codes, np.int32(-1)).take(codes), inner.levels)


def without(codes: Codes, levels: NDArray[Any], missing: Flags) -> Labels:
    """Labels in which the flagged levels are missing values."""
    if not missing.any():
        return Labels(codes, levels)
    kept = np.where(missing, -1, np.cumsum(~missing) - 1).astype(np.int32)
    return through(codes, Labels(kept, levels[~missing]))


def merged(values: Sequence[Any]) -> Labels:
    """Labels for hashable values: equal ones share a level, and None is missing."""
    distinct = dict.fromkeys(values)
    distinct.pop(None, None)
    code = dict(zip(distinct, range(len(distinct)), strict=True))
    code[None] = -1
    return Labels(np.fromiter(map(code.__getitem__, values), np.int32, len(values)), objects(list(distinct)))


def looked_up(indices: NDArray[Any], dictionary: Labels) -> Labels:
    """Labels for indices into a dictionary (-1 where missing), with just the levels that they use."""
    codes, used = factorise(indices)
    entries = np.full(len(used), -1)
    entries[used >= 0] = dictionary.codes[used[used >= 0]]
    inner, distinct = factorise(entries)
    found = without(inner, distinct, distinct < 0)
    return through(codes, Labels(found.codes, dictionary.levels[found.levels]))


def as_text(labels: Labels) -> Labels:
    """The same labels with every level spelled out."""
    return through(labels.codes, merged([spell(level) for level in labels.levels.tolist()]))


def spell(level: object) -> str:
    """A level's name. A whole number has one name, whatever its type.

    >>> spell(2), spell(2.0), spell(2.5), spell(b"north")
    ('2', '2', '2.5', 'north')
    """
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e16:
        return str(int(level))
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else str(level)
