"""The fixed effects of a model, as they are saved. One that has none has an empty set of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.columns.bound_formula import BoundFormula
from betahat.columns.evaluate import bare, written
from betahat.columns.groups import Keys, places_among, sorted_groups, spelled
from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import recode
from betahat.core.doubled import doubled
from betahat.core.fixed_effects.graph import EffectGraph
from betahat.core.fixed_effects.slopes import Slopes
from betahat.core.gram import Gram
from betahat.errors import DataError, suggest
from betahat.formula.as_text import variable_text
from betahat.formula.tree import Column, Term, Variable, columns_of
from betahat.frame.chunk import Chunk
from betahat.frame.derived import ByRow, Grouping
from betahat.frame.level_sums import EffectPart
from betahat.frame.projection import Projection
from betahat.frame.stand_ins import SlopeColumn
from betahat.model.linked_effects import LinkedEffects, NewLevels
from betahat.sources.label_codes import spell_all

_ESTIMABLE = 1e-6  # a signature below this is zero


def grouping_of(term: Term) -> Grouping:
    return tuple(bare(variable.expression) for variable in term)


def parts_of(graph: EffectGraph, terms: Sequence[Term]) -> list[EffectPart]:
    def by(e: int, j: int) -> ByRow:
        if (slopes := graph.slopes[e]).standing_in:
            return SlopeColumn(grouping_of(terms[e]), slopes.without_rows(), j - 1)
        return graph.by(e, j)

    return [(grouping_of(terms[e]), by(e, j) if j else None) for e, j in graph.parts]


class VaryingSlope(NamedTuple):
    """Its arrays are by level."""

    variable: Variable
    centre: Floats  # the variable's value at which the effect's own values stand
    values: Floats  # NaN where the variable does not vary within the level, or only as earlier ones do
    signature: Floats

    @classmethod
    def each(
        cls, variables: Term, slopes: Slopes, values: Floats, signature: Floats
    ) -> tuple[VaryingSlope, ...]:
        """From the values of the orthogonal columns that stood in for the variables."""
        if not variables:
            return ()
        vanishing = np.random.default_rng(0).uniform(1, 2, signature.shape) / _ESTIMABLE**0.5
        mixtures = values * slopes.free, np.where(slopes.free, signature, vanishing)
        found, marks = (np.einsum("jl,jkl->kl", own, slopes.basis) for own in mixtures)
        return tuple(map(cls, variables, slopes.centre, np.where(slopes.free, found, np.nan), marks))


@dataclass(frozen=True)
class FixedEffect:
    """One fixed effect, level by level."""

    term: Term
    keys: Keys
    values: Floats  # NaN for a level whose rows were all dropped
    signature: Floats
    links: tuple[Codes, Codes] | None  # the connected groups of the first effect's levels, and of these
    slopes: Sequence[VaryingSlope] = ()

    @cached_property
    def label(self) -> str:
        return ":".join(variable.label for variable in self.term)

    @cached_property
    def names(self) -> list[tuple[str, ...]]:
        return spelled(self.keys)

    @cached_property
    def places(self) -> dict[tuple[str, ...], int]:
        return {name: place for place, name in enumerate(self.names)}

    @property
    def grouping(self) -> Grouping:
        return grouping_of(self.term)

    def order(self, bound: BoundFormula) -> Indices:
        """The levels that have rows, in the order of a factor's."""
        order = sorted_groups(self.keys, [bound.field_of(variable) for variable in self.term])
        return order[np.isfinite(self.values[order])]

    def _label_of(self, slope: VaryingSlope) -> str:
        return f"{self.label}[{slope.variable.label}]"

    def parts(self, values: Floats) -> list[tuple[str, Floats]]:
        """Its label with these values, and then each slope's with its own."""
        return [
            (self.label, values),
            *((self._label_of(own), own.values) for own in self.slopes),
        ]

    def at_zero(self) -> Floats:
        """Its values where the variables of its slopes are zero."""
        return np.asarray(self.values - sum(np.nan_to_num(own.values) * own.centre for own in self.slopes))

    @property
    def columns(self) -> dict[str, set[str]]:
        """Those of the data that it reads, and that each of its slopes adds, by their labels."""
        slopes = {self._label_of(own): [own.variable] for own in self.slopes}
        return {
            label: {name for own in variables for name in columns_of(own.expression)}
            for label, variables in {self.label: self.term, **slopes}.items()
        }

    def as_term(self) -> str:
        factors = ":".join(f"C({written(expression)})" for expression in self.grouping)
        slopes = " + ".join(variable_text(own.variable) for own in self.slopes)
        return factors + ("" if not slopes else f" * ({slopes})" if len(self.slopes) > 1 else f" * {slopes}")

    def find(self, chunk: Chunk) -> NewLevels:
        codes, keys = chunk.levels_of(self.grouping)
        if all(own.dtype == np.int64 for own in (*keys, *self.keys)):  # which need no spelling
            places = places_among(self.keys, keys)
        else:
            places = np.array([self.places.get(name, -1) for name in spelled(keys)], np.int32)
        if (row := chunk.first((found := recode(codes, places)) < 0)) is not None:
            name = ":".join(spelled(keys)[codes[row]])
            raise DataError(
                f"{self.label} is {name!r} in {chunk.batch.place(row)}, a level that the fit has not seen. "
                + suggest(name, map(":".join, self.names[:10_000]))
            )
        variables = [chunk.finite(slope.variable.expression) for slope in self.slopes]
        return NewLevels(found, np.reshape(variables, (len(variables), chunk.size)))


