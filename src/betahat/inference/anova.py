"""Analysis of variance of one fit, from its Gram matrix alone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from betahat.columns.design import Design, TermColumns
from betahat.core.arrays import Floats
from betahat.core.doubled import rounded, transposed
from betahat.core.solve import solve
from betahat.covariance.covariance import Covariance
from betahat.errors import RequestError, listing
from betahat.inference.balanced import Balanced, zero_one_margins
from betahat.inference.wald import Orthonormal, Test, undefined, wald
from betahat.model.model import Model


class TermSquares(NamedTuple):
    qty: Floats  # the response along the orthonormal directions that the term adds
    test: Test


def anova(model: Model, covariance: Covariance, kind: int) -> tuple[dict[str, Any], list[str]]:
    """The table's columns, and a note for each test that does not exist.

    Sums of squares are always those of least squares. Under a robust covariance, f and p are the
    Wald tests of the same hypotheses.
    """
    if isinstance(kind, bool) or kind not in (1, 2, 3):
        raise RequestError(f"The type of an ANOVA is 1, 2 or 3, not {kind!r}.")
    lines = list({1: _sequential, 2: _marginal, 3: _partial}[kind](model, covariance))
    labels = [term.label for term in model.design.terms]
    df = np.array([*(len(line.qty) for line in lines), model.df_resid])
    with np.errstate(over="ignore"):
        ss = np.array([*(line.qty @ line.qty for line in lines), rounded(model.rss)])
    table = {
        "term": [*labels, "Residuals"],
        "df": df,
        "ss": ss,
        "ms": ss / np.where(df > 0, df, np.nan),
        "f": np.array([*(line.test.statistic for line in lines), math.nan]),
        "p": np.array([*(line.test.p for line in lines), math.nan]),
    }
    return table, [
        f"{name}: {line.test.note}" for name, line in zip(labels, lines, strict=True) if line.test.note
    ]


def _tested(covariance: Covariance, basis: Floats, qty: Floats) -> TermSquares:
    if not len(qty):
        return TermSquares(qty, undefined(covariance, 0, "", "the other terms already span this one"))
    return TermSquares(qty, wald(covariance, basis, qty))


def _sequential(model: Model, covariance: Covariance) -> Iterator[TermSquares]:
    """Each term after those before it."""
    solution = model.solution
    before, identity = np.append(0, np.cumsum(solution.kept)), np.eye(solution.rank)
    for term in model.design.terms:
        span = slice(before[term.columns.start], before[term.columns.stop])
        yield _tested(covariance, identity[:, span], solution.qty[span])


def _relatives(design: Design, term: TermColumns) -> list[int]:
    """The columns of the interactions that contain a term."""
    own = set(term.variables)
    higher = (
        other for other in design.terms if len(other.variables) > len(own) and own <= set(other.variables)
    )
    return [column for other in higher for column in other.columns]


def _marginal(model: Model, covariance: Covariance) -> Iterator[TermSquares]:
    """Each term after all those that do not contain it."""
    if not model.solution.kept.all() and covariance.meat is not None:
        raise _aliased(model, "A type 2 ANOVA with a robust covariance")
    for term in model.design.terms:
        relatives = _relatives(model.design, term)
        if model.solution.kept.all():
            yield _dropping(model, covariance, term, relatives)
            continue
        others = np.setdiff1d(np.arange(model.design.width), [*relatives, *term.columns])
        solution = model.restricted([*others, *term.columns])
        qty = solution.qty[solution.kept[: len(others)].sum() :]
        yield _tested(covariance, np.eye(len(qty)), qty)


def _dropping(model: Model, covariance: Covariance, term: TermColumns, relatives: list[int]) -> TermSquares:
    """What is lost with a term once its relatives have gone. For a robust covariance, as R's car does it."""
    if not term.columns:
        return _tested(covariance, *_along(model, []))
    (basis, z), gone = _along(model, [*relatives, *term.columns]), len(relatives)
    if covariance.meat is None or not gone:
        return _tested(covariance, basis[:, gone:], z[gone:])
    inner = basis.T @ covariance.meat @ basis
    free = np.linalg.qr(inner[:, :gone], mode="complete")[0][:, gone:]  # uncorrelated with the relatives
    return TermSquares(z[gone:], wald(covariance, basis @ free, z @ free))


def _along(model: Model, columns: list[int]) -> tuple[Floats, Floats]:
    """An orthonormal basis for these coefficients' loadings, in their order, and the estimates along it."""
    if not columns:
        return np.empty((model.solution.rank, 0)), np.empty(0)
    span = Orthonormal.of(model.solution.root[:, :, columns])
    return span.basis, span.along(model.solution.beta[:, columns])


def _partial(model: Model, covariance: Covariance) -> Iterator[TermSquares]:
    """Each term after all the others, with factors and 0/1 numbers coded to sum to zero."""
    if not model.solution.kept.all():
        raise _aliased(model, "A type 3 ANOVA")
    recoded, turn = model, None
    halved = list(zero_one_margins(model))
    contrasted = [
        term
        for term in model.design.terms
        if any(s.omitted is not None and not s.reduced for s in term.sides)
    ]
    # A reference level shows in the terms below an interaction, and in a factor that stands in for the
    # intercept.
    if halved or any(
        len(term.variables) > 1 or (model.columns_span_constant and not model.design.intercept)
        for term in contrasted
    ):
        if model.effects:
            raise RequestError(
                "A type 3 ANOVA cannot recode factors or 0/1 columns once fixed effects are absorbed. "
                "Use type 2."
            )
        design = Balanced(model.design, halved)
        recoded = replace(model, design=design, solution=solve(model.gram, design.problem(model.gram.keys)))
        if covariance.meat is not None:  # from the recoded model's Q to this one's
            half = recoded.projection.q.within(model.gram).times(model.gram.matrix)
            turn = model.projection.q.within(model.gram).times(transposed(half))[0]
    for term in recoded.design.terms:
        basis, z = _along(recoded, list(term.columns))
        yield _tested(covariance, basis if turn is None else turn @ basis, z)


def _aliased(model: Model, what: str) -> RequestError:
    names = [name for name, kept in zip(model.names, model.solution.kept, strict=True) if not kept]
    return RequestError(
        f"{what} is not defined with aliased columns ({listing(names)}), as when a cell has no rows. "
        "Use type 1, use type 2 with classical errors, or drop the terms that cause it."
    )
