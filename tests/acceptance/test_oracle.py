"""The exact oracle judges betahat, so NIST and statsmodels judge the oracle."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.regression.linear_model import OLS, WLS
from support import exact, reference
from support.compare import assert_close, assert_same_cov


@pytest.fixture(scope="module")
def problem():
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(40), rng.normal(size=(40, 2))])
    return x, x.sum(axis=1) + rng.normal(size=40), rng.uniform(0.2, 5, 40)


@pytest.mark.parametrize("first_column", [0, 1], ids=["centred", "uncentred"])
def test_classical_statistics_equal_statsmodels(problem, first_column):
    x, y, w = problem
    x = x[:, first_column:]
    ours, theirs = exact.ols(x, y, w), WLS(y, x, w).fit()
    assert_close(ours.coef, theirs.params, 1e-12)
    assert_close(ours.se, theirs.bse, 1e-12)
    assert_close([ours.rss, ours.r2, ours.f], [theirs.ssr, theirs.rsquared, theirs.fvalue], 1e-12)
    whitened = OLS(y * np.sqrt(w), x * np.sqrt(w)[:, None]).fit()
    assert_close(ours.leverage, whitened.get_influence().hat_matrix_diag, 1e-12)
    assert ours.leverage.sum() == x.shape[1]


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_hc_covariances_equal_statsmodels(problem, kind):
    x, y, w = problem
    assert_same_cov(exact.ols(x, y, w).hc(kind), WLS(y, x, w).fit(cov_type=kind).cov_params(), 1e-12)


def test_cluster_covariance_equals_statsmodels(problem):
    x, y, w = problem
    groups = np.arange(len(y)) % 7
    theirs = WLS(y, x, w).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert_same_cov(exact.ols(x, y, w).cr1(groups), theirs.cov_params(), 1e-12)


def test_decimal_inputs_give_the_certified_values_of_filip():
    text = pd.read_csv(reference.path("nist/Filip.csv"), dtype=str)
    certified = reference.values("nist/certified.json")["Filip"]
    fit = exact.ols(exact.design(exact.powers(text["x"], 10)), text["y"])
    assert exact.correct_digits(fit.coef, certified["coef"]) >= 14
    assert exact.correct_digits(fit.se, certified["se"]) >= 14


@pytest.mark.parametrize(
    ("actual", "truth", "digits"),
    [
        ([1.001, 2.0], [1, 2], 3),
        ([1e-9], [0], 9),
        ([0.5], ["0.5"], 17),
        ([1e300], [1e-300], 0),
        ([np.nan, 2.0], [1, 2], 0),
    ],
)
def test_correct_digits_counts_the_worst_entry(actual, truth, digits):
    assert exact.correct_digits(actual, truth) == pytest.approx(digits)
