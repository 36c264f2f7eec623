"""CR2, CR3 and robust intervals where fixed effects have many levels: each equals the fit with dummies."""

import numpy as np
import pandas as pd
import pytest
from support.compare import assert_close, assert_same_cov

import betahat as bh

pytestmark = pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")

EFFECTS = {
    "worker": "C(worker)",
    "worker + firm + year": "C(worker) + C(firm) + C(year)",
    "worker[t] + firm": "C(worker) * t + C(firm)",
    "year + plant[t]": "C(year) + C(plant) * t",
}
WEIGHTINGS = [{}, {"weights": "w"}, {"weights": "w", "counts": "c"}]
NAMES = ["x", "z"]
PREDICTED = ["fitted", "se", "low", "high"]


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(3), 480
    worker, t = np.divmod(np.arange(n), 12)
    rows = pd.DataFrame({"worker": worker, "year": 2000 + t, "t": t - 5.0})
    for name, count in {"firm": 14, "plant": 5, "few": 4, "many": 150}.items():
        rows[name] = rng.integers(count, size=n)
    rows[["x", "z", "y", "lat", "lon"]] = rng.normal(size=(n, 5))
    rows = rows.assign(w=rng.lognormal(size=n), c=rng.integers(1, 4, size=n), team=worker // 14)
    rows.loc[::41, "x"] = np.nan
    return rows.sample(frac=0.95, random_state=0).reset_index(drop=True)


@pytest.fixture(autouse=True)
def no_columns_for_levels(monkeypatch):
    monkeypatch.setattr("betahat.model.linked_effects._FEW_LEVELS", 0)
    monkeypatch.setattr("betahat.covariance.leave_out._MOST_WORK", 1e8)  # no overall test of all the dummies


def both(data, effects, terms="x + z", **options):
    formulas = f"y ~ {terms} | {effects}", f"y ~ {terms} + {EFFECTS[effects]}"
    return [bh.ols(formula, data, **options) for formula in formulas]


def figures(fit):
    table, joint = fit.tidy().set_index("term").loc[NAMES], fit.test("x = 0, z = 0")
    return [*table["se"], *(fit.df[name] for name in NAMES), joint.statistic, *joint.df]


def assert_as_dummies(fit, full, tolerance=1e-8):
    truth = figures(full)
    assert np.isfinite(truth).all()
    assert_close(figures(fit), truth, tolerance)


@pytest.mark.parametrize("options", WEIGHTINGS, ids=str)
@pytest.mark.parametrize("cluster", ["worker", "firm", "few", "many"])
@pytest.mark.parametrize("effects", EFFECTS)
def test_clusters_left_out(data, effects, cluster, options):
    for kind in ("CR2", "CR3"):
        assert_as_dummies(*both(data, effects, vcov=bh.Cluster(cluster, kind=kind), **options))


@pytest.mark.parametrize("options", WEIGHTINGS[:2], ids=str)
@pytest.mark.parametrize("cluster", ["worker", "few", "many"])
@pytest.mark.parametrize(
    "limits",
    [
        {"core.lanczos._USUAL_STEPS": 0, "core.lanczos._HELD_VALUES": 0, "core.lanczos._BATCHED_STEPS": 0},
        {"covariance.sparse_leave_out._MOST_PAIRED": 0, "covariance.sparse_leave_out.HELD_VALUES": 500},
        {"core.fixed_effects.hat.HELD_VALUES": 300, "core.fixed_effects.hat.SPARSE_COST": 0},
        {"core.fixed_effects.hat._CACHED_VALUES": 9000, "core.fixed_effects.hat._GATHERED": 2},
    ],
    ids=range(4),
)
def test_every_way_to_save_time_or_memory_gives_the_same(data, limits, cluster, options, monkeypatch):
    for name, value in limits.items():
        monkeypatch.setattr(f"betahat.{name}", value)
    assert_as_dummies(*both(data, "worker[t] + firm", vcov=bh.Cluster(cluster, kind="CR2"), **options))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["CR2", "CR3"])
def test_large_clusters_that_nearly_hold_many_levels(kind, weights):
    """Their blocks have eigenvalues all the way from zero to one."""
    rng, n = np.random.default_rng(0), 3_000
    worker = np.arange(n) // 10
    state = np.where(rng.random(n) < 0.1, rng.integers(4, size=n), worker % 4)
    rows = pd.DataFrame(rng.normal(size=(n, 3)), columns=[*NAMES, "y"])
    rows = rows.assign(worker=worker, firm=rng.integers(30, size=n), year=np.arange(n) % 10, state=state)
    rows["w"] = rng.lognormal(size=n)
    assert_as_dummies(
        *both(rows, "worker + firm + year", vcov=bh.Cluster("state", kind=kind), weights=weights)
    )


