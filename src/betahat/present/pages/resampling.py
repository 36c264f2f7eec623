"""The pages of a bootstrap and of a permutation test."""

from __future__ import annotations

from betahat.errors import counted
from betahat.present.numbers import figures_for, fixed, interval_titles, number, p_value, share_of_draws
from betahat.present.page import Bullets, Grid, Heading, Page, Paragraph
from betahat.resampling.bootstrap import Bootstrapped
from betahat.resampling.permutation import Permuted


def _units(count: int, cluster: str | None) -> str:
    return f"{count:,} clusters of {cluster}" if cluster else counted(count, "row")


def _errors(cluster: str | None) -> str:
    return "CR1" if cluster else "HC1"


def bootstrap_page(found: Bootstrapped) -> Page:
    reps, theory, units = len(found.draws), found.theory, _units(found.units, found.cluster)
    how = f"{reps:,} draws (seed {found.seed})"
    if found.method == "pairs":
        setting = f"{how} of {units}, with replacement. The intervals are percentiles of the draws."
    elif found.weights is not None:
        how = f"All {reps:,} patterns" if found.weights.listed else how
        weights = "signs" if len(found.weights.values) == 2 else "Webb's six weights"
        setting = (
            f"{how} of {weights} for {units}, with the null imposed. Each t uses {_errors(found.cluster)} "
            "errors, and the intervals invert the test."
        )
    else:
        setting = "There was nothing to draw."
    rows = []
    for j, name in enumerate(theory.names):
        ends = (theory.values[j], found.low[j], found.high[j])
        estimate, low, high = (number(x, figures_for(x, found.se[j])) for x in ends)
        spread = fixed(found.statistic[j]) if found.method == "wild" else number(found.se[j])
        rows.append(
            [name, estimate, spread, share_of_draws(found.p[j], reps), low, high, p_value(theory.p[j])]
        )
    spread = "t" if found.method == "wild" else "std. error"
    header = ["", "estimate", spread, "p", *interval_titles(found.level), "p in theory"]
    parts = Heading(f"{found.method.capitalize()} bootstrap"), Paragraph(setting), Grid(header, rows)
    return Page([*parts, Bullets([*found.reasons, *found.remarks])])


def permutation_page(found: Permuted) -> Page:
    reps = len(found.draws)
    how = f"All {reps:,} assignments" if found.listed else f"{reps:,} assignments (seed {found.seed})"
    within = f", within each {found.within}" if found.within else ""
    setting = (
        f"{how} of {found.column} to {_units(found.units, found.reassigned)}{within}. The null is that "
        f"{found.column} changes no response, and t uses {_errors(found.cluster)} errors."
    )
    row = [found.term, number(found.estimate), fixed(found.statistic), share_of_draws(found.p, reps)]
    grid = Grid(["", "estimate", "t", "p"], [row])
    return Page([Heading("Permutation test"), Paragraph(setting), grid, Bullets(found.notes)])
