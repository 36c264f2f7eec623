"""HC0 to HC3 (MacKinnon and White, 1985). They differ in one weight per row, and the meat is a summary."""

from __future__ import annotations

from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.block import Block
from betahat.core.summary import Summary
from betahat.engine.passes import Rows
from betahat.errors import listing
from betahat.inference.covariance import Covariance
from betahat.inference.forms import Forms
from betahat.inference.model import Model
from betahat.inference.options import Named
from betahat.matrix.piece import Piece

LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}  # of 1 - h, by which a squared residual is divided
FULL_LEVERAGE = 1 - 1e-11  # beyond this, 1 - h is lost in h's rounding

# Columns that cancel by more than this would cost the meat its 13th digit, so Q's rows are formed first.
_SUMMARY_CANCELLATION = 1e7


class _Meat(NamedTuple):
    summary: Summary
    blind: Floats  # Q's rows of leverage one
    places: list[str]

    def merge(self, other: _Meat) -> _Meat:
        return _Meat(
            self.summary.merge(other.summary),
            np.vstack([self.blind, other.blind]),
            self.places + other.places,
        )


def heteroskedastic(model: Model, rows: Rows, kind: Named) -> Covariance:
    power, q = LEVERAGE_POWERS.get(kind, 0), model.q_forms()
    in_q = bool(model.solution.amplification.max(initial=0) > _SUMMARY_CANCELLATION)
    measures = model.q_forms(residual=True) if power else model.residual_form
    found = rows.fold(partial(_meat, measures, q, model.sigma, power, in_q), _Meat.merge)
    meat = found.summary.about_zero() if in_q else q.within(found.summary).around(found.summary.gram)[0]
    return Covariance(
        kind,
        f"{kind}, robust to unequal variance",
        model.sigma,
        model.df_resid,
        meat * (model.nobs / model.df_resid if kind == "HC1" else 1),
        found.blind,
        f"{listing(found.places)} {'has' if len(found.places) == 1 else 'have'} leverage one, to rounding, "
        f"so {kind} divides zero by zero there",
    )


def _meat(measures: Forms, q: Forms, sigma: float, power: int, in_q: bool, piece: Piece) -> _Meat:
    block = measures.space.block(piece)
    residual, leverage = block.value_and_squares(measures.on(block))
    residual /= sigma
    if (weights := piece.precision) is not None:
        residual, leverage = residual * np.sqrt(np.abs(weights)), leverage * weights
    full = np.flatnonzero(leverage > FULL_LEVERAGE)
    leverage[full] = residual[full] = 0
    omega = np.square(residual, out=residual)
    if power:
        rest = np.subtract(1, leverage, out=leverage)
        omega /= rest if power == 1 else np.square(rest, out=rest)
    if piece.weights is not None:
        omega *= piece.weights
    omega[~block.survey().keep] = 0
    if in_q:
        parts = (
            Block.of(list(q.values(part)), omega[span]) for span, part in block.pieces(q.matrix.shape[2])
        )
        summary = reduce(Summary.merge, map(piece.summarise, parts))
    else:
        summary = piece.summarise(block.reweighted(omega))
    blind = q.values(block.take(full)).T if len(full) else np.empty((0, q.matrix.shape[2]))
    blind = blind if weights is None else blind * np.sqrt(weights[full, None])
    return _Meat(summary, blind, [piece.batch.place(row) for row in full.tolist()])
