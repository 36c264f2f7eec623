"""Some rows of a model, with all that statistics ask of them. Each member is worked out when first used.

Arrays have an entry for every row of the source, which is NaN, or means nothing, where `keep` is off.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.caching import cached_property
from betahat.columns.groups import Keys, combined
from betahat.columns.levels import number_labels
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Floats, Indices
from betahat.core.block import Block, Combinations
from betahat.core.gram import Gram
from betahat.errors import DataError
from betahat.formula.tree import Column
from betahat.frame.derived import Derived, Groups
from betahat.frame.given_rows import ChangedRows, Given
from betahat.frame.linear_forms import LinearForms
from betahat.frame.projection import Projection
from betahat.frame.raw_chunk import RawChunk
from betahat.sources import Batch, Labels

FULL_LEVERAGE = 1 - 1e-11  # beyond this, 1 - h is lost in h's rounding


class GapError(DataError):
    """A cluster or time is missing in a row of the fit, so the fit must be made again without that row."""


class Chunk(RawChunk):
    # What the `parts` of one chunk share: for many columns, preparing forms takes longer than a part's rows.
    _prepared: list[tuple[LinearForms, Combinations]] | None = None

    @cached_property
    def block(self) -> Block:
        """The model's columns and response, less any fixed effects."""
        raw, demeaning = self.raw, self.derived.demeaning
        if demeaning is None:
            return raw
        block = raw.spread_out(demeaning.design.coding(raw.keys)) if raw.slots else raw
        return block.demeaned(
            [
                (self.grouped(own).codes, table, None if by is None else self.own(by))
                for own, table, by in demeaning.layers
            ]
        )

    def own(self, whole: NDArray[Any] | Callable[[Chunk], Floats]) -> NDArray[Any]:
        """On Dask no array runs over all the rows, so there it is a call that makes these rows' entries."""
        return whole(self) if callable(whole) else super().own(whole)

    @property
    def projection(self) -> Projection:
        assert self.derived.projection is not None, "the model is not solved yet"
        return self.derived.projection

    def evaluate(self, forms: LinearForms) -> Floats:
        """One row for each form."""
        if (latest := self._prepared) is None:
            return forms.values(self.block)
        if not latest or latest[0][0] is not forms:
            latest[:] = [(forms, forms.on(self.block))]
        return self.block.values(latest[0][1])

    def gram(self, beside: Mapping[str, Floats] | None = None, weights: Floats | None = None) -> Gram:
        """Of the model's raw columns and these further ones, under the fit's weights or the given ones."""
        block = self.block if weights is None else self.block.reweighted(np.where(self.keep, weights, 0))
        if beside:
            block = block.extended(list(beside), beside.values())
        return self.gram_of(block)

    # The fit

    @cached_property
    def residual(self) -> Floats:
        """The response less its fitted value, not weighted."""
        return self._settled(self.evaluate(self.projection.residual)[0])

    def _settled(self, residual: Floats) -> Floats:
        return residual * 0.0 + 0.0 if self.projection.exact else residual

    @property
    def fitted(self) -> Floats:
        if self.derived.demeaning is not None:
            return self.values.numbers(self.bound.formula.responses[0].expression) - self.residual
        values: Floats = self.evaluate(self.projection.fitted)[0]
        return values if self.offset is None else values + self.offset

    @property
    def q(self) -> Floats:
        """The columns of Q before weighting, one in each row. For many columns, ask the chunk's `parts`."""
        return self.evaluate(self.projection.q)

    @cached_property
    def leverage(self) -> Floats:
        """Of one observation, where a row stands for several. The residual comes with it at no cost."""
        residual, squares = self.block.value_and_squares(self.projection.residual_and_q.on(self.block))
        self.__dict__.setdefault("residual", self._settled(residual))
        if self.derived.demeaning is not None:
            assert self.derived.leverage is not None, "the model's `need_leverage` refuses first"
            squares += self.own(self.derived.leverage())
        leverage = squares if self.precision is None else squares * self.precision
        leverage[leverage > FULL_LEVERAGE] = 1
        return leverage

    # Groups

    def groups(self, names: Sequence[str], orders: Sequence[str] = (), *, loose: bool = False) -> Groups:
        """By columns of labels, and then by columns that order the rows, which give two keys each.

        `loose` keys may be far more than the rows, where all chunks can then share them.
        """
        grouping = tuple(map(Column, names))
        if not orders and grouping in self.derived.held:
            return self.grouped(grouping)
        columns = [self.values.labels(column) for column in grouping]
        columns = [own if loose or len(own.levels) <= self.batch.size else own.tight() for own in columns]
        for name in orders:
            columns += map(number_labels, self.order(name))
        for labels in columns:
            if labels.codes.min(initial=0) < 0 and (labels.codes[self.keep] < 0).any():
                raise GapError
        return Groups(*combined(columns))

    def keys(self, names: Sequence[str], orders: Sequence[str]) -> Keys:
        """As those of `groups`, but for each kept row."""
        groups = [self.groups([name]) for name in names]
        numbers = [own[self.keep] for name in orders for own in self.order(name)]
        if any(np.isnan(own).any() for own in numbers):
            raise GapError
        return *(own.keys[0][own.codes[self.keep]] for own in groups), *numbers

    def order(self, name: str) -> tuple[Floats, Floats]:
        """Numbers, or the places of a declared order; and what float64 rounded away from them."""
        bound = self.derived.watched or self.bound
        if name not in bound.numbers:
            labels, place = (
                self.labels(name),
                {level: j for j, level in enumerate(bound.labels[name].order or ())},
            )
            places = np.array([*(place[level] for level in labels.levels), np.nan])
            return places[labels.codes], np.zeros(self.size)
        rest = self.batch.remainder(name)
        return self.column(name), np.zeros(self.size) if rest is None else rest

    # Other values

    def at(self, columns: Mapping[str, Given]) -> Chunk:
        """The same rows with these columns of the data replaced, and every term that reads them rebuilt.

        What fixed effects took out of the old columns does not fit the new, so these are not demeaned,
        and then they have no residuals.
        """
        derived = self.derived
        if derived.demeaning is not None:
            derived = replace(derived, demeaning=None, projection=None)
        changed = Chunk(self.raw_columns, ChangedRows(_SomeRows(self, slice(0, self.size)), columns), derived)
        changed.span = self.span
        return changed

    def reading(self, raw_columns: RawColumns, derived: Derived | None = None) -> Chunk:
        """The same rows as another formula reads them. No column is converted twice."""
        chunk = Chunk(raw_columns, self.batch, derived)
        chunk.values = self.values
        return chunk

    # Fewer rows

    def take(self, rows: slice | Indices) -> Chunk:
        part = Chunk(self.raw_columns, _SomeRows(self, rows), self.derived)
        part.raw, part.span = self.raw.take(rows), self.within(rows)
        return part

    def parts(self, width: int) -> Iterator[Chunk]:
        """Runs of rows short enough that `width` values for each of them take 8 MB."""
        return (part for _, part in self.runs(width))

    def runs(self, width: int) -> Iterator[tuple[slice, Chunk]]:
        """The `parts`, each after its rows."""
        spans, prepared = Block.spans(self.size, width), list[tuple[LinearForms, Combinations]]()
        if len(spans) == 1:
            yield spans[0], self
            return
        for span in spans:
            part = self.take(span)
            part._prepared = prepared
            yield span, part


class _SomeRows(Batch):
    """Of a chunk, which has converted their columns already."""

    def __init__(self, chunk: Chunk, rows: slice | Indices) -> None:
        self._chunk, self._rows = chunk, rows
        self._places = range(chunk.size)[rows] if isinstance(rows, slice) else rows
        self.start, self.size = (
            chunk.start + (rows.start if isinstance(rows, slice) else 0),
            len(self._places),
        )

    def numbers(self, name: str) -> Floats:
        return self._chunk.column(name)[self._rows]

    def remainder(self, name: str) -> Floats | None:
        return None if (rest := self._chunk.batch.remainder(name)) is None else rest[self._rows]

    def labels(self, name: str) -> Labels:
        whole = self._chunk.values.labels(Column(name))
        return Labels(whole.codes[self._rows], whole.levels, loose=True)

    def place(self, row: int) -> str:
        return self._chunk.batch.place(int(self._places[row]))
