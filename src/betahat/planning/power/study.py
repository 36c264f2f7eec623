"""The size, standard error, effect and power of a study: any two that are given settle the rest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Literal

from betahat.arguments import checked_count, checked_level, checked_positive
from betahat.caching import cached_property
from betahat.errors import LimitError, RequestError, counted, listing
from betahat.planning.joint_distribution import sigma_factors
from betahat.planning.power.noncentral_t import power_of, shift_for
from betahat.planning.power.pilot import Pilot

MOST_ROWS = 10**14  # beyond this, float64 cannot tell the standard error at n from that at n + 1
USUAL_POWER = 0.8  # at which an effect is reported when the question mentions neither

_SMALLEST_ALPHA = 1e-50
_TIE = 1 + 2.0**-50  # half the standard error takes exactly four times the rows, whatever the rounding

_QUESTIONS = ({"se"}, {"effect", "power"}, {"n"}, {"n", "effect"}, {"n", "power"})


@dataclass(frozen=True)
class Question:
    size: int | None
    se: float | None
    effect: float | None
    power: float | None
    alpha: float
    spread: float

    @property
    def unknown(self) -> Literal["n", "se", "effect", "power"]:
        if self.size is None:
            return "n"
        return "power" if self.effect is not None else "se" if self.power is None else "effect"


def checked_question(
    pilot: Pilot,
    *,
    n: object,
    clusters: object,
    se: object,
    effect: object,
    power: object,
    alpha: object,
    spread: object,
) -> Question:
    size = _checked_size(pilot, n, clusters)
    values = {"n": size, "se": se, "effect": effect, "power": power}
    if set(given := [name for name, value in values.items() if value is not None]) not in _QUESTIONS:
        what = f"{given[0]} alone" if len(given) == 1 else listing(given) or "nothing"
        raise RequestError(
            f"A plan cannot be made from {what}. To find n, give se, or effect and power. Or give n: alone "
            "for the standard error, with effect for the power, or with power for the smallest effect."
        )
    question = Question(
        size,
        None if se is None else checked_positive(se, "se"),
        None if effect is None else _checked_effect(effect),
        None if power is None else checked_level(power, "power"),
        checked_level(alpha, "alpha"),
        checked_positive(spread, "spread"),
    )
    if question.alpha < _SMALLEST_ALPHA:
        raise LimitError(f"alpha is {alpha!r}, and the limit is {_SMALLEST_ALPHA:g}. Use a larger one.")
    if question.unknown != "power" and (wanted := question.power or USUAL_POWER) <= question.alpha:
        raise RequestError(
            f"A power of {wanted:g} must be above alpha ({question.alpha:g}): a test rejects that often when "
            "there is no effect at all. Raise the power, or lower alpha."
        )
    if question.effect == 0 and size is None:
        raise RequestError("No study can detect an effect of 0. Give the smallest effect that would matter.")
    if question.spread != 1 and pilot.fixed_spread:
        raise RequestError(
            f"spread does not apply to {pilot.term}, because {pilot.fixed_spread}. "
            "Compare layouts with bh.design or bh.simulate."
        )
    return question


def _checked_effect(effect: object) -> float:
    if isinstance(effect, bool) or not isinstance(effect, Real) or not math.isfinite(effect):
        raise RequestError(f"effect must be a number, in the coefficient's own units, not {effect!r}.")
    return float(effect)


def _checked_size(pilot: Pilot, n: object, clusters: object) -> int | None:
    if clusters is not None and pilot.cluster is None:
        raise RequestError("clusters applies to a fit with clustered errors, and this has none. Give n.")
    if clusters is not None and n is not None:
        raise RequestError("n and clusters each set the size of the study. Give one of them.")
    if clusters is not None:
        size = checked_count(clusters, "clusters", 1, _largest(pilot))
    elif n is not None:
        size = checked_count(n, "n", 1, MOST_ROWS) * pilot.size // pilot.nobs
    else:
        return None
    if size < (least := smallest_size(pilot)):
        whole = "" if pilot.cluster is None else f", in {counted(least, 'cluster')} of {pilot.cluster}"
        raise RequestError(
            f"{f'n={n}' if clusters is None else f'clusters={clusters}'} is too few to test a model with "
            f"{counted(pilot.rank, 'coefficient')}. "
            f"It takes at least {counted(pilot.rows(least), 'row')}{whole}."
        )
    return size


def _largest(pilot: Pilot) -> int:
    return MOST_ROWS * pilot.size // pilot.nobs


def _first(enough: Callable[[int], bool], low: int, most: int) -> int | None:
    """The smallest size from `low` to `most` that is enough, where every larger one is too."""
    high = low
    while not enough(high):
        if high >= most:
            return None
        low, high = high + 1, min(4 * high, most)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle + 1, high)
    return high


def smallest_size(pilot: Pilot) -> int:
    return _first(lambda size: pilot.df_at(size) >= 1, 1, 2 * pilot.size) or pilot.size


@dataclass(frozen=True)
class Study:
    """The answer to a question, if the true standard error is `noise` times the pilot's."""

    pilot: Pilot
    question: Question
    noise: float = 1.0

    def se_at(self, size: int) -> float:
        return self.pilot.se_at(size) * self.noise / self.question.spread

    def power_at(self, size: int, effect: float) -> float:
        se = self.se_at(size)
        return power_of(effect / se if se else math.inf, self.pilot.df_at(size), self.question.alpha)

    def _enough(self, size: int) -> bool:
        asked = self.question
        if asked.se is not None:
            return self.se_at(size) <= asked.se * _TIE
        assert asked.effect is not None
        assert asked.power is not None
        return self.power_at(size, asked.effect) >= asked.power

    @cached_property
    def _size(self) -> int | None:
        return self.question.size or _first(self._enough, smallest_size(self.pilot), _largest(self.pilot))

    @property
    def size(self) -> int:
        if self._size is None:
            aim = "a standard error" if self.question.se else "an effect"
            raise LimitError(
                f"So small {aim} would take more than {MOST_ROWS:.0e} rows. "
                f"Check its units: the pilot's standard error for {self.pilot.term} is {self.pilot.se:.4g}."
            )
        return self._size

    @property
    def n(self) -> int:
        return self.pilot.rows(self.size)

    @property
    def se(self) -> float:
        return self.se_at(self.size)

    @cached_property
    def effect(self) -> float:
        asked = self.question
        if asked.effect is not None:
            return asked.effect
        return self.se * shift_for(self.power, self.pilot.df_at(self.size), asked.alpha)

    @cached_property
    def power(self) -> float:
        asked = self.question
        if asked.effect is None:
            return asked.power or USUAL_POWER
        return self.power_at(self.size, asked.effect)

    @property
    def answer(self) -> float:
        """What the question leaves open. Infinite for a study past the limit."""
        return math.inf if self._size is None else getattr(self, self.question.unknown)

    @cached_property
    def extremes(self) -> tuple[Study, Study]:
        """The same question at the low and the high end of the 95% interval for the pilot's noise."""
        low, high = (1.0, 1.0) if self.pilot.assumed_sigma else sigma_factors(self.pilot.df, 0.95)
        return replace(self, noise=low), replace(self, noise=high)

    def spread_by(self, factor: float) -> Study:
        return replace(self, question=replace(self.question, spread=self.question.spread * factor))
