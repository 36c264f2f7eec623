"""What must hold of any fit, on seeded random problems, against exact rational arithmetic."""

import json
import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy._core._multiarray_umath import __cpu_features__ as processor
from support import exact
from support.compare import numbers
from support.exact import correct_digits

import betahat as bh

FORMULA = "y ~ a + b + c + g"
DIGITS = 13
seeds = pytest.mark.parametrize("seed", range(4))
with_and_without_weights = pytest.mark.parametrize("weights", [None, "w"])


def problem(seed, rows=83):
    """Correlated columns with non-zero means, a factor, precision weights and counts."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=(3, rows)) + 3 * rng.normal(size=rows) + [[5], [-40], [0.1]]
    code = rng.permutation(np.arange(rows) % 3)
    y = 7 + 2 * a - b + 0.5 * c + 3 * code + rng.normal(size=rows)
    g = np.array(["p", "q", "r"])[code]
    return {
        "y": y,
        "a": a,
        "b": b,
        "c": c,
        "g": g,
        "w": rng.uniform(0.1, 10, rows),
        "n": rng.integers(1, 4, rows),
    }


def truth(data, weights=None):
    x = exact.design(data["a"], data["b"], data["c"], exact.dummies(data["g"]))
    return exact.ols(x, data["y"], data[weights] if weights else None)


def take(data, rows):
    return {name: column[rows] for name, column in data.items()}


def assert_exact(fit, expected):
    __tracebackhide__ = True
    assert fit.df_resid == expected.df_resid
    for name in ("coef", "se", "rss", "r2"):
        assert correct_digits(getattr(fit, name), getattr(expected, name)) >= DIGITS, name
    assert correct_digits(fit.f.statistic, expected.f) >= DIGITS


@seeds
@with_and_without_weights
def test_row_order_does_not_matter(seed, weights):
    data = problem(seed)
    expected = truth(data, weights)
    for order in (np.arange(83), np.argsort(data["a"]), np.argsort(data["g"])[::-1]):
        assert_exact(bh.ols(FORMULA, take(data, order), weights=weights), expected)


@pytest.mark.parametrize("rows", [1, 2, 7, 16, 82, 83, 84])
@with_and_without_weights
def test_block_size_does_not_matter(rows, weights, force_block_rows):
    force_block_rows(rows)
    data = problem(rows)
    # Sorted, so that early blocks have not seen every level.
    data = take(data, np.argsort(data["g"])[::-1])
    assert_exact(bh.ols(FORMULA, data, weights=weights), truth(data, weights))


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_any_number_of_threads_gives_the_same_bits(vcov, force_block_rows, monkeypatch):
    force_block_rows(64)
    data, results = problem(0, rows=3001), []
    for threads in (1, 2, 3, 8):
        monkeypatch.setenv("BETAHAT_THREADS", str(threads))
        fit = bh.ols(FORMULA, data, weights="w", vcov=vcov)
        results.append((list(fit.coef.values()), fit.cov.tolist(), fit.rss))
    assert all(result == results[0] for result in results)


KERNELS = {"portable": [], "avx2": ["AVX2", "FMA3"], "avx512": ["AVX512_SKX"], "neon": ["ASIMD"]}


@pytest.mark.parametrize(
    "kernel", [name for name, needs in KERNELS.items() if all(map(processor.get, needs))]
)
def test_every_kernel_of_this_processor_is_exact(kernel):
    data = problem(0, rows=531)
    script = (
        "import json, sys, betahat as bh\n"
        "data = json.load(sys.stdin)\n"
        f"fits = [bh.ols({FORMULA!r}, data, weights=weights) for weights in (None, 'w')]\n"
        "print(json.dumps([[*fit.coef.values(), *fit.se.values()] for fit in fits]))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        input=json.dumps({name: column.tolist() for name, column in data.items()}),
        env=os.environ | {"BETAHAT_KERNEL": kernel},
        text=True,
    )
    expected = [[*fit.coef, *fit.se] for fit in (truth(data), truth(data, "w"))]
    assert correct_digits(json.loads(output), expected) >= DIGITS


def in_chunks(data):
    frame = pl.DataFrame(data)
    return pl.concat([frame[:1], frame[1:30], frame[30:]], rechunk=False)


def written(data, file):
    frame = pl.DataFrame(data)
    (frame.write_csv if file.suffix == ".csv" else frame.write_parquet)(file)
    return file


INPUTS = {
    "lists": lambda data, _: {name: column.tolist() for name, column in data.items()},
    "strided arrays": lambda data, _: {name: np.repeat(column, 2)[::2] for name, column in data.items()},
    "pandas": lambda data, _: pd.DataFrame(data, index=np.arange(len(data["y"]))[::-1]),
    "pandas nullable": lambda data, _: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data, _: pd.DataFrame(data).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categorical": lambda data, _: pd.DataFrame(data).astype({"g": "category"}),
    "polars": lambda data, _: pl.DataFrame(data),
    "polars chunks": lambda data, _: in_chunks(data),
    "polars lazy": lambda data, _: pl.LazyFrame(data),
    "arrow": lambda data, _: pa.table(data),
    "csv": lambda data, folder: str(written(data, folder / "rows.csv")),
    "parquet": lambda data, folder: written(data, folder / "rows.parquet"),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_input_type_does_not_matter(kind, tmp_path):
    data = problem(0)
    assert_exact(bh.ols(FORMULA, INPUTS[kind](data, tmp_path), weights="w"), truth(data, "w"))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("intercept", [True, False])
def test_arrays_in_either_layout_are_exact(order, intercept):
    data = problem(0)
    x = np.array(np.column_stack([data["a"], data["b"], data["c"]]), order=order)
    fit = bh.ols_xy(x, data["y"], intercept=intercept, weights=data["w"])
    assert_exact(fit, exact.ols(exact.design(x, intercept=intercept), data["y"], data["w"]))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "float32", "bool"])
def test_every_number_type_is_read_at_its_exact_value(dtype):
    data = problem(0)
    data["a"] = np.abs(data["a"] * 5).astype(dtype) if dtype != "bool" else data["a"] > 5
    assert_exact(bh.ols(FORMULA, data), truth(data))


@pytest.mark.parametrize("shift", [1e3, -1e6, 1.7e9, 1e12])
@pytest.mark.parametrize("column", ["a", "y"])
@with_and_without_weights
def test_shifting_a_column_loses_no_digits(column, shift, weights):
    data = problem(1)
    data[column] = data[column] + shift
    assert_exact(bh.ols(FORMULA, data, weights=weights), truth(data, weights))


@pytest.mark.parametrize("scale", [1e-150, 1e-40, 1e-8, 1e8, 1e40, 1e150])
@pytest.mark.parametrize("columns", ["a", "y", "w", "abcy"])
def test_rescaling_columns_loses_no_digits(columns, scale):
    data = problem(2)
    data |= {name: data[name] * scale for name in columns}
    assert_exact(bh.ols(FORMULA, data, weights="w"), truth(data, "w"))


def test_huge_and_tiny_columns_can_stand_side_by_side():
    data = problem(3)
    data |= {"a": data["a"] * 1e150, "b": data["b"] * 1e-150}
    assert_exact(bh.ols(FORMULA, data), truth(data))


@seeds
@with_and_without_weights
def test_a_count_equals_repeating_the_row(seed, weights):
    data = problem(seed)
    repeated = take(data, np.repeat(np.arange(83), data["n"]))
    fit = bh.ols(FORMULA, data, counts="n", weights=weights)
    assert fit.nobs == data["n"].sum()
    assert_exact(fit, truth(repeated, weights))
    assert fit.loglik == pytest.approx(bh.ols(FORMULA, repeated, weights=weights).loglik, rel=1e-13)


@seeds
def test_a_gap_or_a_zero_weight_equals_deleting_the_row(seed):
    data = problem(seed)
    data["y"][0], data["b"][17], data["w"][40], data["w"][82] = np.nan, np.nan, np.nan, 0
    kept = take(data, np.delete(np.arange(83), [0, 17, 40, 82]))
    assert_exact(bh.ols(FORMULA, data, weights="w"), truth(kept, "w"))


@seeds
@with_and_without_weights
def test_residuals_are_orthogonal_to_every_column(seed, weights):
    data = problem(seed)
    expected = truth(data, weights)
    residuals = exact.rationals(numbers(bh.ols(FORMULA, data, weights=weights).residuals))
    for column in expected.x.T:
        lengths = exact.sqrt((expected.weights @ column**2) * expected.rss)
        assert abs((expected.weights * column) @ residuals) / lengths < 1e-13
    assert np.abs(residuals - expected.residuals).max() < 1e-14 * np.abs(data["y"]).max()


@seeds
@with_and_without_weights
@pytest.mark.filterwarnings("ignore::betahat.errors.BetahatWarning")
def test_rss_never_rises_with_another_column(seed, weights):
    data = problem(seed)
    # Columns that explain next to nothing, or nothing new, are where rounding could raise the sum.
    data["idle"] = numbers(bh.ols("c ~ a + b + y", data, weights=weights).residuals)
    data["twin"] = data["a"] * (1 + 1e-9 * np.cos(np.arange(83)))
    terms = ["1", "a", "b", "idle", "twin", "I(a + b)", "g", "I(a ** 2)", "a:g"]
    formulas = ["y ~ " + " + ".join(terms[: count + 1]) for count in range(len(terms))]
    sums = [bh.ols(formula, data, weights=weights).rss for formula in formulas]
    assert all(after <= before * (1 + 10.0**-DIGITS) for before, after in pairwise(sums)), sums


def test_the_callers_data_is_never_changed():
    data = problem(0)
    data["a"][3], data["w"][5] = np.nan, 0
    before = {name: column.tobytes() for name, column in data.items()}
    fit = bh.ols("y ~ scale(a) * g + I(b ** 2) + offset(c)", data, weights="w")
    assert len(fit.residuals) == len(fit.predict(data, interval="confidence")) == 83
    assert {name: column.tobytes() for name, column in data.items()} == before
