"""Comparison of numbers, in which NaN must match NaN and shapes must match exactly."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Below this a p-value is subnormal and has lost digits in any program.
UNDERFLOW = 1e-300


def numbers(values: Any) -> NDArray[np.float64]:
    """A number, list, table column or dict's values as float64. None becomes NaN."""
    return np.array(list(values.values()) if isinstance(values, Mapping) else values, dtype=np.float64)


def assert_close(actual: Any, expected: Any, rtol: float, *, floor: ArrayLike = 0.0, what: str = "") -> None:
    """Each entry is within ``rtol * max(|expected|, floor)``.

    ``floor`` is the usual size of differences, such as residuals, that can fall near zero by chance.
    """
    __tracebackhide__ = True
    got, want = numbers(actual), numbers(expected)
    assert got.shape == want.shape, f"{what}: got shape {got.shape}, expected {want.shape}"
    size = np.fmax(np.abs(want), numbers(floor))
    close = (np.abs(got - want) <= rtol * size + UNDERFLOW) | (np.isnan(got) & np.isnan(want))
    assert close.all(), (
        f"{what}: {np.sum(~close)} of {close.size} differ by more than {rtol:g}, "
        f"first at {np.argwhere(~close)[0].tolist()}: "
        f"got {got[~close][:5].tolist()}, expected {want[~close][:5].tolist()}"
    )


def assert_same_cov(actual: Any, expected: Any, rtol: float) -> None:
    """Variances agree to ``rtol`` of themselves, and covariances to ``rtol`` of the two standard errors."""
    __tracebackhide__ = True
    se = np.sqrt(numbers(expected).diagonal())
    assert_close(actual, expected, rtol, floor=np.outer(se, se), what="cov")
