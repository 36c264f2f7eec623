"""Predictions for new rows, block by block."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.arguments import checked_level
from betahat.caching import cached_property
from betahat.columns.levels import level_names
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Floats
from betahat.core.doubled import square_root
from betahat.covariance.covariance import Covariance
from betahat.covariance.with_constant import with_constant
from betahat.errors import DataError, RequestError, suggest
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms
from betahat.frame.model_frame import ModelFrame
from betahat.frame.scores import Result
from betahat.inference.distributions import t_critical
from betahat.model.model import Model
from betahat.prediction.effect_errors import EffectErrors
from betahat.prediction.joint_range import JointRange
from betahat.prediction.response_scale import ResponseScale, ends, is_transformed
from betahat.sources import Labels, Source

Interval: TypeAlias = Literal["confidence", "prediction"] | None
Columns: TypeAlias = dict[str, NDArray[Any]]


class Predicted(NamedTuple):
    columns: Columns
    undetermined: int  # complete rows that the fit cannot predict
    unbounded: int  # those that it can, but without the interval that was asked for
    ids: dict[str, Labels]


@dataclass(frozen=True)
class Predictor:
    model: Model
    covariance: Covariance
    interval: Interval
    level: float
    scale: ResponseScale | None = None

    def __post_init__(self) -> None:
        checked_level(self.level)
        if self.interval not in (None, "confidence", "prediction"):
            raise RequestError(f'interval must be "confidence", "prediction" or None, not {self.interval!r}.')
        if self.interval and self.model.effects:
            self._with_effects.check()

    def empty(self) -> Columns:
        columns = {"fitted": np.empty(0), "se": np.empty(0), "extrapolated": np.empty(0, bool)}
        return columns | dict.fromkeys(("low", "high") if self.interval else (), np.empty(0))

    def predict(
        self, source: Source, ids: Sequence[str], take: Callable[[Iterator[Predicted]], Result]
    ) -> Result:
        """`ids` are columns to hand on as they are. `take` may be called again, with all the chunks anew."""
        model, bound = self.model, self.model.design.bound
        bound.predictors.prepare(source, model.column_levels)
        bound.watching(source, ids, ())  # refuses an unknown name
        if self.interval and model.effects:
            self._with_effects.check(source.size or 0)
        for name in set(ids) - set(bound.predictors.labels):
            source.read_as_text(name, verbatim=True)
        weights = bound.weights if self.interval == "prediction" and bound.weights in source.names else None
        if weights is not None and source.field(weights).kind == "text":
            raise DataError(f"The weights must be numbers, but column {weights!r} holds text.")
        frame = ModelFrame.of(source, RawColumns(bound.predictors), stamped=False)
        frame = frame.reading(() if weights is None else [weights], ids).deriving(projection=model.projection)

        def work(chunk: Chunk) -> Predicted:
            columns = self.at(chunk, weights)
            lost = int((np.isnan(columns["fitted"]) & chunk.keep).sum())
            unbounded = (
                int((np.isnan(columns["se"]) & ~np.isnan(columns["fitted"])).sum()) if self.interval else 0
            )
            return Predicted(columns, lost, unbounded, {name: chunk.labels(name) for name in ids})

        return frame.retried(lambda: take(frame.stream(work)))

    def at(self, chunk: Chunk, weights: str | None) -> Columns:
        """`weights` is the column that has the new rows' own, if they have any."""
        distance = np.sqrt(chunk.block.value_and_squares(self._q.on(chunk.block))[1])
        fitted, keep = chunk.fitted, chunk.keep
        if keep.any() and not (np.isfinite(chunk.mask.ranges).all() and np.isfinite(fitted[keep]).all()):
            chunk.refuse()
        self._refuse_unseen(chunk)
        if effects := self.model.effects:
            fitted += effects.at(chunk, self.model.projection, found := effects.find(chunk))
            # An error that includes the effects' is costly, so it is worked out only for an interval.
            se, df = self._with_effects.spread(chunk, found, np.isfinite(fitted) & bool(self.interval))
        else:
            fitted += self.model.beyond_columns(chunk, distance)
            se, df = self._spread(chunk, distance)
        se[np.isnan(fitted)] = np.nan
        of_mean = se if self.scale is None else np.hypot(se, self._smearing_error)
        columns = {"fitted": fitted, "se": of_mean, "extrapolated": self._outside(chunk)}
        if self.interval:
            spread = of_mean if self.interval == "confidence" else np.hypot(se, self._noise(chunk, weights))
            half = t_critical(self.level, df) * spread
            columns |= {"low": fitted - half, "high": fitted + half}
        return columns if self.scale is None else columns | self._undone(self.scale, columns)

    def _undone(self, scale: ResponseScale, columns: Columns) -> Columns:
        """Limits for a new response are quantiles, which need no smearing."""
        fitted = columns["fitted"]
        undone = {"fitted": scale.mean(fitted), "se": np.abs(scale.slope(fitted)) * columns["se"]}
        if self.interval:
            undo = scale.mean if self.interval == "confidence" else scale.value
            undone["low"], undone["high"] = ends(undo(columns["low"]), undo(columns["high"]))
        return undone

    @property
    def why_unbounded(self) -> str:
        """For the predictions so far that have no standard error."""
        if self.model.effects and self._with_effects.reasons:
            return ", or ".join(sorted(self._with_effects.reasons))
        covariance = self.covariance
        if covariance.meat is None:
            return "there are no residual degrees of freedom"
        return (
            covariance.blind_reason
            if covariance.blind is not None and len(covariance.blind)
            else covariance.flat_reason
        )

    @property
    def scale_name(self) -> str | None:
        """What the predictions are of, where the formula transforms the response and so leaves a doubt."""
        if not is_transformed(self.model):
            return None
        return self.model.design.response if self.scale is None else self.scale.name

    @cached_property
    def _smearing_error(self) -> float:
        if self.scale is None:
            return 0.0
        covariance = self.covariance
        if self.interval and self.model.absorbs_constant and self.scale.excess:
            widened = with_constant(self.model, covariance)
            covariance = covariance if isinstance(widened, str) else widened
        return self.scale.own_error(self.model, covariance)

    @cached_property
    def _joint_range(self) -> JointRange | None:
        return JointRange.of(self.model)

    @cached_property
    def _q(self) -> LinearForms:
        q = self.model.projection.q
        return replace(q, matrix=np.pad(q.matrix, ((0, 0), (0, 0), (1, 0))))

    @cached_property
    def _with_effects(self) -> EffectErrors:
        return EffectErrors(self.model, self.covariance, self._q)

    def _spread(self, chunk: Chunk, distance: Floats) -> tuple[Floats, Floats | float]:
        covariance = self.covariance
        if covariance.meat is None or np.isnan(distance).all():
            return covariance.scale * distance, covariance.df
        se, df = np.empty(len(distance)), np.empty(len(distance))
        for span, part in chunk.runs(self.model.solution.rank):
            loadings = np.nan_to_num(part.evaluate(self._q)[1:])
            se[span] = covariance.se(loadings)
            if self.interval:
                df[span] = covariance.dfs(loadings, se[span])
        return se, covariance.df if covariance.small_sample is None else df

    def _noise(self, chunk: Chunk, weights: str | None) -> Floats | float:
        """The standard deviation of a new response: of the fit's mean weight, unless the rows have one."""
        model = self.model
        if model.design.bound.weights is None:
            return model.sigma
        if weights is None:
            return model.sigma / square_root(model.gram.product(0, 0), model.nobs)
        values = chunk.finite(Column(weights))
        if (row := chunk.first(values < 0)) is not None:
            raise DataError(
                f"Column {weights!r} has the negative weight {values[row]:g} in {chunk.batch.place(row)}."
            )
        with np.errstate(divide="ignore", invalid="ignore"):
            return model.sigma / np.sqrt(values)

    def _outside(self, chunk: Chunk) -> NDArray[Any]:
        """Rows with a number beyond the range that its column had in the fit, or far from its cloud.

        Moments give no ranges: None.
        """
        if (self.model.row_counts.ranges[:, 0] > self.model.row_counts.ranges[:, 1]).any():
            return np.full(chunk.size, None)
        seen = dict(zip(self.model.design.bound.numbers, self.model.row_counts.ranges.tolist(), strict=True))
        joint = self._joint_range
        outside = np.zeros(chunk.size, bool) if joint is None else joint.outside(chunk)
        for name, (lowest, highest) in zip(
            chunk.bound.numbers, chunk.block.mask().ranges.tolist(), strict=False
        ):
            low, high = seen[name]
            if lowest < low or highest > high:
                outside |= (chunk.column(name) < low) | (chunk.column(name) > high)
        return outside & chunk.keep

    def _refuse_unseen(self, chunk: Chunk) -> None:
        for factor in chunk.bound.factors:
            known, labels = self.model.row_counts.levels[factor.label], chunk.values.labels(factor.expression)
            names = level_names(labels)
            unseen = np.array([*(name not in known for name in names), False])
            if unseen.any() and (row := chunk.first(unseen[labels.codes])) is not None:
                name = names[labels.codes[row]]
                raise DataError(
                    f"{factor.label} is {name!r} in {chunk.batch.place(row)}, "
                    "a level that the fit has not seen. "
                    + suggest(name, self.model.design.levels[factor.label])
                )
