"""A fit from n, means and covariances is the fit of the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from support import exact
from support.compare import assert_close

import betahat as bh


def moments(data, names=("y", "x", "z", "d")):
    columns = [data[name] for name in names]
    means = {name: data[name].mean() for name in names}
    return {"n": len(columns[0]), "means": means, "cov": np.cov(columns)}


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + z + d",
        "y ~ .",
        "y ~ 1",
        "y ~ 0 + x + z",
        "scale(y) ~ scale(x) + center(z) + I(d - 3)",
        "I(y - x) ~ I(2 * x / 3 - z) + I(-d) + offset(z)",
        "y ~ I(x - mean(x))",
    ],
)
def test_moments_give_the_fit_of_the_rows(data, formula):
    fit = bh.from_moments(formula, **moments(data))
    direct = bh.ols(formula, {name: data[name] for name in "yxzd"})
    assert list(fit.coef) == list(direct.coef)
    assert_close(fit.coef, direct.coef, 1e-12, floor=1e-3)
    assert_close(fit.se, direct.se, 1e-12)
    for name in ("nobs", "df_resid", "r2", "adj_r2", "sigma", "aic"):
        assert_close(getattr(fit, name), getattr(direct, name), 1e-12, what=name)


def test_everything_that_needs_no_rows_works(data):
    fit, direct = bh.from_moments("y ~ x + z + d", **moments(data)), bh.ols("y ~ x + z + d", data)
    new = {"x": [2, 50], "z": 0, "d": 1}
    for ask in (
        lambda f: f.test("x = z", "d").p,
        lambda f: f.anova(2)["ss"],
        lambda f: f.vif()["gvif"],
        lambda f: f.predict(new, interval="prediction")["high"],
        lambda f: f.explain("x").shifts,
        lambda f: f.geometry().angle,
        lambda f: f.rss_at({"x": 1}),
        lambda f: f.plan("x", se=0.01).n,
        lambda f: f.sampling_distribution().cov,
    ):
        assert_close(ask(fit), ask(direct), 1e-11)
    assert "No row has" not in str(fit.explain("Intercept"))


def test_whether_a_row_is_extrapolated_is_left_open(data):
    fit = bh.from_moments("y ~ x", **moments(data))
    for same in (fit, pickle.loads(pickle.dumps(fit)), fit.with_vcov("classical")):
        assert same.predict({"x": [5, 1e6]})["extrapolated"].to_list() == [None, None]


@pytest.mark.parametrize(
    "ask", [lambda f: f.residuals, lambda f: f.partial("x"), lambda f: f.with_vcov("HC1"), bh.Fit.hat_matrix]
)
def test_what_needs_rows_is_refused_by_name(data, ask):
    with pytest.raises(bh.RequestError, match="a fit from moments has none"):
        ask(bh.from_moments("y ~ x", **moments(data)))


def test_deviations_and_correlations_serve_too_and_frames_match_by_name(data):
    frame = pd.DataFrame({name: data[name] for name in "yxz"})
    shuffled = frame[["z", "y", "x"]]
    fit = bh.from_moments("y ~ x + z", n=120, means=frame.mean(), sd=shuffled.std(), corr=shuffled.corr())
    assert_close(fit.coef, bh.ols("y ~ x + z", frame).coef, 1e-12)
    assert isinstance(fit.tidy(), pd.DataFrame)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("closeness", [1, 1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("seed", range(3))
def test_digits_allow_for_the_rounding_of_the_moments(closeness, seed, intercept):
    x, noise, error = np.random.default_rng(seed).normal(size=(3, 40))
    x += 1e6 * intercept
    data = {"x": x, "z": x + closeness * noise, "y": x + error}
    fit = bh.from_moments(f"y ~ {int(intercept)} + x + z", **moments(data, "xzy"))
    truth = exact.ols(exact.design(x, data["z"], intercept=intercept), data["y"])
    correct = exact.correct_digits(fit.coef, truth.coef)
    assert correct - 4.5 <= fit.digits <= correct


@pytest.mark.parametrize("seed", range(10))
def test_a_dependence_is_found_through_the_rounding(seed):
    x, z, y = np.random.default_rng(seed).normal(size=(3, 50)) * [[1], [30], [1]]
    given = moments({"x": x, "z": z, "total": x + z, "y": y}, ["x", "z", "total", "y"])
    with pytest.warns(bh.BetahatWarning, match="total is aliased"):
        assert bh.from_moments("y ~ x + z + total", **given).aliased == ["total"]
    with pytest.warns(bh.BetahatWarning, match="The fit is exact"):
        assert bh.from_moments("total ~ x + z", **given).sigma == 0


@pytest.mark.parametrize("scale", [1e150, 1e-150])
def test_extreme_units_work(data, scale):
    data["x"] = data["x"] * scale
    fit = bh.from_moments("y ~ x + z", **moments(data))
    assert_close(fit.coef, bh.ols("y ~ x + z", data).coef, 1e-12)
    assert fit.digits > 12


@pytest.mark.parametrize("right", ["log(x)", "x:z", "I(x**2)", "I(x * z)", "I(1 / x)", "C(d)", "poly(x, 2)"])
def test_a_transform_that_moments_do_not_determine_is_refused(data, right):
    with pytest.raises(bh.FormulaError, match="do not determine"):
        bh.from_moments(f"y ~ {right}", **moments(data))


def test_published_moments_of_a_transform_go_in_backticks():
    fit = bh.from_moments("`log(y)` ~ x", n=10, means={"log(y)": 3, "x": 1}, cov=[[4, 1], [1, 2]])
    assert fit.coef == {"Intercept": 2.5, "x": 0.5}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cov": [[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]]}, "No data has these correlations"),
        ({"cov": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "y and x a correlation of 2"),
        ({"cov": [[1, 0, 0], [0.5, 1, 0], [0, 0, 1]]}, "not symmetric"),
        ({"cov": [[1, 0.1, 0], [0.1, 0, 0], [0, 0, 1]]}, "correlation of inf"),
        ({"cov": np.diag([1, -1, 1])}, "variance of x is -1"),
        ({"cov": np.diag([1, np.nan, 1])}, "nan for x and x"),
        ({"cov": np.diag([0, 1, 1])}, "response y is constant"),
        ({"cov": np.eye(2)}, "must be 3 by 3"),
        ({"cov": None}, "either cov, or both sd and corr"),
        ({"sd": [1, 1, 1]}, "either cov, or both sd and corr"),
        ({"cov": None, "sd": [1, 1, 1], "corr": 2 * np.eye(3)}, "ones on its diagonal"),
        ({"cov": None, "sd": [1, -1, 1], "corr": np.eye(3)}, "sd of x is -1"),
        ({"cov": pd.DataFrame(np.eye(3), columns=list("yxq"))}, "labelled y, x and q"),
        ({"n": 3}, "No 3 rows have such covariances"),
        ({"n": 10.5}, "whole number"),
        ({"means": [0, 0, 0]}, "must be a dict"),
        ({"means": {"y": 0, "x": np.inf, "z": 0}}, "inf for x"),
        ({"formula": "y ~ x | z"}, "needs the rows"),
        ({"formula": "~ x"}, "one response"),
    ],
)
def test_impossible_moments_are_refused(change, message):
    given = {"formula": "y ~ x + z", "n": 30, "means": dict.fromkeys("yxz", 0), "cov": np.eye(3)}
    with pytest.raises(bh.BetahatError, match=message):
        bh.from_moments(**given | change)


def test_a_saved_fit_keeps_its_digits_and_vouches_for_no_row(data, tmp_path):
    fit = bh.from_moments("y ~ x + z", **moments(data))
    fit.save(tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert (loaded.coef, loaded.digits) == (fit.coef, fit.digits)
    assert False not in loaded.predict({"x": [5, 1e6], "z": 0})["extrapolated"].to_list()


def test_rounded_moments_are_not_merged_with_rows(data):
    with pytest.raises(bh.RequestError, match="cannot be updated"):
        bh.from_moments("y ~ x", **moments(data)).update(data)
