"""A simulation's samples are those that bh.ols would fit, and they follow the theory."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.stats import ks_2samp
from support.compare import assert_close, numbers
from support.notes import expecting

import betahat as bh

pytestmark = expecting("aliased", "The fit is exact", "overall F test", "no standard error", "no interval")

VCOVS = [
    "classical",
    "HC0",
    "HC1",
    "HC2",
    "HC3",
    bh.Cluster("firm"),
    bh.Cluster("firm", "year"),
    bh.Cluster("firm", kind="CR2"),
    bh.Cluster("firm", kind="CR3"),
    bh.HAC(3),
    bh.HAC(time="day"),
    bh.HAC(2, "year"),
]


def assert_same_as_refitting(terms, data, mean, *, rtol=1e-9, reps=12, **options):
    """Half of the 50% intervals miss, so a wrong critical value changes the coverage."""
    drawn = []

    def errors(rng, n):
        drawn.append(rng.standard_normal(n))
        return drawn[-1]

    found = bh.simulate(
        f"~ {terms}", data, mean=mean, errors=errors, sigma=2, reps=reps, level=0.5, seed=3, **options
    )
    if options.pop("counts", None):
        mean = np.repeat(mean, data["copies"])
        data = {name: np.repeat(values, data["copies"]) for name, values in data.items()}
    scale = 2 / np.sqrt(data["w"]) if "weights" in options else 2
    tables = [bh.ols(f"y ~ {terms}", data | {"y": mean + scale * e}, **options).tidy(0.5) for e in drawn]
    estimate, se, low, high = (
        np.array([t[name] for t in tables]) for name in ("estimate", "se", "low", "high")
    )
    target = numbers(found.target)
    assert_close(found.draws, estimate, rtol, floor=np.nan_to_num(numbers(found.theory_se)))
    assert_close(found.standard_errors, se, rtol)
    assert_close(found._samples.critical * found.standard_errors, (high - low) / 2, max(rtol, 1e-8))
    covered = ((low <= target) & (target <= high)).mean(axis=0)
    assert_close(found.coverage, np.where(np.isnan(se).all(axis=0), np.nan, covered), 0)
    return found


@pytest.mark.parametrize("weights", [{}, {"weights": "w"}], ids=["plain", "weighted"])
@pytest.mark.parametrize("vcov", VCOVS, ids=str)
def test_estimates_errors_and_coverage_are_those_of_refitting(rows, vcov, weights):
    rows["z"][[3, 40]] = np.nan
    assert_same_as_refitting("x + z + g", rows, np.sin(rows["x"]), vcov=vcov, **weights)


def test_weights_may_be_an_array_as_in_a_fit(rows):
    named, given = (bh.simulate("~ x", rows, weights=w, reps=5, seed=1) for w in ("w", rows["w"] * 4))
    assert_close(given.draws, named.draws / 2, 1e-12)


@pytest.mark.parametrize("vcov", [v for v in VCOVS if v != bh.HAC(3)], ids=str)
def test_each_copy_of_a_counted_row_has_an_error_of_its_own(rows, vcov):
    assert_same_as_refitting("x + g", rows, rows["x"] ** 2, reps=4, vcov=vcov, counts="copies", weights="w")


@pytest.mark.parametrize("vcov", ["HC1", "HC3", *VCOVS[5:9]], ids=str)
@pytest.mark.parametrize("terms", ["x + I(day == 0)", "0 + C(firm)", "x + C(firm)", "x + I(2 * x) + z"])
def test_standard_errors_are_missing_where_a_fit_has_none(rows, terms, vcov):
    found = assert_same_as_refitting(terms, rows, rows["x"], reps=3, vcov=vcov, rtol=1e-7)
    assert bool(found.notes) == np.isnan(found.standard_errors).any()


@pytest.mark.parametrize(
    ("terms", "x"),
    [
        ("x", lambda x: 1.7e9 + x),
        ("x + x^2 + x^3", lambda x: 2000 + 3 * x),
        ("x + z", lambda x: 1e150 * x),
        ("0 + x + offset(z)", lambda x: x),
        ("ns(x, df=3) + g:z", lambda x: x),
    ],
)
def test_awkward_columns_and_many_blocks(rows, terms, x, force_block_rows):
    force_block_rows(16)
    data = rows | {"x": x(rows["x"]), "town": np.array([f"town {j}" for j in rows["firm"]])}
    assert_same_as_refitting(terms, data, np.cos(rows["x"]), reps=3, vcov=bh.Cluster("town"))


def test_ordered_text_is_a_time(rows):
    frame = pl.DataFrame(rows).with_columns(text=pl.col("year").cast(str) + "x")
    backwards = frame.with_columns(pl.col("text").cast(pl.Enum(sorted(set(frame["text"]), reverse=True))))
    by_text, by_number = (
        bh.simulate("~ x", backwards, vcov=bh.HAC(2, time), reps=5, seed=1) for time in ("text", "year")
    )
    assert_close(by_text.standard_errors, by_number.standard_errors, 1e-12)


@pytest.mark.parametrize("errors", ["normal", "heavy", "t", "skewed", "heteroskedastic"])
def test_estimates_are_unbiased_with_the_spread_of_theory(rows, errors):
    found = bh.simulate(
        "~ x + z", rows, beta=[1, 2, 0], sigma=3, errors=errors, weights="w", reps=20_000, seed=1
    )
    assert found.target == {"Intercept": 1, "x": 2, "z": 0}
    assert_close(found.draws.std(axis=0), found.theory_se, 0.025)
    assert_close(found.draws.mean(axis=0) - [1, 2, 0], found.bias, 1e-9)
    assert (np.abs(numbers(found.bias)) < 0.03 * numbers(found.theory_se)).all()
    if errors != "heteroskedastic":
        assert_close(found.theory_se, bh.ols("y ~ x + z", rows, weights="w", sigma=3).se, 1e-13)


@pytest.mark.parametrize(
    ("errors", "law"),
    [("normal", stats.norm()), ("heavy", stats.t(5, scale=0.6**0.5)), ("skewed", stats.expon(-1))],
)
def test_named_errors_have_their_distribution(errors, law):
    """The coefficient of a column that marks one row is that row's error."""
    found = bh.simulate("~ 0 + x", {"x": [1, 0, 0]}, errors=errors, seed=2)
    assert stats.kstest(found.draws[:, 0], law.cdf).pvalue > 0.01


