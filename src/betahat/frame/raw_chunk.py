"""One batch of rows, prepared for the kernels."""

from __future__ import annotations

import zlib
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from betahat.caching import cached_property
from betahat.columns.evaluate import bare
from betahat.columns.groups import Keys, combined, group_codes, in_use, join_keys, spelled
from betahat.columns.levels import level_names
from betahat.columns.raw_columns import MOST_COLUMNS, Input, RawColumns, too_many_columns
from betahat.core import _kernels
from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.arrow import Stored
from betahat.core.block import CONSTANT, Block, Product, RowMask, Slot
from betahat.core.codes import occurring, recode
from betahat.core.doubled import difference
from betahat.core.gram import Gram, UnusableColumnError, gram_of
from betahat.errors import DataError, listing
from betahat.formula import columns_of, label
from betahat.formula.tree import Call, Column, Expression, Variable
from betahat.frame.derived import NOTHING_DERIVED, Derived, Grouping, Groups
from betahat.sources.source import Batch, Labels


def data_changed() -> DataError:
    return DataError(
        "The data has changed since the fit, so its rows no longer belong to these estimates. "
        "Fit again, or fit on a copy that stays as it is."
    )


def _mixed(words: NDArray[Any]) -> NDArray[Any]:
    words = (words ^ (words >> 31)) * np.uint64(0x9E3779B97F4A7C15)
    return np.asarray(words ^ (words >> 29))


