"""The fits of many groups, solved together from a summary of each.

A fit that these steps cannot vouch for is left out of their results, to be made on its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from betahat.columns.design import Design, chosen_reference
from betahat.columns.groups import group_codes
from betahat.columns.raw_columns import Key, RawColumns
from betahat.core.arrays import Doubled, Flags, Floats, Indices
from betahat.core.codes import in_runs, sum_by
from betahat.core.doubled import Sparse
from betahat.core.many import Figures, Regressions, quadratic_forms, summarise_runs
from betahat.core.solve import PLAIN_CANCELLATION
from betahat.covariance.covariance import relative_variance
from betahat.covariance.kinds import CLASSICAL
from betahat.covariance.sandwich import Sandwiches
from betahat.covariance.small_fits import StackedSatterthwaite, sandwiches
from betahat.errors import FormulaError, LimitError
from betahat.frame.group_scores import FoldOfRuns, GroupForms, GroupScores, Runs
from betahat.inference.specification import Specification
from betahat.many.absorbing import Absorbed
from betahat.many.references import of_factors

_ROUNDING = 2.0**-50
_MOST_SHRUNK = 1e4


class GroupGrams(NamedTuple):
    """One summary for each group."""

    columns: Sequence[Hashable]
    matrices: Doubled
    tallies: Floats  # of each, its observations (NaN if a row is unusable) and the sum of their log weights

    @classmethod
    def of(cls, runs: Runs) -> GroupGrams:
        chunk = runs.chunk
        matrices, tallies = summarise_runs(chunk.block, runs.starts)
        if (counts := chunk.counts) is not None:
            with np.errstate(all="ignore"):
                logs = np.zeros(chunk.size) if chunk.precision is None else np.log(chunk.precision)
                whole = np.where((counts >= 0) & (counts % 1 == 0) & np.isfinite(logs), counts, np.nan)
                counted = sum_by(runs.codes, len(tallies), np.array([whole, whole * logs]).T)
            tallies = np.where(np.isnan(tallies), np.nan, counted)
        return cls(chunk.block.keys, matrices, tallies)


class Together(NamedTuple):
    """Fits of one response that have the same columns. Arrays have the fits along their last axis."""

    design: Design
    groups: Indices
    figures: Figures
    se: Floats
    df: Floats  # a row for each coefficient and one for the overall test, or one row for them all
    chi2: Floats  # of the overall test
    vcov: NDArray[Any]

    def only(self, chosen: Flags) -> Together:
        if chosen.all():
            return self
        figures = self.figures.only(chosen)
        return Together(self.design, self.groups[chosen], figures, *(part[..., chosen] for part in self[3:]))

    @classmethod
    def joined(cls, parts: Iterable[Together]) -> list[Together]:
        """One for each design, with its groups in order."""
        by_design = defaultdict(list)
        for part in parts:
            by_design[len(part.df), *map(tuple, part.design.levels.values())].append(part)
        return [
            cls(
                own[0].design,
                np.concatenate([part.groups for part in own]),
                Figures.joined([part.figures for part in own]),
                *(np.concatenate([part[j] for part in own], axis=-1) for j in range(3, len(cls._fields))),
            )
            for own in by_design.values()
        ]


def regressions(design: Design) -> Regressions:
    of_factor = np.pad(of_factors(design), (0, len(design.tolerance) - design.width))
    return Regressions(design.width, design.intercept, design.tolerance, design.rounding, of_factor)


class _Columns(NamedTuple):
    """Those of the groups that have the same levels."""

    design: Design
    regressions: Regressions
    coding: Sparse


class _Solved(NamedTuple):
    """Groups that have the same levels, as `Regressions.by_gram` leaves them."""

    design: Design
    groups: Indices
    rows: Floats
    eliminated: Floats


@dataclass(frozen=True)
class GroupSolver:
    """For summaries that all have the same raw columns."""

    specification: Specification
    raw_columns: RawColumns
    _known: dict[bytes, _Columns | None] = field(default_factory=dict)

    def solve(
        self, grams: GroupGrams, fold: FoldOfRuns, first: int = 0, absorbed: Absorbed | None = None
    ) -> list[list[Together]]:
        """For each response. The groups are numbered from `first`, and `fold` reaches their rows."""
        kind, responses = self.specification.kind, len(self.raw_columns.responses)
        alike, count = list(self._alike(grams, absorbed)), len(grams.tallies)
        results: list[list[Together]] = [[] for _ in range(responses)]
        if not alike:
            return results
        width = max(columns.design.width for columns, _ in alike)
        forms = np.zeros((2, count, 0 if kind == CLASSICAL else responses + width, len(grams.columns)))
        solved = []
        for columns, chosen in alike:
            rows, eliminated, sure = _solve_alike(columns, chosen, grams, absorbed, forms)
            found, design = Figures(rows), columns.design
            if absorbed is None:
                for r, own in enumerate((found.rank == found.nobs) & (sure | (found.nobs < design.width))):
                    results[r] += self._used_up(design, grams, chosen[own], rows[:, r, own], r)
            rank = found.rank if absorbed is None else found.rank + absorbed.rank[chosen]
            rows[:, ~(sure & (found.nobs > rank) & (found.rss > 0))] = np.nan
            solved.append(_Solved(design, chosen, rows, eliminated))
        for r, parts in enumerate(results):
            parts += self._with_errors(r, solved, grams, forms, fold, absorbed)
        return [
            [own._replace(groups=own.groups + first) for own in parts if len(own.groups)] for parts in results
        ]

    @np.errstate(all="ignore")
    def _with_errors(
        self,
        r: int,
        solved: Sequence[_Solved],
        grams: GroupGrams,
        forms: Doubled,
        fold: FoldOfRuns,
        absorbed: Absorbed | None,
    ) -> list[Together]:
        """For one response. The scores of all the groups are summed at once, whatever their columns."""
        sigma, responses = self.specification.known_sigma, len(self.raw_columns.responses)
        head = np.full((Figures.HEAD, len(grams.tallies)), np.nan)
        for own in solved:
            head[:, own.groups] = own.rows[: Figures.HEAD, r]
        effect = None if absorbed is None else absorbed.figures(grams.matrices, self._response_column(r))
        fits = Figures(head, sigma, effect)
        if responses > 1 and forms.size:
            forms = forms[:, :, [r, *range(responses, forms.shape[2])]]
        scores = cache(partial(_scores, grams, forms, fits, fold))
        covariances = sandwiches(self.specification.kind, fits, scores, absorbed and absorbed.levels)
        found = []
        for design, groups, rows, eliminated in solved:
            figures = Figures(rows[:, r], sigma, None if effect is None else effect[:, groups])
            found.append(_together(design, groups, figures, *covariances, eliminated, r - responses))
        return found

    def _response_column(self, r: int) -> int:
        return self.raw_columns.keys.index((-1 - r, 0, ()))

    def _used_up(
        self, design: Design, grams: GroupGrams, groups: Indices, rows: Floats, r: int
    ) -> list[Together]:
        """Groups with no more rows than columns. They have no errors, and with fewer rows no fit."""
        references = any(map(chosen_reference, self.raw_columns.bound.factors))  # which might be dropped
        if not len(groups) or references or self.specification.known_sigma:
            return []
        y, count = self._response_column(r), len(groups)
        weight, total, squares = (grams.matrices[0, groups, i, j] for i, j in ((0, 0), (0, y), (y, y)))
        figures, vcov = Figures(rows), np.full(count, self.specification.kind.name, object)
        se, df, chi2 = figures.unit_se * np.nan, np.zeros((1, count)), np.full(count, np.nan)
        found = Together(design, groups, figures, se, df, chi2, vcov)
        with np.errstate(all="ignore"):
            varies = squares - total**2 / weight > 1e-10 * squares  # a constant response has its own error
        return [found.only(varies & (figures.rss == 0))]

    def _alike(self, grams: GroupGrams, absorbed: Absorbed | None) -> Iterator[tuple[_Columns, Indices]]:
        """The groups, in sets that have the same levels."""
        cells = self._cells(grams.columns)
        weights, count = (absorbed.raw if absorbed else grams.matrices)[0, :, 0], len(grams.tallies)
        present = np.ones((count, 64 * (len(cells) // 64 + 1)), bool)
        for j, places in enumerate(cells.values()):
            if places:
                present[:, j] = (weights[:, places] > 0).any(axis=1)
        codes, kinds = group_codes(tuple(np.packbits(present, axis=1).view(np.int64).T))
        order, starts = in_runs(codes, kinds)
        for chosen in np.split(np.arange(count) if order is None else order, starts[1:-1]):
            if (key := present[chosen[0]].tobytes()) not in self._known:
                levels = [cell for cell, there in zip(cells, present[chosen[0]], strict=False) if there]
                self._known[key] = self._columns(levels, grams.columns)
            if (columns := self._known[key]) is not None:
                yield columns, chosen

    def _cells(self, columns: Sequence[Hashable]) -> dict[tuple[str, str], list[int]]:
        """For each factor and level, the raw columns that are dummies within it.

        A factor that only multiplies numbers has none. A group that lacks one of its levels is short of rank.
        """
        cells: dict[tuple[str, str], list[int]] = {}
        for place in range(len(self.raw_columns.keys), len(columns)):
            t, _, cell = cast(Key, columns[place])
            term = self.raw_columns.terms[t]
            for factor, level in zip(term.factors, cell, strict=True):
                cells.setdefault((factor.label, level), []).extend([place] if term.products == [()] else [])
        return cells

    def _columns(self, present: Sequence[tuple[str, str]], raw: Sequence[Hashable]) -> _Columns | None:
        factors = self.raw_columns.bound.factors
        levels = {own.label: [level for name, level in present if name == own.label] for own in factors}
        try:
            design = Design(self.raw_columns, levels) if all(levels.values()) else None
            return (
                _Columns(design, regressions(design), design.coding(raw)) if design and design.names else None
            )
        except (FormulaError, LimitError):  # which each of these groups will report
            return None


def _solve_alike(
    columns: _Columns, chosen: Indices, grams: GroupGrams, absorbed: Absorbed | None, forms: Doubled
) -> tuple[Floats, Floats, Flags]:
    """As `Regressions.by_gram`; and which fits are sure to be those that `ols` would give."""
    nobs, log_weight = grams.tallies[chosen].T.copy()
    shared, sound = _after_demeaning(columns, grams, absorbed, chosen)
    rows, eliminated = shared.by_gram(grams.matrices, chosen, nobs, columns.coding, forms)
    found = Figures(rows)
    found.nobs[:], found.log_weight[:] = nobs, log_weight
    # A full rank means that the rank rule has nothing to say, and so no reference has to move.
    return rows, eliminated, (found.error < 1e-9) & (found.rank == columns.design.width) & sound


def _after_demeaning(
    columns: _Columns, grams: GroupGrams, absorbed: Absorbed | None, chosen: Indices
) -> tuple[Regressions, Flags | bool]:
    """What was rounding beside a whole column is more beside what is left of it. Where little is, no fit."""
    if absorbed is None:
        return columns.regressions, True
    coding, own = columns.coding, columns.regressions
    dense = np.zeros((coding.height, len(grams.columns)))
    dense[coding.rows, coding.columns] = coding.values[0]
    with np.errstate(all="ignore"):
        before, after = (((dense @ m[0, chosen]) * dense).sum(axis=2) for m in (absorbed.raw, grams.matrices))
        shrunk = np.sqrt(before / after)
    sound = (shrunk < _MOST_SHRUNK).all(axis=1)
    most = shrunk[sound].max(axis=0, initial=1)
    rounding = (own.rounding + _ROUNDING * absorbed.rounded) * most + _ROUNDING
    return replace(own, tolerance=own.tolerance * most + 10 * rounding, rounding=rounding), sound


def _scores(grams: GroupGrams, forms: Doubled, fits: Figures, fold: FoldOfRuns) -> GroupScores:
    forms[:, np.isnan(fits.rss)] = 0
    sigma, exponent = np.frexp(fits.sigma)  # in this unit, products stay within float64
    forms[:, :, 0] *= np.ldexp(1.0, -exponent)[:, None]
    terms = np.einsum("gij,gj->gi", np.abs(forms[0]), np.sqrt(np.einsum("gjj->gj", grams.matrices[0])))
    terms[:, 0] /= sigma * np.sqrt(fits.df_resid)
    return GroupScores(
        fold, GroupForms(grams.columns, forms, bool((terms > PLAIN_CANCELLATION).any())), sigma
    )


def _together(
    design: Design,
    chosen: Indices,
    fits: Figures,
    found: Sandwiches,
    small_sample: StackedSatterthwaite | None,
    work: Floats,
    y: int,
) -> Together:
    """`work` holds each fit's elimination, in which the response is column `y`."""
    k, se, sure = design.width, fits.sigma * fits.unit_se, ~np.isnan(fits.rss)
    chi2, df = fits.ess / fits.sigma**2, found.df[None, chosen]
    if found.meat is not None:
        meat, leftover = found.meat[chosen, :k, :k], np.sqrt(np.einsum("gjj->gj", work[:, :k, :k]))
        root = (np.tril(work[:, :k, :k], -1) + np.eye(k)) / leftover[:, :, None]
        unit = root / fits.unit_se.T[:, None]
        se = se * np.sqrt(relative_variance(unit, meat)).T
        z = work[:, :k, y] / leftover / fits.sigma[:, None]
        if design.intercept:
            chi2 = quadratic_forms(meat[:, 1:, 1:], z[:, 1:])
            tested = np.broadcast_to(np.diag(np.arange(k) > 0) * 1.0, meat.shape)
        else:
            tested = _beside(work[:, :k, k] / leftover * (fits.rank - fits.df_model)[:, None])
            chi2 = quadratic_forms(
                tested @ meat @ tested + np.eye(k) - tested, (tested @ z[:, :, None])[:, :, 0]
            )
        sure &= np.isfinite(se).all(axis=0) & np.isfinite(chi2)
        if small_sample is not None:  # Hotelling's test, as in `wald`
            df = np.full((k + 1, len(chosen)), np.nan)
            df[:, sure] = small_sample.dfs(chosen[sure], unit[sure], tested[sure])
            chi2, df[k] = chi2 * (df[k] - fits.df_model + 1) / df[k], df[k] - fits.df_model + 1
            sure &= (df[k] > 0) | (fits.df_model == 0)
    chi2 = np.where(fits.df_model > 0, chi2, math.nan)
    return Together(design, chosen, fits, se, df, chi2, found.descriptions[chosen]).only(sure)


def _beside(constant: Floats) -> Floats:
    """The projection on all that is orthogonal to the constant, which is zero where none is spanned."""
    squares = np.einsum("gi,gi->g", constant, constant)
    along = constant[:, :, None] * constant[:, None] / np.where(squares > 0, squares, 1)[:, None, None]
    return np.asarray(np.eye(constant.shape[1]) - along)
