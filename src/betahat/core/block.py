"""A block of rows as the kernels read it, and the row-wise sums that they can form from it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from betahat.caching import altered
from betahat.core import _kernels
from betahat.core.arrays import Codes, Doubled, Flags, Floats, Indices
from betahat.core.arrow import Stored, Stretch
from betahat.core.codes import level_table, whole_quads
from betahat.core.doubled import Sparse, doubled

CONSTANT: Hashable = ()  # the key of raw column 0

# An empty array turns an output of the kernel off.
_NO_VALUES, _NO_SQUARES = np.empty((0, 0, 0)), np.empty(0)


# A column: the product of these inputs, carried to double-double. The constant has none.
Product: TypeAlias = tuple[int, ...]


class Slot(NamedTuple):
    """A product split into one raw column per cell of a factor. Those columns are never built."""

    factor: int
    product: int


class Layer(NamedTuple):
    """A `level_table` of what to take from each dense column after the constant."""

    codes: Codes
    table: Floats
    by: int = -1  # an input that multiplies it


@dataclass
class RowMask:
    """What a pass saw of a block."""

    keep: Flags
    dropped: Indices  # rows lost to each watched input, then each factor, then a zero weight
    ranges: Floats  # the lowest and highest kept value of each input
    fingerprint: int = 0  # of the watched inputs and the factors
    log_weight: float = 0.0


@dataclass(frozen=True)
class Combinations:
    """Linear combinations of a block's raw columns, each less its origin."""

    coefficients: Doubled  # one row per combination
    origin: Floats
    exact: bool  # whether they cancel so much that the sums need double-double


