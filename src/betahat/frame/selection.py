"""`where=` as a column, which is missing in the rows that do not meet the condition."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from betahat.columns.bound_formula import WHERE, BoundFormula
from betahat.columns.evaluate import LOGIC, Evaluator
from betahat.columns.levels import level_names
from betahat.core.arrays import Flags, Floats
from betahat.errors import DataError, listing
from betahat.formula.condition import parse_condition
from betahat.formula.tree import Column, Constant, Expression, Formula, Operation
from betahat.frame.derived_source import DerivedColumn, DerivedSource
from betahat.sources.source import Batch, Field, Source


def condition_of(formula: Formula, source: Source) -> Expression | None:
    def kind_of(name: str) -> str:
        return source.field(name, as_labels=True).kind

    if formula.where is None:
        return None
    return parse_condition(formula.where, source.names, kind_of, panel=formula.panel is not None)


def with_selection(source: Source, condition: Expression | None) -> Source:
    if condition is None:
        return source
    if WHERE in source.names:
        raise DataError(f"where= keeps the name {WHERE!r} for itself. Rename that column of the data.")
    return DerivedSource(source, {WHERE: _Where(condition, source)})


class _Where(DerivedColumn):
    field = Field("number")

    def __init__(self, condition: Expression, source: Source) -> None:
        self._condition, self._bound = condition, BoundFormula.of_expressions([condition], source)
        self._labels: dict[tuple[str, str], bool] = {}  # those that the condition names: has any row had one?

    def reads(self, source: Source) -> tuple[Sequence[str], Sequence[str]]:
        self._bound = BoundFormula.of_expressions([self._condition], source)  # a file may know better by now
        return list(self._bound.numbers), list(self._bound.labels)

    def of(self, batch: Batch) -> Floats:
        return np.array([np.nan, 1.0]).take(self._holds(self._condition, self._bound.evaluator(batch)))

    def notes(self, source: Source) -> list[str]:
        absent = [f"{name} = {text!r}" for (name, text), seen in self._labels.items() if not seen]
        return super().notes(source) + (
            [f"where names values that no row has: {listing(absent)}."] if absent else []
        )

    def _holds(self, condition: Expression, values: Evaluator) -> Flags:
        """As in SQL, a comparison with a missing value does not hold, but what follows an | still may."""
        either = isinstance(condition, Operation) and condition.operator == "|"
        lists, found = defaultdict[tuple[str, bool], list[Any]](list), []
        for part in _joined(condition, "|" if either else "&"):
            match part:
                case Operation(operator, (Column(name), Constant(value))) if operator == (
                    "==" if either else "!="
                ):
                    lists[name, isinstance(value, str)].append(value)
                case Operation("==", (Column(name), Constant(str(text)))):
                    found.append(self._among_labels(name, [text], values, wanted=True))
                case Operation(
                    "<" | "<=" | ">" | ">=" | "==" as operator, (Column() as column, Constant(float(value)))
                ):
                    found.append(LOGIC[operator](values.numbers(column), value))
                case Operation("&" | "|"):
                    found.append(self._holds(part, values))
                case _:
                    found.append(np.abs(values.numbers(part)) > 0)
        for (name, quoted), listed in lists.items():
            if quoted:
                found.append(self._among_labels(name, listed, values, wanted=either))
            else:
                numbers = values.numbers(Column(name))
                found.append((np.isin(numbers, listed) == either) & ~np.isnan(numbers))
        return reduce(np.logical_or if either else np.logical_and, found)

    def _among_labels(self, name: str, texts: Sequence[str], values: Evaluator, *, wanted: bool) -> Flags:
        labels = values.labels(Column(name)).tight()
        names, listed = list(map(values.spelling, level_names(labels))), set(map(values.spelling, texts))
        present = listed.intersection(names)
        for text in texts:
            self._labels.setdefault((name, text), False)
            if values.spelling(text) in present:
                self._labels[name, text] = True
        return np.array([*((own in listed) == wanted for own in names), False])[labels.codes]


def _joined(condition: Expression, operator: str) -> Iterator[Expression]:
    """The conditions that a run of this operator joins."""
    if isinstance(condition, Operation) and condition.operator == operator:
        for operand in condition.operands:
            yield from _joined(operand, operator)
    else:
        yield condition
