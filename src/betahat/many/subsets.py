"""The subsets of a formula's terms that fit best, from the one summary of them all."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.coding import fully_coded
from betahat.core import _kernels
from betahat.core.arrays import Floats, Indices
from betahat.core.doubled import lengths, rounded, square_root
from betahat.core.statistics import Statistics
from betahat.errors import DataError, FormulaError, LimitError, RequestError, listing, suggest
from betahat.formula.as_text import text_of
from betahat.formula.tree import Formula
from betahat.frame.meters import meters
from betahat.inference.lookup import find_term
from betahat.model.fitting import fit_model
from betahat.model.model import Model

METHODS = ("exhaustive", "forward", "backward")
CHOSEN = "These terms were chosen from"  # marks the remark on a fit of a subset
MOST_TERMS = 50  # at worst, each further one nearly doubles the time
_MOST_COLUMNS = 500
_MOST_REPORTS = 400  # the search makes one after each fixed amount of work, so a refusal is repeatable
_MOST_STEPS = 1_000
_LEAST_EIGENVALUE = 1e-10  # of the estimates' correlations; above it the search ranks to about six digits

TermSet: TypeAlias = frozenset[int]  # places among the formula's terms


class _SubsetStatistics(Statistics[Floats]):
    def __init__(self, full: Model, left_out: Indices, rss: Floats) -> None:
        self.nobs, self.centred, self.log_weight = full.nobs, full.centred, full.log_weight
        self.tss = rounded(full.tss)
        self.df_resid, self.rss = full.df_resid + left_out, rss
        self.explained = (self.tss - rss) * (self.nobs - self.df_resid > self.centred)


@dataclass(frozen=True)
class Selection:
    full: Model
    method: str
    criterion: str
    subsets: list[TermSet]  # from the smallest
    columns: dict[str, Any]

    @property
    def best(self) -> int:
        return _place_of_best(self.columns, self.criterion)

    def labels(self, place: int) -> list[str]:
        return [self.full.design.terms[t].label for t in sorted(self.subsets[place])]

    def model(self, place: int) -> Model:
        """On the rows of the full model."""
        full, frame = self.full, self.full.need_rows("The fit of a subset")
        frame.verify()
        bound = full.design.bound
        formula = _with_terms(bound.formula, self.subsets[place])
        bound = replace(bound, formula=replace(formula, text=text_of(formula)), frozen={})
        model = fit_model(bound, frame.source, frame.client, None)
        remark = (
            f"{CHOSEN} {len(full.design.terms):,} by their fit to these same rows. The "
            "p-values and intervals ignore that selection, so they overstate the evidence."
        )
        return replace(model, remarks=(*model.remarks, remark))


def check_size(formula: Formula, kept: int, method: str) -> None:
    count = len(formula.terms) - kept
    if method == "exhaustive" and count > MOST_TERMS:
        raise LimitError(
            f"There are {count:,} terms to choose from, and the limit of an exact search is {MOST_TERMS}. "
            'Pass method="forward" for forward selection, or keep= for the terms that must stay.'
        )
    if count > _MOST_STEPS:
        raise LimitError(f"There are {count:,} terms to choose from, and the limit is {_MOST_STEPS:,}.")


def select(full: Model, keep: Sequence[str], method: str, criterion: str) -> Selection:
    _check_model(full)
    terms, parts = full.design.terms, _parts(full.design.bound)
    kept = frozenset(part for t in _places(full, keep) for part in (t, *parts[t]))
    free = [t for t, term in enumerate(terms) if t not in kept and term.columns]
    if not free:
        raise RequestError("There is no term to choose: the formula has none beyond those that are kept.")
    check_size(full.design.bound.formula, len(terms) - len(free), method)
    candidates = _Candidates.of(full, free, parts)

    def table(found: Iterator[TermSet]) -> Selection:
        subsets = [kept | {free[j] for j in own} for own in found]
        subsets = [own for own in subsets if full.effects or _columns(full, own)]
        return Selection(
            full, method, criterion, subsets, _statistics(full, subsets, nested=method != "exhaustive")
        )

    if method != "exhaustive":
        return table(candidates.stepwise(forward=method == "forward"))
    by_terms = list(candidates.exhaustive(by_columns=False))
    selection = table(iter(by_terms))
    if all(len(span) == 1 for span in candidates.spans):
        return selection
    # Criteria count coefficients, so the best by one of them need not have the least RSS for its terms.
    by_columns = table(candidates.exhaustive(by_columns=True))
    winner = frozenset(free.index(t) for t in by_columns.subsets[by_columns.best] - kept)
    return selection if winner in by_terms else table(iter(sorted([*by_terms, winner], key=len)))


def _check_model(full: Model) -> None:
    if aliased := [name for name, kept in zip(full.names, full.solution.kept, strict=True) if not kept]:
        raise DataError(
            f"The other columns already span {listing(aliased)}, so several subsets would be the same model. "
            'Leave the redundant terms out, as in "y ~ . - total".'
        )
    if full.exact:
        raise DataError(
            "All the terms together fit exactly, so no criterion exists. Use fewer, or more rows."
        )
    if full.columns_span_constant and not full.design.intercept:
        raise FormulaError("Only some subsets of these terms would span a constant. Keep the intercept.")


def _places(full: Model, keep: Sequence[str]) -> Iterator[int]:
    terms = full.design.terms
    for name in keep:
        if (term := find_term(full, name)) is None:
            known = [own.label for own in terms]
            raise RequestError(
                f"keep names {name!r}, which is no term of the formula. {suggest(name, known)}"
            )
        yield terms.index(term)


def _with_terms(formula: Formula, chosen: TermSet) -> Formula:
    return replace(formula, terms=tuple(formula.terms[t] for t in sorted(chosen)))


def _parts(bound: BoundFormula) -> list[TermSet]:
    """For each term, the others that are parts of it. With them, it has the same columns in every subset."""
    formula, sets = bound.formula, list(map(frozenset, bound.formula.terms))
    parts = [frozenset(s for s, other in enumerate(sets) if len(own) > 1 and other < own) for own in sets]
    for t, full in enumerate(fully_coded(formula, bound.is_factor)):
        if list(fully_coded(_with_terms(formula, parts[t] | {t}), bound.is_factor))[-1] != full:
            name = ":".join(variable.label for variable in formula.terms[t])
            raise FormulaError(
                f"The columns of {name} depend on which other terms are chosen. Write its parts too, "
                f"as in {name.replace(':', ' * ')}."
            )
    return parts


def _columns(full: Model, chosen: TermSet) -> list[int]:
    own = (j for t in sorted(chosen) for j in full.design.terms[t].columns)
    return [*range(full.design.intercept), *own]


def _statistics(full: Model, subsets: Sequence[TermSet], *, nested: bool) -> dict[str, Any]:
    columns = [_columns(full, own) for own in subsets]
    widths = np.array(list(map(len, columns)))
    if nested:  # one solve, in the order of entry, serves all
        solution = full.restricted(list(dict.fromkeys(j for own in columns for j in own)))
        rss = rounded(solution.rss) + np.append(np.cumsum(solution.qty[::-1] ** 2)[::-1], 0)[widths]
    else:
        rss = np.array([rounded(full.restricted(own).rss) for own in columns])
    found = _SubsetStatistics(full, full.design.width - widths, rss)
    k = full.nobs - found.df_resid
    return {
        "size": list(map(len, subsets)),
        "terms": [" + ".join(full.design.terms[t].label for t in sorted(own)) for own in subsets],
        "k": k,
        "rss": rss,
        "adj_r2": found.adj_r2,
        "cp": rss / full.sigma**2 - full.nobs + 2 * k,  # Mallows (1973)
        "aic": found.aic,
        "bic": found.bic,
    }


def _place_of_best(columns: dict[str, Any], criterion: str) -> int:
    return int(np.argmax(columns[criterion]) if criterion == "adj_r2" else np.argmin(columns[criterion]))


@dataclass(frozen=True)
class _Candidates:
    """The terms that may go, after those that stay, in Q's coordinates. They are numbered from zero."""

    root: Floats  # each column's loadings, of length one
    response: Floats  # in units of the residuals' norm
    spans: list[range]  # each term's columns
    parts: list[TermSet]

    @classmethod
    def of(cls, full: Model, free: Sequence[int], parts: Sequence[TermSet]) -> _Candidates:
        own = [j for t in free for j in full.design.terms[t].columns]
        solution = full.restricted([*sorted(set(range(full.design.width)) - set(own)), *own])
        root = solution.root[0][-len(own) :, -len(own) :]
        ends = np.cumsum([0, *(len(full.design.terms[t].columns) for t in free)])
        return cls(
            root / lengths(root),
            solution.qty[-len(own) :] / square_root(full.rss),
            list(map(range, ends[:-1], ends[1:])),
            [frozenset(free.index(part) for part in parts[t] if part in free) for t in free],
        )

    def exhaustive(self, *, by_columns: bool) -> Iterator[TermSet]:
        if len(self.root) > _MOST_COLUMNS:
            raise LimitError(
                f"The terms to choose from have {len(self.root):,} columns, and the limit of an exact "
                f'search is {_MOST_COLUMNS}. Pass method="forward", or keep= for a factor with many levels.'
            )
        eigenvalues = np.linalg.svd(self.root, compute_uv=False) ** 2
        if eigenvalues[-1] < _LEAST_EIGENVALUE:
            raise DataError(
                "Some columns are so nearly collinear that an exact search could not rank their subsets. "
                'Centre columns before taking powers, drop one of a near pair, or pass method="forward".'
            )
        both = np.column_stack([self.root, self.response])
        terms = [
            (len(span), len(span) if by_columns else 1, sum(1 << part for part in parts))
            for span, parts in zip(self.spans, self.parts, strict=True)
        ]
        meter, reports = meters[0](), itertools.count(1)

        def report(visited: int, share: float) -> None:
            if next(reports) > _MOST_REPORTS:
                raise LimitError(
                    f"So many subsets of these {len(terms)} terms fit about equally well that an exact "
                    f"search reached its limit of work, after {visited:,} of them. "
                    'Pass method="forward" for forward selection, or keep= for the terms that must stay.'
                )
            if meter is not None:
                meter.advance(visited, share, "subsets")

        try:
            found = _kernels.best_subsets(both.T @ both, eigenvalues[0], np.array(terms, np.int64), report)
        finally:
            if meter is not None:
                meter.close()
        for size, bits in enumerate(found):
            if bits or not size:
                yield frozenset(t for t in range(len(terms)) if bits >> t & 1)

    def stepwise(self, *, forward: bool) -> Iterator[TermSet]:
        """Each step adds the term that does most for each of its columns, or drops the one that does least.

        Adding takes the response's part along a term's columns, and dropping its part along their loadings.
        """
        vectors = np.linalg.inv(self.root) if forward else self.root.T.copy()
        left, order = set(range(len(self.spans))), []

        def basis(t: int) -> Floats:
            own = vectors[self.spans[t].start : self.spans[t].stop]
            return own / np.sqrt(own @ own.T) if len(own) == 1 else np.linalg.qr(own.T)[0].T

        response = self.response
        while left:
            needed = set[int]().union(*(self.parts[t] for t in left))
            ready = (
                sorted(t for t in left if left.isdisjoint(self.parts[t]))
                if forward
                else sorted(left - needed)
            )
            gains = [np.square(basis(t) @ response).sum() / len(self.spans[t]) for t in ready]
            order.append(ready[int(np.argmax(gains) if forward else np.argmin(gains))])
            left.remove(order[-1])
            step = basis(order[-1])
            vectors, response = vectors - vectors @ step.T @ step, response - step @ response @ step
        order = order if forward else order[::-1]
        return (frozenset(order[:size]) for size in range(len(order) + 1))
