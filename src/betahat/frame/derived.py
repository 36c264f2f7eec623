"""What a row takes from the whole data, beyond the columns of its source."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.design import Design
from betahat.columns.groups import Keys
from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import without_unused
from betahat.formula.tree import Expression
from betahat.frame.projection import Projection

Grouping: TypeAlias = tuple[Expression, ...]  # rows are in one group where all of these agree
# A value for each row of the data; or on Dask, a call that makes those of a chunk.
ByRow: TypeAlias = Floats | Callable[[Any], Floats]
_FEW_LEVELS = 64


class Reach(NamedTuple):
    """The levels that some rows reach, and the rows' codes among those."""

    places: slice | Indices
    codes: Codes
    size: int


class Groups(NamedTuple):
    """A code for each row, and each code's levels. Some codes may have no row."""

    codes: Codes
    keys: Keys

    @property
    def size(self) -> int:
        return len(self.keys[0])

    def narrowed(self) -> Reach:
        """For a table of sums that costs no more than the rows. Sorted rows reach few levels."""
        if self.size > _FEW_LEVELS:
            first, last = int(self.codes.view(np.uint32).min()), int(self.codes.max())
            if last + 1 - first > 2 * len(self.codes):
                codes, places = without_unused(self.codes, self.size)
                return Reach(places, codes, len(places))
            if self.size > 2 * (last + 1 - first) > 0:
                return Reach(slice(first, last + 1), self.codes - first, last + 1 - first)
        return Reach(slice(None), self.codes, self.size)


class EffectValues(NamedTuple):
    """What to subtract from each column in each level: as it is, or as the slope on a column of all
    the rows.
    """

    grouping: Grouping
    table: Floats
    by: ByRow | None = None


class Demeaning(NamedTuple):
    """The fixed effects that best fit each column and the response."""

    design: Design
    layers: Sequence[EffectValues] = ()


@dataclass(frozen=True)
class Derived:
    # The codes of all rows, for groupings that are read just once. A gap in the first leaves a row out.
    held: Mapping[Grouping, Groups] = field(default_factory=dict)
    # On Dask a row's level is looked up instead. These codes are of the keys, with -1 where no row is kept.
    listed: Mapping[Grouping, Groups] = field(default_factory=dict)
    leverage: Callable[[], ByRow] | None = None  # that the fixed effects give each row, were its weight one
    watched: BoundFormula | None = None  # with the columns that a covariance groups or orders by
    demeaning: Demeaning | None = None
    projection: Projection | None = None


NOTHING_DERIVED = Derived()
