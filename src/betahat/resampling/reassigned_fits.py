"""A coefficient's t statistic when a column of the data has been dealt out again.

The columns that do not read that one stay as they are, so by Frisch-Waugh-Lovell a draw needs only what they
leave of the others.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.columns.design import TermColumns
from betahat.core.arrays import Codes, Floats
from betahat.core.doubled import doubled
from betahat.core.fixed_effects.demeaner import Demeaner
from betahat.core.products import own_product
from betahat.core.row_groups import RowGroups
from betahat.errors import DataError
from betahat.frame.derived import Groups
from betahat.frame.given_rows import Given
from betahat.frame.linear_forms import LinearForms
from betahat.frame.rows_by_group import GroupedRows
from betahat.model.model import Model
from betahat.model.observations import Observations
from betahat.resampling.units import Units
from betahat.sources.label_codes import representatives

_ALIASED = 1e-9  # of a column's length, once the others are taken out
_FEW_LEVELS = 64  # for which the columns are built once, and looked up in each draw
_HELD_VALUES = 2**26


def terms_reading(model: Model, column: str) -> list[TermColumns]:
    return [term for term in model.design.terms if column in term.reads]


class MovingColumns:
    """The moving columns, one in each row, when the observations have other values."""

    def __init__(
        self,
        model: Model,
        rows: Observations,
        column: str,
        moving: list[int],
        given: Callable[[Codes], Given],
        observed: Codes,
    ) -> None:
        self.rows, self.column, self.given, self.observed = rows, column, given, observed
        self.levels, self.width = int(observed.max()) + 1, len(moving)
        self.alone = all(term.reads == [column] for term in terms_reading(model, column))
        picked = np.zeros((model.design.width + 1, len(moving)))
        picked[moving, range(len(moving))] = 1
        self._forms = LinearForms(model.design, doubled(picked), {}, exact=False)
        # A row with a count is built once for each of its observations, which may now differ.
        ends = np.searchsorted(rows.places, np.cumsum([0, *(chunk.size for chunk in rows.chunks)]))
        self._parts = [
            (chunk.take(rows.places[start:stop] - chunk.start), slice(start, stop))
            for chunk, start, stop in zip(rows.chunks, ends, ends[1:], strict=False)
            if stop > start
        ]

    def __call__(self, values: Codes) -> Floats:
        changed = (chunk.at({self.column: self.given(values[span])}) for chunk, span in self._parts)
        built = np.hstack([self._forms.values(chunk.raw) for chunk in changed])
        if not np.isfinite(built).all():
            raise DataError(
                f"Some rows have no value for a term once {self.column} is reassigned. Write the term so "
                f"that it is defined for every value of {self.column}."
            )
        return built


class PartialFit(NamedTuple):
    fixed: Floats  # an orthonormal basis of the columns that stay, one in each row
    y: Floats  # what they leave of the response
    clusters: RowGroups | None
    demean: Demeaner | None

    @classmethod
    def of(
        cls, model: Model, rows: Observations, moving: list[int], clusters: Codes | None, count: int
    ) -> PartialFit:
        loadings = model.solution.root[0][:, moving]
        basis = np.linalg.qr(loadings / np.abs(loadings).max(axis=0), mode="complete")[0]
        own, others = basis[:, : len(moving)], basis[:, len(moving) :]
        y = rows.residuals + own @ (model.solution.qty / model.sigma @ own) @ rows.q
        return cls(
            others.T @ rows.q, y, None if clusters is None else RowGroups.of(clusters, count), rows.demean
        )

    def t(self, columns: Floats) -> Floats:
        """Of the last column. The axes are columns, draws and rows."""
        shape, sizes = columns.shape, np.abs(columns).max(axis=2, keepdims=True)
        flat = (columns / np.where(sizes > 0, sizes, 1)).reshape(-1, shape[2])
        lengths = np.sqrt(_dot(flat, flat)).reshape(*shape[:2], 1)
        flat = flat if self.demean is None else self.demean(flat)
        flat -= own_product(np.einsum("bi,ki->bk", flat, self.fixed), self.fixed)
        columns, e = flat.reshape(shape), self.y
        for j, z in enumerate(columns):  # Gram and Schmidt's orthogonalisation
            for earlier in columns[:j]:
                z -= _dot(z, earlier) * earlier
            left = np.sqrt(_dot(z, z))
            z *= 1 / np.where(left > _ALIASED * lengths[j], left, np.inf)
            e = e - (estimate := _dot(z, e)) * z
        scores = e * columns[-1]
        if self.clusters is not None:
            scores = np.add.reduceat(
                scores.take(self.clusters.order, axis=1), self.clusters.starts[:-1], axis=1
            )
        with np.errstate(all="ignore"):
            return np.asarray(estimate / np.sqrt(_dot(scores, scores)))[:, 0]


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i->...", a, b))[..., None]


def t_statistics(
    regression: PartialFit, build: MovingColumns, clusters: Codes | None, units: Units
) -> tuple[Callable[[Codes], Floats], int]:
    """The t statistics of some assignments to the units, and how many values each one takes."""
    root, width, n = build.rows.root, build.width, len(build.observed)

    def spread(drawn: Codes) -> Codes:
        return drawn if clusters is None else drawn.take(clusters, axis=1)

    if build.alone:  # a value decides the columns, whichever row has it
        table, basis = build(build.observed)[:, representatives(build.observed, build.levels)], root[None]
    elif build.levels <= _FEW_LEVELS and build.levels * width * n <= _HELD_VALUES:
        basis = np.vstack([build(np.full(n, level, np.int32)) for level in range(build.levels)]) * root
    else:
        return lambda drawn: regression.t(np.stack(list(map(build, spread(drawn))), axis=1) * root), width * n
    if clusters is not None and units.summable:
        regression, basis, clusters = _condensed(
            _with_few_effects(regression, build.rows, units), basis, clusters
        )
        n = len(clusters)
    if build.alone:
        return lambda drawn: regression.t(table.take(spread(drawn), axis=1) * basis), width * n
    table = np.ascontiguousarray(basis.reshape(build.levels, width, n).transpose(1, 2, 0)).reshape(width, -1)
    starts = np.arange(n) * build.levels
    return lambda drawn: regression.t(table.take(starts + spread(drawn), axis=1)), width * n


def _with_few_effects(regression: PartialFit, rows: Observations, units: Units) -> PartialFit:
    """Effects that span the clusters join the columns that stay, so that only nested ones are demeaned."""
    if units.beside is None:
        return regression
    graph = units.model.effects.graph
    assert graph is not None
    nested = [e for e in graph.active if e in units.nested]
    return regression._replace(
        fixed=np.vstack([regression.fixed, units.beside[:, rows.places] * rows.root]),
        demean=Demeaner.of(graph, rows.places, rows.root, nested) if nested else None,
    )


def _condensed(regression: PartialFit, basis: Floats, clusters: Codes) -> tuple[PartialFit, Floats, Codes]:
    """A cluster's rows count only through their Gram matrix, so a few rotated ones can stand for them."""
    assert regression.clusters is not None
    count = regression.clusters.size
    basis = basis if regression.demean is None else regression.demean(basis)
    stacked = np.vstack([regression.y, regression.fixed, basis]).T
    (clusters, _), few = GroupedRows(Groups(clusters, (np.arange(count),)), stacked).shrunk()
    y, fixed, basis = np.split(np.ascontiguousarray(few.T), [1, 1 + len(regression.fixed)])
    return PartialFit(fixed, y[0], RowGroups.of(clusters, count), None), basis, clusters
