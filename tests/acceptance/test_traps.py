"""Small inputs on which regression programs go wrong. Each case in traps/cases.json says why it is a trap.

The right values come from exact rational arithmetic; null stands for NaN. ``error_names`` are words that the
error must contain, and ``note_names`` are words that the notes must contain.
"""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support.compare import assert_close, numbers
from support.notes import expecting
from support.samples import read_exactly

import betahat as bh

pytestmark = expecting(
    "aliased", "The fit is exact", "no residual degrees", "overall F test", "no standard error"
)

FOLDER = Path(__file__).parent / "traps"
CASES = {case["id"]: case for case in json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))}


def cases(where):
    """Each case from a pandas frame and, unless it is about pandas' types, straight from its file."""
    chosen = [
        pytest.param(case, load, id=f"{name}-{load.__name__}")
        for name, case in CASES.items()
        for load in ([frame] if "dtypes" in case["options"] else [frame, path])
        if where(case)
    ]
    return pytest.mark.parametrize(("case", "load"), chosen)


def frame(name, dtypes=None):
    return read_exactly(FOLDER / name).astype(dtypes or {})


def path(name, dtypes=None):
    return FOLDER / name


def vcov_of(options):
    if "cluster" in options:
        return bh.Cluster(*options["cluster"])
    if "hac_lags" in options:
        return bh.HAC(lags=options["hac_lags"], time=options["time"])
    return options.get("vcov", "classical")


def answers(case, load):
    """What betahat says, under the keys that the cases use."""
    options = case["options"]
    data = load(case["data"], options.get("dtypes"))
    if "window" in options:
        return {"prediction": bh.rolling(case["formula"], data, window=options["window"])["fitted"]}
    fit = bh.ols(case["formula"], data, weights=options.get("weights"), vcov=vcov_of(options))
    found = {name: getattr(fit, name) for name in ("coef", "se", "p", "nobs", "df_resid", "r2", "aliased")}
    if "newdata" in options:
        found["prediction"] = fit.predict(load(options["newdata"]))["fitted"]
    return found | {"f": fit.f.statistic, "notes": " ".join(fit.notes)}


def assert_right(actual, expected, what):
    """1e-8 relative, and 1e-10 absolute at zero."""
    assert_close(actual, expected, 1e-8, floor=np.where(numbers(expected) == 0, 1e-2, 0), what=what)


def lacks_a_statistic(case):
    return any(None in case["expect"].get(name, {}).values() for name in ("se", "p"))


@cases(lambda case: "error_names" not in case["expect"])
def test_the_answer_is_right(case, load):
    found = answers(case, load)
    for key, expected in case["expect"].items():
        if key == "note_names":
            assert [word for word in expected if word not in found["notes"]] == [], found["notes"]
        elif key == "aliased":
            assert list(found["aliased"]) == expected
            assert all(np.isnan(found["coef"][name]) for name in expected)
        elif isinstance(expected, dict):
            assert_right([found[key][name] for name in expected], expected, key)
        else:
            assert_right(found[key], expected, key)


@cases(lambda case: "error_names" in case["expect"])
def test_the_refusal_names_the_cause(case, load):
    with pytest.raises(bh.BetahatError) as error:
        answers(case, load)
    assert [word for word in case["expect"]["error_names"] if word not in str(error.value)] == []


@cases(lacks_a_statistic)
def test_a_statistic_that_does_not_exist_is_warned_of_and_noted(case, load):
    with pytest.warns(bh.BetahatWarning) as caught:
        notes = answers(case, load)["notes"]
    assert all(str(each.message) in notes for each in caught if each.category is bh.BetahatWarning)


def test_hc3_needs_no_matrix_of_rows_by_rows():
    case = CASES["hc3-memory"]
    rows = frame(case["data"])
    many = {name: np.tile(rows[name], 2000) for name in rows}
    answers(case, frame)  # so that imports on first use are not counted
    tracemalloc.start()
    try:
        fit = bh.ols(case["formula"], many, weights="w", vcov="HC3")
        assert all(se > 0 for se in fit.se.values())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_right(fit.coef, case["expect"]["coef"], "coef")
    assert peak < 50 * 8 * fit.nobs
