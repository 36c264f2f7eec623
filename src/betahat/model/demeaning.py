"""Frisch-Waugh-Lovell at scale: takes the fixed effects out of every column, then solves as usual.

Only the weights and a code per row and effect are held, in the rows' order and by the largest effect.
The columns are demeaned block by block whenever a pass needs them.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from betahat.caching import altered, once_each
from betahat.columns.bound_formula import calls_in
from betahat.columns.design import Design
from betahat.columns.groups import Keys
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Floats
from betahat.core.block import CONSTANT
from betahat.core.codes import renumbered
from betahat.core.fixed_effects.graph import EffectGraph, drop_singletons, level_totals
from betahat.core.fixed_effects.slopes import Slopes
from betahat.core.gram import UNSCALED, Gram
from betahat.core.solve import Problem, column_norms
from betahat.core.threads import in_background
from betahat.errors import DataError, FormulaError
from betahat.formula import label
from betahat.formula.functions import learns
from betahat.formula.tree import Column, Expression
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Demeaning, EffectValues, Grouping, Groups
from betahat.frame.held_groups import HeldRows, hold
from betahat.frame.level_sums import EffectPart, LevelSums, level_sums, merge_sums
from betahat.frame.model_frame import ModelFrame
from betahat.frame.row_counts import with_totals
from betahat.frame.stand_ins import with_slopes
from betahat.model.fixed_effects import (
    FixedEffects,
    grouping_of,
    parts_of,
)
from betahat.model.least_squares import (
    Totals,
    checked_design,
    design_for,
    learn,
    merge_totals,
    no_rows,
    read,
    solve_accurately,
    source_remarks,
)
from betahat.model.model import Model, Rounding
from betahat.model.narrowing import PickedLayers, columns_among, narrowed_frame
from betahat.model.recovery import recovered
from betahat.model.reference_levels import with_references

_EPSILON = 2.0**-52
_CANCELLED = 1e-3  # a column that shrinks more than this is demeaned once more, to clean up the rounding
_MOSTLY = 0.8  # of the levels have rows


class _Demeaned(NamedTuple):
    """The regression within the effects. Its arrays cover the columns and the response."""

    frame: ModelFrame
    gram: Gram
    problem: Problem
    raw_norms: Floats  # before demeaning
    rounding: Floats  # relative to what is left
    noise: Floats  # the error that demeaning leaves


class Absorption(NamedTuple):
    """All that the passes have found. It gives the model, and others that have fewer of its columns."""

    design: Design
    totals: Totals
    demeaned: _Demeaned
    graph: EffectGraph
    guard: ModelFrame
    emptied: Mapping[int, Keys]  # by effect, levels without rows that were set aside

    def narrowed(self, own: RawColumns, totals: Totals) -> tuple[Absorption, list[int]] | None:
        """With the places of its columns here. None where it needs a column that this one lacks."""
        design, (frame, gram, problem, *by_column) = checked_design(own, totals), self.demeaned
        if (columns := columns_among(self.design, design)) is None:
            return None
        gram = gram.pick([0, *(gram.places[j] for j in columns)], [CONSTANT, *range(len(columns))])
        problem = Problem(design.coding(gram.keys), 0, problem.tolerance[columns])
        if with_references(design, totals.gram, (gram, problem)) is not design:
            return None
        assert frame.derived.demeaning is not None
        layers = PickedLayers(frame.derived.demeaning.layers, columns)
        read = own if frame.distributed else _without_effects(own)
        narrow = narrowed_frame(frame, read).deriving(demeaning=Demeaning(design, layers))
        demeaned = _Demeaned(narrow, gram, problem, *(part[columns] for part in by_column))
        guard = altered(frame, guard=self.guard)
        return Absorption(design, totals, demeaned, self.graph, guard, self.emptied), columns

    def model(self, known_sigma: float | None, *, measured: bool = True) -> Model:
        design, graph, guard = self.design, self.graph, self.guard
        frame, gram, problem, raw_norms, rounding, noise = self.demeaned
        if measured and problem.tolerance[-1] >= 1:
            raise DataError(
                f"The response {design.response} is constant within the fixed effects, "
                "so there is no variation to explain."
            )
        solution, digits = solve_accurately(design, problem, gram, rounding, frame)
        formula = design.bound.formula
        recover = partial(recovered, formula, frame.derived, graph, solution, raw_norms, self.emptied)
        remarks = source_remarks(altered(guard, raw_columns=design.raw_columns))
        if not graph.rank_is_exact:
            remarks += (
                "The fixed effects overlap in more ways than were counted, so df_resid may be a little too "
                "small.",
            )
        floor = 2 * _EPSILON * raw_norms[-1] + noise[-1] + noise[:-1] @ np.abs(solution.beta[0])
        return Model(
            design,
            gram,
            self.totals.row_counts,
            solution,
            digits,
            frame if frame.distributed else altered(frame, guard=guard),
            known_sigma,
            remarks,
            frame.source.files,
            Rounding(problem.tolerance, float(floor)),
            FixedEffects(
                list(map(grouping_of, formula.effects)), recover, graph.rank, self.totals.gram, graph
            ),
        )


def absorb(frame: ModelFrame, *, measured: bool = True) -> Absorption:
    """A response that is yet to be `measured` is all zeros."""
    raw_columns = frame.raw_columns
    bound, groupings = raw_columns.bound, _groupings(raw_columns)
    slopes = [[own.expression for own in bound.formula.slopes_of(term)] for term in bound.formula.effects]
    variables = [*dict.fromkeys(chain(*slopes))]
    summing = None if any(map(learns, bound.calls())) else (Totals.of, partial(merge_totals, raw_columns))
    held, guard = hold(
        frame, groupings[: len(slopes)] if frame.distributed else groupings, variables, summing
    )
    counts = _without_singletons(held, len(slopes))
    emptied = {} if frame.distributed else _set_aside(held, counts)
    frame = _knowing(frame, dict(zip(groupings, held.groups, strict=False)), counts)
    held = with_slopes(held, frame, groupings, variables)
    if held.beside is None or "singleton" in held.dropped:
        linked = in_background(partial(_graph, held, counts, slopes), len(held.groups[0].codes))
        (totals, frame), graph = read(learn(frame)), linked()
    else:
        totals, graph = held.beside, _graph(held, counts, slopes)
    graph.prepare()
    if frozen := frame.raw_columns.bound.frozen:
        raw_columns = RawColumns(replace(bound, frozen=frozen))
    design = (checked_design if measured else design_for)(raw_columns, totals)
    found = _demeaned(design, frame, graph, totals.gram)
    if (settled := with_references(design, totals.gram, (found.gram, found.problem))) is not design:
        design, found = settled, _demeaned(settled, frame, graph, totals.gram)
    graph.finish()

    counted = altered(totals.row_counts, dropped=with_totals(held.dropped, frame.source.count_totals()))
    return Absorption(design, totals._replace(row_counts=counted), found, graph, guard, emptied)


@once_each
def _groupings(raw_columns: RawColumns) -> list[Grouping]:
    """The effects, and then the clusters that are none of them."""
    formula = (bound := raw_columns.bound).formula
    variables = (own for term in formula.effects for own in (*term, *formula.slopes_of(term)))
    for call in filter(learns, (call for own in variables for call in calls_in(own.expression))):
        raise FormulaError(
            f"{label(call)} cannot be part of a fixed effect. Make that column in the data first."
        )
    clusters = [(Column(name),) for name in bound.labels if not bound.computes_with(name)]
    return [*map(grouping_of, formula.effects), *clusters]


def _without_singletons(held: HeldRows, effects: int) -> list[Floats]:
    """Drops them from `held`, and returns how many observations each level has left."""
    codes = [own.codes for own in held.groups[:effects]]
    counts = held.sizes[:effects]
    if singletons := drop_singletons(codes, counts):
        held.dropped["singleton"] = singletons
    if not counts[0].any():
        raise no_rows(held.dropped)
    return counts


def _set_aside(held: HeldRows, counts: list[Floats]) -> dict[int, Keys]:
    """Where many of an effect's levels have lost their rows, takes them out of both arguments."""
    emptied = {}
    for e, (codes, keys) in enumerate(held.groups[: len(counts)]):
        if np.count_nonzero(filled := counts[e] > 0) < _MOSTLY * len(filled):
            staying, going = np.flatnonzero(filled), np.flatnonzero(~filled)
            held.groups[e] = Groups(renumbered(codes, filled, codes), tuple(own[staying] for own in keys))
            counts[e], emptied[e] = counts[e][staying], tuple(own[going] for own in keys)
    return emptied


