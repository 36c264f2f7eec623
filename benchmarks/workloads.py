"""The jobs to time, and the figures to reach. ``must`` and ``aim`` are times faster than the rival."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

WINDOW = 250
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
    job: Literal["fit", "groups", "rolling", "start", "csv", "parquet"] = "fit"
    labels: dict[str, int] = field(default_factory=dict)
    absorb: bool = False
    vcov: Literal["classical", "HC3", "cluster"] = "classical"
    variant: Literal["missing", "weights", "text", "terms", "chunked", "poor"] | None = None
    most_megabytes: int | None = None

    @property
    def cluster(self) -> str | None:
        return next(iter(self.labels)) if self.vcov == "cluster" else None

    @property
    def weights(self) -> str | None:
        return "w" if self.variant == "weights" else None

    @property
    def factors(self) -> list[str]:
        return [] if self.absorb or self.cluster else list(self.labels)

    @property
    def in_memory(self) -> bool:
        return self.job in ("fit", "groups", "rolling")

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
        return f"y ~ {terms} | {' + '.join(self.labels)}" if self.absorb else f"y ~ {terms}"

    def scaled(self, scale: float) -> Workload:
        """Fewer or more rows. Clusters and effects keep their rows per level; factors keep their levels."""
        rows = min(self.rows, max(4 * WINDOW, 4 * self.predictors))
        if self.rows > rows:
            rows = max(rows, round(self.rows * scale / WINDOW) * WINDOW)
        if self.factors:
            return replace(self, rows=max(rows, 20 * max(self.labels.values())))
        labels = {name: max(10, levels * rows // self.rows) for name, levels in self.labels.items()}
        return replace(self, rows=rows, labels=labels)


def _dense(rows: int, predictors: int, must: float, aim: float) -> Workload:
    slow = ("scikit-learn (no errors)", "statsmodels", "R fixest", "R lm")
    return Workload(rows, predictors, "polars-ds", must, aim, ("polars-ds (no errors)",), slow)


def _file(job: Literal["csv", "parquet"], rows: int) -> Workload:
    return Workload(rows, 4, "polars (read only)", must=1 / 1.5, job=job, most_megabytes=700)


def _variant(name: str, variant: str, **changes: object) -> dict[str, Workload]:
    """The same must, on data as users have it."""
    plain = {"slow_others": (), "most_megabytes": None}
    return {f"{name}-{variant}": replace(MAIN[name], variant=variant, **plain | changes)}


MAIN = {
    "tall": replace(_dense(10_000_000, 10, must=8, aim=12), most_megabytes=100),
    "medium": _dense(1_000_000, 100, must=4, aim=5),
    "wide": _dense(50_000, 1_000, must=1.5, aim=2),
    "small": Workload(200, 3, "statsmodels (formula)", must=5, aim=12, slow_others=("R lm",)),
    "factors": Workload(
        1_000_000,
        5,
        "pyfixest",
        must=150,
        aim=300,
        slow_others=("pyfixest (factors absorbed)", "R fixest", "statsmodels (formula)"),
        labels={"f": 50, "g": 200},
    ),
    "hc3": Workload(5_000_000, 10, "polars-ds", must=5, aim=12, slow_others=("statsmodels",), vcov="HC3"),
    "cluster": Workload(
        5_000_000,
        10,
        "statsmodels",
        must=25,
        aim=40,
        slow_others=("R fixest", "pyfixest"),
        labels={"firm": 10_000},
        vcov="cluster",
    ),
    "absorb": Workload(
        5_000_000,
        3,
        "pyfixest",
        must=20,
        aim=35,
        others=("R fixest",),
        slow_others=("pyfixest (LSMR)",),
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
    "start": Workload(200, 3, "statsmodels (script)", must=2, aim=4, job="start"),
}

WORKLOADS = (
    MAIN
    | _variant("tall", "missing")
    | _variant("tall", "weights")
    | _variant("tall", "terms")
    | _variant("tall", "chunked")
    | _variant("factors", "text")
    | _variant("cluster", "text")
    | _variant("cluster", "missing")
    | _variant("absorb", "text")
    | _variant("absorb", "weights")
    # pyfixest's default iteration stops short of the answer here, so its preconditioned solver is the rival.
    | _variant(
        "absorb", "poor", rival="pyfixest (LSMR)", others=(), slow_others=("R fixest",), must=None, aim=None
    )
    | {
        f"{job}-{millions}m": _file(job, millions * 1_000_000)
        for job in ("csv", "parquet")
        for millions in (10, 100)
    }
)