def test_unequal_variance_breaks_classical_intervals_and_not_robust_ones(prose):
    data = {"x": np.linspace(0, 1, 200)}
    plain, robust = (
        bh.simulate("~ x", data, errors="heteroskedastic", vcov=v, seed=1) for v in ("classical", "HC3")
    )
    assert plain.coverage["x"] < 0.91
    assert robust.coverage["x"] == pytest.approx(0.95, abs=0.008)
    assert np.array_equal(plain.draws, robust.draws)
    assert "x cover too rarely" in prose(plain)
    assert 'Try vcov="HC3"' in prose(plain)
    assert "keep their promise" in prose(robust)


def test_correlated_or_shifted_errors_are_pointed_out(rows, prose):
    shared = bh.simulate(
        "~ firm", rows, errors=lambda rng, n: rng.normal(size=10)[rows["firm"]], reps=1000, seed=1
    )
    shifted = bh.simulate("~ x", rows, errors=lambda rng, n: rng.exponential(size=n), reps=1000, seed=1)
    assert "your errors are correlated" in prose(shared)
    assert "The estimates of Intercept are biased" in prose(shifted)
    assert_close(shifted.theory_se, bh.ols("y ~ x", rows, sigma=1).se, 0.03)


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame])
def test_a_curved_mean_is_aimed_at_through_its_best_line(frame, prose):
    """On 0, 1, ..., m the best line through x^2 is m x - m (m - 1) / 6."""
    data = frame({"x": list(range(11)), "square": [x * x for x in range(11)]})
    for mean in (lambda d: d["x"] ** 2, "square", np.arange(11) ** 2):
        found = bh.simulate("~ x", data, mean=mean, reps=500, seed=1)
        assert_close(found.target, [-15, 10], 1e-13)
        assert "best linear approximation" in prose(found)
    assert "approximation" not in prose(bh.simulate("~ x", data, mean=lambda d: 1e9 + d["x"] / 3, reps=2))


def test_a_mean_reads_any_column_of_a_file_and_changes_no_data(rows):
    fit = bh.ols("body_mass_g ~ island", "examples/penguins.csv")
    found = fit.simulate(mean=lambda d: np.where(d.island == "Dream", 7, 0) + 0 * d["bill_depth_mm"], reps=2)
    assert_close(found.target, [0, 7, 0], 1e-13, floor=7)
    frame = pd.DataFrame(rows)
    bh.simulate("~ x", frame, mean=lambda d: d.pop("z"), reps=2)
    assert "z" in frame


def test_an_aliased_column_hands_its_coefficient_to_the_others(rows):
    found = bh.simulate("~ x + I(1 + 2 * x)", rows, beta=[1, 1, 10], reps=2)
    assert_close(found.target, [11, 21, np.nan], 1e-12)


def test_a_fit_fills_in_its_own_settings(rows):
    rows["y"][5] = np.nan
    fit = bh.ols("y ~ x + g", rows, weights="w", vcov="HC2")
    used = {name: np.delete(values, 5) for name, values in rows.items()}
    direct = bh.simulate(
        "y ~ x + g", used, beta=fit.coef, sigma=fit.sigma, weights="w", vcov="HC2", reps=50, seed=4
    )
    found = fit.simulate(reps=50, seed=4)
    assert_close(found.draws, direct.draws, 1e-10)
    assert_close(found.standard_errors, direct.standard_errors, 1e-10)
    assert fit.simulate(beta={"x": 0}, reps=2).target == fit.coef | {"x": 0}


def test_a_new_covariance_drops_the_rows_that_it_cannot_place(rows):
    data = rows | {"firm": np.where(np.arange(60) < 3, np.nan, rows["firm"])}
    assert "of 57 rows" in str(bh.ols("y ~ x", data).simulate(vcov=bh.Cluster("firm"), reps=2))


