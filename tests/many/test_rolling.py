"""Each window equals a fresh fit of its rows."""

import datetime
import signal
import threading
from concurrent.futures import CancelledError

import numpy as np
import pandas as pd
import pytest
from support import exact
from support.compare import assert_close
from support.notes import expecting
from support.samples import panel

import betahat as bh
from betahat.core import _kernels, many
from betahat.many import rolling
from betahat.sources import open_source

pytestmark = expecting("aliased")


def assert_fresh(table, row, formula, rows, **options):
    fit, found = bh.ols(formula, rows, **options), table.loc[row]
    assert_close([found[f"coef_{name}"] for name in fit.coef], fit.coef, 1e-12, what=f"coef at {row}")
    assert_close([found[f"se_{name}"] for name in fit.se], fit.se, 1e-12, what=f"se at {row}")
    assert_close(
        found[["nobs", "sigma", "r2", "fitted"]], [fit.nobs, fit.sigma, fit.r2, fit.fitted[row]], 1e-12
    )


@pytest.mark.parametrize(
    "formula", ["y ~ x + z", "y ~ 0 + x", "y ~ x * log(z) + x^3", "y ~ x + offset(z)", "y ~ 0 + h + x"]
)
@pytest.mark.parametrize("weights", [None, "w"])
def test_windows_of_rows(formula, weights, monkeypatch):
    monkeypatch.setattr(many, "_TASK_WINDOWS", 1)
    data = panel(130)
    table = bh.rolling(formula, data, window=20, weights=weights)
    assert table.iloc[:19].drop(columns="nobs").isna().all(axis=None)
    for row in range(19, 130):
        assert_fresh(table, row, formula, data.iloc[row - 19 : row + 1], weights=weights)


@pytest.mark.parametrize("columns", [["y"], ["x"], ["x", "z"], ["x", "y", "z"]])
def test_an_outlier_is_fitted_while_it_is_there_and_leaves_no_trace(columns):
    data = panel(50)
    data.loc[17, columns] = 1e12
    table = bh.rolling("y ~ x + z", data, window=12)
    for row in range(11, 50):
        assert_fresh(table, row, "y ~ x + z", data.iloc[row - 11 : row + 1])


@pytest.mark.parametrize(("shift", "scale"), [(1.7e9, 1), (1e12, 1), (0, 1e150), (0, 1e-170)])
@pytest.mark.parametrize("column", ["x", "y"])
def test_columns_far_from_one(shift, scale, column):
    data = panel(40).assign(**{column: lambda d: (30 * d[column] + shift) * scale})
    table = bh.rolling("y ~ x + z", data, window=12)
    for row in range(11, 40):
        assert_fresh(table, row, "y ~ x + z", data.iloc[row - 11 : row + 1])


@pytest.mark.parametrize("window", [15, "expanding", "10d", "240h", datetime.timedelta(days=10)])
def test_groups_in_shuffled_order_with_gaps(window):
    data = panel(150)
    hours = (
        np.random.default_rng(0).permutation(1200)[:150]
        // (1 if window == 15 else 24)
        * (1 if window == 15 else 24)
    )
    data["t"] = pd.Timestamp("2025-01-01 07:13") + pd.to_timedelta(hours, "h")
    data.loc[::11, "x"] = data.loc[3, "t"] = data.loc[4, "h"] = None
    data.index = data.index[::-1] * 2
    table = bh.rolling("y ~ x", data, window=window, time="t", by="h", min_rows=6)
    assert table.index.equals(data.index)
    for row, own in data.iterrows():
        past = data[(data["h"] == own["h"]) & (data["t"] <= own["t"])].sort_values("t")
        if window != "expanding":
            past = past.tail(15) if window == 15 else past[past["t"] > own["t"] - pd.Timedelta(days=10)]
        if own.isna().any() or past["x"].count() < 6:
            assert table.loc[row].drop("nobs").isna().all()
        else:
            assert_fresh(table, row, "y ~ x", past)


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize("rows", [slice(29, None), slice(12, None)])
def test_values_at_the_ends_of_float64_do_not_disturb_other_windows(column, rows):
    data = panel(30)
    data.loc[rows, column] *= 1e170
    table = bh.rolling("y ~ x", data, window=10)
    for row in (10, 29):
        assert_fresh(table, row, "y ~ x", data.iloc[row - 9 : row + 1])


@pytest.mark.parametrize("decimals", [7, 10, 12])
def test_nearly_exact_windows(decimals):
    data = panel(40).assign(y=lambda d: np.round(1.1 * d["x"] + 3, decimals))
    table = bh.rolling("y ~ x", data, window=15, weights="w")
    for row in range(14, 40):
        assert_fresh(table, row, "y ~ x", data.iloc[row - 14 : row + 1], weights="w")


