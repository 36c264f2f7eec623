"""CR2, CR3 and Newey-West for many small fits at once, and which covariances allow an absorbed effect there.

Each equals the covariance of a single fit. Where that would have something to say, the meat is NaN.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.codes import sum_by, total_by
from betahat.core.many import Figures, quadratic_forms
from betahat.core.row_groups import RowGroups, triangular, window_sums
from betahat.covariance.clustered import Cluster
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.newey_west import HAC
from betahat.covariance.sandwich import Sandwiches
from betahat.errors import RequestError, counted
from betahat.frame.fit_rows import FitRows
from betahat.frame.group_scores import GroupScores

_LEAST_DETERMINANT = 1e-5  # of I - H_gg, whose least eigenvalue is then no smaller
_MOST_SHARE = 0.25  # of the leverage in one cluster. A coefficient that rests on it would give it more
_WIDEST_CR2 = 32  # its joint test holds the fourth power of the columns


def serves(kind: CovarianceKind, *, weights: bool, counts: bool, effect: bool) -> bool:
    if isinstance(kind, HAC):
        return kind.unit is None and not (counts and kind.time is None)
    if effect:
        return kind.name in ("classical", "HC0", "HC1", "CR1") and len(kind.groups) < 2
    return kind.batched or kind.name == "CR3" or (kind.name == "CR2" and not weights)


def sandwiches(
    kind: CovarianceKind, fits: Figures, scores: Callable[[], GroupScores], levels: Codes | None
) -> tuple[Sandwiches, StackedSatterthwaite | None]:
    """`levels` numbers each row's level of an absorbed effect, through all the fits."""
    if isinstance(kind, HAC):
        return _newey_west(kind, fits, FitRows.of(scores()), absorbed=levels is not None), None
    if isinstance(kind, Cluster) and not kind.batched:
        return _left_out(kind, FitRows.of(scores()))
    found = kind.sandwiches(fits, scores)
    if isinstance(kind, Cluster) and levels is not None and found.meat is not None:
        found.meat[:] *= _beside_an_effect(kind, fits, FitRows.of(scores()), levels)[:, None, None]
    return found, None


def _beside_an_effect(kind: Cluster, fits: Figures, rows: FitRows, levels: Codes) -> Floats:
    """What CR1 is multiplied by: an effect's levels count as coefficients unless they are nested."""
    clusters, fit_of = rows.clusters(kind.columns[0])
    levels, size = levels[rows.kept], len(fit_of)
    some = np.empty(levels.max(initial=0) + 1, np.int32)
    some[levels] = clusters
    crossing = total_by(rows.fits, rows.size, (some[levels] != clusters).astype(float)) > 0
    q = rows.values[:, 1:]
    leverage = total_by(clusters, size, np.einsum("ij,ij->i", q, q))
    weight = total_by(clusters, size, None if (w := rows.chunk.weights) is None else w[rows.kept])
    heavy = leverage > _MOST_SHARE * (1 - weight / total_by(fit_of, rows.size, weight)[fit_of])
    factor = (fits.nobs - fits.rank) / np.where(crossing, fits.df_resid, fits.nobs - fits.rank - 1)
    return np.where(total_by(fit_of, rows.size, heavy.astype(float)) > 0, np.nan, factor)


def _newey_west(kind: HAC, fits: Figures, rows: FitRows, *, absorbed: bool) -> Sandwiches:
    periods, fit_of = rows.periods(kind.time)
    s = sum_by(periods, len(fit_of), rows.values[:, 1:] * rows.values[:, :1])
    T, k = np.bincount(fit_of, minlength=rows.size), s.shape[1]
    pooled, lags, words = fits.nobs > T, np.full(rows.size, -1), np.full(rows.size, "", object)
    for count in np.unique(T).tolist():
        try:
            lags[count == T] = L = kind._lags(count)
        except RequestError:
            continue
        along = "in row order" if kind.time is None else f"over {count:,} periods of {kind.time}"
        words[count == T] = f", {counted(L, 'lag')} {along}"
    meat = np.full((rows.size, k, k), np.nan)
    for L in np.unique(lags[lags >= 0]).tolist():
        # As in `bartlett`, with L rows of zeros after each fit, so that no window spans two.
        chosen = lags == L
        own, spaced = np.flatnonzero(chosen[fit_of]), np.arange(rows.size).repeat((T + L) * chosen)
        padded = np.zeros((len(spaced), k))
        padded[np.arange(len(own)) + L * (np.cumsum(chosen) - 1)[fit_of[own]]] = s[own]
        windows = np.concatenate(list(window_sums(padded, L + 1)))[: len(spaced)]
        meat[chosen] = rows.crossprods(spaced, windows)[chosen] / (L + 1)
    if pooled.any():  # some direction may rest on one period
        plain = rows.crossprods(fit_of, s) + np.eye(k) * (np.arange(k) >= fits.rank[:, None, None])
        meat[pooled & (absorbed | np.isnan(quadratic_forms(plain, plain[:, 0])))] = np.nan
    names = np.where(pooled, "Driscoll-Kraay", "Newey-West").astype(object)
    return Sandwiches(names + words, np.where(pooled, T - 1, fits.df_resid), meat)


