"""Numbers as a reader wants them, with no digit that does not hold."""

from __future__ import annotations

import math
from datetime import datetime, timedelta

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
    decimals = 4 if not 0.9999 < value < 1 else min(1 - math.floor(math.log10(1 - value)), 13)
    return fixed(value, decimals)


def degrees(df: float) -> str:
    return MISSING if math.isnan(df) else f"{df:,.0f}" if float(df).is_integer() else f"{df:.1f}"


def percent(share: float, decimals: int | None = None) -> str:
    """In full, for a share that the user chose, or else to so many decimals.

    >>> percent(0.05), percent(0.94871, 1)
    ('5%', '94.9%')
    """
    if math.isnan(share):
        return MISSING
    return f"{100 * share:.10g}%" if decimals is None else f"{share:.{decimals}%}"


def chance(share: float) -> str:
    """A computed probability, never rounded to a certainty.

    >>> chance(0.8014), chance(0.99999), chance(2e-6)
    ('80.1%', '>99.9%', '<0.1%')
    """
    return ">99.9%" if share > 0.999 else "<0.1%" if share < 0.001 else percent(share, 1)


def portion(share: float) -> str:
    """With enough figures to tell it from none and from all.

    >>> portion(0.708), portion(0.0123), portion(0.99996)
    ('71%', '1.2%', '99.996%')
    """
    figures = min(-math.floor(math.log10(1 - share)), 13) if 0.99 < share < 1 else 2
    return number(100 * share, figures) + "%"


def alike(values: list[float], resolution: float, digits: float) -> list[str]:
    """A column of numbers with the same decimals, so that it can be compared and added by eye.

    >>> alike([18.4412, -0.00004, 250.0], 0.039, 15)
    ['18.44', '0.00', '250.00']
    """
    largest = max((abs(value) for value in values if not math.isnan(value)), default=0)
    if not (resolution > 1e-7 and largest < 1e9 and largest / resolution < 10 ** min(digits - 1, 8)):
        return [number(value, 4, digits) for value in values]
    decimals = max(-math.floor(math.log10(resolution)), 0)
    return [MISSING if math.isnan(value) else f"{value:z,.{decimals}f}" for value in values]


def share_of_draws(p: float, draws: int) -> str:
    """
    >>> share_of_draws(0.0, 9999), share_of_draws(0.0321, 9999)
    ('<0.0001', '0.032')
    """
    return f"<{1 / draws:.1g}" if p == 0 else f"{p:.4f}" if 1e-4 <= p < 0.001 else p_value(p)


def interval_titles(level: float) -> list[str]:
    return [f"{50 * (1 - level):.6g}%", f"{50 * (1 + level):.6g}%"]


def moment(days: float) -> datetime | None:
    """So many days after 1970-01-01, to the second. None outside the years 1 to 9999.

    >>> str(moment(1.5)), moment(1e9)
    ('1970-01-02 12:00:00', None)
    """
    if not -719_162 <= days < 2_932_896:
        return None
    return datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))
