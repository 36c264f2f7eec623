"""The first pass of the checks: sums over all the rows, and a bounded number of rows to look at closely."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Flags, Floats, Indices
from betahat.core.doubled import square_root
from betahat.diagnostics.finding import CHECKING
from betahat.diagnostics.predictors import Regressor
from betahat.frame.chunk import Chunk
from betahat.model.model import Model

_SAMPLE_ROWS = 2**16  # enough to see any change in spread or shape that matters
_SAMPLE_VALUES = 2**22
_FARTHEST = 200  # rows of high leverage, among which a group may hide
_NAMED = 20  # rows with a large residual, and as many with a large Cook's distance


class Rows(NamedTuple):
    """Some kept rows, along the last axis of each array."""

    position: Indices  # in the source
    e: Floats  # the residual, weighted, over sigma
    leverage: Floats
    root_precision: Floats
    counts: Floats
    fitted: Floats
    response: Floats
    values: Floats  # of each predictor, and then the level of each fixed effect

    @classmethod
    def joined(cls, parts: Sequence[Rows]) -> Rows:
        return cls(*(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))

    def take(self, rows: Indices) -> Rows:
        return Rows._make(array[..., rows] for array in self)

    @property
    def standardised(self) -> Floats:
        return _standardised(self.e, self.leverage)

    def cooks_d(self, k: int) -> Floats:
        return _cooks_times_k(self.standardised, self.leverage) / k

    @property
    def df(self) -> Floats:
        """Each row's share of the residual degrees of freedom."""
        return self.counts * (1 - self.leverage)


class ExtremeRows(NamedTuple):
    """The rows with the highest leverage, residual or Cook's distance."""

    rows: Rows
    q: Floats  # weighted
    places: list[str]

    def merge(self, other: ExtremeRows) -> ExtremeRows:
        rows, places = Rows.joined([self.rows, other.rows]), self.places + other.places
        top = _extreme(rows.standardised, rows.leverage)
        return ExtremeRows(rows.take(top), np.hstack([self.q, other.q])[:, top], [places[j] for j in top])

    @property
    def farthest(self) -> Indices:
        """By leverage alone, so chosen without a look at the response."""
        return np.argsort(-self.rows.leverage.round(12), kind="stable")[:_FARTHEST]


class ResidualSums(NamedTuple):
    """Over the observations, of `Rows.e`."""

    powers: Floats  # 0 to 4
    beyond: Floats  # how many exceed 1.96 in size, and how many are outliers
    steps: float  # squared differences between neighbours
    turns: Floats  # how often the response rises from one row to the next, and how often it falls

    @classmethod
    def of(cls, e: Floats, outlier: Flags, y: Floats, counts: Floats | None) -> ResidualSums:
        n, square, step = np.broadcast_to(1.0, len(e)) if counts is None else counts, e * e, np.diff(e)
        first, second = (e, square) if counts is None else (n * e, n * square)
        return cls(
            np.array([n.sum(), first.sum(), dot(first, e), dot(first, square), dot(second, square)]),
            np.array([n[square > 1.96**2].sum(), n[outlier].sum()]),
            dot(step, step),
            np.array([np.count_nonzero(y[1:] > y[:-1]), np.count_nonzero(y[1:] < y[:-1])], float),
        )


class Scan(NamedTuple):
    sums: ResidualSums
    before: Mapping[int, float]  # by the first row of each chunk, the residual before it
    sample: Rows  # all the rows, unless they are many
    extremes: ExtremeRows


def sigma_hat(model: Model) -> float:
    """From the residuals, even where sigma is known."""
    return square_root(model.rss, model.df_resid)


def scaled_residual(model: Model, chunk: Chunk) -> Floats:
    """As `Rows.e`."""
    return chunk.residual * (chunk.root_precision / sigma_hat(model))


def _cooks_times_k(r: Floats, h: Floats) -> Floats:
    return r * r * h / np.maximum(1 - h, 1e-300)


def _standardised(e: Floats, leverage: Floats) -> Floats:
    rest = 1 - leverage
    rest[~(rest > 0)] = np.inf
    return np.divide(e, np.sqrt(rest, out=rest), out=rest)


