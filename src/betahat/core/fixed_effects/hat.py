"""The hat matrix of a fit with fixed effects, as factors that have a few entries in each row.

F has the largest effect's columns, which are orthonormal. Z has the other effects' and then the model's own,
and C = F'Z. With K the inverse of the Schur complement, H = F F' + (Z - F C) K (Z - F C)'. All rows are times
the roots of their weights.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.fixed_effects.graph import EffectGraph
from betahat.core.fixed_effects.solver import reciprocal
from betahat.core.lanczos import Product

if TYPE_CHECKING:
    from scipy.sparse import csr_array

HELD_VALUES = 2**23  # in one table, for some of the clusters
_CACHED_VALUES = 2**20  # of K's entries, which each step of an iteration reads again
SPARSE_COST = 30  # of a sparse multiplication, beside one within a dense product
_GATHERED = 1 / 4  # for a larger share of the levels, one product with all of K is quicker


class Dummies(NamedTuple):
    """Some rows of F and of Z."""

    first: csr_array
    others: csr_array
    levels: int  # of the largest effect

    @classmethod
    def of(
        cls, graph: EffectGraph, codes: Sequence[Codes], slopes: Sequence[Floats], q: Floats, root: Floats
    ) -> Dummies:
        """For rows with these levels and slope columns of each effect, and these of Q, weighted already."""
        first, others, largest = [], [], graph.active[0]
        scale = np.sqrt(reciprocal(graph.totals[largest]))[codes[largest]]
        for e, j in graph.parts:
            values, size = root * slopes[e][j - 1] if j else root, len(graph.totals[e])
            if e == largest:
                first.append((codes[e], values * scale, size))
            else:
                others.append((codes[e], values, size))
        others += [(np.zeros(len(root), np.int32), own, 1) for own in q]
        return cls(
            _side_by_side(first, len(root)), _side_by_side(others, len(root)), len(graph.totals[largest])
        )


def _side_by_side(blocks: Sequence[tuple[Codes, Floats, int]], rows: int) -> csr_array:
    """Each block has one entry in a row: its column, its value, and how many columns there are."""
    from scipy.sparse import csr_array

    columns, values, base = np.empty((rows, len(blocks)), np.int32), np.empty((rows, len(blocks))), 0
    for j, (codes, own, size) in enumerate(blocks):
        columns[:, j], values[:, j], base = codes.clip(0) + base, own, base + size
    return csr_array((values.ravel(), columns.ravel(), np.arange(rows + 1) * len(blocks)), (rows, base))


@dataclass(frozen=True)
class Hat:
    """F J F' + (Z - F C) K (Z - F C)'."""

    f: csr_array
    z: csr_array
    c: csr_array
    j: csr_array | None  # the identity
    k: Floats
    levels: int  # of the largest effect, through which F's columns run again and again

    @classmethod
    def of(cls, rows: Dummies, inverse: Floats) -> Hat:
        """From all the rows of a fit, and the inverse for the effects alone."""
        k = np.eye(rows.others.shape[1])
        k[: len(inverse), : len(inverse)] = inverse
        return cls(rows.first, rows.others, rows.first.T.tocsr() @ rows.others, None, k, rows.levels)

    def towards(self, new: Dummies) -> Floats:
        """What each row's weighted response adds to the prediction for each new row."""
        others = self.k @ (new.others - new.first @ self.c).T
        return np.asarray(self.f @ (new.first.T - self.c @ others) + self.z @ others)

    def two_sided(self, root: Floats) -> Hat:
        """I - (I - G)(I - G)', where G is the hat matrix of the rows before these weights went in."""
        from scipy import sparse

        up, down = sparse.diags_array(root, format="csr"), sparse.diags_array(1 / root, format="csr")
        f, z, c = up @ self.f, up @ self.z, self.c
        ff, fz = f.T.tocsr() @ f, f.T.tocsr() @ z
        beyond = fz - ff @ c
        zz = (z.T.tocsr() @ z).toarray() - crossed(fz, c) - crossed(c, beyond)
        one = sparse.eye_array(f.shape[1])
        return Hat(
            sparse.hstack([down @ self.f, f], "csr"),
            sparse.hstack([down @ self.z, z], "csr"),
            sparse.block_array([[c, beyond], [None, c]], format="csr"),
            sparse.block_array([[-ff, one], [one, None]], format="csr"),
            np.block([[-self.k @ zz @ self.k, self.k], [self.k, np.zeros_like(zz)]]),
            self.levels,
        )

    def trace_of_square(self, a: csr_array, b: csr_array) -> float:
        """Of a'b K, where a'b is symmetric."""
        if self.j is None:
            inner = _times(crossed(a, b), self.k)
            return _trace(inner, inner)
        # With a'b = [[S, C], [C', T]] and K = [[X, k], [k, 0]], four of the eight products will do.
        u, v = slice(len(self.k) // 2), slice(len(self.k) // 2, None)
        x, k, s = self.k[u, u], self.k[u, v], crossed(a[:, u], b[:, u])
        total = 2 * _trace(_times(s, k), _times(crossed(a[:, v], b[:, v]), k))
        sx, ck = _times(s, x), _times(crossed(a[:, u], b[:, v]), k)
        return total + _trace(sx, sx) + 4 * _trace(sx, ck) + 2 * _trace(ck, ck)

    def blocks(self, members: Indices, real: Flags) -> Iterator[tuple[slice, Product]]:
        """I less the block of each cluster, whose rows are `members`; for some of the clusters at a time.

        A block needs only the levels that its rows have, and those that share the largest effect's with them.
        """
        (count, size), width = members.shape, len(self.k)
        f, z, owners = self.f[members.ravel()], self.z[members.ravel()], np.arange(count).repeat(size)
        pairs, places = np.unique(_keys(f, owners), return_inverse=True)
        pair_owners, levels = np.divmod(pairs, f.shape[1])
        c, touched = self.c[levels], np.zeros((count, width), bool)
        keys = _keys(z, owners), _keys(c, pair_owners)
        for own in keys:
            touched.ravel()[own] = True
        most = int(np.count_nonzero(touched, axis=1).max())
        gathered = most < _GATHERED * width
        if gathered and count > (step := max(_CACHED_VALUES // max(most, 1) ** 2, 1)):
            for start in range(0, count, step):
                some = slice(start, start + step)
                for part, product in self.blocks(members[some], real[some]):
                    yield slice(start + part.start, start + part.stop), product
            return
        slots, middle = self._gathered(touched, most) if gathered else self._whole(count)
        z, c = (
            _with_columns(own, slots[at], count * (most if gathered else width))
            for own, at in zip((z, c), keys, strict=True)
        )
        f, j = _with_columns(f, places, len(pairs)), self._among(pairs, pair_owners, levels)

        def times(x: Floats) -> Floats:
            flat = x.reshape(count * size, -1)
            first = f.T @ flat
            others = middle(z.T @ flat - c.T @ first)
            image = f @ ((first if j is None else j @ first) - c @ others) + z @ others
            return np.asarray((flat - image).reshape(x.shape) * real[:, :, None])

        yield slice(0, count), times

    def _gathered(self, touched: Flags, most: int) -> tuple[Codes, Product]:
        """The place of each cluster's levels in one run, and K's product with such a run."""
        count, width = touched.shape
        owners, levels = np.divmod(keys := np.flatnonzero(touched), width)
        places = owners * most + np.arange(len(keys)) - owners.searchsorted(np.arange(count))[owners]
        slots, picked = np.empty(touched.size, np.int32), np.zeros((count, most), np.int64)
        slots[keys], picked.ravel()[places] = places, levels
        own = self.k.take(picked[:, :, None] * width + picked[:, None, :])
        return slots, lambda x: (own @ x.reshape(count, most, x.shape[1])).reshape(x.shape)

    def _whole(self, count: int) -> tuple[Codes, Product]:
        slots = np.arange(count * len(self.k), dtype=np.int32).reshape(len(self.k), count).T.ravel()
        return slots, lambda x: (self.k @ x.reshape(len(self.k), count * x.shape[1])).reshape(x.shape)

    def _among(self, pairs: Indices, owners: Indices, levels: Indices) -> csr_array | None:
        """J between each cluster's own columns of F."""
        if self.j is None:
            return None
        j = self.j[levels]
        places = pairs.searchsorted(keys := _keys(j, owners)).clip(max=len(pairs) - 1)
        j.data *= pairs[places] == keys
        return _with_columns(j, places, len(pairs))


def _keys(matrix: csr_array, owners: Indices) -> Indices:
    """For each entry, a number for its row's owner and its column."""
    return np.asarray((owners * matrix.shape[1]).repeat(np.diff(matrix.indptr)) + matrix.indices)


def _with_columns(matrix: csr_array, columns: Codes | Indices, width: int) -> csr_array:
    return type(matrix)(
        (matrix.data, columns.astype(matrix.indptr.dtype), matrix.indptr), (matrix.shape[0], width)
    )


def _runs(matrix: csr_array) -> Iterator[slice]:
    step = max(HELD_VALUES // max(matrix.shape[1], 1), 1)
    return (slice(start, start + step) for start in range(0, max(matrix.shape[0], 1), step))


def _trace(a: Floats, b: Floats) -> float:
    """Of a b."""
    return float(np.einsum("ij,ji->", a, b))


def _times(a: Floats, b: Floats) -> Floats:
    from scipy.sparse import csr_array

    return np.asarray((csr_array(a) if np.count_nonzero(a) * SPARSE_COST < a.size else a) @ b)


def times_dense(a: csr_array, b: Floats) -> Floats:
    if a.nnz * SPARSE_COST < a.shape[0] * a.shape[1]:
        return np.asarray(a @ b)
    return np.concatenate([a[rows].toarray() @ b for rows in _runs(a)])


def crossed(a: csr_array, b: csr_array) -> Floats:
    """a'b as a dense matrix."""
    products = np.diff(a.indptr).astype(float) @ np.diff(b.indptr)
    if 10 * products * SPARSE_COST < a.shape[0] * a.shape[1] * b.shape[1]:
        return np.asarray((a.T.tocsr() @ b).toarray())
    return np.asarray(sum(a[rows].toarray().T @ b[rows].toarray() for rows in _runs(a)))
