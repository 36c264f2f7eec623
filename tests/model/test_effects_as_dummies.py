"""Slopes, leverage and what follows from it: each equals the fit that has the effects as terms."""

import numpy as np
import pandas as pd
import pytest
from support.compare import assert_close
from support.samples import panel

import betahat as bh

EFFECTS = {
    "firm": "C(firm)",
    "firm + year": "C(firm) + C(year)",
    "year + firm + h": "C(firm) + C(year) + C(h)",
    "firm[t] + year": "C(firm) * t + C(year)",
    "firm + g[t, w]": "C(firm) + C(g) * (t + w)",
    "h[t, t^2] + g[t]": "C(h) * (t + t^2) + C(g) * t",
}
WEIGHTINGS = [{}, {"weights": "w"}, {"counts": "c"}]
NAMES = ["x", "z"]


@pytest.fixture(scope="module")
def data():
    rows = panel(400).assign(t=lambda d: d["year"] - 2003.0, firm=lambda d: d["firm"] % 23)
    rows.loc[::37, "x"] = np.nan
    return rows.assign(state=rows["firm"] // 2)


def both(data, effects, terms="x + z", **options):
    return bh.ols(f"y ~ {terms} | {effects}", data, **options), dummies(data, effects, terms, **options)


def dummies(data, effects, terms, **options):
    return bh.ols(f"y ~ {terms} + {EFFECTS[effects]}", data, **options)


def picked(values):
    return [values[name] for name in NAMES]


pytestmark = pytest.mark.filterwarnings("ignore:.*aliased")


@pytest.mark.parametrize("options", WEIGHTINGS)
@pytest.mark.parametrize("effects", EFFECTS)
def test_leverage_and_influence(data, effects, options, force_block_rows):
    force_block_rows(97)
    fit, full = both(data, effects, **options)
    assert fit.df_resid == full.df_resid
    assert_close(picked(fit.coef), picked(full.coef), 1e-10)
    assert_close(fit.augment().dropna().to_numpy(), full.augment().dropna().to_numpy(), 1e-8, floor=1)
    assert_close(*(own.dfbetas()[NAMES].dropna().to_numpy() for own in (fit, full)), 1e-8, floor=1)
    for kind in ("classical", "HC2", "HC3"):
        assert_close(picked(fit.with_vcov(kind).se), picked(full.with_vcov(kind).se), 1e-9, what=kind)


@pytest.mark.parametrize("options", WEIGHTINGS)
@pytest.mark.parametrize("cluster", ["firm", "year", "state"])
@pytest.mark.parametrize("effects", ["firm", "firm + year", "firm[t] + year"])
def test_clusters_left_out(data, effects, cluster, options):
    for kind in ("CR2", "CR3"):
        fit, full = both(data, effects, vcov=bh.Cluster(cluster, kind=kind), **options)
        assert np.isfinite(picked(full.se)).all()
        assert_close(picked(fit.se), picked(full.se), 1e-8, what=kind)
        assert_close(*(own.tidy().set_index("term")["p"][NAMES] for own in (fit, full)), 1e-6, what=kind)
        assert_close(*(own.test("x = 0, z = 0").p for own in (fit, full)), 1e-6, what=kind)


@pytest.mark.parametrize("options", WEIGHTINGS)
@pytest.mark.parametrize("effects", EFFECTS)
def test_predictions_and_their_intervals(data, effects, options):
    fit, full = both(data, effects, "x * g + z", **options)
    new = data.head(40).assign(x=np.linspace(-3, 3, 40), z=1.0, firm=np.arange(40) % 23)
    columns = ["fitted", "se", "low", "high"]
    found, truth = (own.predict(new, interval="prediction")[columns].to_numpy() for own in (fit, full))
    assert np.isfinite(truth).all()
    assert_close(found, truth, 1e-8, floor=1)


def test_a_row_that_alone_links_two_groups_has_leverage_one(data):
    rows = data.dropna().assign(year=lambda d: d["year"] + 100 * (d["firm"] % 2)).reset_index(drop=True)
    rows.loc[0, "year"] = 2103 - 100 * (rows["firm"][0] % 2)
    fit, full = both(rows, "firm + year", vcov="HC3")
    assert fit.augment()["leverage"][0] == 1
    assert_close(picked(fit.se), picked(full.se), 1e-9)


def test_leverage_past_the_limit_is_refused_by_name():
    rng, n = np.random.default_rng(0), 60_000
    rows = {
        "a": np.arange(n) // 10,
        "b": np.arange(n) % 5003,
        "x": rng.normal(size=n),
        "y": rng.normal(size=n),
    }
    fit = bh.ols("y ~ x | a + b", rows)
    for ask in (
        fit.augment,
        fit.dfbetas,
        lambda: fit.with_vcov("HC2"),
        lambda: fit.with_vcov(bh.Cluster("a", kind="CR3")),
        lambda: fit.predict(rows, interval="confidence"),
    ):
        with pytest.raises(bh.LimitError, match=r"5,000 levels.*5,003"):
            ask()


@pytest.mark.parametrize("vcov", ["classical", "HC1", "HC3"])
def test_anova_between_fits_with_the_same_effects(data, vcov):
    pairs = [both(data, "firm + year", terms, vcov=vcov, weights="w") for terms in ("x", "x + z + g")]
    found, truth = (bh.anova(*fits).to_numpy()[1] for fits in zip(*pairs, strict=True))
    assert_close(found, truth, 1e-8)


def test_anova_tests_the_effects_themselves(data):
    pairs = [(bh.ols("y ~ x", data),) * 2, both(data, "firm", "x"), both(data, "firm[t] + year")]
    found, truth = (bh.anova(*fits).to_numpy()[1:] for fits in zip(*pairs, strict=True))
    assert_close(found, truth, 1e-8)
    with pytest.raises(bh.RequestError, match="not nested"):
        bh.anova(bh.ols("y ~ x | year", data), pairs[1][0])
    with pytest.raises(bh.RequestError, match="differ in their fixed effects"):
        bh.anova(*(own[0].with_vcov("HC1") for own in pairs[:2]))


@pytest.mark.parametrize("vcov", ["classical", "HC1", "HC3", bh.Cluster("state", kind="CR2")])
def test_simulations_draw_the_same_samples(data, vcov):
    fits = both(data, "firm + year", vcov=vcov)
    found, truth = (
        own.simulate(reps=50, seed=1, errors="heavy").tidy().set_index("term").loc[NAMES] for own in fits
    )
    assert_close(found.to_numpy(float), truth.to_numpy(float), 1e-7, floor=1e-3)


def test_slopes_are_listed_saved_and_predicted_from(data, tmp_path):
    fit = bh.ols("y ~ x | g[year]", data)
    full = bh.ols("y ~ 0 + x + g + g:year", data)
    assert list(fit.fixed_effects()["effect"]) == ["g"] * 3 + ["g[year]"] * 3
    truth = [full.coef[f"g[{level}]{slope}"] for slope in ("", ":year") for level in "abc"]
    assert_close(fit.fixed_effects()["estimate"], truth, 1e-9)
    fit.save(tmp_path / "model.json")
    loaded, new = bh.load(tmp_path / "model.json"), data.dropna().head().assign(year=2030)
    assert_close(loaded.predict(new)["fitted"], full.predict(new)["fitted"], 1e-10)
    assert list(loaded.fixed_effects()["estimate"]) == list(fit.fixed_effects()["estimate"])
    assert "g[year] (3 levels)" in str(loaded)


def test_a_level_whose_variable_never_moves_has_no_slope(data):
    rows = data.assign(t=lambda d: d["t"].where(d["firm"] != 4, 0.1))
    fit, full = both(rows, "firm[t] + year")
    assert fit.df_resid == full.df_resid
    table = fit.fixed_effects()
    assert table[table["estimate"].isna()].to_numpy()[:, :2].tolist() == [["firm[t]", "4"]]
    new = {"x": 0, "z": 0, "firm": 4, "year": 2001, "t": [0.1, 0.2]}
    assert np.isnan(fit.predict(new)["fitted"]).tolist() == [False, True]


def test_a_trend_in_seconds_since_1970_loses_nothing(data):
    rows = data.assign(seconds=1.7e9 + data["t"])
    assert_close(*(picked(bh.ols(f"y ~ x + z | firm[{t}] + year", rows).se) for t in ("t", "seconds")), 1e-11)


def test_each_of_many_separate_markets_hides_a_dependence():
    grid = pd.MultiIndex.from_product([range(300), range(3), range(5)], names=["m", "f", "t"]).to_frame(
        index=False
    )
    rows = grid.join(panel(len(grid))[["x", "y"]])
    assert bh.ols("y ~ x | m:f[t] + m:t", rows).df_resid == 300 * (3 - 1) * (5 - 2) - 1


@pytest.mark.parametrize("seed", range(40))
def test_the_rank_of_sparse_effects_is_that_of_their_dummies(seed):
    rng, n = np.random.default_rng(seed), 90
    block, columns = rng.integers(rng.integers(1, 4), size=n), {}
    for name in "abcd"[: rng.integers(2, 5)]:
        columns[name] = rng.integers(rng.integers(2, 9), size=n) + 10 * block * rng.integers(2)
    columns["e"] = columns["a"] + columns["b"] * (seed % 2)
    sloped = {name for name in columns if rng.random() < 0.25}
    rows = pd.DataFrame(columns).assign(t=rng.integers(3, size=n), x=rng.normal(size=n), y=rng.normal(size=n))
    rows = pd.concat([rows, rows.assign(x=rng.normal(size=n), y=rng.normal(size=n))], ignore_index=True)
    parts = [pd.get_dummies(rows[name]).to_numpy(float) for name in columns]
    parts += [pd.get_dummies(rows[name]).to_numpy(float) * rows[["t"]].to_numpy() for name in sloped]
    x = np.hstack([rows[["x"]], *parts])
    fit = bh.ols("y ~ x | " + " + ".join(f"{name}[t]" if name in sloped else name for name in columns), rows)
    assert fit.df_resid == 2 * n - np.linalg.matrix_rank(x)
    assert_close(fit.coef["x"], np.linalg.lstsq(x, rows["y"], rcond=1e-10)[0][0], 1e-9, floor=1)


@pytest.mark.parametrize("shuffled", [False, True])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("shape", ["movers", "ring"])
def test_condensed_links_give_the_dummies_answer(shape, weights, shuffled, monkeypatch):
    monkeypatch.setattr("betahat.core.fixed_effects.solver._WORTH_CONDENSING", 0)
    rng, n = np.random.default_rng(0), 6_000
    a, t = np.divmod(np.arange(n), 6)
    spell = np.cumsum((t == 0) | (rng.random(n) < 0.04))
    b = np.arange(n) % 101 if shape == "ring" else rng.integers(101, size=n)[spell]
    rows = panel(n).assign(a=a, b=b, t=t).sample(frac=0.9, random_state=0)
    rows = rows if shuffled else rows.sort_index()
    fit, full = (bh.ols(f, rows, weights=weights) for f in ("y ~ x | a + b + t", "y ~ x + C(b) + C(t) | a"))
    assert fit.df_resid == full.df_resid
    assert_close(fit.residuals.dropna(), full.residuals.dropna(), 1e-9, floor=1)


@pytest.mark.parametrize(
    ("effects", "words"),
    [
        ("firm[]", "firm.year. for"),
        ("firm[[t]]", "firm.year. for"),
        ("firm[g]", "text"),
        ("firm[ns(t, 3)]", "one column"),
        ("firm[y]", "also on the right"),
        ("firm[t", "never closed|clos"),
    ],
)
def test_a_slope_that_cannot_be_is_named(data, effects, words):
    with pytest.raises(bh.FormulaError, match=words):
        bh.ols(f"y ~ x | {effects}", data)


@pytest.mark.parametrize("effects", ["firm", "firm[t] + year"])
@pytest.mark.parametrize("options", WEIGHTINGS)
def test_a_simulation_needs_no_response(data, effects, options):
    found = bh.simulate(
        f"~ x + z | {effects}", data, beta={"x": 1, "z": 0}, sigma=2, reps=400, seed=1, **options
    )
    full = dummies(data, effects, "x + z", **options)
    expected = np.array(picked(full.se)) * 2 / full.sigma
    assert_close(picked(found.theory_se), expected, 1e-9)
    assert_close(picked(found.mean_se), expected, 0.02)


def test_a_plan_needs_no_response_but_a_design_needs_terms(data):
    absorbed, terms = (bh.plan(f"~ x {rest}", data, "x", sigma=2, n=800) for rest in ("| firm", "+ C(firm)"))
    assert_close(absorbed.se, terms.se, 1e-9)
    with pytest.raises(bh.RequestError, match="cannot absorb"):
        bh.design("~ x | g", {"x": (0, 1), "g": ["a", "b"]}, n=8)


@pytest.mark.parametrize("effects", EFFECTS)
def test_the_advice_to_write_terms_gives_the_same_model(data, effects):
    fit = bh.ols(f"y ~ x | {effects}", data)
    with pytest.raises(bh.RequestError, match="as terms") as refusal:
        fit.hat_matrix()
    advised = bh.ols("y ~ x" + str(refusal.value).partition("as terms:")[2].removesuffix("."), data)
    assert_close(advised.rss, dummies(data, effects, "x").rss, 1e-10)


def test_the_variable_of_a_slope_cannot_move_alone(data):
    fit = bh.ols("y ~ x:t + I(t^2) | firm[t] + year:h", data)
    with pytest.raises(bh.RequestError, match=r"terms: \+ C\(firm\) \* t\.$"):
        fit.slopes("t")
    with pytest.raises(bh.RequestError, match="part of a fixed effect"):
        fit.permute("t", term="x:t")


@pytest.mark.parametrize(
    ("formula", "term"),
    [("I(z^2) | firm[z]", "I(z^2)"), ("z:x | firm[z]", "z:x"), ("year:x + x | firm + year", "year:x")],
)
def test_an_explanation_gives_no_slope_that_leaves_out_the_effects(data, formula, term):
    assert "The slope of y on" not in str(bh.ols(f"y ~ {formula}", data).explain(term))


def test_an_explanation_does_not_hold_a_slope_fixed_while_its_variable_moves(data):
    words = " ".join(str(bh.ols("y ~ log(w) | firm[w]", data).explain("log(w)")).split())
    assert "firm[w] cannot stay fixed" in words


def test_a_chosen_subset_names_its_slopes(data):
    chosen = bh.subsets("y ~ x + z | h[t, t^2] + g[t]", data).fit(1)
    assert_close(bh.ols(chosen.formula, data).rss, chosen.rss, 1e-10)


@pytest.mark.filterwarnings("ignore::betahat.BetahatWarning")
@pytest.mark.parametrize("small", ["z", "c"])
def test_exact_fits_are_compared_as_with_dummies(data, small):
    rows = data.assign(y=data["firm"] + 2.0 * data["c"])
    fits = zip(both(rows, "firm", small), both(rows, "firm", "z + c"), strict=True)
    absorbed, terms = (bh.anova(*pair).to_numpy(float) for pair in fits)
    np.testing.assert_allclose(absorbed, terms, 1e-9, 1e-9)


@pytest.mark.parametrize("kind", ["CR1", "CR2", "CR3"])
def test_clustered_errors_where_every_column_is_absorbed(data, kind):
    fit = bh.ols("y ~ t | firm[t]", data, vcov=bh.Cluster("firm", kind=kind))
    assert np.isnan(fit.se["t"])
    assert "t is aliased" in str(fit)


@pytest.mark.parametrize("effects", ["firm + year", "year + firm", "firm[t] + year"])
def test_levels_that_lost_their_rows_stay_known(data, effects, tmp_path):
    lonely = data.head(60).assign(firm=100 + np.arange(60))
    fit, plain = (bh.ols(f"y ~ x | {effects}", rows) for rows in (pd.concat([lonely, data]), data))
    assert_close(fit.se, plain.se, 1e-10)
    new = pd.concat([lonely.dropna().head(3), data.dropna().head(3)])
    truth = plain.predict(new.tail(3), interval="confidence")
    assert_close(fit.predict(new, interval="confidence")["low"], [np.nan] * 3 + list(truth["low"]), 1e-9)
    fit.save(tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert_close(loaded.predict(new)["fitted"], [np.nan] * 3 + list(truth["fitted"]), 1e-9)
    assert_close(loaded.fixed_effects()["estimate"], plain.fixed_effects()["estimate"], 1e-7, floor=1)
