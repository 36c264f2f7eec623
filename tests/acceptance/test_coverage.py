"""95% intervals cover 95% of the time, for each covariance under the errors that it is made for.

Each draw has several independent predictors whose true slopes are zero, and so gives several intervals.
"""

from functools import cache

import numpy as np
import pytest
from scipy.signal import lfilter

import betahat as bh

DRAWS, SLOPES = 200, 5
NAMES = [f"x{j}" for j in range(SLOPES)]
FORMULA = "y ~ " + " + ".join(NAMES)
# 3.5 binomial standard deviations: 2.4 points.
MARGIN = 3.5 * np.sqrt(0.95 * 0.05 / (DRAWS * SLOPES))


def table(x, y, **labels):
    return dict(zip(NAMES, x, strict=True)) | {"y": y} | labels


def noise(rng, size):
    """A row for each predictor, and a last one for the errors."""
    return rng.normal(size=(SLOPES + 1, size))


def persistent(rng, size):
    return lfilter([1], [1, -0.6], noise(rng, size))


def equal_variance(rng):
    """So few rows that normal quantiles in place of t would cover only 88%."""
    *x, y = noise(rng, 10)
    return table(x, y)


def known_precision(rng):
    *x, y = noise(rng, 30)
    w = 10 ** rng.uniform(-2, 2, 30)
    return table(x, y / np.sqrt(w), w=w)


def unequal_variance(rng):
    *x, y = noise(rng, 800) * rng.choice([0.3, 1, 3], 800, p=[0.4, 0.4, 0.2])
    return table(x, y)


def clustered(rng, groups=150):
    firm = np.repeat(np.arange(groups), rng.integers(4, 12, groups))
    *x, y = noise(rng, groups)[:, firm] + noise(rng, len(firm))
    return table(x, y, firm=firm)


def few_clusters(rng):
    return clustered(rng, groups=15)


def two_way(rng):
    firm, year = np.divmod(np.arange(50 * 50), 50)
    *x, y = noise(rng, 50)[:, firm] + noise(rng, 50)[:, year] + noise(rng, len(firm))
    return table(x, y, firm=firm, year=year)


def autocorrelated(rng):
    *x, y = persistent(rng, 2500)
    return table(x, y)


def common_shocks(rng):
    year = np.repeat(np.arange(1200), 3)
    *x, y = persistent(rng, 1200)[:, year] + 0.5 * noise(rng, len(year))
    return table(x, y, year=year)


@cache
def draws(errors):
    rng = np.random.default_rng(0)
    return [errors(rng) for _ in range(DRAWS)]


def coverage(errors, vcov, count=DRAWS):
    hits = []
    for data in draws(errors)[:count]:
        intervals = bh.ols(FORMULA, data, weights="w" if "w" in data else None, vcov=vcov).tidy()
        hits.append((intervals["low"].to_numpy()[1:] < 0) & (intervals["high"].to_numpy()[1:] > 0))
    return np.mean(hits)


CASES = {
    "classical": (equal_variance, lambda: "classical"),
    "weighted": (known_precision, lambda: "classical"),
    "HC0": (unequal_variance, lambda: "HC0"),
    "HC1": (unequal_variance, lambda: "HC1"),
    "HC2": (unequal_variance, lambda: "HC2"),
    "HC3": (unequal_variance, lambda: "HC3"),
    "CR1": (clustered, lambda: bh.Cluster("firm")),
    "CR2": (few_clusters, lambda: bh.Cluster("firm", kind="CR2")),
    "CR3": (clustered, lambda: bh.Cluster("firm", kind="CR3")),
    "two-way": (two_way, lambda: bh.Cluster("firm", "year")),
    "Newey-West": (autocorrelated, lambda: bh.HAC(lags=25)),
    "Driscoll-Kraay": (common_shocks, lambda: bh.HAC(lags=18, time="year")),
}


@pytest.mark.parametrize("name", CASES)
def test_intervals_cover_as_theory_says(name):
    errors, vcov = CASES[name]
    assert coverage(errors, vcov()) == pytest.approx(0.95, abs=MARGIN)


@pytest.mark.parametrize(
    "errors", [unequal_variance, clustered, few_clusters, two_way, autocorrelated, common_shocks]
)
def test_classical_intervals_fail_under_these_errors(errors):
    """Otherwise the test above could not tell a robust covariance from the classical one."""
    assert coverage(errors, "classical", count=60) < 0.9
