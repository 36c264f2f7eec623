"""CR1: scores summed by cluster, one-way or multi-way (Cameron, Gelbach and Miller, 2011)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations

import numpy as np

from betahat.core.arrays import Codes, Flags
from betahat.engine.passes import Rows
from betahat.errors import DataError, listing
from betahat.formula.tree import Column
from betahat.inference.covariance import Covariance
from betahat.inference.forms import Forms
from betahat.inference.model import Model
from betahat.inference.options import Cluster
from betahat.matrix.groups import Grouped, Keys
from betahat.matrix.piece import Piece
from betahat.sources import Labels


class GapError(DataError):
    """A cluster or time is missing in a row of the fit, so the fit must be made again without that row."""


def clustered(model: Model, rows: Rows, cluster: Cluster) -> Covariance:
    """Add the meats of each column, subtract those of each pair's intersection, and so on."""
    columns = cluster.columns
    ways = [way for size in range(len(columns)) for way in combinations(columns, size + 1)]
    found = rows.fold(partial(_scores, model.q_forms(residual=True), ways), _merge)
    meat, counts = np.zeros((model.solution.rank,) * 2), []
    for way, grouped in zip(ways, found, strict=True):
        scores = grouped.whole()[1] / model.sigma
        counts.append(count := enough_clusters(way[0], len(scores)))
        meat += (-1) ** (len(way) + 1) * count / (count - 1) * (scores.T @ scores)
    k = model.solution.rank + model.absorbed_outside(rows, columns)
    counts = counts[: len(columns)]
    reason = few_clusters(columns[0], counts[0])
    if len(columns) > 1:
        reason = (
            f"the covariance clustered by {listing(columns)} is not positive definite: it subtracts their "
            "intersection, which can outweigh the rest when clusters are few. Cluster by one of them"
        )
    meat *= (model.nobs - 1) / (model.nobs - k)
    return Covariance(
        cluster, describe(cluster, counts), model.sigma, min(counts) - 1, meat, flat_reason=reason
    )


def describe(cluster: Cluster, counts: Sequence[int]) -> str:
    ways = listing(
        f"{name} ({count:,} clusters)" for name, count in zip(cluster.columns, counts, strict=True)
    )
    return f"{cluster.kind}, clustered by {ways}"


def few_clusters(column: str, count: int) -> str:
    return (
        f"the {count:,} clusters of {column} carry too little information: "
        f"they leave the covariance a rank of at most {count - 1:,}, "
        "and none where residuals cancel within clusters"
    )


def enough_clusters(column: str, count: int) -> int:
    if count < 2:
        raise DataError(
            f"Column {column!r} has one value in the rows used, and clustering needs two or more."
        )
    return count


def groups_of(piece: Piece, columns: Sequence[str]) -> tuple[Codes, Keys]:
    """Each row's code, and each code's levels."""
    for name in columns:
        complete(piece, piece.labels(name))
    return piece.levels_of([Column(name) for name in columns])


def complete(piece: Piece, labels: Labels) -> Labels:
    if labels.codes.min(initial=0) < 0 and (labels.codes[piece.keep] < 0).any():
        raise GapError
    return labels


def scores_by(forms: Forms, piece: Piece, codes: Codes, keys: Keys) -> Grouped:
    """The sums of w e q over the groups that have a kept row."""
    block = forms.space.block(piece)
    scores = block.scores(forms.on(block), codes, len(keys[0]))
    keep: Flags = block.survey().keep
    if keep.all():
        return Grouped([(keys, scores)])
    used = np.bincount(codes[keep], minlength=len(scores)) > 0
    return Grouped([(tuple(levels[used] for levels in keys), scores[used])])


def _scores(forms: Forms, ways: Sequence[Sequence[str]], piece: Piece) -> list[Grouped]:
    return [scores_by(forms, piece, *groups_of(piece, way)) for way in ways]


def _merge(first: list[Grouped], second: list[Grouped]) -> list[Grouped]:
    return [a.merge(b) for a, b in zip(first, second, strict=True)]
