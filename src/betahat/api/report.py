"""One report on several fits."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from betahat.api.fit import Fit, reportable
from betahat.api.reporting import write_report
from betahat.api.table import table
from betahat.api.titles import by_title, titled
from betahat.errors import LimitError

_MOST_FITS = 6


def report(
    fits: Fit | Iterable[Fit] | Mapping[Any, Fit],
    path: str | os.PathLike[str],
    *,
    title: str | None = None,
    level: float = 0.95,
    labels: Mapping[str, str] | None = None,
    randomised: str | Sequence[str] = (),
) -> None:
    """Write `Fit.report` for up to six fits side by side. The keys of a dict name them.

    The sentences are about the last fit of each response, and the chart shows them all.

    >>> short = bh.ols("body_mass_g ~ flipper_length_mm", "examples/penguins.csv")
    >>> bh.report({"Alone": short, "With species": fit}, "report.html", labels={"body_mass_g": "mass (g)"})
    """
    named = by_title(titled(fits, "report", "Model {}"))
    if len(named) > _MOST_FITS:
        raise LimitError(
            f"A report takes at most {_MOST_FITS} fits, and these are {len(named):,}. Choose some."
        )
    side_by_side = table(named, "html", below="interval", level=level) if len(named) > 1 else None
    reportables = {name: reportable(fit) for name, fit in named.items()}
    write_report(reportables, path, title, level, labels, randomised, side_by_side)
