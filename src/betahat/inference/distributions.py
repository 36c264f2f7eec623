"""Tail areas and critical values. Infinite degrees of freedom give the normal and the chi-square."""

from __future__ import annotations

import math
from numbers import Real

import numpy as np

from betahat.core.arrays import Floats
from betahat.errors import RequestError


def t_tail(t: Floats | float, df: Floats | float) -> Floats:
    """P(T > t), with full relative accuracy far into the tail."""
    from scipy.special import stdtr

    return np.asarray(stdtr(df, -np.asarray(t)))


def t_critical(level: float, df: Floats | float) -> Floats:
    """The half-width, in standard errors, of an interval at this level."""
    from scipy.special import stdtrit

    return np.asarray(-stdtrit(df, (1 - checked_level(level)) / 2))


def f_tail(f: float, numerator: float, denominator: float) -> float:
    from scipy.special import chdtrc, fdtrc

    return float(
        chdtrc(numerator, f * numerator) if math.isinf(denominator) else fdtrc(numerator, denominator, f)
    )


def checked_level(level: object, name: str = "level") -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        example = "0.05" if name == "alpha" else "0.95"
        raise RequestError(f"{name} must lie between 0 and 1, such as {example}, not {level!r}.")
    return float(level)


def checked_positive(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise RequestError(f"{name} must be a positive number, not {value!r}.")
    return float(value)
