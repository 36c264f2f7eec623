"""The columns that a question sets, and the values that it sets them to."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from betahat.caching import cached_property
from betahat.columns.evaluate import bare
from betahat.columns.levels import in_order, level_number
from betahat.columns.scales import variables_in
from betahat.errors import LimitError, RequestError, listing, suggest
from betahat.formula.tree import Column
from betahat.model.model import Model
from betahat.prediction.grid import DialValue
from betahat.prediction.row_sums import RowSum, row_sums
from betahat.prediction.typical import Values
from betahat.sources import Field, spell
from betahat.sources.spelling import folded

MOST_ESTIMATES = 10_000
_MOST_ENTRIES = 30_000_000  # of their contrasts, which are held several times over


def check_size(model: Model, estimates: int) -> None:
    if estimates > (most := min(MOST_ESTIMATES, _MOST_ENTRIES // (model.design.width + 1))):
        raise LimitError(
            f"That asks for {estimates:,} estimates, and the limit is {most:,}. Give at= fewer values, group "
            "by fewer columns, or compare with one level by versus=."
        )


class Predictors:
    """The columns of the data that a model's terms and offsets read."""

    def __init__(self, model: Model) -> None:
        self.model, self.bound, self.values = model, model.design.bound, Values(model)
        formula = self.bound.formula
        variables = (*(variable for term in formula.terms for variable in term), *formula.offsets)
        self.names = list(
            dict.fromkeys(name for v in variables for name in sorted(variables_in(v.expression)))
        )
        self._absorbed = self.bound.absorbed_columns

    def checked(self, name: str) -> str:
        if name in self._absorbed:
            raise RequestError(
                f"{name} is part of an absorbed fixed effect, so it cannot be set. "
                + self.model.effects.as_terms(name)
            )
        if name not in self.names:
            terms = (v for term in self.bound.formula.terms for v in term if v.label == name)
            inside = sorted({column for v in terms for column in variables_in(v.expression)})
            hint = (
                f"Name a column of the data: {listing(map(repr, inside))}."
                if inside
                else suggest(name, self.names)
            )
            raise RequestError(f"The model has no predictor {name!r}. {hint}")
        return name

    @cached_property
    def _labels(self) -> set[str]:
        """Not those that are labels to a covariance alone."""
        return set(self.bound.predictors.labels)

    def is_factor(self, name: str) -> bool:
        """0/1 and boolean columns count as factors."""
        return (
            name in self._labels
            or self.bound.numbers[name].kind == "boolean"
            or self.values.binary(Column(name))
        )

    def numbers(self) -> list[str]:
        return [name for name in self.names if not self.is_factor(name) and name not in self._absorbed]

    def levels(self, name: str) -> list[str]:
        if name not in self._labels:
            return ["False", "True"] if self.bound.numbers[name].kind == "boolean" else ["0", "1"]
        for factor in self.bound.factors:
            if bare(factor.expression) == Column(name):
                return self.model.design.levels[factor.label]
        counts = RowSum(factors=(Column(name),))  # the formula only compares it with some of its levels
        cells = row_sums(self.model, [counts], [name], f"Listing the levels of {name}")[counts]
        return in_order((level for (level,) in cells), self.bound.labels[name])

    def level(self, name: str, given: object, levels: Sequence[str]) -> str:
        """A level by its text, or by its value: 1, 1.0 and True are one level."""
        spellings = [spell(given.item() if isinstance(given, np.generic) else given)]
        if (number := _number(given)) is not None:
            spellings += [spell(number), {0.0: "False", 1.0: "True"}.get(number, "")]
        if self.bound.meanings.case == "fold":
            spellings += [level for level in levels if folded(level) == folded(spellings[0])]
        if (found := next((own for own in spellings if own in levels), None)) is None:
            raise RequestError(
                f"{name} has no level {given!r:.60} in the rows used. {suggest(spellings[0], levels)}"
            )
        return found

    def settings(self, name: str, given: Any) -> list[DialValue]:
        listed = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
        if listed and hasattr(given, "__len__"):
            check_size(self.model, len(given))
        values = list(given) if listed else [given]
        if not values:
            raise RequestError(f"at= gives {name} no value. Give one, or a list of them.")
        if self.is_factor(name) and (name in self._labels or self.bound.numbers[name].kind == "boolean"):
            levels = self.levels(name)
            return list(dict.fromkeys(self.level(name, value, levels) for value in values))
        return list(dict.fromkeys(self._number(name, value) for value in values))

    def _number(self, name: str, given: object) -> float:
        is_date, number = self.bound.numbers[name].kind == "date", _number(given)
        if is_date and number is None and isinstance(given, str | date | np.datetime64):
            try:
                number = level_number(str(given))
            except ValueError:
                number = None
        if number is None or not math.isfinite(number):
            kind = 'dates, such as "2024-03-01"' if is_date else "finite numbers"
            raise RequestError(f"{name} takes {kind}, not {given!r:.60}.")
        return number

    def checked_at(self, at: object) -> dict[str, list[DialValue]]:
        if at is not None and not (isinstance(at, Mapping) and all(isinstance(name, str) for name in at)):
            raise RequestError(
                f'at= takes columns with their values, as in {{"age": [30, 50]}}, not {at!r:.60}.'
            )
        return {name: self.settings(self.checked(name), given) for name, given in (at or {}).items()}

    def all_levels(self, name: str) -> list[DialValue]:
        if not self.is_factor(name):
            example = [self.shown(name, x) for x in self.values.typical(Column(name)) or [0.0, 1.0]]
            raise RequestError(
                f"{name} is a column of numbers, so it has no levels. Choose its values, as in "
                f"at={{{name!r}: {example}}}; slopes({name!r}) gives the change per unit."
            )
        return [*self.levels(name)]

    def shown(self, name: str, value: DialValue) -> Any:
        return shown(self.bound.labels.get(name) or self.bound.numbers[name], value)


def _number(given: object) -> float | None:
    if isinstance(given, str) and given.casefold() in ("false", "true"):
        return float(given.casefold() == "true")
    try:
        return float(given) if isinstance(given, Real | str | np.bool_) else None
    except (ValueError, OverflowError):
        return None


def shown(field: Field, value: DialValue) -> Any:
    """As the data has it: text, a number, a boolean, or a date as text."""
    if field.kind == "text":
        return value
    if field.kind == "boolean":
        return value == "True"
    if isinstance(value, str):
        return (
            int(value) if value.lstrip("-").isdecimal() else value if _number(value) is None else float(value)
        )
    if field.kind == "date":
        return str(np.datetime64(round(value * 86_400), "s")).removesuffix("T00:00:00")
    return value
