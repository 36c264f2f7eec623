"""The jobs to time, and the figures to reach. ``must`` and ``aim`` are times faster than the fastest peer."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Literal

WINDOW = 250
EVENT_REACH = 17  # periods before the event that have a dummy, with one more after it
CONLEY_KM = 100
DRAWS = {"wild": 9999, "pairs": 999, "permute": 1000}
# Limits that do not depend on a peer.
INPUT_KIND_SPREAD = 1.5
TIME_FOR_TEN_TIMES_THE_ROWS = 12


@dataclass(frozen=True)
class Workload:
    """A model of ``y`` on ``x0``, ``x1``, ... and on the columns in ``labels`` (name -> levels)."""

    rows: int
    predictors: int
    rival: str
    must: float | None
    aim: float | None = None
    others: tuple[str, ...] = ()
    slow_others: tuple[str, ...] = ()
    job: Literal["fit", "groups", "rolling", "specifications", "subsets", "start", "csv", "parquet"] = "fit"
    labels: dict[str, int] = field(default_factory=dict)
    absorb: bool = False
    panel: Literal["random", "ring", "movers", "gravity", "event", "trends", "states"] | None = None
    vcov: Literal["classical", "HC3", "cluster", "two-way", "conley"] = "classical"
    resampling: Literal["jackknife", "wild", "pairs", "permute"] | None = None
    variant: (
        Literal["missing", "weights", "text", "terms", "chunked", "poor", "shuffled", "singletons"] | None
    ) = None
    most_megabytes: int | None = None

    @property
    def cluster(self) -> str | None:
        return next(iter(self.labels)) if self.vcov == "cluster" else None

    @property
    def clusters(self) -> list[str]:
        return list(self.labels)[: {"cluster": 1, "two-way": 2}.get(self.vcov, 0)]

    @property
    def weights(self) -> str | None:
        return "w" if self.variant == "weights" else None

    @property
    def factors(self) -> list[str]:
        return [] if self.absorb or self.clusters else list(self.labels)

    @property
    def in_memory(self) -> bool:
        return self.job in ("fit", "groups", "rolling", "specifications", "subsets")

    @property
    def columns(self) -> list[str]:
        return [f"x{j}" for j in range(self.predictors)]

    @property
    def slopes(self) -> list[str]:
        """The terms whose coefficients and standard errors are compared."""
        if self.variant == "terms":
            return ["log(x0)", "log(x1)", *self.columns[2:], "x2:x3", "x4:x5"]
        return self.columns

    def formula(self, factor: str = "C") -> str:
        terms = " + ".join([*self.slopes, *(f"{factor}({name})" for name in self.factors)])
        terms += " + i(since, ref=-1)" if self.panel == "event" else ""
        effects = {"trends": "a[t] + t", "states": "a + t"}.get(self.panel, " + ".join(self.labels))
        return f"y ~ {terms} | {effects}" if self.absorb else f"y ~ {terms}"

    def growing(self) -> list[str]:
        """Formulas that add a predictor each."""
        return [replace(self, predictors=count + 1).formula() for count in range(self.predictors)]

    def scaled(self, scale: float) -> Workload:
        """Fewer or more rows. Clusters and effects keep their rows per level; factors keep their levels."""
        rows = min(self.rows, max(4 * WINDOW, 4 * self.predictors))
        if self.rows > rows:
            rows = max(rows, round(self.rows * scale / WINDOW) * WINDOW)
        if self.factors:
            return replace(self, rows=max(rows, 20 * max(self.labels.values())))
        if self.panel == "gravity":
            return replace(self, **_trade(max(10, round(math.sqrt(self.labels["pair"] * scale)))))
        labels = {name: max(10, levels * rows // self.rows) for name, levels in self.labels.items()}
        labels |= {name: self.labels[name] for name in ("t", "state") if name in labels}
        return replace(self, rows=rows, labels=labels)


def _dense(rows: int, predictors: int, must: float, aim: float) -> Workload:
    slow = ("scikit-learn (no errors)", "statsmodels", "R fixest", "R lm")
    return Workload(rows, predictors, "polars-ds", must, aim, ("fereg", "polars-ds (no errors)"), slow)


def _file(job: Literal["csv", "parquet"], rows: int) -> Workload:
    return Workload(rows, 4, "polars (read only)", must=1 / 1.5, job=job, most_megabytes=700)


def _panel(panel: str, rows: int, predictors: int, must: float | None, aim: float, **labels: int) -> Workload:
    """Ten rows to a worker, unless `a` says otherwise."""
    labels = {"a": rows // 10} | labels
    minor = ("polars-reg", "pyfixest", "R fixest")
    return Workload(
        rows,
        predictors,
        "fereg",
        must,
        aim,
        (),
        minor,
        labels=labels,
        absorb=True,
        panel=panel,
        vcov="cluster",
    )


def _trade(countries: int, years: int = 50) -> dict[str, object]:
    sizes = {"pair": countries**2, "exporter_year": countries * years, "importer_year": countries * years}
    return {"rows": countries**2 * years * 4 // 5, "labels": sizes}


def _variant(name: str, variant: str, **changes: object) -> dict[str, Workload]:
    """The same must, on data as users have it."""
    plain = {"slow_others": (), "most_megabytes": None}
    return {f"{name}-{variant}": replace((MAIN | PANELS)[name], variant=variant, **plain | changes)}


MAIN = {
    "tall": replace(_dense(10_000_000, 10, must=10, aim=25), most_megabytes=100),
    "medium": _dense(1_000_000, 100, must=5, aim=8),
    "wide": _dense(50_000, 1_000, must=2, aim=3),
    "mid": _dense(20_000, 8, must=3, aim=5),
    "small": Workload(200, 3, "polars-reg", 1.5, 3, ("fereg",), ("statsmodels (formula)", "R lm")),
    "factors": Workload(
        1_000_000,
        5,
        "pyfixest",
        must=150,
        aim=300,
        others=("fereg",),
        slow_others=("pyfixest (factors absorbed)", "R fixest", "statsmodels (formula)"),
        labels={"f": 50, "g": 200},
    ),
    "hc3": Workload(5_000_000, 10, "fereg", 4, 12, ("polars-ds",), ("statsmodels",), vcov="HC3"),
    "cluster": Workload(
        5_000_000,
        10,
        "fereg",
        must=5,
        aim=10,
        slow_others=("polars-reg", "statsmodels", "R fixest", "pyfixest"),
        labels={"firm": 10_000},
        vcov="cluster",
    ),
    "absorb": Workload(
        5_000_000,
        3,
        "fereg",
        must=5,
        aim=8,
        slow_others=("polars-reg", "R fixest", "pyfixest", "pyfixest (LSMR)"),
        labels={"worker": 100_000, "firm": 1_000},
        absorb=True,
        vcov="cluster",
    ),
    "groups": Workload(
        10_000 * WINDOW, 3, "polars-ds", must=5, aim=20, slow_others=("statsmodels",), job="groups"
    ),
    "rolling": Workload(
        500_000, 3, "polars-ds (no errors)", must=2, aim=8, slow_others=("statsmodels",), job="rolling"
    ),
    "start": Workload(200, 3, "statsmodels (script)", must=3, aim=4, job="start"),
}

PANELS = {
    "random": _panel("random", 5_000_000, 2, 2, 4, b=500_000 // 23, t=10),
    "ring": _panel("ring", 5_000_000, 2, 2, 5, b=500_000 // 23, t=10),
    "movers": _panel("movers", 5_000_000, 2, 2, 5, b=50_000, t=10),
    "gravity": replace(_panel("gravity", 0, 2, 1.5, 4), **_trade(200)),
    "one-effect": _panel("random", 5_000_000, 3, 3, 6),
    "panel-wide": _panel("random", 1_000_000, 40, 2, 4, b=100_000 // 23, t=10),
    "panel-small": replace(_panel("random", 5_000, 2, 1, 2, b=500 // 23, t=10), others=("polars-reg",)),
    "event": _panel("event", 2_000_000, 1, 3, 8, a=100_000, t=20),
    "trends": _panel("trends", 2_000_000, 2, 2, 5, t=10),
    "panel-hc3": replace(_panel("random", 2_000_000, 2, 2, 4, t=10), vcov="HC3"),
    "states": replace(
        _panel("states", 1_000_000, 3, None, 2), labels={"state": 51, "a": 80_000, "t": 25}, slow_others=()
    ),
    "two-way": Workload(
        5_000_000, 5, "polars-reg", 3, 6, ("fereg",), labels={"firm": 10_000, "day": 500}, vcov="two-way"
    ),
    "conley": Workload(100_000, 3, "fereg", 2, 6, vcov="conley"),
    "panel-file": replace(
        _panel("movers", 40_000_000, 2, 6, 15, b=400_000, t=10),
        rival="hdfe-stream",
        slow_others=(),
        job="parquet",
        most_megabytes=1500,
    ),
}

RESAMPLING = {
    "jackknife": Workload(
        1_000_000, 5, "fereg", 2, 4, labels={"firm": 50_000}, vcov="cluster", resampling="jackknife"
    ),
    "wild": Workload(1_000_000, 5, "pyfixest", 5, 15, labels={"firm": 50}, vcov="cluster", resampling="wild"),
    "pairs": Workload(100_000, 5, "polars-reg", 2, 5, resampling="pairs"),
    "permute": Workload(100_000, 6, "pyfixest", 10, 30, resampling="permute"),
}

MANY = {
    "specifications": replace(
        _panel("random", 2_000_000, 10, 8, 15, b=200_000 // 23, t=10), job="specifications", slow_others=()
    ),
    "subsets": Workload(5_000, 36, "R leaps", must=10, aim=100, job="subsets"),
}

WORKLOADS = (
    MAIN
    | MANY
    | PANELS
    | RESAMPLING
    | _variant("movers", "shuffled")
    | _variant("movers", "text")
    | _variant("movers", "weights")
    | _variant("movers", "missing")
    | _variant("movers", "singletons")
    | _variant("random", "shuffled")
    | _variant("tall", "missing")
    | _variant("tall", "weights")
    | _variant("tall", "terms")
    | _variant("tall", "chunked")
    | _variant("factors", "text")
    | _variant("cluster", "text")
    | _variant("cluster", "missing")
    | _variant("absorb", "text")
    | _variant("absorb", "weights")
    | _variant("absorb", "poor", slow_others=("pyfixest (LSMR)", "R fixest"), must=None, aim=None)
    | {
        f"{job}-{millions}m": _file(job, millions * 1_000_000)
        for job in ("csv", "parquet")
        for millions in (10, 100)
    }
)
