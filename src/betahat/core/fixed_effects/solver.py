"""Least squares on the dummies of several fixed effects, without building them.

The largest effect is eliminated exactly. Conjugate gradients solve what is left (its Schur complement),
first scaled by each level's weight, which is enough for well connected data, and from then on with an
approximate Cholesky factor.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from betahat.caching import cached_property
from betahat.core import _kernels
from betahat.core.arrays import Codes, Floats
from betahat.core.codes import QUAD, sum_by, total_by, whole_quads
from betahat.core.fixed_effects.cells import Cells
from betahat.core.products import UNTHREADED
from betahat.core.threads import in_background, map_for, ordered_map
from betahat.errors import DataError

TOLERANCE = 1e-12  # of a column's norm
_ATTAINABLE = 1e-9  # rounding may stall the iteration, but not above this
_PLAIN_STEPS = 120
_FACTOR_COST = 60  # in plain steps, which are given up once their pace shows that more are still to go
_EVEN = 1e6  # the largest weight over the smallest
_MOST_STEPS = 10_000
_STALLED = 300  # steps without a new low
_DENSE_LEVELS = 64  # effects with so few are cheaper as columns of a matrix than inside each sweep
_WORTH_CONDENSING = 2**14  # cells


class NotConvergedError(DataError):
    pass


class Condensed:
    """The Schur complement from far fewer cells: those that link the larger effects, and dense
    columns for the rest.
    """

    def __init__(self, cells: Cells, sparse: int) -> None:
        self.links = cells.only(sparse)
        rest = cells.levels - self.links.levels
        self.dense = (
            cells.sweep(np.eye(whole_quads(rest), cells.levels, self.links.levels))[:rest] if rest else None
        )

    def times(self, x: Floats) -> Floats:
        if self.dense is None:
            return self.links.sweep(x)
        split, dense = self.links.levels, self.dense
        linked = in_background(lambda: self.links.sweep(np.ascontiguousarray(x[:, :split])), dense.size)
        image, step = np.empty_like(x), max(UNTHREADED // (len(x) * len(dense)), 64)
        image[:, split:] = x[:, split:] @ dense[:, split:]
        for some in (slice(start, min(start + step, split)) for start in range(0, split, step)):
            image[:, some] = x[:, split:] @ dense[:, some]
            image[:, split:] += x[:, some] @ dense[:, some].T
        image[:, :split] += linked()
        return image

    @cached_property
    def factors(self) -> list[tuple[slice, _kernels.Elimination]]:
        """For each effect, though not for its slopes, with the place of its levels."""
        others, kernel = self.links.others, self.links.kernel
        ends = list(accumulate(other.levels for other in others))
        plain = [e for e, other in enumerate(others) if not len(other.by)]
        found = ordered_map(lambda e: _kernels.Elimination(kernel, e), plain)
        return list(zip((slice(ends[e] - others[e].levels, ends[e]) for e in plain), found, strict=True))


class Schur:
    """`totals` and `groups` cover the levels of the other effects, which come largest first.

    Those that are connected through the largest effect share a group. A slope's levels have the group -1.
    """

    def __init__(self, cells: Cells, totals: Floats, groups: Codes) -> None:
        self.cells, self.totals, self.groups = cells, totals, groups
        self.scaling = reciprocal(totals)
        self.shares = totals * (groups >= 0) * reciprocal(total_by(groups, len(groups), totals))[groups]
        # A link of very small weight would hide from the plain steps, and it magnifies rounding.
        unevenness = min(cells.unevenness(), 1e16)
        self.uneven = self.poorly_connected = unevenness > _EVEN
        self.rounding = 2.0**-52 * unevenness**0.5
        tails = accumulate(other.levels for other in cells.others[:0:-1])
        self.sparse = len(cells.others) - sum(size <= _DENSE_LEVELS and not self.uneven for size in tails)
        large = cells.size > _WORTH_CONDENSING
        self.staying = large and not cells.sloped and cells.mostly_staying(self.sparse)
        if self.staying:
            self.scaling[: self._condensed.links.levels] = reciprocal(self._condensed.links.totals())

    def shrink(self) -> None:
        """Let go of what only the iteration needs. Another solve would make it again."""
        self.__dict__.pop("_condensed", None)

    def _times(self, x: Floats) -> Floats:
        return self._condensed.times(x) if self.staying or self.poorly_connected else self.cells.sweep(x)

    def solve(
        self, first: Sequence[Floats], rest: Floats, norms: Floats, start: Floats
    ) -> tuple[Floats, Floats]:
        """The other effects' values, for columns with these weighted sums by level, and each column's error.

        The largest effect's tables in `first` become its values, and `rest` is used up. A column of zeros
        that `start`s from other values ends at a change to the effects that changes no row. It needs no
        room in `first`.
        """
        norms = np.sqrt(np.einsum("ij,ij,j->i", start, start, self.totals)) + norms
        room = first[0].shape[1]
        rest[:room] -= self.cells.sweep(start[:room], first)
        if room < len(rest):
            rest[room:] -= self.cells.sweep(start[room:])
        x, error = self._iterate(rest, norms)
        x += start
        x -= self._by_group(x * self.shares) * (self.shares > 0)
        self.cells.complete(x[:room], first)
        return x, error

    def _by_group(self, x: Floats) -> Floats:
        """For each level, the sum over its group."""
        return np.take(sum_by(self.groups, len(self.groups), x.T), self.groups, axis=0).T

    @cached_property
    def _condensed(self) -> Condensed:
        return Condensed(self.cells, self.sparse)

    def _by_factors(self, residual: Floats) -> Floats:
        x = residual * self.scaling
        for levels, factor in self._condensed.factors:
            x[:, levels] = residual[:, levels]
            list(map_for(x.size)(factor.solve, np.split(x[:, levels], len(x) // QUAD)))
        return x

    def _iterate(self, b: Floats, norms: Floats) -> tuple[Floats, Floats]:
        norms = np.where(norms > 0, norms, 1)
        x = np.zeros(b.shape)
        b /= norms[:, None]
        if not self.poorly_connected:
            x, error = self._conjugate_gradients(
                b.copy(), lambda residual: residual * self.scaling, _PLAIN_STEPS, _FACTOR_COST
            )
            self.poorly_connected = bool((error > TOLERANCE).any())
        if self.poorly_connected:
            b -= self._times(x)
            step, error = self._conjugate_gradients(b, self._by_factors, _MOST_STEPS)
            x += step
        if not (error <= _ATTAINABLE).all():
            raise NotConvergedError(
                f"The fixed effects did not converge: the error stays at {error.max():.1g} of a column's "
                "size. They are very nearly collinear, or the weights differ enormously. Drop or coarsen one "
                "of them."
            )
        x *= norms[:, None]
        return x, (np.maximum(error, TOLERANCE) + self.rounding) * norms

    def _conjugate_gradients(
        self, r: Floats, precondition: Callable[[Floats], Floats], most: int, patience: int = 0
    ) -> tuple[Floats, Floats]:
        """The best iterate of each column, and an estimate of its error in the rows. `r` is used up."""
        direction, best = np.zeros(r.shape), np.zeros(r.shape)
        gradients, since = _kernels.Gradients(r, direction, best, TOLERANCE), 0
        left: list[float] = []  # how far the slowest column had yet to go
        for count in range(most):
            if self.uneven or not count % 4:  # rounding must not feed a shift between connected groups
                r -= self._by_group(r) * self.shares
            worst, going, better = gradients.turn(precondition(r))
            left.append(math.log(max(worst / TOLERANCE, 1)))
            since, lately = 0 if better else since + 1, max(count // 3, 2)
            behind = patience and count > 2 and left[-1] * lately > patience * (left[-1 - lately] - left[-1])
            if not going or since > _STALLED or behind:
                break
            gradients.step(self._times(direction))
        return best, np.array([gradients.error(j) for j in range(len(r))])


def reciprocal(totals: Floats) -> Floats:
    """Zero for a level without rows."""
    return 1 / np.where(totals > 0, totals, np.inf)
