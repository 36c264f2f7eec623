"""CR2 and CR3 as in leave_out.py, where the fixed effects have too many levels to be columns of Q.

No cluster's block of the hat matrix is formed, unless it is small. The adjustment is needed only on a few
columns, and Lanczos gives that from products with the block.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Flags, Floats, Indices
from betahat.core.codes import sum_by
from betahat.core.fixed_effects.hat import HELD_VALUES, SPARSE_COST, Hat, crossed, times_dense
from betahat.core.lanczos import MOST_STEPS, SlowConvergenceError, inverse_power
from betahat.core.row_groups import RowGroups
from betahat.core.threads import ordered_map
from betahat.covariance.leave_out import STEEP
from betahat.covariance.sandwich import ORTHOGONAL
from betahat.errors import DataError
from betahat.frame.scores import ClusterRows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_AT_ONCE = 2**19  # values of the columns that are adjusted
_MOST_PAIRED, _PAIRED_AT_ONCE = 2**13, 256  # clusters, whose pairs are summed one by one
_MOST_WORK = 3e12  # multiplications within dense products, for a joint test: about a minute


class SparseLeaveOut:
    """`hat` is W K W', and has the same rows. With the `power` None, only the blind directions are found."""

    def __init__(self, rows: ClusterRows, hat: Hat, power: float | None) -> None:
        self.rows, self.hat, self.groups = rows, hat, RowGroups.of(rows.codes, len(rows.keys[0]))
        # A random vector's part in the null spaces is a mixture of all that one cluster alone determines.
        probe = np.random.default_rng(0).standard_normal((len(rows.v), 1))
        columns = probe if power is None else np.hstack([rows.v, probe])
        adjusted, null = np.empty_like(columns), np.empty_like(columns)

        def adjust(batch: tuple[Indices, Flags]) -> None:
            for some, times in hat.blocks(*batch):
                members, real = (own[some] for own in batch)
                found = inverse_power(times, columns[members] * real[:, :, None], power or 1)
                adjusted[members[real]], null[members[real]] = (own[real] for own in found)

        try:
            list(ordered_map(adjust, self._batches(columns.shape[1])))
        except SlowConvergenceError:
            raise DataError(
                f"Leaving out a cluster did not converge in {MOST_STEPS:,} steps: many levels of the fixed "
                "effects have nearly all their weight in one cluster. Even out the weights, or name the kind "
                '"CR1".'
            ) from None
        self.adjusted, self.seen = adjusted[:, :-1], (columns - null)[:, :-1]
        self.mixture = null[:, -1]

    def _batches(self, columns: int) -> Iterator[tuple[Indices, Flags]]:
        """The rows of clusters that are about equally large, with each one's last repeated to even them."""
        sizes = np.diff(self.groups.starts)
        classes = np.ceil(5 * np.log(sizes))
        for own in np.unique(classes).tolist():
            alike = np.flatnonzero(classes == own)
            places = np.arange(sizes[alike].max())
            step = max(min(_AT_ONCE // (len(places) * columns), HELD_VALUES // max(len(self.hat.k), 1)), 1)
            for batch in np.array_split(alike[:, None], -(-len(alike) // step)):
                at = self.groups.starts[batch] + np.minimum(places, sizes[batch] - 1)
                yield self.groups.order[at], places < sizes[batch]

    @property
    def blind(self) -> Floats:
        return blind_of(self.mixture, self.rows.u)

    def satterthwaite(self) -> SparseSatterthwaite:
        return SparseSatterthwaite(self)

    def scores(self, rows: ClusterRows) -> Floats:
        return rows.scores(self.adjusted)


def blind_of(mixture: Floats, u: Floats) -> Floats:
    """One row that stands for all the blind directions, if there are any."""
    found = mixture @ u
    largest = np.abs(found).max(initial=0)
    return np.asarray(found / max(largest, 1))[None][: int(largest > ORTHOGONAL)]


class _Lifted(NamedTuple):
    """W'A V l, with a row for each cluster."""

    first: csr_array  # without the levels that lie within one cluster
    turned: csr_array  # the same times J
    others: csr_array

    def take(self, clusters: Indices) -> _Lifted:
        return _Lifted(*(own[clusters] for own in self))


class SparseSatterthwaite:
    """As `Satterthwaite`. The sums over pairs of clusters run over pairs of levels, if those are fewer."""

    def __init__(self, leave_out: SparseLeaveOut) -> None:
        self._of, self._hat, self._count = leave_out, leave_out.hat, leave_out.groups.size
        self._paired = self._count <= min(2 * len(self._hat.k), _MOST_PAIRED)

    def dfs(self, loadings: Floats) -> Floats:
        return np.array([self.df(column[:, None]) for column in loadings.T])

    def df(self, loadings: Floats) -> float:
        of, q = self._of, loadings.shape[1]
        if q > 1 and q * (q + 1) / 2 * self._work() > _MOST_WORK:
            return math.nan
        basis = np.linalg.qr(loadings)[0]  # and then such that the P's sum to the identity
        seen = of.seen @ basis
        change = np.linalg.inv(np.linalg.cholesky(seen.T @ seen)).T
        seen, adjusted = seen @ change, of.adjusted @ (basis @ change)
        lifted, nested = zip(*map(self._lifted, adjusted.T), strict=True)
        own, whole, low = np.empty((3, self._count, q, q))
        for s, t in combinations_with_replacement(range(q), 2):
            products = np.column_stack([seen[:, s] * seen[:, t], adjusted[:, s] * adjusted[:, t]])
            own[:, s, t], whole[:, s, t] = sum_by(of.rows.codes, self._count, products).T
            low[:, s, t] = (self._turned(nested[s]) * nested[t]).sum(axis=1)
            own[:, t, s], whole[:, t, s], low[:, t, s] = own[:, s, t], whole[:, s, t], low[:, s, t]
        singly = self._paired | (whole.max(axis=(1, 2)) > STEEP)
        variance, rest = _squares(own) + self._by_clusters(lifted, singly), np.flatnonzero(~singly)
        if len(rest):
            lifted = tuple(part.take(rest) for part in lifted) if singly.any() else lifted
            variance += self._by_levels(lifted) - _squares((whole - own - low)[rest])
        return float(q * (q + 1) / variance)

    def _work(self) -> float:
        width, count, halves = len(self._hat.k), self._count, 1 if self._hat.j is None else 2
        dense = count * width * (count + width) if self._paired else 2 * width**3 / halves
        return dense + SPARSE_COST * 100 * len(self._of.seen)

    def _turned(self, first: csr_array) -> csr_array:
        return first if self._hat.j is None else first @ self._hat.j

    def _lifted(self, adjusted: Floats) -> tuple[_Lifted, csr_array]:
        """With the rest of its first part."""
        from scipy.sparse import csr_array, diags_array

        (starts, order), hat = self._of.groups, self._hat
        sums = csr_array((adjusted[order], order, starts), (self._count, len(order)))
        first = sums @ hat.f
        spanning = first @ diags_array(self._spanning, format="csr")
        others = sums @ hat.z - first @ hat.c
        return _Lifted(spanning, self._turned(spanning), others), first - spanning

    @cached_property
    def _spanning(self) -> Floats:
        """One for the columns of F whose level has rows in several clusters."""
        f, count = self._hat.f, self._hat.levels
        levels, owners = f.indices % count, self._of.rows.codes.repeat(np.diff(f.indptr))
        cluster_of, spanning = np.zeros(count, np.int32), np.zeros(count)
        cluster_of[levels] = owners
        spanning[levels[cluster_of[levels] != owners]] = 1
        return np.resize(spanning, f.shape[1])

    def _by_clusters(self, lifted: Sequence[_Lifted], chosen: Flags) -> float:
        """Over the pairs of two clusters of which either is chosen."""
        total, order, count = 0.0, np.argsort(~chosen, kind="stable"), np.count_nonzero(chosen)
        step = max(min(HELD_VALUES // max(self._count, len(lifted) * len(self._hat.k)), _PAIRED_AT_ONCE), 1)
        for start in range(0, count, step):
            lefts = [own.take(order[start : min(start + step, count)]) for own in lifted]
            rights = [own.take(order[start:]) for own in lifted]
            images = [np.ascontiguousarray(times_dense(own.others, self._hat.k).T) for own in lefts]
            turned, firsts = [own.turned.T.tocsr() for own in lefts], [own.first.T.tocsr() for own in rights]
            traces: Floats = np.zeros(1)
            for s, t in combinations_with_replacement(range(len(lifted)), 2):
                p = [
                    np.tril(times_dense(rights[j].others, images[i]) + crossed(firsts[j], turned[i]), -1)
                    for i, j in {(s, t), (t, s)}
                ]
                total += len(p) * float(np.einsum("gh,gh->", p[0], p[-1]))
                traces = traces + p[0] if s == t else traces
            total += float(np.einsum("gh,gh->", traces, traces))
        return 2 * total

    def _by_levels(self, lifted: Sequence[_Lifted]) -> float:
        from scipy.sparse import vstack

        total = 0.0
        for s, t in combinations_with_replacement(range(len(lifted)), 2):
            if s == t:
                total += 2 * self._trace_of_square(*lifted[s], *lifted[s])
            else:
                a, b = lifted[s], lifted[t]
                total += self._trace_of_square(
                    *(vstack(own, "csr") for own in zip(a + b, b + a, strict=True))
                )
        return total

    def _trace_of_square(self, *sides: csr_array) -> float:
        """Of A K B', for A and B in their three parts each, whose A'B is symmetric."""
        _, turned, left, first, _, right = sides
        k, total = self._hat.k, self._hat.trace_of_square(left, right)
        if not first.nnz:
            return total
        a, b = turned.T.tocsr(), first.T.tocsr()
        step = max(HELD_VALUES // max(first.shape), 1)
        for some in (slice(start, start + step) for start in range(0, len(k), step)):
            far = b @ times_dense(left, np.ascontiguousarray(k[:, some]))
            total += 2 * float(np.einsum("ij,ij->", a @ right[:, some].toarray(), far))
        return total + _sparse_trace(turned, first)


def _squares(p: Floats) -> float:
    """The part of the variance that these blocks on the diagonal make."""
    return float(np.einsum("gst,gst->", p, p) + np.square(np.einsum("gss->g", p)).sum())


def _sparse_trace(a: csr_array, b: csr_array) -> float:
    """Of the square of a b', which is that of the square of a'b, through whichever has fewer entries."""
    sides = (a, b, a.T.tocsr(), b.T.tocsr()), (a.T.tocsr(), b.T.tocsr(), a, b)
    costs = [np.square(np.diff(own[2].indptr), dtype=float).sum() for own in sides]
    a, b, at, bt = sides[np.argmin(costs)]
    step = max(int(a.shape[0] * HELD_VALUES / max(min(costs), 1)), 1)
    runs = (slice(start, start + step) for start in range(0, a.shape[0], step))
    return float(sum(((a[rows] @ bt) * (b[rows] @ at)).sum() for rows in runs))