class Recovered(NamedTuple):
    effects: Sequence[FixedEffect] = ()
    # The columns' part of the signature, which catches rows that break an aliasing.
    witness: Floats = np.empty(0)


@dataclass(frozen=True)
class FixedEffects(LinkedEffects):
    """Few fits are asked for their effects' values, so those are recovered on first use."""

    groupings: Sequence[Grouping] = ()
    recover: Callable[[], Recovered] = Recovered
    rank: int = 0  # how many coefficients they take
    raw: Gram | None = None  # of the columns before they were demeaned
    graph: EffectGraph | None = None  # it goes with the rows

    @classmethod
    def of(cls, found: Recovered, rank: int, raw: Gram | None) -> FixedEffects:
        return cls([effect.grouping for effect in found.effects], partial(Recovered, *found), rank, raw)

    def without_rows(self) -> FixedEffects:
        return self.of(self._recovered, self.rank, self.raw)

    def __bool__(self) -> bool:
        return bool(self.groupings)

    @cached_property
    def _recovered(self) -> Recovered:
        return self.recover()

    @property
    def effects(self) -> Sequence[FixedEffect]:
        return self._recovered.effects

    @property
    def witness(self) -> Floats:
        return self._recovered.witness

    @property
    def sizes(self) -> dict[str, int]:
        """How many levels each has."""
        return {
            label: int(np.isfinite(own).sum())
            for effect in self.effects
            for label, own in effect.parts(effect.values)
        }

    def column_levels(self) -> dict[str, Collection[str]]:
        """Of the columns that are not whole numbers, which can be written in one way only."""
        return {
            column.name: spell_all(keys)
            for effect in self.effects
            for column, keys in zip(effect.grouping, effect.keys, strict=True)
            if isinstance(column, Column) and (keys.dtype == object or (keys % 1).any())
        }

    def as_terms(self, column: str | None = None) -> str:
        """The remedy for what absorbed effects cannot do: all of them, or those that read a column."""
        chosen = (
            own
            for own in self.effects
            if column is None or any(column in names for names in own.columns.values())
        )
        return f"Write the effects as terms: + {' + '.join(own.as_term() for own in chosen)}."

    def table(self, bound: BoundFormula) -> dict[str, Any]:
        """Shifted so that in each connected group the first level of each later effect is zero."""
        values = [effect.at_zero() for effect in self.effects]
        orders = [effect.order(bound) for effect in self.effects]
        for effect, own, order in zip(self.effects, values, orders, strict=True):
            if effect.links is not None:
                left, right = effect.links
                shift = np.zeros(max(len(left), len(right)))
                groups, first = np.unique(right[order], return_index=True)
                shift[groups] = own[order[first]]
                values[0] += shift[left]
                own -= shift[right]
        listed = [
            (label, [":".join(effect.names[level]) for level in order.tolist()], part[order])
            for effect, own, order in zip(self.effects, values, orders, strict=True)
            for label, part in effect.parts(own)
        ]
        return {
            "effect": [label for label, names, _ in listed for _ in names],
            "level": [name for _, names, _ in listed for name in names],
            "estimate": np.concatenate([own for _, _, own in listed]),
        }

    def find(self, chunk: Chunk) -> list[NewLevels]:
        return [effect.find(chunk) for effect in self.effects]

    def at(self, chunk: Chunk, projection: Projection, found: Sequence[NewLevels]) -> Floats:
        """What they add to the predictions for new rows.

        It is NaN where the levels were never linked by any row, or a column that they absorbed has moved.
        """
        total, signature = (
            np.zeros(chunk.size),
            chunk.evaluate(projection.forms(doubled(self.witness[:, None])))[0],
        )
        for effect, (levels, variables) in zip(self.effects, found, strict=True):
            total += effect.values[levels]
            signature += effect.signature[levels]
            for slope, variable in zip(effect.slopes, variables, strict=True):
                moved = variable - slope.centre[levels]
                total += np.nan_to_num(slope.values[levels]) * moved
                signature += slope.signature[levels] * moved
        return np.where(np.abs(signature) <= _ESTIMABLE, total, np.nan)


NO_EFFECTS = FixedEffects()
