"""The error of predictions for rows that the fit has not seen.

A fold's summary gives both its share of the other folds' fits and its own error, so one pass serves all
the folds. A formula that learns from the rows, or absorbs effects, is fitted again without each fold.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any, Literal, NamedTuple

import numpy as np

from betahat.columns.bound_formula import calls_in
from betahat.core.arrays import Flags, Floats
from betahat.core.doubled import doubled, lengths, square_root
from betahat.core.gram import Gram
from betahat.core.many import summarise_groups
from betahat.core.row_groups import RowGroups
from betahat.core.solve import solve
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.errors import BetahatError, LimitError, RequestError, counted, listing
from betahat.formula import label
from betahat.formula.functions import learns
from betahat.formula.tree import Call
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms, origins_of
from betahat.many.blanked import Blanked
from betahat.many.folds import Folds, of_groups, of_rows
from betahat.many.subsets import CHOSEN
from betahat.model.fitting import fit_model
from betahat.model.model import Model
from betahat.prediction.predictor import Predictor

_MOST_REFITS = 1_000
_RARE = "Merge rare levels, or drop the term."


class Scheme(NamedTuple):
    """What the user asked for."""

    folds: int | Literal["loo"] | None
    by: str | None
    seed: int

    def keeping_whole(self, kinds: Iterable[CovarianceKind]) -> Scheme:
        """Clusters stay in one fold, unless the user has named other groups."""
        if self.by is not None:
            return self
        clusters = list(dict.fromkeys(name for kind in kinds for name in kind.groups))
        if len(clusters) > 1:
            raise RequestError(
                f"Folds cannot keep the clusters of {listing(clusters)} whole at once. "
                f"Name the ones to hold out, as in folds=10, by={clusters[0]!r}."
            )
        return Scheme(self.folds or 10, clusters[0] if clusters else None, self.seed)


class FoldError(NamedTuple):
    weight: float  # of its rows
    rmse: float
    reason: str = ""  # why that is NaN


@dataclass(frozen=True)
class Validation:
    model: Model
    folds: Folds | None  # none where single observations are left out
    rmse: float
    se: float
    by_fold: Sequence[FoldError] = ()
    reasons: list[str] = field(default_factory=list)

    @property
    def description(self) -> str:
        return "one row left out at a time" if self.folds is None else self.folds.description

    @property
    def r2(self) -> float:
        return 1 - (self.rmse / square_root(self.model.tss / self.model.raw.product(0, 0))) ** 2

    def columns(self) -> dict[str, Any]:
        if self.folds is None:
            return {"fold": ["all"], "weight": [float(self.model.raw.product(0, 0))], "rmse": [self.rmse]}
        weights, errors, _ = zip(*self.by_fold, strict=True)
        return {"fold": list(self.folds.names), "weight": list(weights), "rmse": list(errors)}


def validate(model: Model, scheme: Scheme) -> Validation:
    found = _validate(model, scheme)
    if any(remark.startswith(CHOSEN) for remark in model.remarks):
        found.reasons.append(
            "The rows held out helped to choose these terms, so this error tends to be too small. For a fair "
            "one, call bh.subsets again without each fold."
        )
    return found


def _validate(model: Model, scheme: Scheme) -> Validation:
    learned = _learned(model)
    if scheme.by is None and scheme.folds == "loo" and not learned:
        return _by_leverage(model)
    folds = _folds(model, scheme)
    errors = list(_by_refitting(model, folds) if learned or model.effects else _by_summaries(model, folds))
    weights, rmses = np.array([(own.weight, own.rmse) for own in errors if own.weight]).T
    unit = float(np.nanmax(rmses, initial=0)) or 1.0
    rmse, se = _pooled([weights @ (rmses / unit) ** power for power in (0, 2, 4)], len(weights))
    failed = [(name, own.reason) for name, own in zip(folds.names, errors, strict=True) if own.reason]
    reasons = [
        f"{counted(len(failed), 'fold')} cannot be predicted from the others. For fold {name}: {reason}"
        for name, reason in failed[:1]
    ]
    return Validation(model, folds, unit * rmse, unit * se, errors, reasons)


def _pooled(sums: Sequence[float], count: int) -> tuple[float, float]:
    """The RMSE; and its standard error by the delta method, from the spread of the folds' mean squares."""
    weight, squares, fourths = sums
    mse = squares / weight
    se = math.sqrt(np.maximum(fourths / weight - mse**2, 0) / (count - 1)) if count > 1 else math.nan
    return math.sqrt(mse), se / (2 * math.sqrt(mse)) if mse else 0.0


