"""Repeated samples on a fixed design. With Q at hand, a sample's estimates are F' Q' e off their target."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.core.doubled import lengths
from betahat.core.threads import ordered_map
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import CLASSICAL
from betahat.errors import DataError, counted, listing
from betahat.inference.distributions import t_critical
from betahat.planning.simulation.fixed_design import FixedDesign
from betahat.planning.simulation.noise import ErrorDistribution
from betahat.planning.simulation.sample_scores import Estimator
from betahat.planning.simulation.truth import Truth

_CHUNK_VALUES = 2**16  # errors drawn at a time: they stay in the cache, and Python's share stays small
_MANY = 10_000  # observations. With fewer, one seed gives the same samples under every covariance


@dataclass(frozen=True)
class Settings:
    sigma: float
    kind: CovarianceKind
    reps: int
    seed: int
    level: float
    known_sigma: float | None = None  # what the simulated analyst is told, in place of an estimate


@dataclass(frozen=True)
class Samples:
    """The outcome, with one column for each coefficient. It holds nothing of the rows."""

    settings: Settings
    names: list[str]
    response: str
    nobs: int
    weights: str | None
    errors: str  # the kind of noise
    errors_description: str
    vcov_description: str
    misfit: float  # the root mean square of the part of the mean that the columns cannot express
    target: Floats
    theory_se: Floats
    deviations: Floats  # of each estimate from its target, which adding the target could round away
    se: Floats
    critical: Floats
    notes: tuple[str, ...]

    @cached_property
    def bias(self) -> Floats:
        return np.asarray(self.deviations.mean(axis=0))

    @cached_property
    def spread(self) -> Floats:
        return lengths(self.deviations - self.bias) / math.sqrt(self.settings.reps - 1)

    @cached_property
    def mean_se(self) -> Floats:
        """Over the samples that have one."""
        given = (~np.isnan(self.se)).sum(axis=0)
        return np.asarray(np.nansum(self.se, axis=0) / np.where(given > 0, given, np.nan))

    @cached_property
    def coverage(self) -> Floats:
        """A sample without an interval has missed."""
        covered = np.abs(self.deviations) <= self.critical * self.se
        return np.where(np.isnan(self.mean_se), np.nan, covered.mean(axis=0))


class _Draws(NamedTuple):
    along: Floats  # Q'e for each sample
    se: Floats
    moments: Floats | None  # the sums of each observation's errors and of their squares


@dataclass(frozen=True)
class _Sampler:
    """Works in units of sigma and of each coefficient's classical standard error."""

    fixed: FixedDesign
    noise: ErrorDistribution
    misfit: Floats | None
    estimator: Estimator
    settings: Settings

    def chunks(self) -> Iterator[tuple[slice, _Draws]]:
        """A user's function need not be safe for threads, so it is called from this one, in order."""
        if self.noise.kind == "normal" and self.settings.kind == CLASSICAL and len(self.fixed.q) > _MANY:
            return iter([(slice(None), self._without_errors())])
        step, reps = max(_CHUNK_VALUES // len(self.fixed.q), 1), self.settings.reps
        spans = (slice(start, min(start + step, reps)) for start in range(0, reps, step))
        in_turn = self.noise.sd is None or self.fixed.demean is not None  # the solver has threads of its own
        return map(self._chunk, spans) if in_turn else ordered_map(self._chunk, spans)

    def _without_errors(self) -> _Draws:
        """Q'e is standard normal, and the RSS is an independent chi-square, so no row's error is needed."""
        model, settings, rng = self.fixed.model, self.settings, np.random.default_rng(self.settings.seed)
        along = rng.standard_normal((settings.reps, model.solution.rank))
        if settings.known_sigma is not None:
            return _Draws(along, np.full((1, 1), settings.known_sigma / settings.sigma), None)
        misfit = 0.0 if self.misfit is None else float(self.misfit @ self.misfit)
        rss = rng.noncentral_chisquare(model.df_resid, misfit, (settings.reps, 1))
        return _Draws(along, np.sqrt(rss / model.df_resid), None)

    def _chunk(self, span: slice) -> tuple[slice, _Draws]:
        """Each chunk has a stream of its own, so the draws do not depend on the number of threads."""
        q, settings = self.fixed.q, self.settings
        stream = np.random.SFC64(np.random.SeedSequence(settings.seed, spawn_key=(span.start,)))
        errors = self.noise.draw(np.random.Generator(stream), (span.stop - span.start, len(q)))
        moments = None if self.noise.sd is not None else np.array([errors.sum(0), np.square(errors).sum(0)])
        along = errors @ q
        if settings.known_sigma is not None:
            return span, _Draws(along, np.full((1, 1), settings.known_sigma / settings.sigma), moments)
        errors = self.fixed.less_effects(errors)
        errors -= along @ q.T
        if self.misfit is not None:
            errors += self.misfit
        return span, _Draws(along, self.estimator.se(errors), moments)


def draw_samples(fixed: FixedDesign, truth: Truth, noise: ErrorDistribution, settings: Settings) -> Samples:
    model, solution, reps = fixed.model, fixed.model.solution, settings.reps
    if not solution.rank or (not model.df_resid and settings.known_sigma is None):
        raise DataError(
            f"The design has {counted(model.nobs, 'usable row')} and rank {model.nobs - model.df_resid:,}. "
            "A simulation needs a column that is not zero or absorbed, and more rows than the rank to give "
            "standard errors."
        )
    unit = solution.root[0] / np.where(solution.kept, solution.unit_se, np.inf)
    scale = np.where(solution.kept, settings.sigma * solution.unit_se, np.nan)
    estimator = Estimator(fixed, unit, settings.kind)
    misfit = None if truth.misfit is None else truth.misfit / settings.sigma
    deviations, se, moments = np.empty((reps, len(scale))), np.empty((reps, len(scale))), np.zeros((2, 1))
    for span, chunk in _Sampler(fixed, noise, misfit, estimator, settings).chunks():
        deviations[span], se[span] = chunk.along @ unit * scale, chunk.se * scale
        if chunk.moments is not None:
            moments = moments + chunk.moments / reps
    se[:, estimator.covariance.unseen(unit)] = np.nan
    sd = noise.sd
    if sd is None:
        sd = np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0) * reps / (reps - 1))
    spread = sd if isinstance(sd, float) else np.linalg.norm(fixed.q @ unit * sd[:, None], axis=0)
    return Samples(
        settings=settings,
        names=model.names,
        response=model.design.response,
        nobs=model.nobs,
        weights=model.design.bound.weights,
        errors=noise.kind,
        errors_description=noise.description,
        vcov_description=estimator.covariance.description,
        misfit=0.0 if misfit is None else settings.sigma * math.sqrt(np.mean(misfit**2)),
        target=truth.target,
        theory_se=scale * spread,
        deviations=deviations,
        se=se,
        critical=t_critical(settings.level, estimator.covariance.dfs(unit, np.fmax.reduce(se))),
        notes=tuple(_absences(fixed, estimator, unit, se)),
    )


def _absences(fixed: FixedDesign, estimator: Estimator, unit: Floats, se: Floats) -> Iterator[str]:
    names, kept = fixed.model.names, fixed.model.solution.kept
    if aliased := fixed.model.aliased:
        yield f"There are no estimates for {listing(aliased)}, which other columns determine (aliased)."
    lacking: dict[tuple[int, str], list[str]] = {}
    for j, count in enumerate(np.isnan(se).sum(axis=0).tolist()):
        if count and kept[j]:
            lacking.setdefault((count, estimator.covariance.reason(unit[:, [j]])), []).append(names[j])
    for (count, reason), which in lacking.items():
        some = f" in {counted(count, 'sample')}, counted as misses" if count < len(se) else ""
        yield f"There is no interval for {listing(which)}{some}, because {reason}."
