"""Crossed clusters and times, whether their scores are held by row or added up on the way."""

from itertools import combinations

import numpy as np
import pytest
from support.compare import assert_same_cov
from support.samples import panel

import betahat as bh


@pytest.fixture(params=[2**25, 100], ids=["held", "added up"])
def data(request, monkeypatch, force_block_rows):
    force_block_rows(128)
    monkeypatch.setattr("betahat.columns.groups._PILED_VALUES", request.param)
    rows = panel(1200).assign(day=np.random.default_rng(1).integers(900, size=1200))
    return rows.assign(x=rows.x.mask((rows.index % 50 == 0) | (rows.index // 128 == 2)))


def influence(data):
    """Of each row on the coefficients."""
    x = np.column_stack([np.ones(len(data)), data.x])
    pull = np.linalg.solve(x.T * data.w.to_numpy() @ x, x.T * data.w.to_numpy())
    return data[[]].assign(**dict(zip("ab", pull * (data.y.to_numpy() - x @ pull @ data.y), strict=True)))


@pytest.mark.filterwarnings("ignore::betahat.errors.BetahatWarning")
@pytest.mark.parametrize("columns", [("firm", "day"), ("year", "g"), ("year", "firm", "day")], ids=str)
def test_crossed_clusters_add_and_subtract_their_meats(data, columns):
    fit, data = bh.ols("y ~ x", data, weights="w", vcov=bh.Cluster(*columns)), data.dropna()
    expected = np.zeros((2, 2))
    for way in (way for size in (1, 2, 3) for way in combinations(columns, size)):
        s = influence(data).groupby([data[name] for name in way]).sum().to_numpy()
        expected -= (-1) ** len(way) * len(s) / (len(s) - 1) * s.T @ s
    assert_same_cov(fit.cov, expected * (len(data) - 1) / (len(data) - 2), 1e-11)


@pytest.mark.parametrize("time", ["day", "year", "z"])
def test_periods_are_weighted_by_their_distance(data, time):
    fit, data = bh.ols("y ~ x", data, weights="w", vcov=bh.HAC(3, time)), data.dropna()
    s = influence(data).groupby(data[time]).sum().to_numpy()
    apart = np.abs(np.subtract.outer(range(len(s)), range(len(s))))
    assert_same_cov(fit.cov, s.T @ np.maximum(1 - apart / 4, 0) @ s, 1e-11)


def test_large_clusters_may_be_shrunk_on_the_way(data):
    fit, data = bh.ols("y ~ x", data, vcov=bh.Cluster("year", kind="CR3")), data.dropna()
    without = np.array(
        [np.polyfit(data.x[data.year != t], data.y[data.year != t], 1) for t in range(2000, 2008)]
    )
    changes = (without - np.polyfit(data.x, data.y, 1))[:, ::-1]
    assert_same_cov(fit.cov, changes.T @ changes * 7 / 8, 1e-11)


def test_cr2_with_far_more_columns_than_a_cluster_has_rows():
    rng, n = np.random.default_rng(0), 1200
    x = np.column_stack([np.ones(n), rng.normal(size=(n, 39))])
    columns = {f"x{j}": x[:, j] for j in range(1, 40)}
    y, cluster = rng.normal(size=n), np.minimum(np.arange(n) // 2, 590)  # the last is large
    fit = bh.ols(
        "y ~ " + " + ".join(columns), columns | {"y": y, "c": cluster}, vcov=bh.Cluster("c", kind="CR2")
    )
    pull = np.linalg.pinv(x)
    rest, g = np.eye(n) - x @ pull, []
    for rows in (cluster == c for c in range(591)):
        values, vectors = np.linalg.eigh(rest[np.ix_(rows, rows)])
        g.append(rest[:, rows] @ (vectors / np.sqrt(values)) @ vectors.T @ pull[1, rows])
    products = np.array(g) @ np.transpose(g)
    assert fit.se["x1"] == pytest.approx(np.linalg.norm(np.array(g) @ y), rel=1e-10)
    assert fit.df["x1"] == pytest.approx(np.trace(products) ** 2 / (products**2).sum(), rel=1e-9)
