"""Robust errors and leverage keep their digits on badly scaled columns, against exact rational arithmetic."""

from functools import cache

import numpy as np
import pytest
from support import exact
from support.compare import assert_close

import betahat as bh

ROWS = 48
RTOL = 1e-8

# Each model's formula, and its columns in exact arithmetic.
MODELS = {
    "unix_seconds": ("y ~ seconds + z", lambda d: [d["seconds"], d["z"]]),
    "cubic_in_years": ("y ~ year + I(year**2) + I(year**3)", lambda d: [exact.powers(d["year"], 3)]),
    "mixed_scales": ("y ~ people + rate", lambda d: [d["people"], d["rate"]]),
    "seconds_by_group": (
        "y ~ seconds * g",
        lambda d: [d["seconds"], exact.dummies(d["g"]), exact.dummies(d["g"]) * d["seconds"][:, None]],
    ),
    "response_far_from_zero": ("far ~ z + g", lambda d: [d["z"], exact.dummies(d["g"])]),
}

pytestmark = pytest.mark.parametrize("weights", [None, "w"])
every_model = pytest.mark.parametrize("model", MODELS)


def rows():
    rng = np.random.default_rng(5)
    step, z = np.arange(ROWS), rng.normal(size=ROWS)
    y = 0.05 * step + z + rng.normal(size=ROWS) * (1 + step / 10)
    return {
        "y": y,
        "far": y + 1e11,
        "z": z,
        "seconds": 1.79e9 + 3.0 * step,
        "year": 2000 + step / 2 + rng.uniform(0, 0.5, ROWS),
        "people": rng.uniform(1e8, 1e10, ROWS),
        "rate": rng.uniform(0, 1e-9, ROWS),
        "g": np.array(["a", "b"])[step % 2],
        "firm": rng.permutation(step % 12),
        "w": rng.uniform(0.2, 5, ROWS),
    }


@cache
def truth(model, weights):
    data, (formula, columns) = rows(), MODELS[model]
    return exact.ols(exact.design(*columns(data)), data[formula.split()[0]], data.get(weights))


def fit_of(model, weights, vcov="classical"):
    return bh.ols(MODELS[model][0], rows(), weights=weights, vcov=vcov)


@every_model
@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_hc_errors(model, kind, weights):
    assert_close(fit_of(model, weights, kind).se, exact.standard_errors(truth(model, weights).hc(kind)), RTOL)


@every_model
def test_clustered_errors(model, weights):
    expected = exact.standard_errors(truth(model, weights).cr1(rows()["firm"]))
    assert_close(fit_of(model, weights, bh.Cluster("firm")).se, expected, RTOL)


@every_model
def test_leverage_and_residuals(model, weights):
    table, expected = fit_of(model, weights).augment(), truth(model, weights)
    assert_close(table["leverage"], expected.leverage, RTOL, what="leverage")
    assert_close(table["residual"], expected.residuals, RTOL, floor=expected.sigma, what="residual")


@every_model
@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_errors_of_predictions(model, vcov, weights):
    """x'Vx cancels to a few digits or none if V is first rounded to float64."""
    expected = truth(model, weights)
    cov, x = expected.cov if vcov == "classical" else expected.hc(vcov), expected.x[:5]
    table = fit_of(model, weights, vcov).predict({name: column[:5] for name, column in rows().items()})
    assert_close(table["se"], exact.standard_errors(x @ cov @ x.T), RTOL)


@pytest.mark.parametrize("kind", ["CR2", "CR3", "HAC"])
def test_errors_of_slopes_do_not_depend_on_the_origin_of_time(kind, weights):
    vcov = bh.HAC(lags=3) if kind == "HAC" else bh.Cluster("firm", kind=kind)
    data = rows()
    far = bh.ols("y ~ seconds + z", data, weights=weights, vcov=vcov)
    near = bh.ols("y ~ seconds + z", data | {"seconds": data["seconds"] - 1.79e9}, weights=weights, vcov=vcov)
    for name in ("seconds", "z"):
        assert_close([far.se[name], far.p[name]], [near.se[name], near.p[name]], RTOL, what=name)