def _folds(model: Model, scheme: Scheme) -> Folds:
    count = scheme.folds if isinstance(scheme.folds, int) else None
    if scheme.by is not None:
        return of_groups(model, scheme.by, count, scheme.seed)
    if model.design.bound.counts is not None:
        raise RequestError(
            "A row with a count stands for several observations, which folds of rows would not split. "
            'Pass folds="loo" for a formula that learns no knots or means, or by= for folds of groups.'
        )
    if count is not None:
        return of_rows(model, count, scheme.seed)
    _check_refits(model.nobs)
    return replace(of_rows(model, model.nobs, 0), description="one row left out at a time")


def _learned(model: Model) -> bool:
    """Whether what the formula learns from the rows can change a prediction.

    A shift, a scale or an orthogonal basis cannot, where the model holds the rest of the term as well.
    """
    formula = model.design.bound.formula
    for call in filter(learns, calls_in(formula.responses[0].expression)):
        raise RequestError(
            f"{label(call)} would give each fold a response of its own. Make that column in the data first."
        )
    spanned = set(map(frozenset, [*formula.terms, ()] if model.centred else formula.terms))
    left = [offset.expression for offset in formula.offsets]
    for term in formula.terms:
        for variable in term:
            own = variable.expression
            affine = isinstance(own, Call) and own.function != "mean" and learns(own) not in (None, "knots")
            harmless = affine and frozenset(term) - {variable} in spanned
            left.append(own.argument if harmless and isinstance(own, Call) else own)
    return any(learns(call) for expression in left for call in calls_in(expression))


# Leaving out one observation


def _by_leverage(model: Model) -> Validation:
    """Without an observation, its residual would be e / (1 - h) (Allen, 1974)."""
    model.need_leverage("Leaving out one row", "Use cv(10).")
    unit = square_root(model.rss / model.raw.product(0, 0)) or 1.0
    *sums, pinned = model.need_rows("Cross-validation").sum(partial(_deleted_residuals, unit)).tolist()
    if pinned:
        reason = f"The other rows cannot predict {counted(int(pinned), 'row')} with leverage one. {_RARE}"
        return Validation(model, None, math.nan, math.nan, reasons=[reason])
    rmse, se = _pooled(sums, model.nobs)
    return Validation(model, None, unit * rmse, unit * se)


def _deleted_residuals(unit: float, chunk: Chunk) -> Floats:
    rest = 1 - chunk.leverage[chunk.keep]
    squares = np.square(chunk.residual[chunk.keep] / unit / np.where(rest > 0, rest, 1))
    weights = np.ones(len(rest)) if chunk.weights is None else chunk.weights[chunk.keep]
    weighted = weights * squares
    return np.array([weights.sum(), weighted.sum(), (weighted * squares).sum(), (rest == 0).sum()])


# One summary for each fold


def _by_summaries(model: Model, folds: Folds) -> Iterator[FoldError]:
    if len(folds.names) * len(model.gram.keys) ** 2 > 2**25:
        raise LimitError(
            f"A summary of {model.design.width:,} columns for each of {len(folds.names):,} folds would take "
            "gigabytes. Ask for fewer folds."
        )
    origins = None if model.gram.exponent.any() else origins_of(model.gram)
    grams = folds.frame(model).fold(partial(_summaries, folds, origins), _merge_each)
    filled = [grams[fold] for fold in sorted(grams)]
    if len(filled) < 2:
        raise RequestError('The rows are too few to fill two folds. Pass folds="loo".')
    errors = dict(zip(sorted(grams), map(partial(_held_out, model), _others(filled), filled), strict=True))
    return (errors.get(fold, FoldError(0.0, math.nan)) for fold in range(len(folds.names)))


