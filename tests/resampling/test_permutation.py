"""Permutation tests against refits of every assignment."""

from itertools import permutations

import numpy as np
import pytest
from support.compare import assert_close
from support.resampling import Refit, clustered

import betahat as bh
from betahat.resampling import reassigned_fits, units

# The terms, the column, the coefficient, and the model's columns with that one first.
MODELS = [
    ("d + x", "d", None, lambda d: [d.d, d.x]),
    ("d:post + x", "d", None, lambda d: [d.d * d.post, d.x]),
    ("d * x", "d", "d:x", lambda d: [d.d * d.x, d.d, d.x]),
    ("arm + x", "arm", "arm[T.c]", lambda d: [d.arm == "c", d.arm == "b", d.x]),
    ("dose + dose^2", "dose", "dose", lambda d: [d.dose, d.dose**2]),
    ("x + I(dose * z)", "dose", None, lambda d: [d.dose * d.z, d.x]),
]


def assert_as_refits(found, data, column, unit, columns, within=None, **options):
    def t(rows):
        refit = Refit(rows, columns(rows), **options)
        return refit.t(refit.y)

    first = data.groupby(unit).first()
    strata = first[within].tolist() if within else [0] * len(first)
    dealt = {
        own for own in permutations(zip(first[column], strata, strict=True)) if [s for _, s in own] == strata
    }
    rows = (data.assign(**{column: data[unit].map(dict(enumerate(v for v, _ in own)))}) for own in dealt)
    draws, observed = np.sort(list(map(t, rows))), t(data)
    np.testing.assert_allclose(np.sort(found.draws) * observed / found.statistic, draws, atol=1e-7)
    assert found.p == np.mean(np.abs(draws) >= abs(observed) * (1 - 1e-8))


@pytest.mark.filterwarnings("ignore:The overall F test does not exist, because the 5 clusters")
@pytest.mark.parametrize(("terms", "column", "term", "columns"), MODELS)
@pytest.mark.parametrize(("effects", "most"), [((), 9), ((), 60), (("t",), 9)])
def test_clusters_are_reassigned_in_every_way(terms, column, term, columns, effects, most):
    data = clustered(4 if column == "dose" else 5, most=most)
    formula = f"y ~ {terms}" + "".join(f" | {own}" for own in effects)
    fit = bh.ols(formula, data, weights="w", vcov=bh.Cluster("g", kind="CR1"))
    found = fit.permute(column, term=term)
    assert_close(found.statistic, fit.t[found.term], 1e-9)
    assert_as_refits(found, data, column, "g", columns, effects=effects, weights="w", cluster="g")


@pytest.mark.parametrize("effects", [("unit",), ("unit", "t")])
@pytest.mark.parametrize(("levels", "crossed"), [(64, 64), (64, 0), (0, 64)])  # with and without shortcuts
def test_a_difference_in_differences_within_blocks(effects, levels, crossed, monkeypatch):
    monkeypatch.setattr(units, "_FEW_LEVELS", crossed)
    monkeypatch.setattr(reassigned_fits, "_FEW_LEVELS", levels)
    data = clustered(7, most=60)
    found = bh.ols(f"y ~ d:post + x | {' + '.join(effects)}", data, vcov=bh.Cluster("g")).permute(
        "d", "block"
    )
    assert len(found.draws) == 6 * 3
    assert_as_refits(found, data, "d", "g", MODELS[1][3], "block", effects=effects, cluster="g")


def test_without_clusters_each_observation_is_reassigned():
    data = clustered().head(7).assign(d=[1, 0, 0, 1, 0, 0, 1], c=[2, 1, 1, 1, 1, 1, 1])
    data.iloc[1, data.columns.get_loc("x")] = np.nan
    fit = bh.ols("y ~ d * x", data, counts="c", vcov="HC1")
    found = fit.permute("d")
    assert_close(found.statistic, fit.t["d"], 1e-9)
    data = data.loc[data.index.repeat(data.c)].dropna().assign(row=range(7))
    assert_as_refits(found, data, "d", "row", lambda d: [d.d, d.x, d.d * d.x])


def test_random_assignments_are_equally_likely_and_start_with_the_observed():
    fit = bh.ols("y ~ d + x", clustered(22), vcov=bh.Cluster("g"))
    every, some = fit.permute("d", "block"), fit.permute("d", "block", reps=600, seed=1)
    assert (len(every.draws), some.draws[0]) == (55 * 11, pytest.approx(some.statistic))
    assert np.abs(some.draws[:, None] - every.draws).min(axis=1).max() < 1e-9
    assert len(np.unique(some.draws.round(9))) == pytest.approx(605 * (1 - np.exp(-600 / 605)), rel=0.08)


def test_a_column_is_not_reassigned_apart_from_its_lag():
    data = clustered().assign(day=lambda d: d.groupby("g").cumcount())
    with pytest.raises(bh.RequestError, match="part of a lag"):
        bh.ols("y ~ x + lag(x)", data, panel=("g", "day")).permute("x")


def test_rows_that_where_leaves_out_take_no_part():
    data = clustered(6)
    some, same = bh.ols("y ~ d * x", data, where="z > 0"), bh.ols("y ~ d * x", data[data.z > 0])
    assert_close(some.permute("d", reps=50, seed=1).draws, same.permute("d", reps=50, seed=1).draws, 1e-9)


@pytest.mark.parametrize(
    ("column", "options", "words"),
    [
        ("y", {}, "part of the response"),
        ("t", {}, "part of a fixed effect"),
        ("g", {}, "part of the clusters"),
        ("z", {}, "No term of the model reads z"),
        ("v", {}, "no column 'v'"),
        ("arm", {}, "with term="),
        ("dose", {"term": "x"}, "with term="),
        ("dose", {"within": "g"}, "one value within each g"),
        ("dose", {"within": "post"}, "several groups of post"),
        ("dose", {"within": "gaps"}, "gaps is missing"),
        ("dose", {"reps": 5}, "from 20"),
    ],
)
def test_what_cannot_be_reassigned_is_refused(column, options, words):
    data = clustered().assign(
        gaps=lambda d: d.block.where(d.x > 0), arm=lambda d: np.array([*"abc"])[d.g % 3]
    )
    with pytest.raises(bh.BetahatError, match=words):
        bh.ols("y ~ x + dose + arm | t", data, vcov=bh.Cluster("g")).permute(column, **options)