def _left_out(kind: Cluster, rows: FitRows) -> tuple[Sandwiches, StackedSatterthwaite | None]:
    """A cluster's score is Q'A e, with A = (I - Q Q')^-1 for CR3, and its square root for CR2."""
    clusters, fit_of = rows.clusters(kind.columns[0])
    clusters, values = triangular(clusters, len(fit_of), rows.values)
    bell, k = kind.kind == "CR2", values.shape[1] - 1
    s, adjusted = np.full((len(fit_of), k), np.nan), np.zeros((len(values) * bell, k))
    batches = RowGroups.of(clusters, len(fit_of)).equally_large(8 * k)
    for own, members in () if bell and k > _WIDEST_CR2 else batches:
        e, q = np.split(values[members], [1], axis=2)
        rest = np.eye(members.shape[1]) - q @ q.mT
        if bell:
            roots, vectors = np.linalg.eigh(rest)
            sure = roots[:, 0] > _LEAST_DETERMINANT
            adjusted[members] = q = vectors @ (vectors.mT @ q / np.sqrt(np.abs(roots))[:, :, None])
        else:
            sure = np.linalg.det(rest) > _LEAST_DETERMINANT
            rest[~sure] = np.eye(members.shape[1])
            e[:] = np.linalg.solve(rest, e)
        s[own] = np.where(sure[:, None], np.einsum("gm,gmk->gk", e[:, :, 0], q), np.nan)
    G = np.bincount(fit_of, minlength=rows.size)
    meat = rows.crossprods(fit_of, s) * np.where(G < 2, np.nan, 1 if bell else (G - 1) / G)[:, None, None]
    distinct, places = np.unique(G, return_inverse=True)
    words = np.array([kind._in_words([count]) for count in distinct.tolist()], object)
    small_sample = StackedSatterthwaite(clusters, fit_of, values[:, 1:], adjusted) if bell else None
    return Sandwiches(words[places], G.astype(float) - 1, meat), small_sample


class StackedSatterthwaite(NamedTuple):
    """`leave_out.Satterthwaite`, whose letters these are, for many fits in which U is V."""

    clusters: Codes  # of each row
    fit_of: Codes  # each cluster
    q: Floats
    adjusted: Floats

    def dfs(self, fits: Indices, loadings: Floats, tested: Floats) -> Floats:
        """A row for each column of loadings, and one for the joint test of the span that `tested`
        projects on.
        """
        k, found = loadings.shape[1], np.full((loadings.shape[1] + 1, len(fits)), np.nan)
        place = np.full(max(self.fit_of.max(initial=0), fits.max(initial=0)) + 1, -1, np.int32)
        place[fits] = np.arange(len(fits))
        unit = loadings / np.linalg.norm(loadings, axis=1, keepdims=True)
        members = RowGroups.of(self.clusters, len(self.fit_of))
        for own, clusters in RowGroups.of(place[self.fit_of], len(fits)).equally_large(
            max(k**4 // 8, 8 * k * k)
        ):
            count, G = clusters.shape
            grams = members.only(clusters.ravel()).grams(
                [self.q[:, :k], self.adjusted[:, :k]], slice(0, count * G)
            )
            s, z = (grams[:, rows, :k].reshape(count, G, k, k) for rows in (slice(k), slice(k, None)))
            found[:k, own] = _each(s, z, unit[own]).T
            found[k, own] = _joint(s, z, tested[own])
        return found


def _times(matrices: Floats, right: Floats) -> Floats:
    """Each cluster's matrix times that of its fit."""
    return (matrices.reshape(len(right), -1, right.shape[1]) @ right).reshape(matrices.shape)


def _each(s: Floats, z: Floats, unit: Floats) -> Floats:
    own, z = np.einsum("fgis,fis->fgs", _times(s, unit), unit), _times(z, unit).transpose(0, 3, 1, 2).copy()
    low, across = np.einsum("fsgi,fsgi->fgs", z, z), z.mT @ z
    return np.asarray(1 / ((own**2 - low**2).sum(axis=1) + np.einsum("fsij,fsij->fs", across, across)))


def _joint(s: Floats, z: Floats, tested: Floats) -> Floats:
    own, z = _times(_times(s, tested).mT, tested), _times(z, tested)
    variance, (count, G, k, _) = np.zeros(len(z)), z.shape
    for sign, p in ((1, own), (-1, z.mT @ z)):
        variance += sign * (np.einsum("fgst,fgst->f", p, p) + np.square(np.einsum("fgss->fg", p)).sum(axis=1))
    flat = z.reshape(count, G, k * k)
    inner = (flat.mT @ flat).reshape(count, k, k, k, k)
    variance += np.einsum("fisjt,fisjt->f", inner, inner) + np.einsum("fisjt,fjsit->f", inner, inner)
    q = np.einsum("fss->f", tested).round()
    return np.asarray(q * (q + 1) / variance)
