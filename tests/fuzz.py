"""`make fuzz`: mutate formulas, conditions and saved models, for so many seconds each. Keep each find."""

import random
import sys
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.fuzzing import CONDITIONS, FORMULAS, HYPOTHESES, dated, mutated_model, mutated_text, try_model

import betahat as bh
from betahat.storage import reading, writing

ROWS = dated(60)
DATA = {
    "y": ROWS["z"],
    "a": ROWS["w"],
    "b": ROWS["c"] + ROWS["w"] ** 3,
    "g": ROWS["g"],
    "u": ROWS["unit"],
    "t": ROWS["t"],
    "floor area": ROWS["x"],
}
FIT = bh.ols("y ~ a + b + a^2 + g + `floor area`", DATA)


def formula_case(seed):
    return mutated_text([*FORMULAS, *HYPOTHESES], random.Random(seed))


def condition_case(seed):
    return mutated_text(CONDITIONS, random.Random(seed))


def try_all(*uses):
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        for use in uses:
            with suppress(bh.BetahatError):
                use()


def fit_and_use(formula, **options):
    """All the way to a printed fit and a prediction. What is saved must load, and predict the same."""
    fit = bh.ols(formula, DATA, panel=("u", "t"), **options)
    str(fit)
    saved = b"".join(writing.dump(fit._model, fit._covariance))
    try:
        loaded = bh.Fit(*reading.parse(saved, "fuzz.json"), "polars")
    except bh.BetahatError as error:
        raise AssertionError("a saved model does not load") from error
    assert loaded.predict(DATA).equals(fit.predict(DATA))


def try_formula(text):
    """As a formula, and as a hypothesis."""
    try_all(
        lambda: str(bh.ols_each(text, DATA)),
        lambda: fit_and_use(text),
        lambda: FIT.test(text),
        lambda: FIT.estimate(text),
    )


def try_condition(text):
    try_all(lambda: fit_and_use("y ~ a + g", where=text))


def fuzz(name, make, attempt, seconds):
    first = seed = time.time_ns() % 10**9
    deadline, finds = time.monotonic() + seconds, {}
    while time.monotonic() < deadline:
        case, seed = make(seed), seed + 1
        try:
            attempt(case)
        except Exception as error:
            where = traceback.extract_tb(error.__traceback__)[-1]
            if finds.setdefault((where.filename, where.lineno), seed) == seed:
                kept = Path("build") / f"fuzz-{name}-{seed - 1}.txt"
                kept.parent.mkdir(exist_ok=True)
                kept.write_text(case, errors="backslashreplace")
                print(f"{kept}:", *traceback.format_exception(error, limit=-3), sep="\n")
    print(f"{name}: {seed - first:,} cases, {len(finds)} finds")
    return len(finds)


if __name__ == "__main__":
    warnings.simplefilter("error", RuntimeWarning)
    seconds = float(sys.argv[1])
    finds = fuzz("formula", formula_case, try_formula, seconds)
    finds += fuzz("condition", condition_case, try_condition, seconds)
    finds += fuzz("model", lambda seed: mutated_model(np.random.default_rng(seed)), try_model, seconds)
    sys.exit(bool(finds))