def test_weighted_cr2_beside_cluster_effects_follows_the_dense_formulas(data):
    rows = data.dropna()
    x = np.hstack([rows[NAMES], pd.get_dummies(rows["worker"]).to_numpy(float)])
    pull = np.linalg.solve((xw := x * rows[["w"]].to_numpy()).T @ x, xw.T)
    maker, parts = np.eye(len(x)) - x @ pull, []
    for own in rows.groupby("worker").indices.values():
        values, vectors = (part[..., 1:] for part in np.linalg.eigh(maker[own] @ maker[own].T))
        parts.append(maker[own].T @ (vectors / np.sqrt(values)) @ vectors.T @ pull[:2, own].T)
    parts = np.array(parts)
    scores, p = rows["y"].to_numpy() @ parts, parts.transpose(2, 0, 1) @ parts.T
    for fit in both(rows, "worker", vcov=bh.Cluster("worker", kind="CR2"), weights="w"):
        at = [list(fit.coef).index(name) for name in NAMES]
        assert_same_cov(fit.cov[np.ix_(at, at)], scores.T @ scores, 1e-10)
        assert_close(figures(fit)[2:4], np.einsum("sgg->s", p) ** 2 / np.einsum("sgh,sgh->s", p, p), 1e-10)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", ["few", "many"])
def test_cr2_keeps_its_degrees_of_freedom_beside_a_leverage_near_one(data, cluster, weights):
    rows = data.dropna().reset_index(drop=True)
    rows.loc[0, "x"], rows.loc[1, "z"] = 4e5, -1e5
    x = np.hstack([rows[NAMES], pd.get_dummies(rows["worker"]).to_numpy(float)])
    root = np.sqrt(rows[[weights]].to_numpy()) if weights else np.ones((len(x), 1))
    pull = np.linalg.pinv(x * root) * root.T
    maker, parts = np.eye(len(x)) - x @ pull, []
    for own in rows.groupby(cluster).indices.values():
        left, _, right = np.linalg.svd(maker[own], full_matrices=False)
        parts.append(right.T @ left.T @ pull[:2, own].T)
    parts = np.array(parts)
    p = np.einsum("gis,hit->ghst", parts, parts)
    each = np.einsum("ggss->s", p) ** 2 / np.einsum("ghss,ghss->s", p, p)
    change = np.linalg.inv(np.linalg.cholesky(np.einsum("ggst->st", p)))
    p = change @ p @ change.T
    joint = 6 / (np.einsum("ghst,ghts->", p, p) + np.square(np.einsum("ghss->gh", p)).sum())
    for fit in both(rows, "worker", vcov=bh.Cluster(cluster, kind="CR2"), weights=weights):
        assert_close([*figures(fit)[2:4], figures(fit)[-1] + 1], [*each, joint], 1e-5)


@pytest.mark.parametrize("effects", ["worker[t] + firm", "year + plant[t]"])
@pytest.mark.parametrize("vcov", ["classical", "HC1"])
def test_a_gap_in_one_new_row_leaves_the_others_their_intervals(data, effects, vcov):
    new = data.assign(t=data["t"].mask(data.index % 3 == 0))
    found, truth = (fit.predict(new, interval="confidence") for fit in both(data, effects, vcov=vcov))
    assert truth["se"].notna().sum() > 250
    np.testing.assert_allclose(found[PREDICTED], truth[PREDICTED], 1e-7)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("kind", ["CR2", "CR3"])
