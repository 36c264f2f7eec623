"""The covariance of the coefficients together with the mean response, where fixed effects took the constant.

Demeaned columns are orthogonal to a constant, so it joins Q as one more column and changes no residual.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from betahat.columns.design import INTERCEPT, Design
from betahat.core.arrays import Floats, Indices
from betahat.core.block import CONSTANT
from betahat.core.fixed_effects.hat import Hat
from betahat.core.solve import solve
from betahat.covariance.clustered import Cluster
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.frame.model_frame import ModelFrame
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.fixed_effects import NO_EFFECTS, FixedEffects
from betahat.model.linked_effects import WorkerLeverage
from betahat.model.model import Model

_ALIKE = 1e-6  # the slopes must get the meat that they had


class _Widened(Design):
    """A constant, and then the demeaned columns."""

    def __init__(self, design: Design) -> None:
        vars(self).update(
            vars(design), width=design.width + 1, names=[INTERCEPT, *design.names], terms=[], _latest=None
        )

    def entries(self, key: Hashable) -> list[tuple[int, float]]:
        return [(0, 1.0)] if key == CONSTANT else [(key + 1, 1.0)] if isinstance(key, int) else []


@dataclass(frozen=True)
class _BeyondConstant(FixedEffects):
    """No effects, except for what leverage needs of those of the whole fit."""

    whole: FixedEffects = NO_EFFECTS

    def leverage_on_workers(self, what: str, remedy: str) -> WorkerLeverage | None:
        found = self.whole.leverage_on_workers(what, remedy)
        return found and found._replace(less=1 / float(found.links.totals[0].sum()))

    def few_across(self, cluster: str | None, frame: ModelFrame | str, what: str) -> bool:
        return self.whole.few_across(cluster, frame, what)

    def hat(self, rows: Indices, q: Floats, root_weights: Floats) -> Hat:
        return self.whole.hat(rows, q[1:], root_weights)

    def across(self, cluster: str | None, frame: ModelFrame | str, what: str) -> Floats | None:
        if (basis := self.whole.across(cluster, frame, what)) is None:
            return None
        constant = np.linalg.solve(basis @ basis.T, basis.sum(axis=1))
        return np.asarray(np.linalg.qr(constant[:, None], "complete")[0][:, 1:].T @ basis)


def nested_effect(model: Model, kind: CovarianceKind) -> str:
    """Why nothing that includes the fixed effects has a standard error, if the clusters alone show that."""
    if isinstance(kind, Cluster) and not kind.conventional:
        for column in kind.columns:
            if model.effects.nested_in(column, model.need_rows("Clustering").watching(kind.groups, ())):
                return (
                    f"each cluster of {column} has a fixed effect of its own, whose error the fit cannot "
                    "tell from that effect"
                )
    return ""


def with_constant(model: Model, covariance: Covariance) -> Covariance | str:
    """For loadings that have the constant's in front. Or else the reason why there is none."""
    kind = covariance.kind
    if covariance.meat is None:
        return covariance
    if isinstance(model.frame, str):
        return f"the {kind.name} error of the average fixed effect needs the rows, and {model.frame}"
    if reason := nested_effect(model, kind):
        return f"{reason}. differences() does not need them"
    solution = solve(model.gram, model.problem.after_constant())
    within = replace(
        model, design=_Widened(model.design), solution=solution, effects=_BeyondConstant(whole=model.effects)
    )
    scores = model.scores("A mean", kind.groups, kind.orders)  # whose rows know the effects' leverage
    assert isinstance(scores, StreamedScores)
    frame = scores.frame.deriving(projection=within.projection)
    if (leverage := frame.derived.leverage) is not None:  # the constant's part of it is now Q's
        frame = frame.deriving(
            leverage=cache(lambda: np.asarray(leverage()) - 1 / float(model.raw.product(0, 0)))
        )
    widened = kind.sandwich(within, replace(scores, frame=frame, projection=within.projection))
    assert widened.meat is not None
    # The fit's own small-sample correction counts the fixed effects, so it is carried over.
    meat = widened.meat * (np.linalg.norm(covariance.meat) / (np.linalg.norm(widened.meat[1:, 1:]) or 1))
    if not model.solution.rank or np.linalg.norm(meat[1:, 1:] - covariance.meat) > _ALIKE * np.linalg.norm(
        covariance.meat
    ):
        return (
            f"the {kind.name} error of the average fixed effect is not known here. Write the effects as terms"
        )
    blind = None if covariance.blind is None else np.pad(covariance.blind, ((0, 0), (1, 0)))
    if widened.blind is not None and len(widened.blind):
        covariance, blind = replace(covariance, blind_reason=widened.blind_reason), widened.blind
    return replace(covariance, meat=meat, blind=blind, small_sample=widened.small_sample)