def _knowing(frame: ModelFrame, groups: Mapping[Grouping, Groups], counts: Sequence[Floats]) -> ModelFrame:
    """The frame whose chunks know their levels, and leave out the singletons."""
    if frame.distributed:
        codes = (np.where(own > 0, np.arange(len(own)), -1).astype(np.int32) for own in counts)
        return frame.deriving(listed={name: own._replace(codes=next(codes)) for name, own in groups.items()})
    rows, middle = frame.block_rows, len(next(iter(groups.values())).codes) // 2
    if 2 * middle > rows:  # a chunk should have as many rows as there are levels within its reach
        some = (own.codes[middle : middle + rows // 4] for own in groups.values())
        rows = max([rows, *(int(np.ptp(own[own >= 0])) for own in some if own.max() >= 0)])
    derived = altered(frame.derived, held=groups)
    return altered(frame, raw_columns=_without_effects(frame.raw_columns), block_rows=rows, derived=derived)


@once_each
def _without_effects(raw_columns: RawColumns) -> RawColumns:
    return RawColumns(raw_columns.bound.without_effects())


def _graph(held: HeldRows, counts: list[Floats], slopes: Sequence[Sequence[Expression]]) -> EffectGraph:
    codes = [own.codes for own in held.groups[: len(counts)]]
    totals = counts if held.weights is None else level_totals(codes, list(map(len, counts)), held.weights)
    found = [
        Slopes.of(codes[e], totals[e], held.weights, {own: held.numbers[own] for own in names})
        for e, names in enumerate(slopes)
    ]
    return EffectGraph(codes, totals, held.weights, found)


def _demeaned(design: Design, frame: ModelFrame, graph: EffectGraph, raw: Gram) -> _Demeaned:
    norms = raw_norms = column_norms(raw, design.coding(raw.keys))
    demeaning = Demeaning(design)
    for _ in range(2):
        layers, error, frame = _fitted_effects(frame.deriving(demeaning=demeaning), design, graph, norms)
        demeaning = Demeaning(design, [*demeaning.layers, *layers])
        gram = frame.deriving(demeaning=demeaning).fold(Chunk.gram, Gram.merge)
        before, norms = norms, column_norms(gram, coding := design.coding(gram.keys))
        if (norms >= _CANCELLED * before).all():
            break
    # One mean comes off a column without rounding; several, or one off a product, do not.
    products = any(len(own) > 1 for term in design.raw_columns.terms for own in term.products)
    inexact = len(graph.parts) > 1 or products or bool(design.bound.formula.offsets)
    noise = error + 4 * _EPSILON * (raw_norms if inexact else before)
    norms = np.maximum(norms, raw_norms * _EPSILON**2 + np.finfo(float).tiny)
    problem = Problem(coding, 0, (design.tolerance * raw_norms + 10 * noise) / norms)
    rounding = (design.rounding * raw_norms + noise) / norms
    return _Demeaned(frame.deriving(demeaning=demeaning), gram, problem, raw_norms, rounding, noise)


def _fitted_effects(
    frame: ModelFrame, design: Design, graph: EffectGraph, norms: Floats
) -> tuple[list[EffectValues], Floats, ModelFrame]:
    """Each part's values for every column, the error that they leave in it, and the frame with its stamp."""
    # Near the ends of float64 a column's weighted sums would leave it, so there its norm is the unit.
    exponents = (math.frexp(norm)[1] for norm in norms.tolist())
    units = np.array([2.0 ** min(max(e, -1000), 1000) if abs(e) > UNSCALED else 1.0 for e in exponents])
    parts = parts_of(graph, design.bound.formula.effects)
    sums, frame = frame.first(partial(_level_sums, parts, units), merge_sums)
    tables = [own.whole().table for own in sums]
    error = graph.solve(tables, norms / units)
    for table in tables if (units != 1).any() else ():
        table[:, : len(units)] *= units
    layers = [EffectValues(own, table, by) for (own, by), table in zip(parts, tables, strict=True)]
    return layers, error * units, frame


def _level_sums(parts: Sequence[EffectPart], units: Floats, chunk: Chunk) -> list[LevelSums]:
    return level_sums(chunk, chunk.block, parts, units)
