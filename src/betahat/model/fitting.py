"""From a bound formula and its source to a model."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.raw_columns import RawColumns, raw_columns_of
from betahat.errors import BetahatError
from betahat.frame.model_frame import ModelFrame
from betahat.model.demeaning import absorb
from betahat.model.least_squares import estimate, learn, read, solve_totals
from betahat.model.model import Model
from betahat.model.narrowing import narrowed_frame, narrowed_totals, widest, with_facts
from betahat.sources import Source


def fit_model(bound: BoundFormula, source: Source, client: Any, known_sigma: float | None) -> Model:
    frame = frame_of(bound, source, client)
    return absorb(frame).model(known_sigma) if bound.formula.effects else estimate(frame, known_sigma)


def fit_models(
    bounds: Sequence[BoundFormula], source: Source, client: Any, known_sigma: float | None
) -> tuple[ModelFrame, dict[int, tuple[Model, list[int] | None]]]:
    """Of the same rows and effects, from the passes of one model that has all their columns.

    Returns its frame, and by place those that could be made so, with their places among its demeaned columns.
    """
    frame = frame_of(widest(bounds), source, client)
    absorbed = absorb(frame) if bounds[0].formula.effects else None
    totals, frame = (absorbed.totals, absorbed.demeaned.frame) if absorbed else read(learn(frame))
    wide = absorbed.design.bound if absorbed else frame.raw_columns.bound
    models = dict[int, tuple[Model, list[int] | None]]()
    for place, bound in enumerate(bounds):
        own = RawColumns(with_facts(bound, wide))
        narrow = narrowed_totals(totals, wide, own)
        with suppress(BetahatError):  # which it will meet again on its own
            if absorbed is None:
                models[place] = solve_totals(own, narrow, narrowed_frame(frame, own), known_sigma), None
            elif found := absorbed.narrowed(own, narrow):
                models[place] = found[0].model(known_sigma), found[1]
    return frame, models


def frame_of(bound: BoundFormula, source: Source, client: Any) -> ModelFrame:
    bound = (raw_columns := raw_columns_of(bound)).bound
    if bound.labels and (grouping := bound.labels.keys() - bound.without_effects().labels.keys()):
        source = source.grouped_by(grouping)
    return ModelFrame.of(source, raw_columns, client)