def test_a_known_sigma_gives_z_intervals():
    fit = bh.ols("y ~ x", {"x": [0, 1], "y": [1, 3]}, sigma=2)
    found = fit.simulate(seed=1)
    assert_close(found.mean_se, fit.se, 1e-11)
    assert found.coverage["x"] == pytest.approx(0.95, abs=0.008)


def test_huge_units_and_tiny_noise_change_nothing_but_the_scale(rows):
    plain = bh.simulate("~ x", rows, vcov="HC3", reps=200, seed=1)
    for sigma in (1e200, 1e-200):
        scaled = bh.simulate("~ x", rows, beta=[1, 1], sigma=sigma, vcov="HC3", reps=200, seed=1)
        assert scaled.coverage == plain.coverage
        assert_close(numbers(scaled.spread) / sigma, plain.spread, 1e-12)


def test_a_seed_fixes_the_draws_on_any_number_of_threads(fit, monkeypatch):
    first = fit.simulate(reps=5000)
    monkeypatch.setenv("BETAHAT_THREADS", "1")
    assert np.array_equal(fit.simulate(reps=5000, seed=first.seed).draws, first.draws)
    assert len(np.unique(first.draws[:, 0])) == 5000
    assert not np.array_equal(fit.simulate(reps=5000, seed=first.seed + 1).draws, first.draws)


def test_the_samples_are_never_held_together(monkeypatch):
    monkeypatch.setenv("BETAHAT_THREADS", "2")
    data = {"x": np.arange(10_000.0)}
    bh.simulate("~ x", data, reps=2)
    tracemalloc.start()
    bh.simulate("~ x", data, reps=1000, vcov="HC3")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 1000 * 8 / 10


def test_it_pickles_and_keeps_the_kind_of_table(rows):
    found = bh.simulate("~ x", pd.DataFrame(rows), errors=lambda rng, n: rng.normal(size=n), reps=5)
    assert isinstance(found.tidy(), pd.DataFrame)
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beta": {"x": 1}}, "no value for 'Intercept'"),
        ({"beta": {"Intercept": 0, "xx": 1}}, "Did you mean 'x'"),
        ({"beta": [1]}, "list of 2 numbers"),
        ({"beta": [1, np.nan]}, "finite"),
        ({"beta": [1, 2], "mean": "z"}, "Give one of them"),
        ({"mean": "zz"}, "Did you mean 'z'"),
        ({"mean": "g"}, "must give numbers"),
        ({"mean": [1, 2]}, "each of the 60 rows"),
        ({"mean": [np.nan] * 60}, "nan for row 1"),
        ({"errors": "skewd"}, "Did you mean 'skewed'"),
        ({"errors": lambda rng, n: rng.normal()}, "each of the 60 rows"),
        ({"errors": lambda rng, n: 1e200 * rng.normal(size=n)}, "scale them by sigma"),
        ({"sigma": 0}, "sigma must"),
        ({"reps": 1}, "reps must"),
        ({"reps": 2.5}, "reps must"),
        ({"reps": np.nan}, "reps must"),
        ({"reps": 10**9}, "limit"),
        ({"level": 95}, "level must"),
        ({"seed": "a"}, "seed must"),
        ({"vcov": bh.HAC(100)}, "more periods"),
        ({"vcov": bh.HAC(), "counts": "copies"}, "no order"),
        ({"formula": "~ x | firm[x]"}, "not zero or absorbed"),
        ({"formula": "~ C(day)"}, "more rows than the rank"),
        ({"formula": "~ 1", "errors": "heteroskedastic"}, "none varies"),
        ({"data": {"x": [1, 2], "m": [10**9, 1]}, "counts": "m"}, "in memory"),
    ],
)
def test_bad_requests_are_named(rows, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.simulate(**{"formula": "~ x", "data": rows} | options)


def test_fits_that_cannot_be_simulated_say_why(fit, rows):
    exact = bh.ols("y ~ x", rows | {"y": 2 * rows["x"]})
    cases = [(pickle.loads(pickle.dumps(fit)), "needs the rows"), (exact, "is exact")]
    for refused, message in cases:
        with pytest.raises(bh.RequestError, match=message):
            refused.simulate()
    assert exact.simulate(sigma=1, vcov="HC3", seed=1).coverage["x"] > 0.92


def test_many_rows_need_no_error_of_their_own(monkeypatch):
    """The shortcut has the distribution of the long way, misfit included."""
    rows = {"x": np.linspace(0, 3, 12)}
    options = {"mean": lambda data: np.square(data["x"]), "sigma": 0.7, "reps": 20_000, "seed": 1}
    long = bh.simulate("~ x", rows, **options)
    monkeypatch.setattr("betahat.planning.simulation.samples._MANY", 11)
    short = bh.simulate("~ x", rows, **options)
    assert (short.draws != long.draws).all()
    for name in ("draws", "standard_errors"):
        assert ks_2samp(getattr(short, name), getattr(long, name)).pvalue.min() > 0.01
