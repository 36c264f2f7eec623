"""Seeded data for the tests, and where the examples are."""

from pathlib import Path

import numpy as np
import pandas as pd

PENGUINS = str(Path(__file__).parents[2] / "examples" / "penguins.csv")


def read_exactly(path):
    """A CSV file, with each number rounded to the nearest float64, which older pandas does not do."""
    frame, cells = pd.read_csv(path), pd.read_csv(path, dtype=object)
    return frame.assign(**{name: cells[name].astype(float) for name in frame.select_dtypes("float")})


def panel(rows=300, seed=0):
    """Numbers, weights, counts, two factors and two larger groupings, with errors of unequal variance."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(2, 1, rows), rng.uniform(1, 5, rows)
    firm, year = rng.integers(0, max(rows // 12, 2), rows), rng.integers(2000, 2008, rows)
    g = rng.choice(["a", "b", "c"], rows)
    y = 1 + 2 * x - z + (g == "b") + np.sin(firm) + (year % 3) + rng.normal(size=rows) * z / 2
    others = {
        "h": rng.choice(["u", "v"], rows),
        "w": rng.uniform(0.5, 2, rows),
        "c": rng.integers(1, 4, rows),
    }
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g, "firm": firm, "year": year, **others})


def events():
    """Twelve units in six periods. Half are `treated`, which `flag` holds as a boolean and `arm` as text."""
    rng = np.random.default_rng(5)
    unit, t = np.repeat(range(12), 6), np.tile(range(1, 7), 12)
    numbers = {"y": rng.normal(size=72), "x": rng.normal(3, size=72), "w": rng.uniform(100, 300, 72)}
    factors = {"g": rng.choice(["a", "b", "c"], 72), "h": rng.choice(["u", "v"], 72), "post": t > 3}
    arms = {"treated": (unit < 6) * 1, "flag": unit < 6, "arm": np.where(unit < 6, "yes", "no")}
    return pd.DataFrame({"unit": unit, "t": t, **numbers, **factors, **arms})
