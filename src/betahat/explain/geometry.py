"""Least squares as a projection: the right triangle, the hat matrix and Frisch-Waugh-Lovell."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from betahat.core.arrays import Doubled, Floats
from betahat.core.block import Block
from betahat.core.doubled import Sparse, doubled, rounded, square_root, transposed
from betahat.errors import LimitError, RequestError
from betahat.explain.products import Products
from betahat.explain.target import Target
from betahat.frame.chunk import Chunk
from betahat.frame.cloud import Cloud, Points, clouds
from betahat.model.model import Model

MOST_HAT_ROWS = 10_000  # 800 MB


@dataclass(frozen=True, repr=False)
class Triangle:
    tss: float
    ess: float
    rss: float
    r2: float
    angle: float
    orthogonality: float


def squares(model: Model) -> tuple[Fraction, Fraction, Fraction]:
    """TSS, ESS and RSS. With fixed effects, the response is what they leave of it."""
    return model.within_tss, model.ess, model.rss


def triangle(model: Model) -> Triangle:
    tss, ess, rss = squares(model)
    return Triangle(
        tss=rounded(tss),
        ess=rounded(ess),
        rss=rounded(rss),
        r2=rounded(ess / tss) if tss else math.nan,
        angle=math.atan2(square_root(rss), square_root(ess)),
        orthogonality=_largest_cosine(model),
    )


def _largest_cosine(model: Model) -> float:
    """What is left of the normal equations X'W(y - X beta) = 0."""
    if model.exact:
        return 0.0
    solution = model.solution
    products = Products(model).with_combination(model.projection.residual.matrix[:, :, 0], centred=False)
    lengths = {j: Fraction(solution.norms[j]) for j in np.flatnonzero(solution.kept)}
    return square_root(max(((products[j] / x) ** 2 for j, x in lengths.items()), default=0) / model.rss)


def _combined(model: Model, along: Floats) -> Doubled:
    """Vectors in Q's coordinates, as combinations of the columns."""
    return transposed(Sparse.of(doubled(along.T)).times(model.solution.root))


def residualised(target: Target) -> Floats:
    return target.model.by_row("partial", _residualising(target))


def _residualising(target: Target) -> Callable[[Chunk], Floats]:
    """The column and the response, each less its regression on the other columns.

    A term of several columns is represented by its part of the fitted values, so that the slope is one.
    """
    model = target.model
    model.need_rows("partial")
    if not target.kept:
        raise RequestError(
            f"Nothing is left of {target.name} once the other columns are taken out: it is aliased. "
            "Drop the columns that it depends on."
        )
    basis, z = target.added
    x = basis @ z if target.whole else basis[:, 0] / model.solution.unit_se[target.kept[0]]
    matrix = np.pad(_combined(model, np.column_stack([x, basis @ z])), ((0, 0), (0, 1), (0, 0)))
    matrix = np.concatenate([matrix, model.projection.residual.matrix], axis=2)
    forms = model.projection.forms(matrix)

    def work(chunk: Chunk) -> Floats:
        x, explained, residual = chunk.evaluate(forms)
        return np.array([x, explained if model.exact else explained + residual])

    return work


def residualised_cloud(target: Target) -> Cloud:
    what = "The added-variable plot"
    frame, left = target.model.need_rows(what).local(what), _residualising(target)

    def work(chunk: Chunk) -> list[Points]:
        x, y = left(chunk)
        return [Points.of(x, y, chunk.weights)]

    return clouds(frame, target.model.row_counts.rows, work)[0]


def _need_columns(model: Model, what: str) -> None:
    model.need_rows(what)
    if model.effects:
        raise RequestError(
            f"{what} needs every column of the model, and absorbed fixed effects have none. "
            f"{model.effects.as_terms()}"
        )


def hat_matrix(model: Model) -> Floats:
    """X inv(X'WX) X'W on the rows used."""
    _need_columns(model, "hat_matrix")
    if model.row_counts.rows > MOST_HAT_ROWS:
        raise LimitError(
            f"The fit has {model.row_counts.rows:,} rows, and the limit of hat_matrix is {MOST_HAT_ROWS:,}. "
            "project(v) multiplies by it, and augment() has its diagonal, at any size."
        )

    def work(chunk: Chunk) -> Floats:
        used = chunk.take(np.flatnonzero(chunk.keep))
        q = used.q if used.size else np.empty((model.solution.rank, 0))
        return np.array([q, q if used.weights is None else q * used.weights])

    q, weighted = np.concatenate(model.need_rows("hat_matrix").local("hat_matrix").collect(work), axis=-1)
    return np.asarray(q.T @ weighted)


def project(model: Model, values: Floats) -> Floats:
    """The hat matrix times a vector with an entry for each input row, or for each row used."""
    _need_columns(model, "project")
    size, used = model.row_counts.read, model.row_counts.rows
    if values.shape not in ((size,), (used,)):
        either = f"{size:,} rows" + (f", or of the {used:,} that were used" if used < size else "")
        raise RequestError(f"project needs one number for each of the {either}, not shape {values.shape}.")
    if len(values) == size:
        return _projected(model, values)
    keep = np.concatenate(model.need_rows("project").collect(lambda chunk: chunk.keep))
    full = np.zeros(size)
    full[keep] = values
    return _projected(model, full)[keep]


def _projected(model: Model, values: Floats) -> Floats:
    def along(chunk: Chunk) -> Floats:
        own = chunk.own(values)
        if (row := chunk.first(~np.isfinite(own))) is not None:
            raise RequestError(
                f"The vector is {own[row]} in {chunk.batch.place(row)}, which the fit uses. "
                "Give a number for every such row."
            )
        own = np.where(chunk.keep, own, 0)
        own = own if chunk.weights is None else own * np.where(chunk.keep, chunk.weights, 0)
        spans = Block.spans(chunk.size, model.solution.rank)
        return np.asarray(sum(np.nan_to_num(chunk.take(span).q) @ own[span] for span in spans))

    forms = model.projection.forms(
        _combined(model, model.need_rows("project").local("project").sum(along)[:, None])
    )
    return model.by_row("project", lambda chunk: chunk.evaluate(forms)[0])