def _summaries(folds: Folds, origins: Mapping[Hashable, float] | None, chunk: Chunk) -> dict[int, Gram]:
    """Without `origins` some column lies near an end of float64, and each fold finds its own scale."""
    block, codes, count = chunk.block, folds.of(chunk), len(folds.names)
    if origins is not None:
        origin = np.zeros(len(block.keys))
        origin[: block.dense] = [origins.get(key, 0.0) for key in block.keys[: block.dense]]
        return summarise_groups(block, codes, count, origin)
    starts, order = RowGroups.of(codes, count)
    members = enumerate(np.split(order, starts[1:-1]))
    grams = {fold: chunk.gram_of(block.take(rows)) for fold, rows in members if len(rows)}
    return {fold: gram for fold, gram in grams.items() if gram.matrix[0, 0, 0]}


def _merge_each(first: dict[int, Gram], second: dict[int, Gram]) -> dict[int, Gram]:
    return first | {f: first[f].merge(gram) if f in first else gram.copy() for f, gram in second.items()}


def _others(grams: Sequence[Gram]) -> Iterator[Gram]:
    """For each summary, the sum of the rest. Subtracting it from the total could cancel every digit."""

    def both(first: Gram, second: Gram) -> Gram:
        return first.copy().merge(second)

    after = list(accumulate(grams[:0:-1], both))
    yield after.pop()
    for before in accumulate(grams[:-1], both):
        yield both(before, after.pop()) if after else before


def _held_out(model: Model, training: Gram, held: Gram) -> FoldError:
    design, weight = model.design, float(held.product(0, 0))
    solution = solve(training, design.problem(training.keys))
    if solution.rank < model.solution.rank:  # only the fold's rows tell some columns apart
        lost = [model.names[j] for j in np.flatnonzero(model.solution.kept & ~solution.kept)]
        return FoldError(weight, math.nan, f"the other rows do not determine {listing(lost)}. {_RARE}")
    unit = square_root(model.tss / model.raw.product(0, 0))
    unit = math.ldexp(1.0, math.frexp(unit)[1])  # which keeps the squares within float64
    residual = np.append(-solution.beta, doubled(np.ones(1)), axis=1)[:, :, None] / unit
    squares = LinearForms(design, residual, {}, exact=True).within(held).around(held.matrix)[0, 0, 0]
    return FoldError(weight, unit * math.sqrt(max(squares, 0) / weight))


# One fit for each fold


def _check_refits(count: int) -> None:
    if count > _MOST_REFITS:
        raise LimitError(
            f"This model learns knots, means or fixed effects from the rows, so it must be fitted again for "
            f"each of {count:,} folds, and the limit is {_MOST_REFITS:,}. Pass folds=10."
        )


def _by_refitting(model: Model, folds: Folds) -> Iterator[FoldError]:
    _check_refits(len(folds.names))
    frame = model.need_rows("Cross-validation").local("Cross-validating a formula that learns from the rows")
    codes, bound = folds.by_row(model), replace(model.design.bound, frozen={})
    y = frame.gather(lambda chunk: chunk.values.numbers(bound.formula.responses[0].expression))
    weights = frame.gather(lambda chunk: np.ones(chunk.size) if chunk.weights is None else chunk.weights)

    def predicted(held: Flags) -> Floats:
        trained = fit_model(bound, Blanked(frame.source, held | (codes < 0)), None, None)
        predictor = Predictor(trained, Covariance.classical(trained), None, 0.95)
        parts = predictor.predict(Blanked(frame.source, ~held), (), list)
        return np.concatenate([part.columns["fitted"] for part in parts])[held]

    for fold in range(len(folds.names)):
        held = codes == fold
        weight = float(weights[held].sum())
        try:
            errors = (y[held] - predicted(held)) * np.sqrt(weights[held] / weight)
        except BetahatError as error:
            yield FoldError(weight, math.nan, _why_not(error, folds))
            continue
        lost = int(np.isnan(errors).sum())
        reason = f"the other rows do not determine {counted(lost, 'prediction')}. {_RARE}" if lost else ""
        yield FoldError(weight, float(lengths(errors[:, None])[0]), reason)


def _why_not(error: BetahatError, folds: Folds) -> str:
    """Where a level is new to the other folds, `predict` would advise another spelling."""
    cause, unseen, _ = str(error).partition("a level that the fit has not seen.")
    if not unseen:
        return cause
    if folds.column is None:
        return f"{cause}{unseen} {_RARE}"
    return (
        f"{cause}{unseen} To predict a new {folds.column}, drop the terms and effects that are its own. To "
        "predict new rows of known ones, pass by= a column that cuts across them."
    )
