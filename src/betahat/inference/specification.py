"""A whole fit, from a source to a model and its covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from betahat.caching import altered
from betahat.columns.bound_formula import BoundFormula
from betahat.covariance.covariance import Covariance, covariance_of
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import CLASSICAL
from betahat.errors import counted, listing
from betahat.formula.tree import Formula
from betahat.frame.chunk import GapError
from betahat.frame.crossed import with_crossed
from betahat.frame.model_frame import rebinding
from betahat.model.fitting import fit_model
from betahat.model.model import Model
from betahat.sources import Source


@dataclass(frozen=True)
class Specification:
    formula: Formula
    weights: str | None = None
    counts: str | None = None
    kind: CovarianceKind = CLASSICAL
    known_sigma: float | None = None

    def bind(self, source: Source) -> BoundFormula:
        bound = BoundFormula.bind(self.formula, source, weights=self.weights, counts=self.counts)
        return bound.watching(source, self.kind.groups, self.kind.orders)

    def run(self, source: Source, client: Any = None) -> tuple[Model, Covariance]:
        model = rebinding(lambda: fit_model(self.bind(source), source, client, self.known_sigma))
        return model, covariance_of(_just_read(model), self.kind)


def _just_read(model: Model) -> Model:
    """Without the pass that would look for a change in the columns whose codes are held."""
    frame = model.frame
    return (
        model
        if isinstance(frame, str) or not frame.guard
        else replace(model, frame=altered(frame, guard=None))
    )


def with_vcov(model: Model, kind: CovarianceKind) -> tuple[Model, Covariance]:
    """The same model, unless a cluster or time is missing in some rows: one row mask covers them all."""
    try:
        return model, covariance_of(model, kind)
    except GapError:
        frame = model.need_rows("with_vcov")
    frame.verify()
    source, bound = with_crossed(frame.source, kind.groups), replace(model.design.bound, frozen={})
    again = rebinding(
        lambda: fit_model(
            bound.watching(source, kind.groups, kind.orders), source, frame.client, model.known_sigma
        )
    )
    lost = counted(model.row_counts.rows - again.row_counts.rows, "row")
    remark = (
        f"The model was fitted again without {lost}, because of gaps in {listing(kind.groups + kind.orders)}."
    )
    return replace(again, remarks=(*again.remarks, remark)), covariance_of(again, kind)
