"""Building `Labels`: codes from keys, and one spelling for each value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.core import _kernels
from betahat.core.arrays import Codes, Indices
from betahat.core.arrow import Stretch
from betahat.core.codes import recode
from betahat.sources.source import Labels


def objects(values: Sequence[Any]) -> NDArray[np.object_]:
    """The values as they are, where `np.array` would turn a mixture into text or tuples into rows."""
    return np.fromiter(values, object, len(values))


def representatives(codes: Codes, count: int) -> Indices:
    """One row for each code."""
    rows = np.empty(count, np.int64)
    rows[codes] = np.arange(len(codes))
    return rows


def by_identity(cells: NDArray[Any]) -> tuple[Codes, NDArray[Any]]:
    """Codes, and a cell for each. Equal texts share one, so this leaves little for Python to compare."""
    codes = np.empty(len(cells), np.int32)
    return codes, cells[_kernels.number_cells(cells, codes)]


def all_texts(cells: NDArray[np.object_]) -> bool:
    """Then `by_identity` leaves nothing to compare."""
    return _kernels.types_in(cells) <= {str}


def through(codes: NDArray[Any], inner: Labels) -> Labels:
    """Labels for rows that point at the rows of `inner`. A code of -1 stays missing."""
    codes = np.ascontiguousarray(codes, np.int32)
    same = len(inner.codes) <= len(codes) and np.array_equal(inner.codes, np.arange(len(inner.codes)))
    return replace(inner, codes=codes if same else recode(codes, inner.codes))


def texts(rows: Stretch) -> Labels:
    """Labels for text or bytes in Arrow's memory."""
    codes, levels = rows.numbered()
    found = Labels(codes, objects(levels))
    return as_text(found) if levels and isinstance(levels[0], bytes) else found


def merged(values: Sequence[Any]) -> Labels:
    """Labels for hashable values: equal ones share a level, and None is missing."""
    distinct = dict.fromkeys(values)
    distinct.pop(None, None)
    if len(distinct) == len(values):
        return Labels(np.arange(len(values), dtype=np.int32), objects(values))
    code = dict(zip(distinct, range(len(distinct)), strict=True))
    code[None] = -1
    return Labels(np.fromiter(map(code.__getitem__, values), np.int32, len(values)), objects(list(distinct)))


def looked_up(indices: NDArray[Any], dictionary: Labels) -> Labels:
    """Labels for indices into a dictionary, which are -1 where missing."""
    return replace(through(indices, dictionary), loose=True)


def as_text(labels: Labels) -> Labels:
    """The same labels with every level spelled out."""
    labels = labels.tight()
    return through(labels.codes, merged(spell_all(labels.levels)))


def spell_all(levels: NDArray[Any]) -> list[str]:
    """Text is its own name."""
    found: list[Any] = levels.tolist()
    return found if levels.dtype == object and all_texts(levels) else list(map(spell, found))


def spell(level: object) -> str:
    """A level's name. A whole number has one name, whatever its type.

    >>> spell(2), spell(2.0), spell(2.5), spell(b"north")
    ('2', '2', '2.5', 'north')
    """
    if isinstance(level, float) and level.is_integer() and abs(level) < 1e16:
        return str(int(level))
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else str(level)
