"""What each way of holding a text factor costs, beside a categorical: python -m benchmarks.strings [ROWS]"""

import sys
import timeit

import numpy as np
import pandas as pd

import betahat as bh

MOST = 5  # times the fit with a categorical


def main(rows):
    rng = np.random.default_rng(0)
    numbers = [f"x{j}" for j in range(8)]
    frame = pd.DataFrame({name: rng.normal(size=rows) for name in ("y", *numbers)})
    codes, names = rng.integers(20, size=rows), np.array([f"level {j}" for j in range(20)])
    factors = {
        "Categorical": pd.Categorical.from_codes(codes, names),
        "pandas' `str`": pd.Series(names[codes], dtype="str"),
        "Python strings, one for each level": pd.Series(names.astype(object)[codes], dtype=object),
        "Python strings, one for each row": pd.Series(names[codes].astype(object), dtype=object),
    }
    formula, seconds = f"y ~ g + {' + '.join(numbers)}", []
    print(f"| The factor | Seconds | Multiple (at most {MOST}) |\n|---|--:|--:|")
    for how, factor in factors.items():
        data = frame.assign(g=factor)
        seconds.append(min(timeit.repeat(lambda data=data: bh.ols(formula, data).se, number=1, repeat=5)))
        print(f"| {how} | {seconds[-1]:.3g} | {seconds[-1] / seconds[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000)