def test_no_window_sees_a_later_row():
    data = panel(80)
    changed = data.assign(x=data["x"].mask(data.index >= 50, 1e9), y=data["y"].mask(data.index >= 50, -7))
    first, second = (bh.rolling("y ~ x", rows, window=10).head(50) for rows in (data, changed))
    assert first.equals(second)


def test_a_coefficient_that_is_aliased_in_a_window_is_nan_there():
    data = panel(40).assign(late=lambda d: (d.index >= 20) * 1.0)
    table = bh.rolling("y ~ x + late", data, window=10)
    assert table["coef_late"].notna().tolist() == [20 <= row < 29 for row in range(40)]
    for row in (15, 25, 35):
        assert_fresh(table, row, "y ~ x + late", data.iloc[row - 9 : row + 1])


def test_without_its_reference_level_a_factor_has_no_coefficients():
    data = panel(40).assign(g=["a", "b", "c"] * 5 + ["b", "c"] * 12 + ["b"])
    last, fresh = bh.rolling("y ~ x + g", data, window=10).iloc[-1], bh.ols("y ~ x + g", data.tail(10))
    assert last[["coef_Intercept", "coef_g[T.b]", "coef_g[T.c]"]].isna().all()
    assert_close(
        last[["coef_x", "se_x", "fitted"]], [fresh.coef["x"], fresh.se["x"], fresh.fitted[39]], 1e-12
    )


def test_a_stale_response_is_an_exact_fit():
    last = bh.rolling("y ~ x", panel(30).assign(y=lambda d: d["y"].mask(d.index > 15, 0.1)), window=10).iloc[
        -1
    ]
    assert last[["coef_Intercept", "coef_x", "se_x", "sigma"]].tolist() == [0.1, 0, 0, 0]
    assert np.isnan(last["r2"])