def _largest(values: Floats, count: int) -> Indices:
    """Of equal ones, the first."""
    if len(values) <= count:
        return np.arange(len(values))
    floor = np.partition(values[:: max(len(values) // (20 * count), 1)], -count)[-count]
    near = np.flatnonzero(values >= floor)
    own = values[near]
    least = np.partition(own, -count)[-count]
    return np.concatenate([near[own > least], near[own == least]])[:count]


def _extreme(r: Floats, h: Floats) -> Indices:
    far, outlying = _largest(h.round(12), _FARTHEST), _largest(r * r, _NAMED)
    return np.unique(np.concatenate([far, outlying, _largest(_cooks_times_k(r, h), _NAMED)]))


def _sampled(start: int, size: int, step: int) -> Indices:
    """One row from each stretch of `step`, at a place that follows no pattern in the data."""
    stretch = np.arange(start // step, (start + size) // step + 1)
    offset = (stretch.astype(np.uint64) ** 2 * np.uint64(0x9E3779B97F4A7C15) >> 33) % step
    rows = stretch * step + offset.astype(np.int64) - start
    return np.asarray(rows[(rows >= 0) & (rows < size)])


def scan(model: Model, predictors: Sequence[Regressor], outlying: float) -> Scan:
    """A standardised residual beyond `outlying` is counted as an outlier."""
    stride = -(-model.row_counts.rows // min(_SAMPLE_ROWS, _SAMPLE_VALUES // (len(predictors) + 8)))
    frame = model.need_rows(CHECKING).local(CHECKING)

    def run() -> Scan:
        parts = frame.stream(partial(_scan, model, predictors, outlying, stride))
        total, last, before, samples = None, None, {}, []
        for start, ends, part in parts:
            before[start] = 0.0 if last is None else float(last[0])
            if part is None:
                continue
            samples.append(part.sample)
            if total is None or last is None:
                total = part
            else:
                step, rise = ends[:, 0] - last
                seam = ResidualSums(np.zeros(5), np.zeros(2), step**2, np.array([rise > 0, rise < 0], float))
                total = total._replace(
                    sums=ResidualSums._make(map(sum, zip(total.sums, part.sums, seam, strict=True))),
                    extremes=total.extremes.merge(part.extremes),
                )
            last = ends[:, 1]
        assert total is not None
        return total._replace(before=before, sample=Rows.joined(samples))

    return frame.retried(run)


def _scan(
    model: Model, predictors: Sequence[Regressor], outlying: float, stride: int, chunk: Chunk
) -> tuple[int, Floats, Scan | None]:
    """With the residual and response of its first and last rows."""
    leverage, ones = chunk.leverage, np.broadcast_to(1.0, chunk.size)
    root = np.broadcast_to(chunk.root_precision, chunk.size)
    counts = ones if chunk.counts is None else chunk.counts
    scaled = scaled_residual(model, chunk)
    response = chunk.values.numbers(chunk.bound.formula.responses[0].expression)
    if not chunk.keep.any():
        return chunk.start, np.empty(0), None
    kept = slice(None) if chunk.keep.all() else np.flatnonzero(chunk.keep)
    e, h, y = scaled[kept], leverage[kept], response[kept]
    r = _standardised(e, h)
    sums = ResidualSums.of(e, np.abs(r) > outlying, y, None if chunk.counts is None else counts[kept])
    columns = [own.values(chunk) for own in predictors]
    columns += [chunk.grouped(effect.grouping).codes for effect in model.effects.effects]  # type: ignore[misc]

    def rows_at(rows: Indices) -> Rows:
        values = np.array([column[rows] for column in columns], float).reshape(len(columns), len(rows))
        own = response[rows]
        fitted = own - chunk.residual[rows]
        return Rows(
            chunk.start + rows, scaled[rows], leverage[rows], root[rows], counts[rows], fitted, own, values
        )

    sample, top = _sampled(chunk.start, chunk.size, stride), _extreme(r, h)
    top = top if isinstance(kept, slice) else kept[top]
    extremes = ExtremeRows(
        rows_at(top), chunk.take(top).q * root[top], list(map(chunk.batch.place, top.tolist()))
    )
    found = Scan(sums, {}, rows_at(sample[chunk.keep[sample]]), extremes)
    return chunk.start, np.array([e[[0, -1]], y[[0, -1]]]), found


def dot(a: Floats, b: Floats) -> float:
    """On this thread, which BLAS would not keep to."""
    return float(np.einsum("i,i->", a, b))
