"""A whole fit, from a source to a model and its covariance."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from betahat.engine.passes import Rows
from betahat.errors import counted, listing
from betahat.formula.tree import Formula
from betahat.inference.absorb import absorb
from betahat.inference.clustered import GapError
from betahat.inference.covariance import Covariance
from betahat.inference.estimate import estimate
from betahat.inference.model import Model
from betahat.inference.options import Vcov, columns_for
from betahat.inference.sandwich import covariance_of
from betahat.matrix.layout import Layout
from betahat.matrix.recipe import Recipe
from betahat.sources import Source


@dataclass(frozen=True)
class Procedure:
    formula: Formula
    weights: str | None = None
    counts: str | None = None
    vcov: Vcov = "classical"
    known_sigma: float | None = None

    def bind(self, source: Source) -> Recipe:
        recipe = Recipe.bind(self.formula, source, weights=self.weights, counts=self.counts)
        return recipe.watching(source, *columns_for(self.vcov))

    def run(self, source: Source, client: Any = None) -> tuple[Model, Covariance]:
        model = _model(self.bind(source), source, client, self.known_sigma)
        return model, covariance_of(model, self.vcov, just_fitted=True)


def _model(recipe: Recipe, source: Source, client: Any, known_sigma: float | None) -> Model:
    groups = recipe.labels.keys() - recipe.without_effects().labels.keys()
    rows = Rows.of(source.grouped_by(groups), Layout(recipe), client)
    return absorb(rows, known_sigma) if recipe.formula.effects else estimate(rows, known_sigma)


def with_vcov(model: Model, vcov: Vcov) -> tuple[Model, Covariance]:
    """The same model, unless a cluster or time is missing in some rows: one row mask covers them all."""
    try:
        return model, covariance_of(model, vcov)
    except GapError:
        rows, (groups, times) = model.need_rows("with_vcov"), columns_for(vcov)
    rows.verify()
    recipe = replace(model.design.recipe, frozen={}).watching(rows.source, groups, times)
    again = _model(recipe, rows.source, rows.client, model.known_sigma)
    remark = (
        f"The model was fitted again without {counted(model.tally.rows - again.tally.rows, 'row')}, "
        f"because of gaps in {listing((*groups, *times))}."
    )
    again = replace(again, remarks=(*again.remarks, remark))
    return again, covariance_of(again, vcov)
