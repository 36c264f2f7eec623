"""``digits`` never overstates, over condition numbers from 1 to 1e12, against exact rational arithmetic."""

import numpy as np
import pytest
from support import exact

import betahat as bh

ROWS, COLUMNS = 60, 4


def rotated(rng, condition):
    """Singular values that fall evenly from 1 to 1/condition, in random directions."""
    left = np.linalg.qr(rng.normal(size=(ROWS, COLUMNS))).Q
    right = np.linalg.qr(rng.normal(size=(COLUMNS, COLUMNS))).Q
    return np.sqrt(ROWS) * (left * np.geomspace(1, 1 / condition, COLUMNS)) @ right


def far_from_zero(rng, condition):
    """A column that is nearly the intercept."""
    x = rng.normal(size=(ROWS, COLUMNS))
    x[:, 1] += condition
    return x


def near_twins(rng, condition):
    """Two columns that nearly coincide, among columns of very different sizes."""
    x = rng.normal(size=(ROWS, COLUMNS))
    x[:, 2] = x[:, 0] + x[:, 2] / condition
    return x * 10.0 ** rng.integers(-6, 7, COLUMNS)


def claimed_and_true_digits(family, power, weighted, factor, noise):
    rng = np.random.default_rng([power, weighted, factor])
    x = family(rng, 10.0**power)
    g = rng.permutation(np.arange(ROWS) % 4)
    y = (
        1
        + (x / np.abs(x).max(axis=0)) @ rng.uniform(1, 2, COLUMNS)
        + factor * g
        + noise * rng.normal(size=ROWS)
    )
    w = 10 ** rng.uniform(-1, 1, ROWS)
    data = {f"x{j}": x[:, j] for j in range(COLUMNS)}
    formula = "y ~ " + " + ".join([*data, "C(g)"] if factor else data)
    fit = bh.ols(formula, data | {"y": y, "g": g, "w": w}, weights="w" if weighted else None)
    truth = exact.ols(exact.design(x, *([exact.dummies(g)] if factor else [])), y, w if weighted else None)
    assert list(fit.aliased) == []
    return fit.digits, exact.correct_digits(fit.coef, truth.coef)


@pytest.mark.parametrize("power", range(13), ids="1e{}".format)
@pytest.mark.parametrize("factor", [False, True], ids=["numbers", "factor"])
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@pytest.mark.parametrize("family", [rotated, far_from_zero, near_twins])
def test_digits_never_overstates(family, weighted, factor, power):
    # Small residuals leave the coefficients near 1; large ones make them large and their errors larger.
    for noise in (1e-9, 1.0):
        claimed, true = claimed_and_true_digits(family, power, weighted, factor, noise)
        assert claimed <= true, f"noise {noise}"


@pytest.mark.parametrize("power", range(5), ids="1e{}".format)
@pytest.mark.parametrize("family", [rotated, far_from_zero, near_twins])
def test_digits_does_not_hide_behind_a_low_estimate(family, power):
    claimed, _ = claimed_and_true_digits(family, power, weighted=True, factor=True, noise=1.0)
    assert claimed >= 13


@pytest.mark.parametrize("degree", range(2, 9))
@pytest.mark.parametrize("weights", [None, "w"])
def test_digits_never_overstates_for_powers_of_one_column(degree, weights):
    rng = np.random.default_rng(degree)
    x = rng.uniform(3, 9, ROWS)
    data = {"x": x, "y": np.sin(x) + 0.01 * rng.normal(size=ROWS), "w": 10 ** rng.uniform(-1, 1, ROWS)}
    powers = " + ".join(f"I(x ** {power})" for power in range(2, degree + 1))
    fit = bh.ols(f"y ~ x + {powers}", data, weights=weights)
    truth = exact.ols(exact.design(exact.powers(x, degree)), data["y"], data.get(weights))
    assert 0 < fit.digits <= exact.correct_digits(fit.coef, truth.coef)


@pytest.mark.parametrize("size", [1e-4, 1e-8, 1e-12, 0.0])
@pytest.mark.parametrize("seed", range(3))
def test_digits_never_overstates_for_a_coefficient_near_zero(seed, size):
    """Cancellation costs a tiny coefficient its digits, even where the columns are well conditioned."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(ROWS, 2)), rng.normal(size=ROWS)
    y -= (float(exact.ols(exact.design(x), y).coef[2]) - size) * x[:, 1]
    fit = bh.ols_xy(x, y)
    assert fit.digits <= exact.correct_digits(fit.coef, exact.ols(exact.design(x), y).coef)