def test_forgetting_by_on_a_panel_is_warned_of():
    with pytest.warns(bh.BetahatWarning, match="share a value of year"):
        bh.rolling("y ~ x", panel(), window=10, time="year")


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ scale(x)", {}, "later ones"),
        ("y ~ I(x - mean(x))", {}, "later ones"),
        ("y ~ x | firm", {}, "fixed effects"),
        ("y + z ~ x", {}, "one response"),
        ("y ~ x", {"window": "90d"}, "dates or times"),
        ("y ~ x", {"window": "90d", "time": "year"}, "dates or times"),
        ("y ~ x", {"window": "3m"}, "window must be"),
        ("y ~ x", {"window": 0}, "window must be"),
        ("y ~ x + z", {"window": 2}, "cannot determine 3"),
        ("y ~ x", {"window": 5, "min_rows": 6}, "min_rows"),
        ("y ~ x", {"time": "g"}, "has no order"),
        ("y ~ x", {"by": "frim"}, "Did you mean 'firm'"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(bh.BetahatError, match=words):
        bh.rolling(formula, panel(), **options)


@pytest.mark.parametrize("window", [130, 301, "expanding"])
def test_long_windows_of_many_columns(window):
    """Their suffixes are too many to keep, so they are worked out a step at a time."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(750, 51)), columns=["y", *(f"x{j}" for j in range(50))])
    formula = "y ~ " + " + ".join(data.columns[1:])
    table = bh.rolling(formula, data, window=window)
    design = data.assign(y=1.0).to_numpy()
    for row in range(300, 750):
        rows = slice(0 if window == "expanding" else row + 1 - window, row + 1)
        beta = np.linalg.solve(design[rows].T @ design[rows], design[rows].T @ data.y[rows])
        assert_close(table.fitted[row], design[row] @ beta, 1e-10, floor=1)


def test_a_window_whose_weighted_squares_are_subnormal():
    data = panel(40).assign(w=lambda d: d.w * 1e30)
    data.loc[20:26, "x"] *= 1e-170
    table = bh.rolling("y ~ x", data, window=4, weights="w")
    for row in range(23, 27):
        assert_fresh(table, row, "y ~ x", data.iloc[row - 3 : row + 1], weights="w")


def nearly_cancelling(kind, rows):
    x, z, noise = np.random.default_rng(1).normal(size=(3, rows))
    time = np.arange(rows)
    growing, late = x * np.exp(20 * time / rows), z * (time > rows / 2)
    columns = {
        "small residuals": (x, z, 3 + 1.1 * x - 2 * z + 1e-9 * noise),
        "tiny residuals": (x, z, 3 + 1.1 * x - 2 * z + 2e-14 * noise),
        "close columns": (x, x + 1e-9 * z, x + noise),
        "both": (x, x + 1e-6 * z, z + 1e-9 * noise),
        "seconds": (time + 1.7e9, z, 0.3 * time + z + 1e-9 * noise),
        "a break": (x, z, np.where(time < rows / 2, 1e5 * x, 2 * x + z) + 1e-9 * noise),
        "growth": (growing, z, 1.1 * growing + z + 1e-5 * noise),
        "a late column": (late, x, 1 + x + late + 1e-9 * noise),
    }
    return pd.DataFrame(dict(zip("xzy", columns[kind], strict=True)), index=time).assign(w=1 + time % 3)


CANCELLING = [
    "small residuals",
    "tiny residuals",
    "close columns",
    "both",
    "seconds",
    "a break",
    "growth",
    "a late column",
]


@pytest.mark.parametrize("kind", CANCELLING)
@pytest.mark.parametrize("window", [25, "expanding"])
@pytest.mark.parametrize("intercept", [True, False])
def test_windows_that_nearly_cancel_keep_their_digits(kind, window, intercept):
    data = nearly_cancelling(kind, 150)
    table = bh.rolling(f"y ~ {int(intercept)} + x + z", data, window=window, weights="w")
    for row in range(26, 150, 11):
        rows = data.iloc[0 if window == "expanding" else row - 24 : row + 1]
        columns = [rows[name] for name in "xz" if rows[name].any()]
        truth = exact.ols(exact.design(*columns, intercept=intercept), rows.y, rows.w)
        assert exact.correct_digits(table.filter(like="coef_").loc[row].dropna(), truth.coef) > 13
        assert exact.correct_digits(table.filter(like="se_").loc[row].dropna(), truth.se) > 13


@pytest.mark.parametrize("kind", CANCELLING)
@pytest.mark.parametrize("window", [2000, "expanding"])
def test_windows_that_nearly_cancel_take_a_fixed_multiple_of_the_usual_work(kind, window, monkeypatch):
    solve, products = _kernels.solve_windows, []
    monkeypatch.setattr(_kernels, "solve_windows", lambda *arguments: products.append(solve(*arguments)))
    monkeypatch.setattr(rolling, "_refit", pytest.fail)
    for data in (panel(10_000), nearly_cancelling(kind, 10_000)):
        bh.rolling("y ~ x + z", data, window=window)
    assert products[1] < 3 * products[0]


def wide(rows):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 31))).add_prefix("x")


def test_ctrl_c_stops_an_expanding_window_in_the_kernel(monkeypatch, request):
    solve, finished = _kernels.solve_windows, []
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupted(*arguments):
        finished.append(solve(*arguments[:-1], lambda: signal.raise_signal(signal.SIGINT)))

    monkeypatch.setattr(_kernels, "solve_windows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bh.rolling("x0 ~ .", wide(3000), window="expanding")
    assert not finished


def test_tasks_on_other_threads_stop_with_it(monkeypatch):
    pauses, started = [], threading.Barrier(2, timeout=30)

    def interrupted(*arguments):
        if len(pauses) < 2:
            pauses.append(arguments[-1])
            started.wait()
        raise KeyboardInterrupt

    monkeypatch.setenv("BETAHAT_THREADS", "2")
    monkeypatch.setattr(many, "_TASK_WINDOWS", 1)
    monkeypatch.setattr(_kernels, "solve_windows", interrupted)
    with pytest.raises(KeyboardInterrupt):
        bh.rolling("y ~ x", panel(80), window=10)
    with pytest.raises(CancelledError):
        pauses[1]()


@pytest.mark.parametrize(("formula", "by"), [("y ~ x", "g"), ("y ~ g", None)])
def test_labels_that_differ_only_in_how_they_are_typed_are_warned_of(formula, by):
    data = panel().assign(g=lambda d: d.g.mask((d.g == "b") & (d.index % 2 == 0), "B"))
    with pytest.warns(bh.BetahatWarning, match="how they are typed"):
        bh.rolling(formula, data, window=30, by=by)


def test_what_the_source_says_of_each_column_is_warned_of(monkeypatch):
    source = open_source(panel().assign(t=range(300)))
    monkeypatch.setattr(source, "notes", lambda name: [f"On {name}.", "On all."])
    with pytest.warns(bh.BetahatWarning) as caught:
        bh.rolling("y ~ x", source, window=30, by="g", time="t", weights="w")
    assert sorted(str(note.message) for note in caught) == [f"On {name}." for name in ("all", *"gtwxy")]
