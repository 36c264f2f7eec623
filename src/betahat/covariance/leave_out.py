"""The adjustments of CR2 and CR3, and CR2's degrees of freedom.

With H_gg = U V' and omega = V'V, ((I - H)(I - H)')_gg is I - W K W' for W = [U, V] and
K = [[-omega, I], [I, 0]]. Where U is V, W is just that and K is I.

Cluster g's residuals are multiplied by A = (I - W K W')^-power. CR3 has the power 1, which gives the change
in beta without the cluster, and CR2 has 1/2 (Bell and McCaffrey, 2002; with weights, Pustejovsky and Tipton,
2018).
"""

from __future__ import annotations

import math
from itertools import count
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats, Indices
from betahat.core.lanczos import powers
from betahat.core.row_groups import RowGroups
from betahat.core.threads import ordered_map
from betahat.frame.scores import ClusterRows

_LIGHT = 1 / 16  # with a leverage below this, a series is quicker than eigenvalues
_NARROW = 32  # columns
_MOST_WORK = 3e10  # multiplications for the degrees of freedom of a joint test: some seconds
_HELD_VALUES = 2**25
# Sums over all pairs of clusters give each one's pair with itself too, which is taken off again. Where the
# adjustment magnifies a cluster so much, that would cancel, and its pairs are summed one by one.
STEEP = 1e3


class _Heavy(NamedTuple):
    """Equally large clusters of high leverage."""

    clusters: Indices
    members: Indices  # the rows of each
    adjusted: Floats  # A V
    seen: Floats  # V, less its part in the null space, of which no residual tells
    blind: Floats


class LeaveOut:
    """A V, for the score V'A e of each cluster; and the directions that one cluster alone determines.

    Leverage sums to the rank, so all but a few clusters have little. For those, W'A = (I - S K)^-power W'
    with S = W'W is a short binomial series.
    """

    def __init__(self, rows: ClusterRows, power: float) -> None:
        self.rows, self.power, self.k = rows, power, rows.v.shape[1]
        self.groups = RowGroups.of(rows.codes, len(rows.keys[0]))
        self.sides = [rows.v] if rows.u is rows.v else [rows.u, rows.v]
        self.width = self.k * len(self.sides)
        self.v = slice(self.width - self.k, self.width)  # its place in W
        self.light, self._scores = np.zeros(self.groups.size, bool), np.empty((self.groups.size, self.k))
        if rows.residuals is not None:
            list(ordered_map(self._score_light, self.groups.spans(self.width**2)))
        self.heavy = [self._by_eigenvalues(*own) for own in self.groups.equally_large(self.k, ~self.light)]
        blind = np.vstack([np.empty((0, self.k)), *(own.blind for own in self.heavy)])
        self.shown = self.k - rows.beside  # the model's own columns
        self.blind: Floats = (blind / np.linalg.norm(blind, axis=1, keepdims=True))[:, : self.shown]

    @cached_property
    def omega(self) -> Floats:
        return np.eye(self.k) if len(self.sides) == 1 else self.rows.v.T @ self.rows.v

    @cached_property
    def information(self) -> Floats:
        """CR2's mean, were the errors independent and alike."""
        lost = (
            (self.rows.v[own.members] - own.seen).reshape(-1, self.k) for own in self.heavy if len(own.blind)
        )
        return np.asarray(self.omega - sum(own.T @ own for own in lost))

    def satterthwaite(self) -> Satterthwaite:
        return Satterthwaite(self)

    def times_k(self, a: Floats) -> Floats:
        if len(self.sides) == 1:
            return a
        on_u, on_v = a[..., : self.k], a[..., self.k :]
        return np.concatenate([on_v - on_u @ self.omega, on_u], axis=-1)

    def scores(self, rows: ClusterRows) -> Floats:
        """For the residuals of these rows, which are otherwise those that it was made from."""
        if rows.residuals is None:
            return rows.scores(self._adjusted[:, : self.shown])
        for own in self.heavy:
            self._scores[own.clusters] = (rows.residuals[own.members].mT @ own.adjusted)[:, 0]
        return self._scores[:, : self.shown]

    @cached_property
    def _adjusted(self) -> Floats:
        adjusted = np.empty_like(self.rows.v)
        for own in self.heavy:
            adjusted[own.members] = own.adjusted
        return adjusted

    def _score_light(self, span: slice) -> None:
        assert self.rows.residuals is not None
        sizes = np.diff(self.groups.starts[span.start : span.stop + 1])
        if self.power != 1 and self.width > max(_NARROW, 4 * sizes.max()):
            return  # CR2 takes a series for each coefficient, which costs more than such small eigenproblems
        grams = self.groups.grams([*self.sides, self.rows.residuals], span)
        sk = self.times_k(grams[:, :-1, :-1])
        self.light[span] = np.einsum("gij,gij->g", sk, sk) < _LIGHT**2
        self._scores[span] = self.series(sk, grams[:, -1:, :-1], span)[:, 0, self.v]

    def series(self, sk: Floats, x: Floats, span: slice) -> Floats:
        """(I - S K)^-power times each row of x, for the light clusters in a span. The others get zeros."""
        total = x * self.light[span, None, None]
        term, enough = total, 2.0**-104 * np.einsum("gsi,gsi->g", total, total)
        for j in count(1):
            term = term @ sk.mT
            if self.power != 1:
                term *= (self.power + j - 1) / j
            total += term
            if not (np.einsum("gsi,gsi->g", term, term) > enough).any():
                break
        return total

    def _by_eigenvalues(self, clusters: Indices, members: Indices) -> _Heavy:
        u, v = self.rows.u[members], self.rows.v[members]
        # A differs from the identity only on the span of W.
        span = np.linalg.qr(v if len(self.sides) == 1 else np.concatenate([u, v], axis=2))[0]
        left, right = span.mT @ u, span.mT @ v
        hat = left @ right.mT
        if len(self.sides) == 2:
            hat = hat + hat.mT - left @ self.omega @ left.mT
        values, vectors = np.linalg.eigh(np.eye(span.shape[2]) - hat)
        (factor, null), rotated, basis = powers(values, self.power), vectors.mT @ right, span @ vectors
        seen = v - basis @ (null[:, :, None] * rotated) if null.any() else v
        return _Heavy(
            clusters, members, basis @ (factor[:, :, None] * rotated), seen, (vectors.mT @ left)[null]
        )


