"""The labels of panels: workers `a` with their rows in order, firms `b` and years `t`; and trade flows."""

from __future__ import annotations

import math

import numpy as np

from benchmarks.workloads import EVENT_REACH, Workload

MOVERS = 0.02  # the share of workers who change firm in a year


def labels(work: Workload, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Each label has at most the levels that the workload gives it."""
    found = {"gravity": _trade, "states": _states}.get(work.panel, _workers)(work, rows, rng)
    order = rng.permutation(rows) if work.variant == "shuffled" else slice(None)
    return {name: codes[order].astype(np.int32) for name, codes in found.items()}


def _workers(work: Workload, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    workers, firms = work.labels["a"], work.labels.get("b", 1)
    years = -(-rows // workers)
    a, t = np.divmod(np.arange(rows), years)
    if work.panel == "movers":
        sizes = 1 + rng.pareto(1.2, firms)
        spell = np.cumsum((t == 0) | (rng.random(rows) < MOVERS)) - 1
        b = rng.choice(firms, spell[-1] + 1, p=sizes / sizes.sum())[spell]
    else:
        b = np.arange(rows) % firms if work.panel == "ring" else rng.integers(firms, size=rows)
    if work.variant == "singletons":  # a fifth of the rows are workers who are seen once
        a = np.where(rng.random(rows) < 0.2, workers + np.arange(rows), a)
    found = {name: codes for name, codes in (("a", a), ("b", b), ("t", t)) if name in work.labels}
    if work.panel == "event":  # a third are never treated, and stay at the reference
        start = rng.integers(2, years - 1, workers)[a]
        found["since"] = np.where(a % 3 == 0, -1, (t - start).clip(-EVENT_REACH, EVENT_REACH + 1))
    return found


def _states(work: Workload, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Units are seen for runs of years of random start and length."""
    states, units, years = work.labels.values()
    a = np.sort(rng.integers(units, size=rows))
    return {"state": a % states, "a": a, "t": (rng.integers(years, size=units)[a] + np.arange(rows)) % years}


def _trade(work: Workload, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    countries = math.isqrt(work.labels["pair"])
    years = work.labels["exporter_year"] // countries
    pair, year = np.divmod(np.sort(rng.choice(countries**2 * years, rows, replace=False)), years)
    exporter, importer = np.divmod(pair, countries)
    return {"pair": pair, "exporter_year": exporter * years + year, "importer_year": importer * years + year}
