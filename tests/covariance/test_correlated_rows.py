"""HAC within units and Conley, against the sum over all pairs of rows."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.compare import assert_same_cov

import betahat as bh
from betahat.cli import command


def places(n=300, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"firm": rng.integers(25, size=n), "t": rng.choice([1, 2, 3, 5, 8, 9, 10, 20], n)})
    data = data.assign(lat=rng.uniform(40, 50, n), lon=rng.uniform(-5, 10, n), w=rng.uniform(0.5, 2, n))
    return data.assign(x=rng.normal(size=n), y=rng.normal(size=n), g=rng.choice(list("abc"), n))


def by_pairs(data, kernel, weights=None, effects=None):
    """The covariance of the intercept and the slope, or of the slope alone beside dummies."""
    x = np.column_stack(
        [np.ones(len(data)), data.x] if effects is None else [data.x, pd.get_dummies(data[effects])]
    )
    w = np.ones(len(data)) if weights is None else data[weights].to_numpy()
    bread = np.linalg.inv(x.T @ (x * w[:, None]))
    scores = x * (w * (data.y.to_numpy() - x @ bread @ x.T @ (w * data.y)))[:, None]
    cov = bread @ scores.T @ kernel @ scores @ bread
    return cov if effects is None else cov[:1, :1]


def haversine(data):
    lat, lon = np.radians(data.lat.to_numpy())[:, None], np.radians(data.lon.to_numpy())[:, None]
    half = np.sin((lat - lat.T) / 2) ** 2 + np.cos(lat) * np.cos(lat.T) * np.sin((lon - lon.T) / 2) ** 2
    return 2 * 6371 * np.arcsin(np.sqrt(np.minimum(half, 1)))


MODELS = [("y ~ x", None, None), ("y ~ x", "w", None), ("y ~ x | g", "w", "g")]


@pytest.mark.parametrize(("formula", "weights", "effects"), MODELS)
@pytest.mark.parametrize("time", ["t", "lat", None])  # with few gaps, with many, and with none
@pytest.mark.parametrize("lags", [0, 1, 3])
def test_hac_weighs_pairs_within_a_unit(formula, weights, effects, time, lags, force_block_rows):
    force_block_rows(64)
    data = places()
    period = (data[time].rank(method="dense") if time else data.groupby("firm").cumcount()).to_numpy()[
        :, None
    ]
    firm = data.firm.to_numpy()[:, None]
    kernel = np.maximum(1 - np.abs(period - period.T) / (lags + 1), 0) * (firm == firm.T)
    fit = bh.ols(formula, data, weights=weights, vcov=bh.HAC(lags, time, unit="firm"))
    assert_same_cov(fit.cov, by_pairs(data, kernel, weights, effects), 1e-11)


@pytest.mark.parametrize(("formula", "weights", "effects"), MODELS)
@pytest.mark.parametrize("km", [0.001, 60, 150])
def test_conley_weighs_pairs_within_the_distance(formula, weights, effects, km, force_block_rows):
    force_block_rows(64)
    data = places()
    data.loc[:40, ["lat", "lon"]] = data.loc[:40, ["lat", "lon"]].round()  # some share a place
    fit = bh.ols(formula, data, weights=weights, vcov=bh.Conley("lat", "lon", km=km))
    assert_same_cov(fit.cov, by_pairs(data, haversine(data) <= km, weights, effects), 1e-11)


@pytest.mark.parametrize("lowest", [-180, 0])
def test_conley_reaches_over_the_poles_and_the_date_line(lowest):
    rng = np.random.default_rng(1)
    data = places(800).assign(lat=rng.uniform(-90, 90, 800), lon=rng.uniform(lowest, lowest + 360, 800))
    fit = bh.ols("y ~ x", data).with_vcov(bh.Conley("lat", "lon", km=1500))
    assert_same_cov(fit.cov, by_pairs(data, haversine(data) <= 1500), 1e-11)


def test_conley_refuses_what_cannot_be_degrees_and_drops_rows_without_a_place():
    data, conley = places(), bh.Conley("lat", "lon", km=80)
    for wrong in (data.assign(lat=data.lat * 111_000), data.assign(lon=data.lon - 400)):
        with pytest.raises(bh.DataError, match="in degrees runs from"):
            bh.ols("y ~ x", wrong, vcov=conley)
    gappy = data.assign(lat=data.lat.mask(data.index < 5))
    assert bh.ols("y ~ x", gappy).with_vcov(conley).se == pytest.approx(
        bh.ols("y ~ x", data[5:], vcov=conley).se
    )
    for km in (0, -1, "far", float("nan")):
        with pytest.raises(bh.RequestError, match="km"):
            bh.Conley("lat", "lon", km=km)


def test_a_distance_that_spans_all_places_gives_no_standard_errors():
    with pytest.warns(bh.BetahatWarning, match="Try a smaller one|overall F"):
        assert np.isnan(bh.ols("y ~ x", places(), vcov=bh.Conley("lat", "lon", km=30_000)).se["x"])


@pytest.mark.parametrize(
    ("vcov", "options"),
    [
        (bh.HAC(2, "t", unit="firm"), "--lags 2 --time t --unit firm"),
        (bh.Conley("lat", "lon", km=80), "--conley lat,lon --km 80"),
    ],
)
def test_they_are_saved_simulated_and_on_the_command_line(vcov, options, tmp_path):
    data = places()
    fit = bh.ols("y ~ x", data, weights="w", vcov=vcov)
    fit.save(tmp_path / "model.json")
    assert (bh.load(tmp_path / "model.json").vcov, bh.load(tmp_path / "model.json").se) == (vcov, fit.se)

    errors = (fit.residuals * np.sqrt(data.w)).to_numpy()
    assert fit.simulate(errors=lambda rng, n: errors, reps=2).mean_se == pytest.approx(fit.se)

    data.to_csv(tmp_path / "a.csv")
    done = CliRunner().invoke(
        command, ["fit", str(tmp_path / "a.csv"), "y ~ x", "--weights", "w", *options.split()]
    )
    assert done.output == f"{fit}\n"
