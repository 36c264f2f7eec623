"""Minimum, projection and moments give the same answers, and those of exact arithmetic."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from support import exact

import betahat as bh

WEIGHTINGS = [{}, {"weights": "w"}, {"counts": "k"}]


def weights_of(data, options):
    return data[next(iter(options.values()))] * 1.0 if options else np.ones(len(data["y"]))


@pytest.mark.parametrize("options", WEIGHTINGS, ids=str)
@pytest.mark.parametrize("formula", ["y ~ x + z + g", "y ~ 0 + g + x + z", "y ~ 0 + x + z"])
def test_rss_at_is_the_sum_of_squared_residuals_on_a_grid(data, formula, options):
    fit, w = bh.ols(formula, data, **options), weights_of(data, options)
    a, b = np.linspace(-1, 2, 4)[:, None], np.linspace(0, 3, 5)
    moved = np.multiply.outer(a - fit.coef["x"], data["x"]) + np.multiply.outer(b - fit.coef["z"], data["z"])
    expected = (w * (fit.residuals - moved) ** 2).sum(axis=-1)
    np.testing.assert_allclose(fit.rss_at({"z": b, "x": a}), expected, rtol=1e-12)
    assert fit.rss_at(fit.coef) == fit.rss_at({}) == fit.rss


def test_rss_at_holds_its_digits_along_the_valley_of_unix_seconds(data):
    x, y = 1.7e9 + data["x"], data["y"]
    fit = bh.ols("y ~ x", {"x": x, "y": y})
    slope = fit.coef["x"] + 0.5
    intercept = y.mean() - slope * x.mean()
    residuals = exact.rationals(y) - exact.design(x) @ exact.rationals([intercept, slope])
    assert fit.rss_at({"Intercept": intercept, "x": slope}) == pytest.approx(
        float(residuals @ residuals), 1e-14
    )


def test_rss_at_holds_its_digits_for_a_cubic_in_years(data):
    x, y = np.round(2000 + 2 * data["x"]), data["y"]
    fit = bh.ols("y ~ x + I(x**2) + I(x**3)", {"x": x, "y": y})
    other = bh.ols("y ~ x + I(x**2) + I(x**3)", {"x": x, "y": y + data["z"]}).coef
    residuals = exact.rationals(y) - exact.design(exact.powers(x, 3)) @ exact.rationals(list(other.values()))
    assert fit.rss_at(other) == pytest.approx(float(residuals @ residuals), 1e-12)


@pytest.mark.parametrize("effects", ["", " | firm"])
def test_refitting_the_others_is_a_fit_with_an_offset(data, effects):
    fit = bh.ols("y ~ x + z + d" + effects, data, weights="w")
    fixed = bh.ols("y ~ offset(I(2 * x)) + z + offset(I(-d))" + effects, data, weights="w")
    assert fit.rss_at({"x": 2, "d": -1}, refit=True) == pytest.approx(fixed.rss, 1e-12)
    one_error = fit.rss_at({"x": fit.coef["x"] + fit.se["x"]}, refit=True)
    assert one_error - fit.rss == pytest.approx(fit.sigma**2, 1e-10)


def test_with_absorbed_effects_the_parabola_is_of_the_demeaned_column(data):
    fit = bh.ols("y ~ x + z | firm", data)
    rise = fit.rss_at({"x": fit.coef["x"] + 1}) - fit.rss
    assert rise == pytest.approx(bh.ols("x ~ C(firm)", data).rss, 1e-12)


def test_an_aliased_coefficient_stands_at_zero(data):
    with pytest.warns(bh.BetahatWarning):
        fit = bh.ols("y ~ x + I(2 * x)", data)
    assert fit.rss_at(fit.coef) == fit.rss
    assert fit.rss_at({"x": fit.coef["x"] - 2, "I(2 * x)": 1}) == pytest.approx(fit.rss, 1e-14)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([1, 2], "takes a dict"),
        ({"g": 1}, r"g is a term. .* g\[T.b\] and g\[T.c\]"),
        ({"x": "2"}, "must be a number"),
        ({"x": [1, math.nan]}, "must be finite"),
        ({"x": [1, 2], "h": [1, 2, 3]}, "do not broadcast"),
        ({"h": 1, "h[T.v]": 2}, "given twice"),
    ],
)
def test_rss_at_refuses_what_is_no_set_of_coefficients(data, given, message):
    with pytest.raises(bh.RequestError, match=message):
        bh.ols("y ~ x + g + h", data).rss_at(given)


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z"])
def test_the_triangle_is_that_of_exact_arithmetic(data, formula):
    found = bh.ols(formula, data, weights="w").geometry()
    truth = exact.ols(exact.design(data["x"], data["z"], intercept="0" not in formula), data["y"], data["w"])
    expected = exact.floats([truth.tss, truth.tss - truth.rss, truth.rss, truth.r2])
    np.testing.assert_allclose([found.tss, found.ess, found.rss, math.cos(found.angle) ** 2], expected, 1e-14)
    assert found.orthogonality < 1e-25
    assert ("with the weights, they sum to zero" in " ".join(str(found).split())) == ("0" not in formula)


def test_with_absorbed_effects_the_triangle_is_within(data):
    fit = bh.ols("y ~ x + z | firm", data)
    found = pickle.loads(pickle.dumps(fit)).geometry()
    assert found.tss == pytest.approx(bh.ols("y ~ C(firm)", data).rss, 1e-12)
    assert math.cos(found.angle) ** 2 == pytest.approx(fit.within_r2, 1e-12)
    assert "within firm" in str(found)


def test_an_exact_fit_has_a_flat_triangle_and_a_mean_an_upright_one(data):
    with pytest.warns(bh.BetahatWarning):
        flat = bh.ols("I(2 * x) ~ x", data).geometry()
    assert (flat.angle, flat.rss, flat.orthogonality) == (0, 0, 0)
    assert bh.ols("y ~ 1", data).geometry().angle == math.pi / 2


@pytest.mark.parametrize("options", WEIGHTINGS, ids=str)
def test_the_hat_matrix_is_that_of_exact_arithmetic(data, options, force_block_rows):
    force_block_rows(16)
    data["x"] = data["x"] + 1.7e9
    fit, w = bh.ols("y ~ x + g", data, **options), weights_of(data, options)
    truth = exact.ols(exact.design(data["x"], exact.dummies(data["g"])), data["y"], w)
    hat = fit.hat_matrix()
    np.testing.assert_allclose(hat[:5], exact.floats(truth.x[:5] @ truth.bread @ truth.x.T) * w, atol=1e-14)
    np.testing.assert_allclose(hat @ hat, hat, atol=1e-14)
    np.testing.assert_allclose(hat @ data["y"], fit.fitted, rtol=1e-13)
    np.testing.assert_allclose(fit.project(data["z"]), hat @ data["z"], atol=1e-13)


def test_projection_skips_dropped_rows_in_either_length(data, force_block_rows):
    force_block_rows(16)
    data["y"][10:40] = np.nan
    fit, used = bh.ols("y ~ x + g", data), ~np.isnan(data["y"])
    np.testing.assert_allclose(fit.project(data["y"]), fit.fitted, rtol=1e-13)
    np.testing.assert_allclose(fit.project(data["y"][used]), fit.fitted[used], rtol=1e-13)
    np.testing.assert_allclose(fit.hat_matrix().diagonal(), fit.augment()["leverage"].to_numpy()[used], 1e-13)


def test_projection_keeps_a_pandas_index_and_refuses_another(data):
    frame = pd.DataFrame(data, index=np.arange(120)[::-1])
    fit = bh.ols("y ~ x", frame)
    assert fit.project(frame["z"]).index.equals(frame.index)
    assert fit.partial("x").index.equals(frame.index)
    with pytest.raises(bh.RequestError, match="index is not that of the data"):
        fit.project(frame["z"].sort_index())


@pytest.mark.parametrize(
    ("vector", "message"),
    [
        (np.ones(7), "each of the 120 rows"),
        (np.full(120, np.nan), "nan in row 1,"),
        ("z", "array of numbers"),
    ],
)
def test_projection_refuses_what_is_no_vector_of_the_rows(data, vector, message):
    with pytest.raises(bh.RequestError, match=message):
        bh.ols("y ~ x", data).project(vector)


def test_the_hat_matrix_is_refused_past_its_limit_before_any_row_is_read():
    x = np.arange(10_001.0)
    fit = bh.ols("y ~ x", {"x": x, "y": np.sin(x)})
    x[0] = 5  # a pass would notice this first
    with pytest.raises(bh.LimitError, match=r"10,001 rows.*10,000"):
        fit.hat_matrix()


@pytest.mark.parametrize("ask", [bh.Fit.hat_matrix, lambda fit: fit.project(np.ones(120))])
def test_projection_refuses_absorbed_effects_and_fits_without_rows(data, ask):
    with pytest.raises(bh.RequestError, match="absorbed fixed effects"):
        ask(bh.ols("y ~ x | firm", data))
    with pytest.raises(bh.RequestError, match=r"(hat_matrix|project) needs the rows"):
        ask(pickle.loads(pickle.dumps(bh.ols("y ~ x", data))))


@pytest.mark.parametrize("options", WEIGHTINGS, ids=str)
@pytest.mark.parametrize("others", ["z + g", "z | firm", "0 + z"])
def test_partial_rows_are_the_residuals_of_direct_regressions(data, others, options):
    data["z"][3] = np.nan
    left = bh.ols(f"y ~ x + {others}", data, **options).partial("x")
    for name in "xy":
        direct = bh.ols(f"{name} ~ {others}", data, **options).residuals
        np.testing.assert_allclose(left[name].to_numpy(), direct, atol=1e-12)


def test_partial_rows_of_a_whole_term_differ_by_the_residuals(data):
    fit = bh.ols("y ~ x + g", data)
    left = fit.partial("g")
    np.testing.assert_allclose(left["y"], bh.ols("y ~ x", data).residuals, atol=1e-12)
    np.testing.assert_allclose(left["y"] - left["x"], fit.residuals, atol=1e-12)


def test_the_three_views_find_the_same_slope(data):
    x, y = data["x"], data["y"]
    fit = bh.ols("y ~ x", data)
    below, middle, above = fit.rss_at({"x": [-1, 0, 1]}, refit=True)
    vertex = (below - above) / (2 * (below + above - 2 * middle))
    shadow = fit.project(y)
    moments = bh.from_moments("y ~ x", n=120, means={"x": x.mean(), "y": y.mean()}, cov=np.cov(x, y))
    slopes = [vertex, np.ptp(shadow) / np.ptp(x), moments.coef["x"]]
    assert slopes == pytest.approx([float(exact.ols(exact.design(x), y).coef[1])] * 3, 1e-13)


def test_an_interval_is_read_off_a_printed_row(data):
    fit = bh.ols("y ~ x", data)
    row = fit.tidy(0.9).row(1, named=True)
    assert bh.interval(row["estimate"], row["se"], fit.df_resid, 0.9) == (row["low"], row["high"])
    assert bh.interval(0, 1, math.inf) == pytest.approx((-1.959963984540054, 1.959963984540054), 1e-14)
    assert bh.interval(3, 2, 1, level=0.5) == pytest.approx((1, 5), 1e-10)  # the Cauchy's quartiles are at 1


@pytest.mark.parametrize(
    "arguments", [(1, -1, 5), (1, 1, 0), (math.nan, 1, 5), ("1", 1, 5), (1, 1, 5, 95), (1, 1, math.nan)]
)
def test_an_impossible_interval_is_refused(arguments):
    with pytest.raises(bh.RequestError, match="must"):
        bh.interval(*arguments)


def test_a_square_may_be_named_as_the_formula_spells_it(data):
    assert bh.ols("y ~ x + x^2", data).explain("x^2").term == "I(x ** 2)"
