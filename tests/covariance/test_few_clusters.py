"""Coefficients that rest on one cluster or period, or on few."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from support.compare import assert_close

import betahat as bh
from betahat.core.fixed_effects.solver import NotConvergedError

pytestmark = pytest.mark.filterwarnings("ignore:.*overall F test")


def states(count=30, treated=1, years=8):
    rng = np.random.default_rng(0)
    state, year = np.repeat(range(count), years), np.tile(range(years), count)
    numbers = {name: rng.normal(size=len(state)) for name in ("x", "z", "y")}
    data = pd.DataFrame({"state": state, "year": year, "w": rng.uniform(1, 3, len(state)), **numbers})
    data = data.assign(treated=(state < treated) * 1, post=(year >= years // 2) * 1)
    return data.assign(law=data.treated * data.post, others=(1 - data.treated) * data.post)


def without_errors(formula, data, **options):
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        fit = bh.ols(formula, data, **options)
    return fit, [name for name, se in fit.se.items() if np.isnan(se)]


@pytest.mark.parametrize("count", [3, 30, 600])
@pytest.mark.parametrize(
    ("formula", "lone"),
    [
        ("y ~ x + z + treated", ["treated"]),
        ("y ~ x + treated * post", ["treated", "treated:post"]),
        ("y ~ x + law | state", ["law"]),
        ("y ~ x + law | state + year", ["law"]),
        ("y ~ x + others | state + year", ["others"]),  # one control
        ("y ~ z + x + I(x + law) | year", ["x", "I(x + law)"]),
    ],
)
def test_a_coefficient_that_rests_on_one_cluster_has_no_error(formula, lone, count):
    data = states(count)
    fit, missing = without_errors(formula, data, weights="w", vcov=bh.Cluster("state"))
    conventional, none = without_errors(formula, data, weights="w", vcov=bh.Cluster("state", kind="CR1"))
    assert (missing, none) == (lone, [])
    assert all(fit.se[name] == conventional.se[name] for name in fit.se if name not in lone)
    assert "because the evidence rests on one cluster of state" in fit.notes[0]
    assert without_errors(formula, states(max(count, 6), 2), vcov=bh.Cluster("state"))[1] == []


def test_dummies_of_the_clusters_have_no_errors_and_leave_the_slope_its_own():
    fit, missing = without_errors("y ~ x + C(state)", states(), vcov=bh.Cluster("state"))
    assert missing == [name for name in fit.coef if name != "x"]
    assert "permute" not in fit.notes[0]
    rows = states().assign(state=lambda d: d.state * d.post)
    fit, missing = without_errors("y ~ x + C(year)", rows, vcov=bh.Cluster("state:year"))
    assert missing
    assert "permute" not in fit.notes[0]


@pytest.mark.parametrize("vcov", [bh.Cluster("state"), bh.HAC(1, "state")])
@pytest.mark.parametrize("x", ["x", "I(x + 1e9)"])
@pytest.mark.parametrize("lone", [[], [3], [3, 17, 40]])
def test_with_more_columns_than_clusters_only_the_levels_of_one_cluster_lack_errors(lone, x, vcov):
    data = states(12, years=60)
    data["g"] = np.random.default_rng(1).integers(50, size=len(data))
    data["state"] = data.state.where(~data.g.isin(lone), data.g % 12)
    data.loc[::7, "z"] = np.nan
    _, missing = without_errors(f"y ~ {x} + z + C(g)", data, weights="w", vcov=vcov)
    # A level's own mean is blind, and so is its difference from the first level.
    assert [name for name in missing if name.startswith("C(g)")] == [f"C(g)[T.{level}]" for level in lone]
    assert "z" not in missing


def test_residuals_that_vanish_in_one_arm_do_not_make_it_one_cluster():
    data = states(treated=10).assign(y=lambda d: d.y * d.treated)
    assert without_errors("y ~ treated", data, vcov=bh.Cluster("state"))[1] == ["Intercept"]


@pytest.mark.parametrize("treated", [1, 2])
def test_the_hat_matrix_decides_where_a_refit_does_not_converge(treated, monkeypatch):
    def fail(*arguments):
        raise NotConvergedError

    monkeypatch.setattr("betahat.covariance.few_clusters._lost_without", fail)
    _, missing = without_errors("y ~ x + others | state + year", states(6, treated), vcov=bh.Cluster("state"))
    assert missing == (["others"] if treated == 1 else [])


def test_either_way_of_two_can_be_the_one():
    data = states().assign(crisis=lambda d: d.year == 3)
    fit, missing = without_errors("y ~ x + crisis", data, vcov=bh.Cluster("state", "year"))
    assert missing == ["crisis"]
    assert 'with_vcov(bh.Cluster("year")).permute("crisis")' in fit.notes[0]


def test_the_advice_leads_to_a_test():
    with pytest.warns(bh.BetahatWarning, match="constant within each state, as in treated:post"):
        fit = bh.ols("y ~ law | state + year", states(), vcov=bh.Cluster("state"))
    with pytest.warns(bh.BetahatWarning, match="permute"):
        assert np.isnan(fit.bootstrap("law").p)
    with pytest.raises(bh.RequestError, match="as in treated:post"):
        fit.permute("law")
    fit, _ = without_errors("y ~ treated:post | state + year", states(), vcov=bh.Cluster("state"))
    assert len(fit.permute("treated").draws) == 30


@pytest.mark.parametrize("kind", [None, "CR3"])
@pytest.mark.parametrize(
    ("terms", "column"),
    [
        ("post:reformed | state + year", "reformed"),
        ("post * arm", "arm"),
        ("x + I(x + reformed)", "reformed"),
        ("i(year, reformed, ref=3) | state + year", "reformed"),
    ],
)
def test_the_advice_names_the_column_that_whole_clusters_have(terms, column, kind, force_block_rows):
    rows = states().rename(columns={"treated": "reformed"}).sort_values("year")
    rows["arm"] = np.where(rows.reformed, "new", "old")
    rows.loc[12, ["y", "reformed", "arm"]] = np.nan, 1, "new"
    force_block_rows(30)  # so that post is constant in each chunk
    fit, missing = without_errors(f"y ~ {terms}", rows, vcov=bh.Cluster("state", kind=kind))
    assert fit.notes[0].endswith(f'among the clusters with fit.permute("{column}").')
    if kind is None:
        assert len(fit.permute(column, term=missing[-1]).draws) == 30


@pytest.mark.parametrize("effects", ["", " | state", " | state + year"])
def test_a_coefficient_that_rests_on_one_period_has_no_driscoll_kraay_error(effects):
    data = states(treated=10).assign(once=lambda d: d.treated * (d.year == 5))
    fit, missing = without_errors(f"y ~ x + once{effects}", data, vcov=bh.HAC(2, "year"))
    assert missing == ["once"]
    assert "one period of year" in fit.notes[0]
    assert "only 8 periods" in fit.notes[-1]
    assert "unit=" in fit.notes[-1]
    assert without_errors(f"y ~ x + once{effects}", data, vcov=bh.HAC(2, "year", unit="state"))[1] == []


def test_the_summary_gives_the_effective_number():
    data = states(60, treated=3)
    fit = bh.ols("y ~ x + treated", data, weights="w", vcov=bh.Cluster("state"))
    pull = np.linalg.pinv(fit.design_matrix().to_numpy() * np.sqrt(data[["w"]].to_numpy()))[2]
    shares = np.bincount(data.state, pull**2) / (pull @ pull)
    [note] = fit.notes
    assert f"60 clusters of state, treated rests in effect on {1 / (shares @ shares):.1f}." in note
    assert 'fit.bootstrap("treated")' in note
    assert pickle.loads(pickle.dumps(fit)).notes == [note]
    assert bh.ols("y ~ x + treated", states(60, treated=30), vcov=bh.Cluster("state")).notes == []


@pytest.mark.parametrize("kind", [None, "CR1"])
def test_a_saved_fit_and_a_simulation_keep_the_choice(kind, tmp_path):
    fit, missing = without_errors("y ~ x + treated", states(), vcov=bh.Cluster("state", kind=kind))
    fit.save(tmp_path / "fit.json")
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        loaded, simulated = bh.load(tmp_path / "fit.json"), fit.simulate(reps=10, seed=1)
    assert loaded.vcov == fit.vcov
    assert_close([*loaded.se.values()], [*fit.se.values()], 1e-15)
    assert [name for name, se in simulated.mean_se.items() if np.isnan(se)] == missing