class RawChunk:
    """A batch, with the formula's `raw` columns and any other that a pass asked the source for."""

    def __init__(self, raw_columns: RawColumns, batch: Batch, derived: Derived | None = None) -> None:
        self.raw_columns, self.bound, self.derived = (
            raw_columns,
            raw_columns.bound,
            derived or NOTHING_DERIVED,
        )
        self.batch, self.start, self.size = batch, batch.start, batch.size
        self.span: slice | Indices = slice(batch.start, batch.start + batch.size)  # among all the rows
        self.values = self.bound.evaluator(batch)

    def own(self, whole: NDArray[Any]) -> NDArray[Any]:
        """These rows' entries of an array whose last axis runs over all the rows of the source."""
        if isinstance(self.span, slice) and self.span.stop > whole.shape[-1]:
            raise data_changed()
        return whole[..., self.span]

    def within(self, rows: slice | Indices) -> slice | Indices:
        """The `span` of some of these rows."""
        if not isinstance(self.span, slice):
            return self.span[rows]
        return (
            slice(self.start + rows.start, self.start + rows.stop)
            if isinstance(rows, slice)
            else self.start + rows
        )

    def column(self, name: str) -> Floats:
        return self.values.numbers(Column(name))

    def labels(self, name: str) -> Labels:
        return self.values.labels(Column(name)).tight()

    @property
    def root_precision(self) -> Floats | float:
        """What a residual is multiplied by, to have the variance sigma^2. Dropped rows may hold anything."""
        return 1.0 if self.precision is None else np.sqrt(np.abs(self.precision))

    @property
    def precision(self) -> Floats | None:
        return None if self.bound.weights is None else self.column(self.bound.weights)

    @property
    def counts(self) -> Floats | None:
        return None if self.bound.counts is None else self.column(self.bound.counts)

    @cached_property
    def weights(self) -> Floats | None:
        """Precision weights times counts."""
        if self.precision is None or self.counts is None:
            return self.counts if self.precision is None else self.precision
        with np.errstate(all="ignore"):
            return self.precision * self.counts

    @cached_property
    def offset(self) -> Floats | None:
        if not (offsets := self.bound.formula.offsets):
            return None
        first, *others = (self.values.numbers(variable.expression) for variable in offsets)
        with np.errstate(all="ignore"):
            return sum(others, first)

    @cached_property
    def mask(self) -> RowMask:
        """Which rows are kept. It needs no frozen facts, and costs no pass once the block has had one."""
        if "raw" in self.__dict__:
            return self.raw.mask()
        inputs = [self.values.stored(Column(name)) for name in self.bound.numbers]
        return self._weighted(inputs, [()], 1, [CONSTANT], self._watched_factors(), []).mask()

    @property
    def keep(self) -> Flags:
        return self.mask.keep

    @cached_property
    def raw(self) -> Block:
        raw_columns, values = self.raw_columns, self.values
        inputs: list[Stored] = [
            values.basis(source)[basis] if isinstance(source, Call) and basis >= 0 else values.stored(source)
            for source, basis in raw_columns.inputs
        ]
        lows: list[tuple[int, int]] = []
        for place, name in raw_columns.dates:
            if (rest := values.remainder(Column(name))) is not None:
                lows.append((place, len(inputs)))
                inputs.append(rest)
        responses = zip(self.bound.formula.responses, raw_columns.responses, strict=True)
        products = raw_columns.dense + [
            self._less_offset(y, product, inputs, lows) for y, product in responses
        ]
        dense, keys, factors = len(products), list[Hashable](raw_columns.keys), self._watched_factors()
        slots: list[Slot] = []
        for t, term in enumerate(raw_columns.terms):
            if term.factors:
                codes, cells = self._cells(term.factors, len(term.products))
                factors.append((codes, len(cells)))
                for p, product in enumerate(term.products):
                    slots.append(Slot(len(factors) - 1, len(products) if product else 0))
                    products += [product] if product else []
                    keys += [(t, p, cell) for cell in cells]
                if len(keys) > 3 * MOST_COLUMNS:  # no contrasts bring so many within the limit
                    raise too_many_columns(MOST_COLUMNS + 1, term.factors[0].label)
        block = self._weighted(inputs, products, dense, keys, factors, slots)
        block.lows = lows
        return block

    def _less_offset(
        self, y: Variable, response: Product, inputs: list[Stored], lows: list[tuple[int, int]]
    ) -> Product:
        if self.offset is None:
            return response
        with np.errstate(all="ignore"):
            hi, lo = difference(self.values.numbers(y.expression), self.offset)
        if (own := self.values.remainder(y.expression)) is not None:
            lo += own
        for variable in self.bound.formula.offsets:
            if (rest := self.values.remainder(variable.expression)) is not None:
                lo -= rest
        lows.append((len(inputs), len(inputs) + 1))
        inputs += [hi, lo]
        return (len(inputs) - 2,)

    @property
    def _watched_labels(self) -> list[Labels]:
        return [self.values.labels(Column(name)) for name in self.bound.labels]

    def _watched_factors(self) -> list[tuple[Codes, int]]:
        factors = [(labels.codes, len(labels.levels)) for labels in self._watched_labels]
        first = next(iter(self.derived.held.values()), None)
        factors += [(own.codes, own.size) for own in self._looked_up.values()]
        return factors if first is None else [*factors, (self.own(first.codes), first.size)]

    def grouped(self, grouping: Grouping) -> Groups:
        if (held := self.derived.held.get(grouping)) is not None:
            return Groups(self.own(held.codes), held.keys)
        return self._looked_up.get(grouping) or Groups(*self.levels_of(grouping))

    @cached_property
    def _looked_up(self) -> dict[Grouping, Groups]:
        found = {}
        for grouping, listed in self.derived.listed.items():
            codes, keys = combined([self.values.labels(expression) for expression in grouping])
            places = group_codes(join_keys([listed.keys, keys]))[0][listed.size :]
            found[grouping] = Groups(recode(codes, recode(places, listed.codes)), listed.keys)
        return found

    def _weighted(
        self,
        inputs: list[Stored],
        products: list[Product],
        dense: int,
        keys: list[Hashable],
        factors: list[tuple[Codes, int]],
        slots: list[Slot],
    ) -> Block:
        weight, named = -1, [name for name in (self.bound.weights, self.bound.counts) if name is not None]
        if len(named) == 1:
            weight = self.raw_columns.inputs[Input(Column(named[0]))]
        elif self.weights is not None:
            weight, inputs = len(inputs), [*inputs, self.weights]
        watched = len(self.bound.numbers)
        return Block(self.size, inputs, watched, products, dense, keys, factors, slots, weight)

    def levels_of(self, factors: Sequence[Expression]) -> tuple[Codes, Keys]:
        """A code for each row's combination of levels, and each code's levels. Some may have no row."""
        for factor in factors:
            if not isinstance(source := bare(factor), Column):
                self.finite(source)
        return combined([self.values.labels(factor) for factor in factors])

    def _cells(self, factors: Sequence[Variable], products: int) -> tuple[Codes, list[tuple[str, ...]]]:
        codes, keys = self.levels_of([factor.expression for factor in factors])
        codes, keys = in_use(codes, keys)
        if len(keys[0]) > MOST_COLUMNS:  # some may occur in dropped rows alone
            codes, keys = in_use(codes, keys, self.keep)
        if (count := (len(keys[0]) - 1) * products) > MOST_COLUMNS:
            raise too_many_columns(count, ":".join(factor.label for factor in factors))
        return codes, spelled(keys)

    def present(self, factor: Variable) -> list[str]:
        """The levels that a factor has in the kept rows."""
        labels = self.values.labels(factor.expression)
        if labels.loose or not self.keep.all():
            labels = labels.only(occurring(labels.codes, len(labels.levels), self.keep))
        return level_names(labels)

    def fingerprint(self) -> int:
        """Changes with any value that the model reads, and with the order of rows."""
        stamp = self.raw.mask().fingerprint
        for labels in self._watched_labels:
            levels = labels.levels[:1] if labels.loose else labels.levels  # the first settles a loose list
            stamp += _kernels.fingerprint_cells(levels)
        return hash((stamp, self.batch.start, self.size))

    def unordered_fingerprint(self) -> int:
        """A sum over rows, so the same in any order and any batches.

        Numbers count with 24 bits, since a query that adds in another order changes their last ones.
        """
        rows = np.zeros(self.size, np.uint64)
        for name in self.bound.numbers:
            values = self.column(name)
            bits = np.where(np.isnan(values), np.nan, values + 0.0).view(np.uint64)
            rows = _mixed(rows + ((bits + (1 << 28)) >> 29))
        for labels in map(Labels.tight, self._watched_labels):
            levels = [zlib.crc32(name.encode(errors="replace")) for name in level_names(labels)]
            rows = _mixed(rows + np.array([*levels, 0], np.uint64)[labels.codes])
        return int((rows >> 24).sum())  # small enough not to wrap around

    def gram_of(self, block: Block) -> Gram:
        """Of columns that were made from these rows."""
        try:
            return gram_of(block)
        except UnusableColumnError:
            self.refuse()

    def check(self) -> None:
        """Name the first value in a kept row that no model can use, if there is one."""
        for source, basis in (
            *self.raw_columns.inputs,
            *(Input(v.expression) for v in self.bound.formula.offsets),
        ):
            self.finite(source.argument if isinstance(source, Call) and basis >= 0 else source)
        self.check_weights()

    def check_weights(self) -> None:
        for option, name in (("weights", self.bound.weights), ("counts", self.bound.counts)):
            if name is not None:
                values = self.column(name)
                bad = (values < 0) | (values != np.floor(values)) if option == "counts" else values < 0
                if (row := self.first(bad)) is not None:
                    rule = (
                        "whole numbers from zero; for precision, use weights"
                        if option == "counts"
                        else "zero or more"
                    )
                    fault = "negative" if values[row] < 0 else "fractional"
                    raise DataError(
                        f"Column {name!r} has the {fault} value {values[row]:g} in {self.batch.place(row)}. "
                        f"The {option} must be {rule}."
                    )

    def refuse(self) -> NoReturn:
        """Explain why the kernel could not use this batch."""
        self.check()
        with np.errstate(all="ignore"):
            sizes = {
                name: np.abs(np.log2(np.abs(self.column(name)[self.keep]).max()))
                for name in self.bound.numbers
            }
        name = max(sizes, key=lambda name: np.nan_to_num(sizes[name], posinf=0), default="")
        raise DataError(
            f"Column {name!r}, or a power or product of it, is beyond what float64 can hold (about 1e-304 "
            "to 1e304). Rescale the column."
        )

    def first(self, bad: Flags) -> int | None:
        """The first kept row that is flagged."""
        if not bad.any():
            return None
        rows = np.flatnonzero(bad & self.keep)
        return int(rows[0]) if len(rows) else None

    def finite(self, expression: Expression) -> Floats:
        """An expression's values, or an error that names a kept row where it has none."""
        values = self.values.numbers(expression)
        if (row := self.first(~np.isfinite(values))) is None:
            return values
        place = self.batch.place(row)
        if isinstance(expression, Column) and (lag := self.bound.lags.get(expression.name)):
            raise DataError(
                f"{lag.name} is infinite or undefined in {place}, from a value there or in the period that "
                "it reads. Make that value missing, or change the transform."
            )
        if isinstance(expression, Column):
            raise DataError(
                f"Column {expression.name!r} is infinite ({values[row]}) in {place}. "
                "Correct the value, or make it missing to drop the row."
            )
        names = [name for name in columns_of(expression) if name in self.bound.numbers]
        where = listing(f"{name} is {self.column(name)[row]:g}" for name in names)
        raise DataError(
            f"{label(expression)} is {'undefined' if np.isnan(values[row]) else 'infinite'} in {place}"
            f"{', where ' if where else ''}{where}. Remove such rows, or change the transform."
        )
