"""Which inputs and products the kernel forms for a formula. This part is the same for every block."""

from __future__ import annotations

from functools import lru_cache
from itertools import product as combinations
from typing import NamedTuple, TypeAlias

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.evaluate import LOGIC
from betahat.core.block import CONSTANT, Product
from betahat.errors import LimitError
from betahat.formula.functions import basis_width, gives
from betahat.formula.tree import Call, Column, Constant, Expression, Formula, Operation, Variable
from betahat.sources.source import Field, Meanings

MOST_COLUMNS = 5_000
_MOST_OPERANDS = 64  # a higher power is computed whole, and rounded

# A raw column: its term (the responses are -1, -2, ...), which of the term's products, and which cell.
Key: TypeAlias = tuple[int, int, tuple[str, ...]]
RESPONSE: Key = (-1, 0, ())


class Input(NamedTuple):
    expression: Expression
    basis: int = -1  # which column of a basis, such as a spline

    @property
    def exact(self) -> bool:
        """Whether its float64 values are the true ones, not rounded results."""
        expression = self.expression
        logical = isinstance(expression, Operation) and expression.operator in LOGIC
        return logical or isinstance(expression, Column | Constant)


class RawTerm(NamedTuple):
    factors: tuple[Variable, ...]
    # One for each choice of a column from each number variable, the first varying fastest.
    products: list[Product]


def too_many_columns(count: int, largest: str | None) -> LimitError:
    remedy = f"To control for {largest} without a column per level, absorb it: y ~ x | {largest}."
    return LimitError(
        f"The model has at least {count:,} columns, and the limit is {MOST_COLUMNS:,}. "
        + (remedy if largest else "Use fewer terms, or absorb a factor with many levels: y ~ x | factor.")
    )


class RawColumns:
    """Products and integer powers stay lists of operands, which the kernel multiplies without rounding."""

    def __init__(self, bound: BoundFormula) -> None:
        self.bound = bound
        self.inputs = {Input(Column(name)): place for place, name in enumerate(bound.numbers)}
        self.dates = [
            (place, name) for place, (name, field) in enumerate(bound.numbers.items()) if field.kind == "date"
        ]
        self.widths: dict[Variable, int] = {}
        self.terms = [self._lay_out(term) for term in bound.formula.terms]
        self.responses = [(self._place(Input(y.expression)),) for y in bound.formula.responses]
        self.keys: list[Key | object] = [CONSTANT]
        self.dense: list[Product] = [()]
        for t, term in enumerate(self.terms):
            if not term.factors:
                self.dense += term.products
                self.keys += [(t, p, ()) for p in range(len(term.products))]
        self.keys += [(-1 - r, 0, ()) for r in range(len(self.responses))]
        if (count := len(self.dense) - 1 + bound.formula.intercept) > MOST_COLUMNS:
            raise too_many_columns(count, None)

    def _lay_out(self, term: tuple[Variable, ...]) -> RawTerm:
        factors = tuple(filter(self.bound.is_factor, term))
        choices, count = [], 1
        for variable in term:
            if variable not in factors:
                choices.append(self._columns(variable.expression))
                self.widths[variable] = len(choices[-1])
                if (count := count * len(choices[-1])) > MOST_COLUMNS:
                    raise too_many_columns(count, None)
        return RawTerm(factors, [sum(chosen[::-1], ()) for chosen in combinations(*choices[::-1])])

    def _place(self, source: Input) -> int:
        return self.inputs.setdefault(source, len(self.inputs))

    def _columns(self, expression: Expression) -> list[tuple[int, ...]]:
        if not isinstance(expression, Call) or gives(expression) != "basis":
            return [self._operands(expression)]
        if expression.setting("raw"):
            return [self._operands(expression.argument) * d for d in range(1, basis_width(expression) + 1)]
        return [(self._place(Input(expression, j)),) for j in range(basis_width(expression))]

    def _operands(self, expression: Expression) -> tuple[int, ...]:
        return tuple(self._place(Input(factor)) for factor in _factors(expression))


def _factors(expression: Expression) -> list[Expression]:
    """An expression as a product of simpler ones."""
    if isinstance(expression, Call) and expression.function == "I":
        return _factors(expression.argument)
    if isinstance(expression, Operation) and expression.operator in ("*", "**"):
        left, right = expression.operands
        found: list[Expression] = []
        if expression.operator == "*":
            found = _factors(left) + _factors(right)
        elif isinstance(right, Constant) and right.value in range(1, _MOST_OPERANDS + 1):
            found = _factors(left) * int(right.value)
        if 0 < len(found) <= _MOST_OPERANDS:
            return found
    return [expression]


def raw_columns_of(bound: BoundFormula) -> RawColumns:
    """A loop of small fits lays its formula out once."""
    if not bound.impersonal:
        return RawColumns(bound)
    numbers, labels = tuple(bound.numbers.items()), tuple(bound.labels.items())
    return _remembered(bound.formula, numbers, labels, bound.weights, bound.counts, bound.meanings)


@lru_cache(maxsize=64)
def _remembered(
    formula: Formula,
    numbers: tuple[tuple[str, Field], ...],
    labels: tuple[tuple[str, Field], ...],
    weights: str | None,
    counts: str | None,
    meanings: Meanings,
) -> RawColumns:
    return RawColumns(BoundFormula(formula, dict(numbers), dict(labels), weights, counts, meanings=meanings))
