"""What a fit gives back, how it prints, and how it behaves among threads and processes."""

import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from support import exact, reference
from support.compare import assert_close
from support.samples import PENGUINS, panel

import betahat as bh


def test_row_wise_results_keep_the_index_and_mark_dropped_rows():
    data = panel(30).set_index(pd.Index([f"r{j}" for j in range(30)]))
    data.loc["r3", "x"] = np.nan
    fit = bh.ols("y ~ x + g", data)
    for result in (
        fit.fitted,
        fit.residuals,
        fit.augment(),
        fit.dfbetas(),
        fit.design_matrix(),
        fit.predict(data)["se"],
    ):
        assert result.index.equals(data.index)
        assert list(pd.DataFrame(result).isna().all(axis=1)) == [j == 3 for j in range(30)]
    assert_close(fit.design_matrix() @ pd.Series(fit.coef), fit.fitted, 1e-13)


def test_tables_are_polars_frames_for_other_data():
    fit = bh.ols("body_mass_g ~ year", PENGUINS)
    assert isinstance(fit.tidy(), pl.DataFrame)
    assert isinstance(fit.residuals, np.ndarray)


def test_changing_a_result_does_not_change_the_fit():
    fit = bh.ols("y ~ x", panel())
    before = str(fit)
    fit.coef.clear(), fit.notes.append("no"), fit.cov.fill(0), fit.dropped.update(a=1)
    assert str(fit) == before


def test_a_known_sigma_gives_z_and_chi_square():
    data = panel(12)
    fit, plain = bh.ols("y ~ x + z", data, sigma=3), bh.ols("y ~ x + z", data)
    assert_close(fit.se, np.array([*plain.se.values()]) * 3 / plain.sigma, 1e-14)
    assert_close(fit.p, 2 * stats.norm.sf(np.abs([*fit.t.values()])), 1e-12)
    assert_close(
        fit.tidy()["high"] - fit.tidy()["estimate"],
        stats.norm.ppf(0.975) * np.array([*fit.se.values()]),
        1e-12,
    )
    chi2 = 2 * plain.f.statistic * plain.sigma**2 / 9
    assert_close([fit.f.statistic, fit.f.df, fit.f.p], [chi2, 2, stats.chi2.sf(chi2, 2)], 1e-12)
    assert_close(fit.loglik, stats.norm.logpdf(fit.residuals, scale=3).sum(), 1e-13)


def test_p_values_hold_far_into_the_tail():
    data = panel(120).assign(y=lambda d: d["y"] + 200 * d["x"])
    fit = bh.ols("y ~ x", data)
    truth = mpmath.betainc(59, 0.5, 0, 118 / (118 + mpmath.mpf(fit.t["x"]) ** 2), regularized=True)
    assert 0 < truth < 1e-200
    assert_close([fit.p["x"], fit.f.p], [float(truth)] * 2, 1e-11)


def test_prediction_flags_extrapolation_and_what_is_not_estimable():
    data = panel().query("not (g == 'c' and h == 'v')")
    with pytest.warns(bh.BetahatWarning):
        fit = bh.ols("y ~ log(z) + g * h + x + I(2 * x)", data)
    new = {"z": [2, 9, 2, None], "x": 2, "g": ["a", "a", "c", "a"], "h": "v"}
    with pytest.warns(bh.BetahatWarning, match="No prediction exists for 1 row"):
        table = fit.predict(new, interval="confidence")
    assert list(table["extrapolated"]) == [False, True, False, False]
    assert list(table["low"].isna()) == [False, False, True, True]


def test_a_fit_on_an_array_predicts_from_one():
    data = panel()
    fit = bh.ols_xy(data[["x", "z"]].to_numpy(), data["y"].to_numpy())
    assert_close(fit.predict(data[["x", "z"]].to_numpy())["fitted"], fit.fitted, 1e-15)
    assert fit.predict([0, 0])["fitted"].to_list() == [fit.coef["Intercept"]]


def test_float32_loosens_the_rank_rule_but_not_for_powers():
    data = (
        panel()
        .assign(total=lambda d: d["x"] + d["z"])
        .astype(dict.fromkeys(["x", "z", "total", "year"], "float32"))
    )
    with pytest.warns(bh.BetahatWarning, match="total is aliased: it is a linear combination of x and z"):
        assert bh.ols("y ~ year + year^2 + year^3 + x + z + total", data).aliased == ["total"]


def test_float32_coordinates_keep_their_interaction():
    data = panel().assign(lat=lambda d: 40.75 + 0.03 * d["x"], lon=lambda d: -73.98 + 0.03 * d["z"])
    single = data.astype({"lat": "float32", "lon": "float32"})
    assert (
        bh.ols("y ~ lat * lon", single).coef
        == bh.ols("y ~ lat * lon", single.astype({"lat": float, "lon": float})).coef
    )


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_statistics_beyond_float64_are_infinite_and_not_errors(scale):
    data = panel(20).assign(y=lambda d: d["y"] * scale)
    assert "Overall test" in str(bh.ols("y ~ x", data, sigma=2))
    assert bh.ols("y ~ x", data, vcov="HC1").test("x = 1e40").p < 0.01
    assert bh.ols("y ~ 0 + g", data).cov[0, 1] == 0


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("term", ["t", "center(t)", "I(t - start)", "t:one"])
def test_timestamps_lose_nothing_to_being_counted_in_days(kind, term):
    steps, start = np.arange(40) ** 2, np.datetime64("2024-01-01T09:30:00.123", "us")
    data = {
        "t": start + steps.astype("m8[ms]"),
        "start": np.full(40, start),
        "y": panel(40)["y"].to_numpy(),
        "one": np.ones(40),
    }
    fit, truth = bh.ols(f"y ~ {term}", kind(data)), exact.ols(exact.design(steps), data["y"])
    assert (
        exact.correct_digits(
            [fit.coef[term], fit.se[term]], [truth.coef[1] * 86_400_000, truth.se[1] * 86_400_000]
        )
        > 14
    )


