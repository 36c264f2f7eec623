"""The page of a simulation: what was drawn, the table, and what it shows."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from betahat.core.arrays import Flags
from betahat.errors import counted, listing
from betahat.planning.simulation.samples import Samples
from betahat.present.numbers import figures_for, number, percent
from betahat.present.page import Bullets, Grid, Heading, Page, Paragraph

_REMEDIES = {
    "CR1": ' With few clusters, try kind="CR2" or "CR3".',
    "HAC": " Newey-West errors need many periods, and lags that span the correlation.",
}
_CHANCE = 3.5  # simulation standard errors within which a difference is put down to chance
_MATERIAL = 0.1  # the share of the allowed misses by which coverage must be off to matter
_FEWEST = 100  # samples on which to pass a verdict


def simulation_page(found: Samples) -> Page:
    settings = found.settings
    header = ["", "target", "bias", "spread", "theory", "reported se", "coverage"]
    rows = [
        [
            found.names[j],
            number(_visible(found.target[j], se), figures_for(_visible(found.target[j], se), se)),
            number(found.bias[j], 2),
            *(number(values[j]) for values in (found.spread, found.theory_se, found.mean_se)),
            percent(found.coverage[j], 1),
        ]
        for j, se in enumerate(found.theory_se)
        if not math.isnan(found.target[j])
    ]
    key = (
        "Spread is the standard deviation of the estimates, and theory is what it should be"
        f"{' if your errors are independent' if found.errors == 'custom' else ''}. Reported se is the "
        f"average standard error ({found.vcov_description}), and coverage is how often the "
        f"{percent(settings.level)} interval held the target."
    )
    return Page(
        [
            Heading(f"Simulation: {counted(settings.reps, 'sample')} of {counted(found.nobs, 'row')}"),
            Paragraph(_setting(found)),
            Grid(header, rows),
            Paragraph(key),
            Bullets([*_findings(found), *found.notes]),
        ]
    )


def _visible(target: float, se: float) -> float:
    """A projected target that should be zero comes out as rounding noise."""
    return 0.0 if abs(target) < 1e-9 * se else target


def _setting(found: Samples) -> str:
    settings = found.settings
    size = {
        "custom": f", times {number(settings.sigma)}" if settings.sigma != 1 else "",
        "heteroskedastic": f", with sigma {number(settings.sigma)} overall",
    }.get(found.errors, f", with sigma {number(settings.sigma)}")
    weights = f", and divided by the square root of {found.weights}" if found.weights else ""
    return (
        f"Each sample keeps the predictors and draws new errors for {found.response} (seed {settings.seed}). "
        f"The errors are {found.errors_description}{size}{weights}."
    )


def _names(found: Samples, chosen: Flags) -> str:
    return listing(found.names[j] for j in np.flatnonzero(chosen))


def _findings(found: Samples) -> Iterator[str]:
    settings = found.settings
    if found.misfit:
        yield (
            f"The model cannot express the true mean, and misses it by {number(found.misfit, 3)} (root mean "
            "square). The targets are the best linear approximation on these rows. The misfit stays in the "
            "residuals, where standard errors take it for noise."
        )
    if settings.reps < _FEWEST:
        yield f"Fewer than {_FEWEST} samples are too few to judge bias or coverage."
        return
    biased = np.abs(found.bias) > (_CHANCE + 1) * found.spread / math.sqrt(settings.reps)
    if biased.any():
        cause = ", as happens when the errors do not average zero" if found.errors == "custom" else ""
        yield f"The estimates of {_names(found, biased)} are biased{cause}."
    else:
        yield "The estimates centre on their targets: no bias is beyond the simulation's own noise."
    yield from _coverage(found, biased)
    if found.errors != "custom" and settings.kind.units:
        yield "These errors are independent between rows. To correlate them, give errors as a function."


def _coverage(found: Samples, biased: Flags) -> Iterator[str]:
    level, gap = found.settings.level, found.coverage - found.settings.level
    allowed = max(_CHANCE * math.sqrt(level * (1 - level) / found.settings.reps), _MATERIAL * (1 - level))
    low, high = gap < -allowed, gap > allowed
    if low.any():
        yield (
            f"The intervals for {_names(found, low)} cover too rarely: "
            f"{'as little as ' if low.sum() > 1 else ''}{percent(found.coverage[low].min(), 1)} where "
            f"{percent(level)} is promised.{_remedy(found) if (low & ~biased).any() else ''}"
        )
    if high.any():
        yield (
            f"The intervals for {_names(found, high)} are wider than they need be: they cover "
            f"{'up to ' if high.sum() > 1 else ''}{percent(found.coverage[high].max(), 1)} where "
            f"{percent(level)} would do."
        )
    if not (low | high).any() and not np.isnan(gap).all():
        yield (
            "The intervals keep their promise: "
            f"coverage is within {100 * allowed:.2g} points of {percent(level)}."
        )


def _remedy(found: Samples) -> str:
    vcov = found.settings.kind.name
    if found.settings.kind.units:
        return _REMEDIES.get(vcov, "")
    if (
        found.errors == "custom"
        and (found.spread > found.theory_se * (1 + _CHANCE / math.sqrt(found.settings.reps))).any()
    ):
        return " The spread exceeds the theory, so your errors are correlated: try bh.Cluster or bh.HAC."
    unequal = found.errors in ("heteroskedastic", "custom")
    return ' Try vcov="HC3".' if vcov != "HC3" and (unequal or vcov != "classical") else ""