class Satterthwaite:
    """CR2's degrees of freedom, which match the variance of its estimate under independent errors.

    For several contrasts they are those of Pustejovsky and Tipton's (2018) approximate Hotelling test.
    P[s, t, g, h] relates cluster g's part of contrast s to cluster h's part of contrast t. With z = W'A V l,
    it is -z[s, g] K z[t, h] between two clusters, and (V l_s)'(V l_t) within one.
    """

    def __init__(self, leave_out: LeaveOut) -> None:
        self._of = leave_out

    def _padded(self, loadings: Floats) -> Floats:
        return np.pad(loadings, ((0, self._of.rows.beside), (0, 0)))

    def dfs(self, loadings: Floats) -> Floats:
        step = min(max(_HELD_VALUES // max(self._of.groups.size * self._of.width, 1), 1), 32)
        parts = (self._each(loadings[:, at : at + step]) for at in range(0, loadings.shape[1], step))
        return np.concatenate([np.empty(0), *parts])

    def _each(self, loadings: Floats) -> Floats:
        unit = self._padded(loadings) / np.abs(loadings).max(axis=0)
        unit /= np.sqrt(np.einsum("is,is->s", unit, self._of.information @ unit))
        z, within, _ = self._parts(unit)
        zk = self._of.times_k(z)
        across = zk @ z.mT if z.shape[1] < z.shape[2] else z.mT @ zk
        return np.asarray(1 / (within.diagonal() + np.einsum("sij,sji->s", across, across)))

    def df(self, loadings: Floats) -> float:
        k, q, G = self._of.k, loadings.shape[1], self._of.groups.size
        if q == 1:
            return float(self.dfs(loadings)[0])
        if q * q * G * max(k * min(G, 2 * k), 1000) > _MOST_WORK:
            return math.nan
        basis = np.linalg.qr(self._padded(loadings))[0]  # and then such that the P's sum to the identity
        basis = np.linalg.solve(np.linalg.cholesky(basis.T @ self._of.information @ basis), basis.T).T
        z, within, traces = self._parts(basis)
        zk, variance = self._of.times_k(z), within.sum() + traces
        if z.shape[2] > G:
            for s in range(q):
                across = zk[s] @ z.mT
                variance += np.einsum("tgh,thg->", across, across)
            variance += (np.einsum("sgi,shi->gh", zk, z, optimize=True) ** 2).sum()
        else:
            for s in range(q):
                inner = z[s:].mT @ z[s]
                after, before = self._of.times_k(inner), self._of.times_k(inner.mT)
                each = np.einsum("tij,tji->t", after, after + before)
                variance += 2 * each.sum() - each[0]
        return float(q * (q + 1) / variance)

    def _parts(self, loadings: Floats) -> tuple[Floats, Floats, float]:
        """z, with zeros for steep clusters; and what to add to the sums of squares that it gives: for each s
        and t, and for their trace.
        """
        of, q = self._of, loadings.shape[1]
        z = np.empty((q, of.groups.size, of.width))

        def added(own: Floats, found: Floats) -> tuple[Floats, float]:
            low = of.times_k(found) @ found.mT
            traces = np.einsum("gss->g", own), np.einsum("gss->g", low)
            squares = np.einsum("gst,gst->st", own, own) - np.einsum("gst,gst->st", low, low)
            return squares, float((traces[0] ** 2 - traces[1] ** 2).sum())

        def light(span: slice) -> tuple[Floats, float]:
            s = of.groups.grams(of.sides, span)
            s[~of.light[span]] = 0
            plain = loadings.T @ s[:, of.v]
            z[:, span] = (found := of.series(of.times_k(s), plain, span)).swapaxes(0, 1)
            return added(plain[:, :, of.v] @ loadings, found)

        sums = list(ordered_map(light, (own for own in of.groups.spans(of.width**2) if of.light[own].any())))
        steep: list[int] = []
        for own in of.heavy:
            pulls, adjusted = own.seen @ loadings, own.adjusted @ loadings
            found = np.concatenate([adjusted.mT @ side[own.members] for side in of.sides], axis=2)
            z[:, own.clusters] = found.swapaxes(0, 1)
            tame = np.square(adjusted).sum(axis=1).max(axis=1) < STEEP
            sums.append(added(pulls.mT @ pulls, found * tame[:, None, None]))
            steep += own.clusters[~tame].tolist()
        for g in steep:
            left, z[:, g] = np.array(of.times_k(z[:, g])), 0
            p = z @ left.T
            sums.append((2 * np.einsum("ths,sht->st", p, p), 2 * np.square(np.einsum("shs->h", p)).sum()))
        return z, sum((own for own, _ in sums), np.zeros((q, q))), sum(own for _, own in sums)