@pytest.mark.parametrize("dtype", ["int64", "M8[ns]"])
def test_times_that_float64_would_merge_stay_in_order(dtype):
    data = panel(40).assign(t=(1_704_067_200 * 10**9 + 50 * np.arange(40)).astype(dtype))
    shuffled = data.sample(frac=1, random_state=0)
    assert_close(
        bh.ols("y ~ x", shuffled, vcov=bh.HAC(2, "t")).se, bh.ols("y ~ x", data, vcov=bh.HAC(2)).se, 1e-12
    )
    assert list(bh.rolling("y ~ x", shuffled, "expanding", "t")["nobs"].sort_index()) == list(range(1, 41))


@pytest.mark.filterwarnings("ignore::betahat.errors.BetahatWarning")
def test_new_files_are_read_as_the_fit_read_its_own(tmp_path):
    (old := tmp_path / "old.csv").write_text(
        "g,day,y\ntrue,2025-03-14,1\nfalse,2025-03-15,5\nunknown,2025-03-17,9\ntrue,2025-03-19,3\n"
    )
    (new := tmp_path / "new.csv").write_text("g,day,y,id\ntrue,45730,0,1.10\nfalse,45731,1,1E5\n")
    assert bh.ols("y ~ g", old).predict(new)["fitted"].to_list() == [2, 5]
    assert bh.ols('y ~ I(g == "true")', new).fitted.tolist() == [0, 1]
    bh.ols("y ~ g", old).predict_to(out := tmp_path / "out.csv", new, ids="id")
    assert [line.split(",")[0] for line in out.read_text().split()] == ["id", "1.10", "1E5"]
    with pytest.raises(bh.DataError, match="held date values"):
        bh.ols("y ~ day", old).update(new)


def test_copied_columns_hide_neither_a_result_nor_each_other(tmp_path):
    fit = bh.ols("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 8, 9]})
    fit.predict_to(out := tmp_path / "out.csv", {"x": [1], "se": ["a"], "se_": ["b"]}, ids=["se", "se_"])
    header, row = out.read_text().split()
    assert (header, row[:4]) == ("se_,se__,fitted,se,extrapolated", "a,b,")


def test_filip_keeps_nine_and_a_half_digits_in_one_pass():
    """An update has no rows to read again."""
    data, formula = reference.table("nist/Filip.csv"), "y ~ poly(x, 10, raw=True)"
    for seed in range(10):
        rows = data.sample(frac=1, random_state=seed)
        fit, truth = (
            bh.ols(formula, rows).update(rows.head(0)),
            exact.ols(exact.design(exact.powers(rows["x"], 10)), rows["y"]),
        )
        assert fit.digits <= exact.correct_digits(fit.coef, truth.coef) >= 9.5
        assert exact.correct_digits(fit.se, truth.se) >= 9.5


@pytest.mark.filterwarnings("ignore::betahat.errors.BetahatWarning")
def test_the_summary_says_what_was_done():
    text = " ".join(
        str(bh.ols("body_mass_g ~ year + I(year - 2000) + species + sex", PENGUINS, vcov="HC1")).split()
    )
    for words in (
        "333 rows used; 11 dropped (2 missing body_mass_g and 9 missing sex)",
        "HC1, robust to unequal variance; t with 328 degrees of freedom",
        "species = Adelie; sex = female",
        "I(year - 2000) is aliased: it is a linear combination of Intercept and year",
    ):
        assert words in text


def test_names_stay_text_in_a_terminal_and_in_html():
    hostile = "<script>\x1b[2J$x$"
    fit = bh.ols("y ~ g", panel().replace({"g": {"b": hostile}}))
    assert "\x1b" not in str(fit)
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()


@pytest.mark.parametrize("vcov", ["classical", bh.Cluster("firm", kind="CR2")])
def test_a_pickle_leaves_the_rows_behind(vcov):
    fit = bh.ols("y ~ x + g", panel(20_000), vcov=vcov)
    stored = pickle.dumps(fit)
    assert len(stored) < 10_000
    assert str(pickle.loads(stored)) == str(fit)


def robust_errors(data):
    return bh.ols("y ~ x * g", data).with_vcov("HC3").se


def test_one_fit_serves_many_threads(force_block_rows):
    force_block_rows(50)
    data = panel()
    fit = bh.ols("y ~ x * g", data)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: fit.with_vcov("HC3").se, range(12))) == [robust_errors(data)] * 12


@pytest.mark.skipif(sys.platform != "linux", reason="fork is Linux's way")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_starts_threads_of_its_own(force_block_rows):
    force_block_rows(50)
    data = {name: panel()[name].tolist() for name in "yxg"}
    expected = robust_errors(data)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(robust_errors, [data]).get(timeout=60) == expected
