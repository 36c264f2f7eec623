"""The values of a formula's expressions on one batch of rows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from betahat.columns.coding import is_boolean_factor
from betahat.columns.levels import boolean_labels, level_names, number_labels
from betahat.core.arrays import Floats
from betahat.core.arrow import Stored
from betahat.formula import label
from betahat.formula.functions import FUNCTIONS, gives, learns
from betahat.formula.tree import Call, Column, Constant, Expression, Operation
from betahat.sources.source import Batch, Labels
from betahat.sources.spelling import folded

# What calls learned from the rows of the fit.
Frozen: TypeAlias = Mapping[Call, tuple[float, ...]]

ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
LOGIC = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


def text_comparison(expression: Expression) -> tuple[Expression, str] | None:
    """The two sides of `g == "a"` or `g != "a"`."""
    if isinstance(expression, Operation) and expression.operator in ("==", "!="):
        for text, other in (expression.operands, expression.operands[::-1]):
            if isinstance(text, Constant) and isinstance(text.value, str):
                return other, text.value
    return None


def bare(expression: Expression) -> Expression:
    """Without the C() and I() around it, which change no value."""
    while isinstance(expression, Call) and (expression.function == "I" or gives(expression) == "factor"):
        expression = expression.argument
    return expression


def written(expression: Expression) -> str:
    """As it would be typed inside a call in a formula."""
    return label(Call("I", bare(expression)))[2:-1]


class Evaluator:
    """Computes each expression once. Faults stay in the values as NaN or infinity, for the kernel to find."""

    def __init__(
        self, batch: Batch, frozen: Frozen, dates: Collection[str] = (), *, fold_case: bool = False
    ) -> None:
        self.spelling = folded if fold_case else str
        self.dates = dates
        self.batch = batch
        self.frozen = frozen
        self._columns: dict[str, Floats] = {}
        self._numbers: dict[Expression, Floats] = {}
        self._labels: dict[Expression, Labels] = {}
        self._bases: dict[Call, list[Floats]] = {}

    def numbers(self, expression: Expression) -> Floats:
        if isinstance(expression, Column):
            if (name := expression.name) not in self._columns:
                self._columns[name] = self.batch.numbers(name)
            return self._columns[name]
        if expression not in self._numbers:
            with np.errstate(all="ignore"):
                self._numbers[expression] = np.broadcast_to(self._compute(expression), self.batch.size)
        return self._numbers[expression]

    def stored(self, expression: Expression) -> Stored:
        """The numbers for a kernel."""
        if not isinstance(expression, Column) or expression.name in self._columns:
            return self.numbers(expression)
        values = self.batch.stored(expression.name)
        if isinstance(values, np.ndarray):
            self._columns[expression.name] = values
        return values

    def labels(self, expression: Expression) -> Labels:
        """They may be loose."""
        boolean = is_boolean_factor(expression)
        expression = expression if boolean else bare(expression)
        if expression not in self._labels:
            if boolean:
                self._labels[expression] = boolean_labels(self.numbers(bare(expression)))
            elif isinstance(expression, Column):
                self._labels[expression] = self.batch.labels(expression.name)
            else:
                self._labels[expression] = number_labels(self.numbers(expression))
        return self._labels[expression]

    def remainder(self, expression: Expression) -> Floats | None:
        """What float64 days leave out of a timestamp. It matters once something near it is subtracted."""
        column = bare(expression)
        return (
            self.batch.remainder(column.name)
            if isinstance(column, Column) and column.name in self.dates
            else None
        )

    def less(self, expression: Expression, origin: Floats | float) -> Floats:
        shifted, rest = self._compute(expression) - origin, self.remainder(expression)
        return shifted if rest is None else shifted + rest

    def basis(self, call: Call) -> list[Floats]:
        if call not in self._bases:
            with np.errstate(all="ignore"):
                self._bases[call] = self._call(call)
        return self._bases[call]

    def _compute(self, expression: Expression) -> Floats:
        if isinstance(expression, Column):
            return self.numbers(expression)
        if isinstance(expression, Constant):
            return np.array(float(expression.value))
        if isinstance(expression, Operation):
            return self._operate(expression)
        if expression.function == "mean":
            return np.array(self.frozen[expression][0])
        return np.asarray(self._call(expression))

    def _call(self, call: Call) -> Any:
        compute = FUNCTIONS[call.function].compute
        if not learns(call):
            return compute(self._compute(call.argument))
        facts = self.frozen[call]
        return compute(self.less(call.argument, facts[0]), facts, call.setting("degree", 1))

    def _operate(self, operation: Operation) -> Floats:
        if sides := text_comparison(operation):
            labels = self.labels(sides[0]).tight()
            text, wanted = self.spelling(sides[1]), operation.operator == "=="
            same = [(self.spelling(name) == text) == wanted for name in level_names(labels)]
            return np.array([*same, np.nan])[labels.codes]
        if operation.operator == "-" and len(operation.operands) == 2:
            left, right = operation.operands
            gap, rest = self.less(left, self._compute(right)), self.remainder(right)
            return gap if rest is None else gap - rest
        operands = [self._compute(operand) for operand in operation.operands]
        if len(operands) == 1:
            return -operands[0]
        a, b = operands
        if operation.operator in ARITHMETIC:
            result: Floats = ARITHMETIC[operation.operator](a, b)
            return result
        return np.where(np.isnan(a) | np.isnan(b), np.nan, LOGIC[operation.operator](a, b))
