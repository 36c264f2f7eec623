"""The numbers behind a coefficient: its slope alone and among the others, and its standard error."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from betahat.core.doubled import doubled, lengths, rational, rounded, square_root
from betahat.covariance.covariance import Covariance
from betahat.diagnostics.collinearity import inflation, partners
from betahat.explain.products import Products
from betahat.explain.target import Target
from betahat.inference.estimates import Estimates
from betahat.inference.wald import Test, undefined, wald


@dataclass(frozen=True, repr=False, kw_only=True)
class Decomposition:
    """Precision weights are scaled to average one, so that sd_x, sd_y and sigma are in the data's units."""

    term: str
    columns: tuple[str, ...]
    nobs: int
    test: Test
    p: float
    sigma: float
    sd_y: float
    simple_r2: float = math.nan
    partial_r2: float = math.nan
    vif: float = math.nan
    estimate: float = math.nan
    se: float = math.nan
    low: float = math.nan
    high: float = math.nan
    simple_slope: float = math.nan
    correlation: float = math.nan
    sd_x: float = math.nan
    partial_slope: float = math.nan
    partial_correlation: float = math.nan
    robust_factor: float = math.nan
    shifts: dict[str, float] = field(default_factory=dict)


def decompose(target: Target, covariance: Covariance, products: Products, level: float) -> Decomposition:
    model = target.model
    syy = products.with_column(len(model.names), target.centred)[-1]
    test = joint_test(target, covariance)
    found = Decomposition(
        term=target.name,
        columns=tuple(model.names[j] for j in target.columns),
        nobs=model.nobs,
        test=test,
        p=test.p,
        sigma=model.sigma / square_root(products.weight, model.nobs),
        sd_y=_deviation(syy, products, model.nobs),
    )
    if target.kept:
        added = Fraction(lengths(target.added[1][:, None])[0]) ** 2
        found = replace(found, partial_r2=_share(added, added + model.rss))
    if not target.whole:
        return _among_others(_on_its_own(found, target, products, syy), target, covariance, level)
    if not target.kept:
        return found
    return replace(found, simple_r2=_share(syy - target.alone.rss, syy), vif=inflation(model, target.kept))


def joint_test(target: Target, covariance: Covariance) -> Test:
    hypothesis = f"{target.name} {'has equal levels' if target.compares_levels else '= 0'}"
    if not target.kept:
        return undefined(covariance, len(target.columns), hypothesis, f"{target.name} is aliased")
    return wald(covariance, *target.added, hypothesis)


def _share(part: Fraction, whole: Fraction) -> float:
    return min(max(rounded(part / whole), 0.0), 1.0) if whole > 0 else math.nan


def _deviation(squares: Fraction, products: Products, n: int) -> float:
    return square_root(max(squares, Fraction(0)) / products.weight * n, max(n - 1, 1))


def _on_its_own(found: Decomposition, target: Target, products: Products, syy: Fraction) -> Decomposition:
    """Cov(x, y) / Var(x), which is the sum over all columns of coefficient * Cov(x, column) / Var(x)."""
    model, j = target.model, target.columns[0]
    *sx, sxy = products.with_column(j, target.centred)
    found = replace(found, sd_x=_deviation(sx[j], products, model.nobs))
    noise = model.problem.tolerance[j] * model.solution.norms[j]
    if sx[j] <= 0 or (not target.kept and square_root(sx[j]) <= noise):
        return found
    r2 = _share(sxy**2, sx[j] * syy)
    correlation = square_root(min(sxy**2 / (sx[j] * syy), Fraction(1))) if syy > 0 else math.nan
    found = replace(
        found,
        simple_slope=rounded(sxy / sx[j]),
        simple_r2=r2,
        correlation=-correlation if sxy < 0 else correlation,
    )
    if not target.kept:
        return found
    beta = model.solution.beta
    first = int(model.design.intercept)  # about their means, the intercept shifts no slope
    others = [i for i in np.flatnonzero(model.solution.kept) if i >= first and i != j]
    return replace(
        found,
        shifts={model.names[i]: rounded(rational(beta[:, i]) * sx[i] / sx[j]) for i in others},
        vif=max(rounded(sx[j] * Fraction(model.solution.unit_se[j]) ** 2), 1.0),
    )


def _among_others(
    found: Decomposition, target: Target, covariance: Covariance, level: float
) -> Decomposition:
    model, kept = target.model, target.kept
    if not kept:
        return found
    own = Estimates.coefficient(model, covariance, kept[0])
    z, unit_se = float(target.added[1][0]), float(model.solution.unit_se[kept[0]])
    se, (low, high) = float(own.se[0]), own.interval(level)
    length = math.hypot(z, square_root(model.rss))
    return replace(
        found,
        estimate=float(own.values[0]),
        se=se,
        p=float(own.p[0]),
        low=float(low[0]),
        high=float(high[0]),
        partial_slope=z * unit_se,  # the residualised column has length 1 / unit_se
        partial_correlation=z / length if length else math.nan,
        robust_factor=1.0 if covariance.meat is None else se / unit_se / model.sigma,
    )


@dataclass(frozen=True)
class Bridge:
    """From a coefficient in the model with its own term alone, to the same one among the other terms."""

    start: float
    shifts: dict[str, float]  # by variable: start less these is the estimate
    vif: float  # what the other columns of its own term cause
    partners: list[str]  # the terms that it moves with most


def bridge(target: Target, products: Products) -> Bridge:
    """For one kept column. A level is compared as its coding says, not with all other rows together."""
    model, j, siblings = target.model, target.kept[0], target.siblings
    weights = np.zeros(len(model.names) + 1)
    weights[j], vif = 1, 1.0
    if len(siblings) > 1:
        alone, place = target.alone, target.centred + siblings.index(j)
        unit = alone.root[0, :, place] / alone.unit_se[place]
        weights[siblings] = (unit @ alone.root[0] / alone.unit_se[place])[target.centred :]
        vif = rounded(products.with_column(j, target.centred)[j] * Fraction(alone.unit_se[place]) ** 2)
    sums, beta = products.with_combination(doubled(weights), target.centred), model.solution.beta
    shifts: defaultdict[str, Fraction] = defaultdict(Fraction)
    for term in model.design.terms:
        if term is not target.term and model.solution.kept[term.columns].any():
            shifts[target.plain_name(term)] += sum(rational(beta[:, i]) * sums[i] for i in term.columns)
    return Bridge(
        rounded(sums[-1] / sums[j]),
        {name: rounded(shift / sums[j]) for name, shift in shifts.items()},
        vif,
        list(dict.fromkeys(map(target.plain_name, partners(model, [j])))),
    )
