"""Compares fits of growing size, after checking on the rows that each lies within the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial, reduce
from itertools import pairwise
from typing import Any

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.block import Block
from betahat.core.doubled import rounded, square_root
from betahat.core.gram import Gram
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError
from betahat.frame.chunk import Chunk
from betahat.frame.deriving import for_another
from betahat.inference.wald import undefined, wald
from betahat.model.model import Model
from betahat.model.observations import Observations

_SAME = 1e-9  # squared lengths that differ by less are equal


def compare(fits: Sequence[tuple[Model, Covariance]]) -> tuple[dict[str, Any], list[str]]:
    """Classical tests all use the largest model's sigma, as R does.

    A robust one uses the larger of its pair.
    """
    if len(fits) < 2:
        raise RequestError(
            "bh.anova compares two or more fits, the smallest first. For one fit, use fit.anova()."
        )
    if len({(covariance.kind, model.known_sigma) for model, covariance in fits}) > 1:
        raise RequestError(
            "The fits have different kinds of covariance. Give them the same one, with with_vcov."
        )
    rows: list[tuple[float, ...]] = [(math.nan,) * 4]
    notes = []
    for place, ((small, _), (big, covariance)) in enumerate(pairwise(fits), start=1):
        basis, z = _added(small, big, f"Fits {place} and {place + 1}")
        if not len(basis) and len(z) and covariance.meat is not None:
            raise RequestError(
                f"Fits {place} and {place + 1} differ in their fixed effects, which have no "
                f'{covariance.kind.name} covariance. Compare them with_vcov("classical"), or give both the '
                "same effects."
            )
        used = fits[-1][1] if covariance.meat is None else covariance
        test = wald(used, basis, z) if len(z) else undefined(used, 0, "", "the two models are the same")
        rows.append((len(z), rounded(small.rss - big.rss) if len(z) else 0.0, test.statistic, test.p))
        if test.note:
            notes.append(f"Fits {place} and {place + 1}: {test.note}")
    table: dict[str, Any] = {
        "df_resid": [model.df_resid for model, _ in fits],
        "rss": [rounded(model.rss) for model, _ in fits],
    }
    return table | dict(zip(("df", "ss", "f", "p"), np.array(rows).T, strict=True)), notes


def _added(small: Model, big: Model, pair: str) -> tuple[Floats, Floats]:
    """The directions that the big model adds, in its own Q, and the small one's residual along them."""
    rows, bound = big.need_rows("bh.anova"), small.design.bound
    if small.design.response != big.design.response:
        raise RequestError(
            f"{pair} have different responses: {small.design.response} and {big.design.response}."
        )
    different = RequestError(
        f"{pair} used different rows or weights ({small.nobs:,} and {big.nobs:,} rows). "
        "Fit both to the same data, after dropping the rows that either model lacks."
    )
    if small.nobs != big.nobs:
        raise different
    not_nested = RequestError(
        f"{pair} are not nested: the first must be a special case of the second. Compare their AIC."
    )
    if small.effects or big.effects:
        return _added_with_effects(small, big, different, not_nested)
    rows = replace(rows, source=for_another(bound, rows.source))
    if not set(bound.fields) <= set(rows.source.names):
        raise not_nested
    work = partial(_together, small.without_rows(""))
    try:
        gram = rows.reading(tuple(bound.numbers), tuple(bound.labels)).fold(work, Gram.merge)
    except _OtherRowsError:
        raise different from None
    matrix, size, unit = gram.about_zero(), small.solution.rank + 1, square_root(small.solution.rss) or 1.0
    inner, cross = matrix[:size, :size], matrix[size + 1 :, :size]
    fitted_here = small.exact or abs(inner[0, 0] / unit / unit - 1) < _SAME
    if not fitted_here or not np.allclose(inner[1:, 1:], np.eye(size - 1), rtol=0, atol=_SAME):
        raise different
    left = (inner[0, 0] - cross[:, 0] @ cross[:, 0] - rounded(big.solution.rss)) / unit / unit
    if (np.abs((cross[:, 1:] ** 2).sum(axis=0) - 1) > _SAME).any() or (not small.exact and abs(left) > _SAME):
        raise not_nested
    basis = np.linalg.qr(cross[:, 1:], mode="complete")[0][:, size - 1 :]
    return basis, cross[:, 0] @ basis


def _added_with_effects(
    small: Model, big: Model, different: Exception, not_nested: Exception
) -> tuple[Floats, Floats]:
    """Where the effects differ too, Q does not hold all the directions: none is given, and only the
    length counts.
    """
    few, many = (
        Observations.of(own, own.need_rows("bh.anova"), "bh.anova", repeated=False) for own in (small, big)
    )
    if not (np.array_equal(few.places, many.places) and np.array_equal(few.root, many.root)):
        raise different
    draw = np.random.default_rng(0).standard_normal((1, len(few.places)))
    effects = draw - few.less_effects(draw)
    left = many.less_effects(np.vstack([effects, draw @ few.q.T @ few.q, few.residuals]))
    same_effects = small.effects.rank == big.effects.rank and left[0] @ left[0] < _SAME
    left -= left @ many.q.T @ many.q
    if small.exact:
        left[2] = not big.exact
    else:
        left[2] -= 0 if big.exact else many.residuals * (big.sigma / small.sigma)
        left[2] /= math.sqrt(big.nobs)
    if (np.einsum("ij,ij->i", left, left) > _SAME).any():
        raise not_nested
    if not same_effects:
        df = small.df_resid - big.df_resid
        return np.empty((0, df)), np.full(df, square_root(max(small.rss - big.rss, Fraction(0)), max(df, 1)))
    basis = np.linalg.qr(many.q @ few.q.T, mode="complete")[0][:, small.solution.rank :]
    return basis, many.q @ few.residuals * (0 if small.exact else small.sigma) @ basis


class _OtherRowsError(RequestError):
    pass


def _together(small: Model, chunk: Chunk) -> Gram:
    """The Gram matrix of both models' residuals and Q."""
    other = Chunk(small.design.raw_columns, chunk.batch)
    if not np.array_equal(other.keep, chunk.keep):
        raise _OtherRowsError
    width, grams = small.solution.rank + chunk.projection.solution.rank + 2, []
    for first, second in zip(other.parts(width), chunk.parts(width), strict=True):
        columns = [
            *first.evaluate(small.projection.residual_and_q),
            *second.evaluate(chunk.projection.residual_and_q),
        ]
        grams.append(other.gram_of(Block.of(columns, second.weights)))
    return reduce(Gram.merge, grams)
