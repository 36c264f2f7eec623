"""Numbers as a reader wants them, with no digit that does not hold."""

from __future__ import annotations

import math

MISSING = "n/a"


def number(value: float, figures: int = 4, most: float = 15) -> str:
    """To so many significant figures, and never more than `most`. Whole digits are not rounded away.

    >>> number(1234567.8), number(0.00123456), number(1.5e-9), number(1234567.8, most=3)
    ('1,234,568', '0.001235', '1.500e-09', '1.23e+06')
    """
    if not math.isfinite(value):
        return MISSING if math.isnan(value) else f"{value}"
    if value == 0:
        return "0"
    figures = max(min(figures, int(most)), 1)
    scientific = f"{value:.{figures - 1}e}"
    whole = int(scientific.partition("e")[2]) + 1
    return f"{value:,.{max(figures - whole, 0)}f}" if -4 < whole <= min(most, 12) else scientific


def figures_for(value: float, se: float, least: int = 4) -> int:
    """Enough figures to show the first two of the standard error."""
    if not (0 < se < math.inf and 0 < abs(value) < math.inf):
        return least
    return max(least, math.floor(math.log10(abs(value))) - math.floor(math.log10(se)) + 2)


def p_value(p: float) -> str:
    """
    >>> p_value(0.04321), p_value(3.2e-11), p_value(0.0)
    ('0.043', '3.2e-11', '<1e-300')
    """
    if math.isnan(p):
        return MISSING
    return "<1e-300" if p < 1e-300 else f"{p:.1e}" if p < 0.001 else f"{p:.4f}" if p < 0.01 else f"{p:.3f}"


def fixed(value: float, decimals: int = 2) -> str:
    """To so many decimals, where that is a readable number."""
    return f"{value:z,.{decimals}f}" if abs(value) < 1e7 else number(value, 3, 3)


def share_of_one(value: float) -> str:
    """An R2, with enough decimals to tell it from one."""
    decimals = 4 if not 0.9999 < value < 1 else min(2 - math.floor(math.log10(1 - value)) - 1, 13)
    return fixed(value, decimals)


def degrees(df: float) -> str:
    return MISSING if math.isnan(df) else f"{df:,.0f}" if float(df).is_integer() else f"{df:.1f}"
