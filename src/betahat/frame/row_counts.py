"""How many rows were kept and dropped, with their ranges and their levels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from betahat.columns.bound_formula import WHERE, BoundFormula
from betahat.core.arrays import Floats
from betahat.core.block import RowMask
from betahat.frame.chunk import Chunk


def reasons_for_dropping(bound: BoundFormula, mask: RowMask) -> Counter[str]:
    dropped: Counter[str] = Counter()
    *gaps, weightless = mask.dropped.tolist()
    for name, count in zip((*bound.numbers, *bound.labels), gaps, strict=False):
        if count:
            dropped["where" if name == WHERE else f"missing {name}"] += count
    if weightless:
        dropped["zero weight" if bound.counts is None else "zero weight or count"] = weightless
    return dropped


def with_totals(dropped: Mapping[str, int], totals: int) -> dict[str, int]:
    """A source serves a total as an empty row, which was counted under the first column that it lacks."""
    counts = Counter(dropped)
    if first := next((reason for reason in dropped if 0 < totals <= dropped[reason]), None):
        counts.update({first: -totals, "total": totals})
    return dict(+counts)


@dataclass(frozen=True)
class RowCounts:
    rows: int  # kept
    nobs: int  # kept, each as many times as its count
    dropped: Mapping[str, int]  # by the first reason that applies
    log_weight: float  # the sum over observations, for the likelihood
    ranges: Floats  # the lowest and highest value of each of the formula's number columns
    levels: Mapping[str, frozenset[str]]  # of each factor, by its label

    @property
    def read(self) -> int:
        """The rows of the data, kept or dropped."""
        return self.rows + sum(self.dropped.values())

    @classmethod
    def of(cls, chunk: Chunk) -> RowCounts:
        """For a chunk whose Gram matrix has just been formed."""
        bound, mask = chunk.bound, chunk.mask
        rows = nobs = chunk.size - sum(mask.dropped.tolist())
        if rows == chunk.batch.size:  # dropped rows have no part in the ranges
            for name, ends in zip(bound.numbers, mask.ranges.tolist(), strict=False):
                chunk.batch.learn_extremes(name, *ends)
        log_weight = mask.log_weight
        if chunk.counts is not None:
            chunk.check_weights()
            counts = chunk.counts[mask.keep]
            nobs, log_weight = int(counts.sum()), 0.0
            if chunk.precision is not None:
                log_weight = float((counts * np.log(chunk.precision[mask.keep])).sum())
        levels = {factor.label: frozenset(chunk.present(factor)) for factor in bound.factors}
        return cls(
            rows,
            nobs,
            dict(reasons_for_dropping(bound, mask)) if rows < chunk.size else {},
            log_weight,
            mask.ranges[: len(bound.numbers)],
            levels,
        )

    def merge(self, other: RowCounts) -> RowCounts:
        lowest = np.minimum(self.ranges[:, 0], other.ranges[:, 0])
        return RowCounts(
            self.rows + other.rows,
            self.nobs + other.nobs,
            dict(Counter(self.dropped) + Counter(other.dropped)),
            self.log_weight + other.log_weight,
            np.column_stack([lowest, np.maximum(self.ranges[:, 1], other.ranges[:, 1])]),
            {factor: levels | other.levels[factor] for factor, levels in self.levels.items()},
        )
