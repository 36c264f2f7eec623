"""Correct digits on NIST's linear sets, beside the peers: `python -m benchmarks.accuracy FOLDER`.

The folder holds one CSV file per set, and certified.json with each set's formula, coef and se.
"""

import json
import math
import sys
import warnings
from fractions import Fraction
from pathlib import Path

import pandas as pd
import pyfixest
import statsmodels.formula.api as smf

import betahat as bh


def digits(found, certified):
    """The fewest correct digits of any value, up to the 15 that NIST prints. A value left out has none."""
    found, truths = list(found), list(map(Fraction, certified))
    if len(found) != len(truths) or not all(map(math.isfinite, found)):
        return 0.0
    worst = max(
        abs(Fraction(value) - truth) / (abs(truth) or 1) for value, truth in zip(found, truths, strict=True)
    )
    return math.floor(10 * min(max(-math.log10(worst + 1e-300), 0), 15)) / 10


def main(folder):
    print(
        "| Set | Coefficients | Standard errors | `digits` | In one pass | statsmodels | pyfixest |\n|---|"
        + "--:|" * 6
    )
    for name, known in json.loads((folder / "certified.json").read_text()).items():
        path, formula = folder / f"{name}.csv", known["formula"]
        fit, frame = bh.ols(formula, path), pd.read_csv(path).astype(float)
        once = fit.update(frame.head(0))  # which has no rows to read again
        figures = [digits(fit.coef.values(), known["coef"]), digits(fit.se.values(), known["se"]), fit.digits]
        peers = (smf.ols(formula, frame).fit().params, pyfixest.feols(formula, frame).coef())
        figures += [digits(values, known["coef"]) for values in (once.coef.values(), *peers)]
        print(f"| {name} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1]))
