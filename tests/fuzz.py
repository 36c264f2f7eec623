"""`make fuzz`: mutate formulas, then saved models, for so many seconds each. A find belongs in the tests."""

import random
import sys
import time
import traceback
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from support.fuzzing import FORMULAS, HYPOTHESES, mutated_model, mutated_text, try_model
from support.samples import panel

import betahat as bh

ROWS = panel(60)
DATA = {
    "y": ROWS["z"],
    "a": ROWS["w"],
    "b": ROWS["c"] + ROWS["w"] ** 3,
    "g": ROWS["g"],
    "floor area": ROWS["x"],
}
FIT = bh.ols("y ~ a + b + a^2 + g + `floor area`", DATA)


def formula_case(seed):
    rng = random.Random(seed)
    return mutated_text([*FORMULAS, *HYPOTHESES], rng)


def try_formula(text):
    """As a formula, all the way to a printed fit and a prediction; and as a hypothesis."""
    with warnings.catch_warnings(action="ignore", category=bh.BetahatWarning):
        for use in (
            lambda: str(bh.ols_each(text, DATA)),
            lambda: bh.ols(text, DATA).predict(DATA),
            lambda: FIT.test(text),
            lambda: FIT.estimate(text),
        ):
            with suppress(bh.BetahatError):
                use()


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
    finds += fuzz("model", lambda seed: mutated_model(np.random.default_rng(seed)), try_model, seconds)
    sys.exit(bool(finds))
