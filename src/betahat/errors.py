"""What betahat raises and warns. Every layer may import this module."""

from __future__ import annotations

from collections.abc import Iterable


class BetahatError(ValueError):
    """Bad input. The message names the cause and the remedy.

    >>> import betahat as bh
    >>> try:
    ...     bh.ols("y ~ heigth", {"y": [1, 2, 4], "height": [1, 2, 3]})
    ... except bh.BetahatError as error:
    ...     print("Did you mean 'height'?" in str(error))
    True
    """


class FormulaError(BetahatError):
    """A formula or hypothesis that cannot be read, or that names something unknown."""


class DataError(BetahatError):
    """Data that cannot be read or fitted, or that changed after the fit."""


class LimitError(BetahatError):
    """Input past one of the stated limits."""


class RequestError(BetahatError):
    """An option that is invalid, or a question that this fit cannot answer."""


class BetahatWarning(UserWarning):
    """A statistic does not exist and is NaN. The same sentence stands in ``fit.notes``."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its nearest match, or else what there is."""
    from difflib import get_close_matches

    names = list(known)
    folded = {other.casefold().strip(): other for other in names}
    if close := get_close_matches(name.casefold()[:200], folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"Choose from {listing(map(repr, names), most=12)}." if names else "There are none."


def listing(items: Iterable[str], most: int = 6) -> str:
    """Items as a phrase: "a, b and c", or "a, b and 7 more"."""
    words = list(items)
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join([", ".join(words[:-1]), words[-1]]) if len(words) > 1 else "".join(words)


def first_line(error: BaseException) -> str:
    """A library's message, without the advice about its own options that follows."""
    return str(error).strip().split("\n")[0][:300]


def counted(number: float, noun: str) -> str:
    """A count with its noun: "1 row", "1,200 rows"."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"
