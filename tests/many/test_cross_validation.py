"""Cross-validation and `compare`, against fitting and predicting each fold by hand."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.frame import model_frame


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    n = 120
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.uniform(1, 3, n),
            "t": 1.7e9 + rng.uniform(0, 100, n),
            "g": rng.choice(list("abc"), n),
            "firm": rng.integers(0, 17, n),
            "year": np.arange(n) % 4 + 2000,
            "w": rng.uniform(0.5, 2, n),
            "n": rng.integers(1, 4, n),
        }
    )
    frame["y"] = np.sin(2 * frame.x) + frame.z + (frame.g == "b") + rng.normal(size=n)
    frame.loc[[3, 50], "y"] = np.nan
    return frame


def by_hand(formula, data, folds, **options):
    """The RMSE of all the folds, and of each."""
    errors, weights = np.full(len(data), np.nan), data.w if options else np.ones(len(data))
    each = []
    for fold in np.unique(folds[~np.isnan(folds)]):
        held = folds == fold
        fit = bh.ols(formula, data[~held], **options)
        errors[held] = data.y[held] - fit.predict(data[held])["fitted"]
        each.append(np.average(errors[held] ** 2, weights=weights[held]) ** 0.5)
    used = ~np.isnan(folds)
    return np.average(errors[used] ** 2, weights=weights[used]) ** 0.5, np.array(each)


FORMULAS = [
    "y ~ 1",
    "y ~ x + t + g",
    "y ~ 0 + x + offset(z)",
    "y ~ x + I(2 * x) + g:z",
    "y ~ poly(x, 3) * g",
    "y ~ 0 + poly(x, 2)",
    "y ~ center(x):z",
    "y ~ I(x > mean(x))",
    "y ~ ns(x, df=4) + g",
    "y ~ x | g + year",
]


@pytest.mark.filterwarnings("ignore:.*aliased")
@pytest.mark.parametrize("options", [{}, {"weights": "w"}])
@pytest.mark.parametrize("formula", FORMULAS)
def test_folds_equal_refitting_by_hand(data, formula, options):
    cv = bh.ols(formula, data, **options).cv(5, seed=1)
    rmse, each = by_hand(formula, data, cv.folds, **options)
    assert cv.rmse == pytest.approx(rmse, rel=1e-11)
    np.testing.assert_allclose(cv.tidy()["rmse"], each, rtol=1e-11)


@pytest.mark.parametrize("formula", ["y ~ poly(x, 2) + z", "y ~ ns(x, df=3)"])
def test_leaving_one_out_equals_refitting_by_hand(data, formula):
    few = data[:30]
    rmse, each = by_hand(formula, few, np.where(few.y.isna(), np.nan, np.arange(30)))
    cv = bh.ols(formula, few).cv("loo")
    assert cv.rmse == pytest.approx(rmse, rel=1e-11)
    assert cv.se == pytest.approx(np.std(each**2, ddof=1) / 29**0.5 / (2 * rmse), rel=1e-9)
    assert cv.r2 == pytest.approx(1 - rmse**2 / few.y.var(ddof=0), rel=1e-10)


def test_counts_are_repeated_rows(data):
    fit, long = bh.ols("y ~ x", data, counts="n"), bh.ols("y ~ x", data.loc[data.index.repeat(data.n)])
    for how in ({"folds": "loo"}, {"by": "year"}):
        assert (fit.cv(**how).rmse, fit.cv(**how).se) == pytest.approx(
            (long.cv(**how).rmse, long.cv(**how).se)
        )
    with pytest.raises(bh.RequestError, match="loo"):
        fit.cv()


def test_folds_are_even_and_follow_the_seed(data):
    fit = bh.ols("y ~ x", data)
    folds = fit.cv(seed=2).folds
    assert sorted(pd.Series(folds).value_counts()) == [11] * 2 + [12] * 8
    np.testing.assert_array_equal(folds[data.y.notna()], bh.ols("y ~ z", data.dropna()).cv(seed=2).folds)
    assert fit.cv(seed=3).rmse != fit.cv(seed=2).rmse


def test_groups_and_clusters_stay_whole(data):
    fit = bh.ols("y ~ x + g", data, vcov=bh.Cluster("firm"))
    cv = fit.cv(4, seed=1)
    assert pd.Series(cv.folds).groupby(data.firm).nunique().max() == 1
    assert cv.rmse == pytest.approx(by_hand("y ~ x + g", data, cv.folds)[0], rel=1e-12)
    assert len(fit.cv("loo").tidy()) == 17
    years = fit.cv(by="year")
    assert list(years.tidy()["fold"]) == ["2000", "2001", "2002", "2003"]
    assert years.rmse == pytest.approx(
        by_hand("y ~ x + g", data, np.where(data.y.isna(), np.nan, data.year))[0]
    )


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ ns(x, df=2) + g", "y ~ x | g"])
def test_a_level_of_one_fold_alone_gives_nan_and_a_reason(data, formula):
    with pytest.warns(bh.BetahatWarning, match="3 folds cannot be predicted"):
        assert np.isnan(bh.ols(formula, data).cv(by="g").rmse)


def test_a_row_of_leverage_one_gives_nan(data):
    with pytest.warns(bh.BetahatWarning, match="leverage one"):
        assert np.isnan(bh.ols("y ~ g", data.assign(g=["d", *data.g[1:]])).cv("loo").rmse)


def test_folds_take_one_pass_and_ignore_the_size_of_chunks(data, monkeypatch, tmp_path):
    whole = bh.ols("y ~ poly(x, 2) + g", data.dropna()).cv(seed=1).rmse
    monkeypatch.setattr(model_frame, "BLOCK_ROWS", 16)
    data.dropna().to_csv(tmp_path / "rows.csv")
    fit, passes, tracked = bh.ols("y ~ poly(x, 2) + g", tmp_path / "rows.csv"), [], model_frame.tracked
    monkeypatch.setattr(model_frame, "tracked", lambda *given: passes.append(1) or tracked(*given))
    assert fit.cv(seed=1).rmse == pytest.approx(whole, rel=1e-13)
    assert len(passes) == 1


def test_on_dask(data):
    dd = pytest.importorskip("dask.dataframe")
    far, near = bh.ols("y ~ x + g", dd.from_pandas(data, npartitions=3)), bh.ols("y ~ x + g", data)
    for how in ({"folds": "loo"}, {"by": "year"}, {"folds": 4, "by": "firm", "seed": 1}):
        assert far.cv(**how).rmse == pytest.approx(near.cv(**how).rmse, rel=1e-12)
    assert far.cv(seed=1).tidy()["weight"].sum() == 118


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"folds": 1}, "from 2"),
        ({"folds": 119}, "118 rows"),
        ({"folds": "year"}, "by='year'"),
        ({"by": "yaer"}, "year"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_requests(data, how, words):
    with pytest.raises(bh.BetahatError, match=words):
        bh.ols("y ~ x", data).cv(**how)


def test_compare_gives_each_fit_its_own_figures_on_shared_folds(data):
    fits = {"line": bh.ols("y ~ x", data), "full": bh.ols("y ~ ns(x, df=4) + z + g", data)}
    found = bh.compare(fits, seed=4)
    for row, fit in zip(found.tidy().itertuples(), fits.values(), strict=True):
        assert (row.k, row.adj_r2, row.aic, row.bic) == (len(fit.coef), fit.adj_r2, fit.aic, fit.bic)
        assert row.cv_rmse == fit.cv(seed=4).rmse
    assert set(found.best.values()) == {"full"}
    assert "full by AIC" in repr(found)
    clustered = fits["line"].with_vcov(bh.Cluster("firm"))
    assert bh.compare([clustered, fits["full"]], seed=4)["cv_rmse"][1] == fits["full"].cv(10, "firm", 4).rmse
    with pytest.warns(bh.BetahatWarning, match="not cross-validated"):
        assert np.isnan(bh.compare([pickle.loads(pickle.dumps(fits["line"])), fits["full"]])["cv_rmse"][0])


def test_compare_refuses_what_does_not_compare(data):
    fit = bh.ols("z ~ x", data)
    for other, words in [
        (bh.ols("log(z) ~ x", data), "one scale"),
        (bh.ols("z ~ y", data), "different rows"),
        (bh.ols("z ~ x", data[::-1]), "another order"),
        (bh.ols("z ~ x", data, weights="w"), "same weights"),
        ("z ~ x", "takes one or more fits"),
    ]:
        with pytest.raises(bh.RequestError, match=words):
            bh.compare([fit, other])


def test_leaving_one_out_with_effects_is_as_with_their_dummies(data):
    absorbed, dummies = bh.ols("y ~ x | g + year", data), bh.ols("y ~ x + g + C(year)", data)
    assert absorbed.cv("loo").rmse == pytest.approx(dummies.cv("loo").rmse, rel=1e-10)


@pytest.mark.parametrize("right", ["{}", "ns({}, df=3)", "{} | g"])
def test_lags_and_where_are_settled_before_the_folds(data, right):
    rows = pl.DataFrame(data.assign(day=range(120), before=data.x.shift()).to_dict("list"))
    lagged = bh.ols("y ~ " + right.format("lag(x)"), rows, panel="day", where="z > 1.3")
    plain = bh.ols("y ~ " + right.format("before"), rows.filter(pl.col("z") > 1.3))
    assert lagged.cv(4, seed=1).rmse == pytest.approx(plain.cv(4, seed=1).rmse, rel=1e-11)


def test_adjusted_r2_does_not_rank_fits_with_different_offsets(data):
    # The second explains most of y - 100 z, and yet predicts y worse.
    fits = [bh.ols(formula, data) for formula in ("y ~ z", "y ~ I(z^2) + offset(100 * z)")]
    assert fits[1].adj_r2 > fits[0].adj_r2
    assert fits[1].sigma > fits[0].sigma
    found = bh.compare(fits, seed=1)
    assert found.tidy()["adj_r2"].isna().all()
    assert "less the offsets" in str(found)


def test_a_chosen_fit_says_that_its_folds_helped_to_choose_it(data):
    best = bh.subsets("y ~ x + z + g", data).best
    for folds in (5, "loo"):
        assert "helped to choose" in best.cv(folds).notes[0]
        assert "helped to choose" not in str(bh.ols(best.formula, data).cv(folds))


def test_holding_out_an_absorbed_cluster_gets_advice_that_works(data):
    clustered = {"vcov": bh.Cluster("firm")}
    fit = bh.ols("y ~ x | firm", data, **clustered)
    note = fit.cv(seed=1).notes[0]
    assert "cuts across" in note
    assert "Choose from" not in note
    assert np.isfinite(bh.ols("y ~ x", data, **clustered).cv(seed=1).rmse)
    balanced = data.assign(firm=np.arange(len(data)) // 8)
    assert np.isfinite(bh.ols("y ~ x | firm", balanced, **clustered).cv(by="year").rmse)


@pytest.mark.parametrize("count", [3, 300])
def test_folds_that_fill_many_tiles_have_the_errors_of_separate_fits(count):
    rng, n = np.random.default_rng(3), 9000
    x, g, w, fold = (
        1e6 + rng.normal(size=n),
        rng.integers(3, size=n),
        rng.integers(4, size=n),
        rng.integers(count, size=n),
    )
    fold[2000:4000] = 1
    y = np.where(np.arange(n) // 500 == 9, np.nan, x * (1 + g) / 1e6 + rng.normal(size=n))
    found = bh.ols("y ~ x * C(g)", {"x": x, "g": g, "w": w, "y": y, "fold": fold}, weights="w").cv(by="fold")
    dummies, used = np.eye(3)[g], ~np.isnan(y) & (w > 0)
    X, root = np.hstack([dummies, dummies * (x - 1e6)[:, None]]), np.sqrt(w)
    for j in range(3):
        train, held = used & (fold != j), used & (fold == j)
        beta = np.linalg.lstsq((X * root[:, None])[train], (y * root)[train])[0]
        expected = np.average((y - X @ beta)[held] ** 2, weights=w[held]) ** 0.5
        assert found.tidy()["rmse"][j] == pytest.approx(expected, rel=1e-11)