@pytest.mark.parametrize("cluster", ["few", "many"])
def test_a_coefficient_that_one_cluster_decides_has_no_error(data, cluster, kind, weights, tmp_path):
    rows = data.assign(only=(data[cluster] == data[cluster][0]) * data["lat"] + data["worker"] % 3)
    fit, full = both(
        rows, "worker + firm + year", "x + z + only", vcov=bh.Cluster(cluster, kind=kind), weights=weights
    )
    assert_as_dummies(fit, full)
    assert f"without one cluster of {cluster}" in fit.notes[0]
    fit.save(tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert np.isnan([*loaded.se.values()]).tolist() == [False, False, True]
    assert_close(loaded.df, fit.df, 1e-12)


@pytest.mark.parametrize("options", WEIGHTINGS, ids=str)
def test_simulations_and_means_take_the_same_way(data, options):
    fits = both(data, "worker + firm + year", vcov=bh.Cluster("few", kind="CR2"), **options)
    drawn = (
        own.simulate(reps=20, seed=1).tidy().set_index("term").loc[NAMES].to_numpy(float) for own in fits
    )
    assert_close(*drawn, 1e-7, floor=1e-3)
    found, truth = (
        own.means("x", at={"x": [0, 1]}).tidy()[["estimate", "se", "low"]].to_numpy(float) for own in fits
    )
    assert np.isfinite(truth).all()
    assert_close(found, truth, 1e-7)


def test_a_largest_effect_of_any_size_may_span_the_clusters():
    """CR3 is the jackknife."""
    rng, n = np.random.default_rng(0), 36_000
    rows = pd.DataFrame({"a": np.arange(n) // 6, "b": rng.integers(50, size=n), "g": rng.integers(5, size=n)})
    rows[["x", "y"]] = rng.normal(size=(n, 2))
    fit = bh.ols("y ~ x | a + b", rows, vcov=bh.Cluster("g", kind="CR3"))
    changes = (
        np.array([bh.ols("y ~ x | a + b", rows[rows["g"] != g]).coef["x"] for g in range(5)]) - fit.coef["x"]
    )
    assert_close(fit.se["x"], np.sqrt(4 / 5 * changes @ changes), 1e-9)


KINDS = [
    *("HC0", "HC1", "HC2", "HC3"),
    *(bh.Cluster("many", kind=kind) for kind in (None, "CR2", "CR3")),
    bh.Cluster("few", kind="CR2"),
    bh.Cluster("many", "few"),
    bh.HAC(2),
    bh.HAC(2, "many"),
    bh.HAC(2, "year", unit="team"),
    bh.Conley("lat", "lon", km=10),
]


@pytest.mark.parametrize("options", [{}, WEIGHTINGS[-1]], ids=str)
@pytest.mark.parametrize("vcov", KINDS, ids=str)
@pytest.mark.parametrize("effects", EFFECTS)
def test_intervals_under_every_covariance(data, effects, vcov, options, force_block_rows, monkeypatch):
    force_block_rows(200)
    monkeypatch.setattr("betahat.prediction.effect_errors._MOST_AT_ONCE", 5)
    options = {"weights": "w"} if options and vcov == bh.HAC(2) else options
    new = data.head(12).assign(x=[np.nan, *range(11)], worker=np.arange(12))
    fits = both(data, effects, "x * C(team > 1) + z", vcov=vcov, **options)
    found, truth = (own.predict(new, interval="confidence")[PREDICTED].to_numpy() for own in fits)
    assert np.isfinite(truth).all(axis=1).sum() > 5
    assert_close(found, truth, 1e-7, floor=0.1)


@pytest.mark.parametrize(
    "vcov", ["HC3", *(bh.Cluster("many", kind=kind) for kind in (None, "CR2", "CR3"))], ids=str
)
def test_a_prediction_that_rests_on_one_row_or_cluster_has_no_interval(data, vcov):
    rows = data.dropna().reset_index(drop=True)
    rows["only"] = rows.index == 0
    new = rows.head(3)
    fits = both(rows, "worker + firm + year", "x + only", vcov=vcov)
    for fit in fits:
        with pytest.warns(
            bh.BetahatWarning, match="No interval exists for 1 row, because .*(leverage one|one cluster)"
        ):
            assert fit.predict(new, interval="prediction")["low"].isna().tolist() == [True, False, False]
    assert_close(*(own.predict(new, interval="prediction")[PREDICTED].to_numpy() for own in fits), 1e-7)


@pytest.mark.parametrize(
    "vcov", [bh.Cluster("worker"), bh.Cluster("team", kind="CR2"), bh.HAC(1, "year")], ids=str
)
def test_an_effect_within_a_cluster_or_period_leaves_no_intervals(data, vcov):
    for fit in both(data, "worker + firm + year", vcov=vcov):
        with pytest.warns(
            bh.BetahatWarning, match="No interval exists for 4 rows, because .*one (cluster|period)"
        ):
            assert fit.predict(data.dropna().head(4), interval="confidence")["se"].isna().all()


def test_too_many_robust_intervals_are_refused_before_any_is_made(data, monkeypatch):
    monkeypatch.setattr("betahat.prediction.effect_errors._MOST_PAIRS", 10 * len(data.dropna()))
    fit = bh.ols("y ~ x | worker", data, vcov="HC1")
    assert len(fit.predict(data.head(10), interval="confidence")) == 10
    with pytest.raises(bh.LimitError, match="10 new rows at a time"):
        fit.predict(data.head(11), interval="confidence")


def test_past_the_limit_of_leverage_a_column_for_each_level_may_still_do(data, monkeypatch):
    monkeypatch.setattr("betahat.model.linked_effects.MOST_LEVELS", 3)
    assert_as_dummies(*both(data, "worker + firm + year", vcov=bh.Cluster("team", kind="CR2")))


def test_an_iteration_that_does_not_converge_is_an_error(data, monkeypatch):
    monkeypatch.setattr("betahat.core.lanczos.MOST_STEPS", 4)
    with pytest.raises(bh.DataError, match="did not converge"):
        bh.ols("y ~ x | worker + firm", data, vcov=bh.Cluster("few", kind="CR3"))


@pytest.mark.parametrize("vcov", ["HC3", bh.Cluster("many", kind="CR2")], ids=str)
def test_intervals_on_the_scale_of_the_response(data, vcov):
    fits = (bh.ols(f"log(w) ~ x {rest}", data, vcov=vcov) for rest in ("| worker", "+ C(worker)"))
    new = data.dropna().head()
    found, truth = (own.predict(new, "confidence", scale="response")[PREDICTED].to_numpy() for own in fits)
    assert np.isfinite(truth).all()
    assert_close(found, truth, 1e-8)
