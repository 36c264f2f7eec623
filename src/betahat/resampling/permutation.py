"""Randomisation inference (Fisher, 1935) with a studentised statistic (Chung and Romano, 2013)."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.core.arrays import Codes, Floats
from betahat.core.codes import lies_within
from betahat.core.row_groups import RowGroups
from betahat.covariance.covariance import Covariance
from betahat.covariance.treatments import as_interaction, other_roles
from betahat.errors import DataError, RequestError, listing, suggest
from betahat.frame.chunk import GapError
from betahat.frame.given_rows import Given
from betahat.model.model import Model
from betahat.model.observations import Observations
from betahat.resampling.assignments import Assignments
from betahat.resampling.draws import TIE, in_batches
from betahat.resampling.reassigned_fits import MovingColumns, PartialFit, t_statistics, terms_reading
from betahat.resampling.units import Units
from betahat.sources import Labels
from betahat.sources.label_codes import representatives


@dataclass(frozen=True)
class Permuted:
    column: str
    term: str
    estimate: float
    statistic: float
    draws: Floats  # t statistics
    listed: bool
    units: int
    reassigned: str | None  # the cluster column, where whole clusters were
    cluster: str | None
    within: str | None
    df: float  # of the theory
    seed: int

    @property
    def lost(self) -> int:
        return int(np.isnan(self.draws).sum())

    @property
    def p(self) -> float:
        extreme = np.abs(self.draws) >= abs(self.statistic) * (1 - TIE) - TIE
        return int(np.count_nonzero(extreme)) / (len(self.draws) - self.lost)

    @property
    def notes(self) -> list[str]:
        notes, count = [], len(self.draws) - self.lost
        if self.lost:
            notes.append(f"{self.lost:,} of the assignments leave {self.term} aliased, and are not counted.")
        if count < 40:
            notes.append(f"With {count} assignments, p cannot be below {1 / count:.3g}.")
        if self.cluster and not self.reassigned:
            notes.append(
                f"{self.column} varies within {self.cluster}, so single rows were reassigned. If whole "
                f"clusters were treated, {as_interaction(self.cluster)}, and permute that column."
            )
        return notes


def moving_columns(model: Model, column: object, cluster: Sequence[str]) -> list[int]:
    """The model's columns that are rebuilt when this one of the data is reassigned."""
    bound, source = model.design.bound, model.need_rows("A permutation test").source
    if not isinstance(column, str) or column not in source.names:
        raise RequestError(f"The data has no column {column!r}. {suggest(str(column), source.names)}")
    for role, names in other_roles(bound, cluster).items():
        if column in names:
            raise RequestError(
                f"{column} cannot be reassigned, because it is part of {role}. Name a column that only the "
                "terms read, such as a copy of it."
            )
    if not (moving := [j for term in terms_reading(model, column) for j in term.columns]):
        read = dict.fromkeys(name for term in model.design.terms for name in term.reads)
        raise RequestError(
            f"No term of the model reads {column}. The terms read {listing(read) or 'nothing'}."
        )
    if not (kept := [j for j in moving if model.solution.kept[j]]):
        raise RequestError(
            f"{column} cannot be tested: its coefficients are aliased, as the fit's notes say."
        )
    return kept


def permute(
    model: Model,
    covariance: Covariance,
    column: str,
    within: str | None,
    target: int | None,
    reps: int,
    seed: int,
) -> Permuted:
    units = Units.of(model, covariance.kind, "A permutation test")
    moving = moving_columns(model, column, covariance.kind.groups)
    target = _target(model, column, moving, target)
    moving = [*(j for j in moving if j != target), target]
    groups = [name for name in dict.fromkeys([units.cluster, within]) if name is not None]
    rows = Observations.of(model, model.scores(units.what, groups).frame, units.what)
    values, given = _values(model, rows, column)
    clusters, count = units.codes(rows)
    by_cluster = units.cluster is not None and lies_within(clusters, count, values)
    if units.cluster and not by_cluster and np.isnan(covariance.se(model.solution.root[0][:, [target]]))[0]:
        raise RequestError(
            f"{model.names[target]} rests on one cluster, but {column} varies within {units.cluster}, so "
            f"whole clusters cannot be reassigned. To test it, {as_interaction(units.cluster)}, and "
            "permute that column."
        )
    unit = clusters if by_cluster else np.arange(len(values), dtype=np.int32)
    first = representatives(unit, count if by_cluster else len(values))
    strata = _strata(rows, within, unit, len(first), units.cluster)
    assignments = Assignments(values[first], RowGroups.of(strata[first], int(strata.max()) + 1), reps)
    if assignments.reps == 1:
        raise RequestError(
            f"{column} cannot be reassigned: it has one value{f' within each {within}' if within else ''}. "
            + ("Drop within=, or name wider groups." if within else "Name a column that varies.")
        )
    regression = PartialFit.of(model, rows, moving, clusters if units.cluster else None, count)
    build = MovingColumns(model, rows, column, moving, given, values)
    statistics, width = t_statistics(regression, build, unit if by_cluster else None, units)
    scale = units.correction(count) ** -0.5
    draws = in_batches(
        lambda batch: statistics(assignments.draw(batch)),
        assignments.reps,
        min(2**18 // width, 512),
        seed,
        threads=rows.demean is None,
    )
    return Permuted(
        column=column,
        term=model.names[target],
        estimate=float(model.coef[target]),
        statistic=float(scale * statistics(assignments.observed[None])[0]),
        draws=scale * draws,
        listed=assignments.listed,
        units=len(first),
        reassigned=units.cluster if by_cluster else None,
        cluster=units.cluster,
        within=within,
        df=count - 1 if units.cluster else model.df_resid,
        seed=seed,
    )


def _target(model: Model, column: str, moving: list[int], named: int | None) -> int:
    """The coefficient that was named; or else the only one that moves, or that of the column alone."""
    alone = [j for term in terms_reading(model, column) if len(term.variables) == 1 for j in term.columns]
    for choices in ([named],) if named is not None else (moving, alone):
        if len(choices) == 1 and choices[0] in moving:
            return choices[0]
    raise RequestError(
        f"Say which coefficient to test, with term=. Those that {column} moves, and that are not aliased, "
        f"are {listing(repr(model.names[j]) for j in moving)}."
    )


def _values(model: Model, rows: Observations, column: str) -> tuple[Codes, Callable[[Codes], Given]]:
    """A code for each observation's value, and the column that some codes stand for."""
    if column in model.design.bound.numbers:
        numbers = np.concatenate([chunk.column(column) for chunk in rows.chunks])[rows.places]
        distinct, codes = np.unique(numbers, return_inverse=True)
        return codes.astype(np.int32), distinct.take
    found = rows.groups([column])
    return found.codes, lambda codes: Labels(codes, found.keys[0], loose=True)


def _strata(rows: Observations, within: str | None, unit: Codes, count: int, cluster: str | None) -> Codes:
    if within is None:
        return np.zeros(len(unit), np.int32)
    try:
        strata = rows.groups([within]).codes
    except GapError:
        raise DataError(
            f"{within} is missing in some rows of the fit. Fill it in, or drop those rows."
        ) from None
    if not lies_within(unit, count, strata):
        raise RequestError(
            f"Whole clusters of {cluster} are reassigned, but some lie in several groups of {within}. "
            "Name a column that is constant within the clusters."
        )
    return strata