@dataclass
class Block:
    """Rows whose raw columns are the first `dense` products, then the cells of each slot.

    A row is dropped where a watched input is NaN, a code is negative or the weight is zero.
    """

    size: int
    inputs: Sequence[Stored]
    watched: int
    products: Sequence[Product]
    dense: int
    keys: Sequence[Hashable]  # names each raw column, so that blocks with other levels can be merged
    factors: Sequence[tuple[Codes, int]] = ()
    slots: Sequence[Slot] = ()
    weight: int = -1
    lows: Sequence[tuple[int, int]] = ()  # an input, and the input that holds its low part
    layers: Sequence[Layer] = ()
    # For a column that the layers make, an input of zeros. Its product then only tells its size.
    blank: Mapping[int, int] = field(default_factory=dict)
    _latest: list[RowMask] = field(default_factory=list, init=False)  # from the latest pass, if any

    @classmethod
    def of(cls, columns: Sequence[Floats], weights: Floats | None = None) -> Block:
        """The constant and some plain columns, keyed by position from 0."""
        k = len(columns)
        products = [(), *((j,) for j in range(k))]
        block = cls(len(columns[0]), columns, k, products, k + 1, [CONSTANT, *range(k)])
        return block if weights is None else block.reweighted(weights)

    @property
    def plain(self) -> bool:
        """Whether each column is an input as it stands."""
        return not (self.layers or self.lows) and all(len(product) < 2 for product in self.products)

    def start_pass(self) -> tuple[_kernels.Rows, RowMask]:
        products = self.products
        if self.blank:
            products = [(self.blank[c],) if c in self.blank else own for c, own in enumerate(products)]
        rows = _kernels.Rows(
            self.size,
            [(own.chunks, own.start) if isinstance(own, Stretch) else own for own in self.inputs],
            self.watched,
            self.factors,
            self.lows,
            products,
            self.dense,
            self.slots,
            self.weight,
            self.layers,
        )
        reasons = self.watched + len(self.factors) + 1
        mask = RowMask(
            np.empty(self.size, bool), np.zeros(reasons, np.int64), np.empty((len(self.inputs), 2))
        )
        self._latest[:] = [mask]
        return rows, mask

    def mask(self) -> RowMask:
        """The latest mask, making one if there has been no pass."""
        if not self._latest:
            self.values(Combinations(np.zeros((2, 0, len(self.keys))), np.zeros(self.dense), exact=False))
        return self._latest[0]

    def _with(self, **changes: Any) -> Block:
        return altered(self, **{"_latest": [], **changes})

    def reweighted(self, weights: Floats) -> Block:
        return self._with(inputs=[*self.inputs, weights], weight=len(self.inputs))

    def same_rows(self, **changes: Any) -> Block:
        """A pass over the result sees the same rows, so it serves as this block's mask too."""
        return self._with(_latest=self._latest, **changes)

    def reading(self, columns: Sequence[Floats | None]) -> tuple[Block, list[int]]:
        """With these as further inputs, and their places. None has the place -1."""
        inputs, places = list(self.inputs), []
        for own in columns:
            places.append(-1 if own is None else len(inputs))
            inputs += [] if own is None else [own]
        return self.same_rows(inputs=inputs), places

    def demeaned(self, effects: Sequence[tuple[Codes, Floats, Floats | None]]) -> Block:
        """Less each table's row for the code, times any multiplier. Columns are then keyed by position."""
        block, places = self.reading([by for _, _, by in effects])
        layers = [Layer(codes, table, by) for (codes, table, _), by in zip(effects, places, strict=True)]
        return block.same_rows(keys=[CONSTANT, *range(self.dense - 1)], layers=[*self.layers, *layers])

    def spread_out(self, coding: Sparse) -> Block:
        """The constant, and as dense columns those that `coding` makes of the raw ones.

        A factor's columns are still not built. They start as zeros, and a layer adds each cell's entries.
        """
        by = [self._multiplier(self.products[slot.product]) for slot in self.slots]
        block, (zeros, *places) = self.reading([np.broadcast_to(0.0, self.size), *by])
        columns, raws, start = coding.rows + 1, coding.columns, self.dense
        own = dict(zip(columns[raws < start].tolist(), raws[raws < start].tolist(), strict=True))
        blank, layers = {c: zeros for c in range(1, coding.height + 1) if c not in own}, []
        for slot, place in zip(self.slots, places, strict=True):
            codes, cells = self.factors[slot.factor]
            table, mine = level_table(max(cells, 1), coding.height), (raws >= start) & (raws < start + cells)
            table[raws[mine] - start, columns[mine] - 1] = -coding.values[0, mine]
            layers.append(Layer(codes, table, place))
            own, start = own | dict.fromkeys(columns[mine].tolist(), slot.product), start + cells
        products = [self.products[own.get(c, 0)] for c in range(coding.height + 1)]
        return block.same_rows(products=products, dense=len(products), slots=(), layers=layers, blank=blank)

    def _multiplier(self, product: Product) -> Floats | None:
        if not product:
            return None
        alone = self._with(products=[(), product], dense=2, keys=self.keys[:2], slots=())
        values: Floats = alone.values(
            Combinations(doubled(np.array([[0.0, 1.0]])), np.zeros(2), exact=False)
        )[0]
        return values

    def extended(
        self, keys: Sequence[Hashable], columns: Iterable[Floats], lows: Iterable[Floats] = ()
    ) -> Block:
        """With further dense columns after the present ones, and perhaps their low parts."""
        start, added, dense = len(self.inputs), len(keys), self.dense
        products, width = [(start + j,) for j in range(added)], whole_quads(dense - 1 + added)
        inputs = [*self.inputs, *columns, *lows]
        return self._with(
            inputs=inputs,
            products=[*self.products[:dense], *products, *self.products[dense:]],
            lows=[*self.lows, *((low - added, low) for low in range(start + added, len(inputs)))],
            dense=dense + added,
            layers=[
                own._replace(table=np.pad(own.table, ((0, 0), (0, width - own.table.shape[1]))))
                for own in self.layers
            ],
            keys=[*self.keys[:dense], *keys, *self.keys[dense:]],
            slots=[Slot(factor, product + added * (product >= dense)) for factor, product in self.slots],
        )

    @staticmethod
    def spans(size: int, width: int) -> list[slice]:
        """Runs of rows short enough that `width` values for each of them take 8 MB."""
        step = max(2**20 // max(width, 1), 512)
        return [slice(start, min(start + step, size)) for start in range(0, size, step)]

    def take(self, rows: slice | Indices) -> Block:
        size = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        factors = [(codes[rows], cells) for codes, cells in self.factors]
        layers = [own._replace(codes=own.codes[rows]) for own in self.layers]
        return self._with(
            size=size, inputs=[values[rows] for values in self.inputs], factors=factors, layers=layers
        )

    def values(self, combinations: Combinations) -> Floats:
        """Each combination at each row, with NaN where the row is dropped."""
        values = np.empty((1, combinations.coefficients.shape[1], self.size))
        self._combine(combinations, values.shape[1], values=values)
        return values.reshape(values.shape[1:])

    def doubled_values(self, combinations: Combinations) -> Doubled:
        """As `values`, with their low parts."""
        values = np.empty((2, combinations.coefficients.shape[1], self.size))
        self._combine(replace(combinations, exact=True), values.shape[1], values=values)
        return values

    def value_and_squares(self, combinations: Combinations) -> tuple[Floats, Floats]:
        """The first combination at each row, and the sum of the squares of the others."""
        values, squares = np.empty((1, 1, self.size)), np.empty(self.size)
        self._combine(combinations, 1, values=values, squares=squares)
        return values[0, 0], squares

    def scores(
        self, combinations: Combinations, groupings: Sequence[tuple[Codes, int]], by: Sequence[int] = ()
    ) -> list[Floats]:
        """For each grouping, a `level_table` of weight * the first combination * each of the others.

        `by` has an input for each, which multiplies that.
        """
        width = combinations.coefficients.shape[1] - 1
        scores = [
            Layer(codes, level_table(count, width), by[g] if by else -1)
            for g, (codes, count) in enumerate(groupings)
        ]
        self._combine(combinations, 1, scores=scores)
        return [own.table for own in scores]

    def squares_by(self, combinations: Combinations, codes: Codes, count: int) -> Floats:
        """For each code, the sum of the weights, and then of weight * the square of each combination."""
        both = np.pad(combinations.coefficients, ((0, 0), (1, 0), (0, 0)))
        both[0, 0, 0] = 1
        sums = Layer(codes, level_table(count, both.shape[1]))
        self._combine(replace(combinations, coefficients=both), 0, scores=[sums])
        return sums.table[:, : both.shape[1]]

    def _combine(
        self,
        combinations: Combinations,
        stored: int,
        *,
        values: Floats = _NO_VALUES,
        squares: Floats = _NO_SQUARES,
        scores: Sequence[Layer] = (),
    ) -> None:
        rows, mask = self.start_pass()
        mask.fingerprint = rows.combine(
            combinations.origin,
            combinations.coefficients,
            combinations.exact,
            stored,
            values,
            squares,
            scores,
            mask.keep,
            mask.dropped,
            mask.ranges,
        )
