"""Negative powers of many symmetric matrices at once, which are known only by their products with vectors.

Arrays run over matrices, rows and columns. Each column has its own Lanczos recurrence, which needs no
reorthogonalising to give a function of a matrix (Druskin, Greenbaum and Knizhnerman, 1998).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np

from betahat.core.arrays import Flags, Floats
from betahat.core.fixed_effects.solver import reciprocal

Product: TypeAlias = Callable[[Floats], Floats]

SINGULAR = 1e-10  # an eigenvalue below this is zero
MOST_STEPS = 5_000
_TOLERANCE = 1e-12  # of the backward error
_USUAL_STEPS = 12
_HELD_VALUES = 2**25  # beyond these, the recurrence is run a second time to have its vectors again
_BATCHED_STEPS = 40


class SlowConvergenceError(Exception):
    pass


def powers(values: Floats, power: float) -> tuple[Floats, Flags]:
    """Of eigenvalues, as in a pseudo-inverse; and which of them are zero."""
    null = values < SINGULAR
    return np.where(null, 0, np.where(null, 1, values) ** -power), null


def inverse_power(times: Product, x: Floats, power: float) -> tuple[Floats, Floats]:
    """B^-power x on the range of each positive semidefinite B, and the part of x in its null space."""
    count, size, columns = x.shape
    affordable = size // columns  # so many steps take as many products as the whole matrix does
    if affordable > _USUAL_STEPS:
        if (found := _by_lanczos(times, x, power, min(affordable, MOST_STEPS))) is not None:
            return found
        if size > MOST_STEPS:
            raise SlowConvergenceError
    values, vectors = np.linalg.eigh(times(np.tile(np.eye(size), (count, 1, 1))))
    (factors, null), rotated = powers(values[:, :, None], power), vectors.mT @ x
    return vectors @ (factors * rotated), vectors @ (null * rotated)


def _dots(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("gic,gic->gc", a, b)[:, None])


def _recurrence(times: Product, start: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Each vector, with the entries on and below the diagonal that it adds to the tridiagonal matrix."""
    before, vector, below = start, start, np.zeros(1)
    while True:
        rest = times(vector)
        rest -= below * before
        rest -= (diagonal := _dots(rest, vector)) * vector
        below = np.sqrt(_dots(rest, rest))
        below[below < 2**-50] = 0
        yield vector, diagonal, below
        rest *= reciprocal(below)
        before, vector = vector, rest


def _by_lanczos(times: Product, x: Floats, power: float, most: int) -> tuple[Floats, Floats] | None:
    length = np.sqrt(_dots(x, x))
    start, going = x * reciprocal(length), np.arange(length.size)
    held, diagonals, belows, check = [], [], [], 3
    mixtures = np.zeros((2, length.size, 0))  # of the vectors, for both results
    for steps, (vector, diagonal, below) in enumerate(_recurrence(times, start), 1):
        diagonals.append(diagonal.ravel())
        belows.append(below.ravel())
        held += [vector] if steps * x.size <= _HELD_VALUES else []
        if steps < min(check, most):
            continue
        mixtures = np.pad(mixtures, ((0, 0), (0, 0), (0, steps - mixtures.shape[2])))
        mixtures[:, going], error = _solved(np.array(diagonals).T[going], np.array(belows).T[going], power)
        going, check = going[error > _TOLERANCE], steps + 1 + steps // 4
        if not len(going):
            break
        if steps >= most:
            return None
    vectors = held if len(held) == steps else (own[0] for own in _recurrence(times, start))
    found, null = np.zeros_like(x), np.zeros_like(x)
    for mixture, vector in zip(mixtures.transpose(2, 0, 1), vectors, strict=False):
        found += vector * (mixture[0].reshape(length.shape) * length)
        null += vector * (mixture[1].reshape(length.shape) * length)
    return found, null


def _solved(diagonals: Floats, belows: Floats, power: float) -> tuple[Floats, Floats]:
    """Both results for the tridiagonal matrices, and the error of a linear solve, which is the slowest."""
    from scipy.linalg import eigh_tridiagonal

    def mixed(values: Floats, vectors: Floats) -> Floats:
        (factors, null), first = powers(values, power), vectors[..., 0, :]
        weights = np.stack([factors, null, powers(values, 1)[0]], axis=-1) * first[..., None]
        return np.asarray(vectors @ weights)

    count, steps = diagonals.shape
    if steps <= _BATCHED_STEPS:
        matrices, at = np.zeros((count, steps, steps)), np.arange(steps)
        matrices[:, at, at], matrices[:, at[1:], at[:-1]] = diagonals, belows[:, :-1]
        found = mixed(*np.linalg.eigh(matrices))
    else:
        found = np.array(
            [mixed(*eigh_tridiagonal(d, e[:-1])) for d, e in zip(diagonals, belows, strict=True)]
        )
    left = belows[:, -1] * np.abs(found[:, -1, 1:]).sum(axis=1)
    return found[:, :, :2].transpose(2, 0, 1), left / np.maximum(np.linalg.norm(found[:, :, 2], axis=1), 1)
