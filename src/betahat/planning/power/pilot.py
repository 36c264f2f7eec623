"""What a pilot fit says about one estimate in a study of another size.

The study repeats the pilot's design in the same proportions. Its *size* counts the independent units:
rows, or clusters where the covariance has them.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, replace

from betahat.columns.evaluate import bare
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.errors import RequestError, listing
from betahat.formula import columns_of
from betahat.formula.functions import gives, learns
from betahat.formula.tree import Call, Column
from betahat.inference import hypotheses
from betahat.inference.estimates import Estimates
from betahat.inference.lookup import find_column
from betahat.model.model import Model
from betahat.planning.joint_distribution import need_noise
from betahat.prediction.typical import Values


@dataclass(frozen=True)
class Pilot:
    term: str
    response: str
    units: str  # of the coefficient, in words; empty where they are not simple
    estimate: float
    se: float
    df: float  # of its t statistic; infinite for a known sigma
    nobs: int
    size: int
    rank: int
    absorbed: int
    kind: CovarianceKind
    weights: str | None
    fixed_spread: str  # why the column cannot be spread wider, if it cannot
    assumed_sigma: float | None = None  # where there is no pilot, but only a design

    @classmethod
    def of(cls, model: Model, covariance: Covariance, text: str) -> Pilot:
        """`text` names a coefficient, or is an expression in several."""
        need_noise(model, "A plan")
        column = find_column(model, text)
        if column is None:
            found, reasons = hypotheses.estimate(model, covariance, [text])
        else:
            found = Estimates.coefficient(model, covariance, column)
            why = covariance.reason(found.loadings) if model.solution.kept[column] else "it is aliased"
            reasons = [f"{found.names[0]} has no standard error, because {why}."]
        if len(found.names) > 1 or found.se[0] == 0:
            raise RequestError(f"A plan is for one coefficient or one expression in them, not {text!r}.")
        if math.isnan(found.se[0]):
            raise RequestError(f"{reasons[0]} A plan needs one to start from.")
        if column is None:
            return cls.around(model, found)
        fixed = _fixed_spread(model, column)
        return replace(
            cls.around(model, found), units=_units(model, column, sloping=not fixed), fixed_spread=fixed
        )

    @classmethod
    def around(cls, model: Model, found: Estimates) -> Pilot:
        """For one estimate that has a standard error."""
        covariance = found.covariance
        _check_scales_with_size(covariance.kind)
        return cls(
            term=found.names[0],
            response=model.design.response,
            units="",
            estimate=float(found.values[0]),
            se=float(found.se[0]),
            df=float(found.df[0]),
            nobs=model.nobs,
            size=round(covariance.df) + 1 if covariance.kind.groups else model.nobs,
            rank=model.solution.rank,
            absorbed=model.effects.rank,
            kind=covariance.kind,
            weights=model.design.bound.weights,
            fixed_spread="it is not one coefficient",
        )

    @classmethod
    def assumed(cls, design: Model, sigma: float, text: str) -> Pilot:
        """The study will estimate sigma, so its test is a t test all the same."""
        model = replace(design, known_sigma=sigma)
        if aliased := model.aliased:
            raise RequestError(
                f"These rows cannot tell {listing(aliased)} from the other columns. Each row is one run, and "
                "lists are not crossed: give every combination of the settings, or a result of bh.design."
            )
        pilot = cls.of(model, Covariance.classical(model), text)
        return replace(pilot, df=model.df_resid, assumed_sigma=sigma)

    @property
    def cluster(self) -> str | None:
        return next(iter(self.kind.groups), None)

    def rows(self, size: int) -> int:
        return -(-size * self.nobs // self.size)

    def se_at(self, size: int) -> float:
        return self.se * math.sqrt(self.size / size)

    def df_at(self, size: int) -> float:
        """Below one where so small a study cannot be analysed.

        A smaller study has fewer levels of its fixed effects, and a larger one repeats the same levels.
        Satterthwaite's degrees of freedom grow in proportion to the clusters.
        """
        left = self.rows(size) - self.rank - self.absorbed * min(size / self.size, 1)
        if math.isinf(self.df):
            return math.inf if left >= 0 else 0
        if self.cluster is None or left < 1:
            return left
        satterthwaite = self.kind.name == "CR2"
        return min(size - 1, self.df * size / self.size) if satterthwaite else size - 1


def _check_scales_with_size(kind: CovarianceKind) -> None:
    if kind.units not in ("", "clusters"):
        raise RequestError(
            f"A plan cannot start from {kind.name} standard errors: more {kind.units} are no repeat of "
            "these. Use bh.simulate on the rows that you expect, with errors= for their correlation."
        )
    if len(kind.groups) > 1:
        raise RequestError(
            f"A plan cannot start from errors clustered by {listing(kind.groups)}: precision depends on "
            f"which of them grows. Cluster by that one: with_vcov(bh.Cluster({kind.groups[0]!r}))."
        )


def _units(model: Model, column: int, *, sloping: bool) -> str:
    term, response = model.design.term_of(column), model.design.response
    if term is None or len(term.sides) > 1:
        return ""
    side = term.sides[0]
    if side.contrast == "treatment":
        return f"{response}, {side.choices[column - term.columns.start]} less {side.omitted}"
    return f"{response} per unit of {term.label}" if sloping else ""


def _fixed_spread(model: Model, column: int) -> str:
    """Stretching a column divides its standard error only if no other column moves with it."""
    design = model.design
    if (term := design.term_of(column)) is None:
        return "it is a constant"
    expression = bare(term.variables[0].expression)
    field = design.bound.numbers.get(expression.name) if isinstance(expression, Column) else None
    boolean = field is not None and field.kind == "boolean"
    if (
        boolean
        or any(side.contrast != "number" for side in term.sides)
        or Values(model).marks_groups(expression)
    ):
        return "it marks a category"
    if isinstance(expression, Call) and (gives(expression) == "basis" or learns(expression) == "spread"):
        return f"{expression.function}() rescales it to whatever spread it has"
    uses = Counter(name for other in design.terms for name in other.reads)
    if len(term.sides) > 1 or any(uses[name] > 1 for name in columns_of(expression)):
        return "it is tied to other columns, in an interaction or a curve"
    return ""
