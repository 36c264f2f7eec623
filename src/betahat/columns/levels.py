"""The names and the order of a factor's levels."""

from __future__ import annotations

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from betahat.core.arrays import Floats
from betahat.sources import Field, Labels
from betahat.sources.columns.from_numpy import array_labels
from betahat.sources.label_codes import spell_all


def level_names(labels: Labels) -> list[str]:
    """A level is known by its text, so that 2 in one block or file and 2.0 in another are the same level."""
    return spell_all(labels.levels)


def level_number(name: str) -> float:
    """What a level is as a number, in a column that is read both ways. A date is in days since 1970."""
    if name in ("False", "True"):
        return float(name == "True")
    try:
        return float(name)
    except ValueError:
        return float((np.datetime64(name) - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def number_labels(values: Floats) -> Labels:
    """Computed numbers as categories. What is not finite is missing."""
    found = array_labels(values)
    return found.only(np.isfinite(found.levels))


def boolean_labels(values: Floats) -> Labels:
    """Zero and one as False and True. Any other number is a level of its own."""
    found = number_labels(values)
    names = [{"0": "False", "1": "True"}.get(name, name) for name in level_names(found)]
    return Labels(found.codes, np.array(names, object), found.loose)


def in_order(names: Iterable[str], field: Field) -> list[str]:
    """As the column declares them, or else by value for numbers and by code point for text."""
    if field.kind == "number":
        return sorted(names, key=_by_value)
    declared = {name: place for place, name in enumerate(field.order or ())}
    return sorted(names, key=lambda name: (declared.get(name, len(declared)), name))


def _by_value(name: str) -> tuple[Decimal, str]:
    """Text that joined a factor of numbers in an update goes last."""
    try:
        value = Decimal(name)
    except ArithmeticError:
        value = Decimal("nan")
    return (Decimal("inf") if value.is_nan() else value), name
