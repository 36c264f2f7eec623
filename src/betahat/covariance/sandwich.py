"""What a kind of covariance makes of a fit's scores."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Floats

ORTHOGONAL = 1e-7  # a cosine below this is zero
_FEW_COLUMNS = 12  # for which a loop is quicker than a call of LAPACK


def exceeds(matrix: Floats, floor: float) -> bool:
    """Whether all the eigenvalues do. To find them takes ten times as long, and wakes BLAS's threads."""
    rows = matrix.tolist() if len(matrix) <= _FEW_COLUMNS else ()
    if rows and all(2 * row[j] - sum(map(abs, row)) > floor for j, row in enumerate(rows)):  # Gershgorin
        return True
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] -= floor
    try:
        return bool(np.isfinite(np.linalg.cholesky(shifted).trace()))
    except np.linalg.LinAlgError:
        return False


class SmallSample(Protocol):
    """Degrees of freedom that depend on what is estimated or tested."""

    def df(self, loadings: Floats) -> float:
        """For these columns of loadings, jointly. NaN where they are too many."""

    def dfs(self, loadings: Floats) -> Floats:
        """For each column on its own."""


@dataclass(frozen=True)
class Sandwich:
    """The meat is in Q's coordinates and in units of sigma^2, so that the classical one is the identity."""

    description: str
    df: float  # infinite for a known sigma
    meat: Floats | None = None
    blind: Floats | None = None  # rows: the directions in which the residuals say nothing of the variance
    blind_reason: str = ""
    # Why a variance would vanish or be negative.
    flat_reason: str = (
        "the residuals that bear on it are zero, or vanish beside the others (weights would even them out)"
    )
    small_sample: SmallSample | None = None
    remarks: Callable[[], Sequence[str]] = tuple  # worked out only for whoever reads the notes


class Sandwiches(NamedTuple):
    """Of many fits, which are the first axis. A meat is NaN where that fit has to be made on its own."""

    descriptions: NDArray[Any]
    df: Floats
    meat: Floats | None = None

    @classmethod
    def alike(cls, description: str, df: Floats, meat: Floats | None = None) -> Sandwiches:
        return cls(np.full(len(df), description, object), df, meat)
