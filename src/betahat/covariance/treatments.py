"""Which column of the data to reassign among the clusters, to test a coefficient that rests on one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from operator import iadd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.groups import Keys, group_codes, join_keys
from betahat.core.arrays import Indices
from betahat.core.codes import occurring
from betahat.formula.tree import columns_of, stored_columns
from betahat.frame.chunk import Chunk
from betahat.model.model import Model
from betahat.sources.label_codes import representatives

_MOST_TRIED = 8


def other_roles(bound: BoundFormula, clusters: Sequence[str]) -> dict[str, Sequence[str | None]]:
    """The columns that cannot be reassigned, by what they are part of."""
    formula = bound.formula
    return {
        "the response": [name for own in formula.responses for name in columns_of(own.expression)],
        "an offset": [name for own in formula.offsets for name in columns_of(own.expression)],
        "a fixed effect": list(bound.absorbed_columns),
        "the weights": [bound.weights, bound.counts],
        "the clusters": list(clusters),
        "a lag": [name for lag in bound.lags.values() for name in stored_columns(lag)],
    }


def as_interaction(cluster: str) -> str:
    return f"write the term with a column that is constant within each {cluster}, as in treated:post"


def advice(model: Model, coefficients: Indices, cluster: str, fit: str) -> str:
    """A sentence to go after another, if any. `fit` is the call that has these clusters alone."""
    bound, chosen = model.design.bound, set(coefficients.tolist())
    each = [term.reads for term in model.design.terms if chosen.intersection(term.columns)]
    labels = {cluster, *map(str.strip, cluster.split(":"))}
    names = [name for own in sorted(each, key=len) if not labels.intersection(own) for name in own]
    if not names:
        return ""  # each cluster has a coefficient of its own
    taken = {name for own in other_roles(bound, [cluster]).values() for name in own}
    free = [name for name in dict.fromkeys(names) if name not in taken and name not in bound.lags]
    if column := next(iter(_constant_within(model, free[:_MOST_TRIED], cluster)), None):
        return f'. To test a treatment, reassign it among the clusters with {fit}.permute("{column}")'
    return (
        f". To test a treatment, {as_interaction(cluster)}, and reassign that column among the clusters "
        f"with {fit}.permute(...)"
    )


def _constant_within(model: Model, names: Sequence[str], cluster: str) -> list[str]:
    frame = model.need_rows("Clustering").watching([cluster], ())
    chunks = frame.fold(partial(_pairs, cluster, names), iadd)

    def constant(name: str) -> bool:
        if not all(name in own for own in chunks):
            return False
        keys = join_keys([own[name] for own in chunks])
        return group_codes(keys)[1] == group_codes(keys[:-1])[1]

    return list(filter(constant, names))


def _pairs(cluster: str, names: Sequence[str], chunk: Chunk) -> list[dict[str, Keys]]:
    """The clusters with their values, of each column that has one value in each of them here."""
    (codes, keys), rows, found = chunk.groups([cluster]), np.flatnonzero(chunk.keep), {}
    codes = codes[rows]
    some, used = representatives(codes, len(keys[0])), occurring(codes, len(keys[0]))
    for name in names:
        labels = None if name in chunk.bound.numbers else chunk.labels(name)
        values: NDArray[Any] = (chunk.column(name) + 0.0 if labels is None else labels.codes)[rows]
        if (values[some[codes]] == values).all():
            own = values[some[used]]
            found[name] = *(key[used] for key in keys), own if labels is None else labels.levels[own]
    return [found]
