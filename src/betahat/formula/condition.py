"""The condition of `where=`: a formula's arithmetic, with lists of values and with dates as text."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from betahat.errors import FormulaError
from betahat.formula import hints
from betahat.formula.arithmetic import Arithmetic, Operand
from betahat.formula.cursor import Cursor, shortened
from betahat.formula.functions import FUNCTIONS
from betahat.formula.labels import COMPARISONS, label
from betahat.formula.tokens import Token, spelled
from betahat.formula.tree import Column, Constant, Expression, Operation

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_condition(
    text: str, columns: Sequence[str], kind_of: Callable[[str], str], *, panel: bool = False
) -> Expression:
    """`kind_of` says whether a column holds a "number", a "boolean", a "date" or "text".

    >>> kinds = {"g": "number", "day": "date"}
    >>> label(parse_condition("g in (1, 2) & day > '1970-01-03'", list(kinds), kinds.get))
    '(g == 1 | g == 2) & day > 2'
    """
    if not isinstance(text, str):
        raise FormulaError(f'where must be text, such as "year > 1990", not {type(text).__name__}.')
    cursor = Cursor(text, dict.fromkeys(columns), "condition")
    reader = _Reader(cursor, kind_of, panel=panel)
    condition = reader.expression()
    if cursor.next.kind != "end":
        raise cursor.unexpected(reader.remedy("Join conditions with & or |."))
    reader.require_truth(condition)
    return condition.expression


class _Reader(Arithmetic):
    # What the others learn from the rows would depend on which of them the condition keeps.
    functions = tuple(name for name, own in FUNCTIONS.items() if own.gives == "number" and not own.learns)
    remedies = hints.IN_ARITHMETIC | hints.IN_CONDITION

    def __init__(self, cursor: Cursor, kind_of: Callable[[str], str], *, panel: bool) -> None:
        super().__init__(cursor, panel=panel)
        self.kind_of = kind_of

    def following(self) -> tuple[Token, Operand] | None:
        cursor, token = self.cursor, self.cursor.next
        negated = token[:2] == ("name", "not") and cursor.after_next()[:2] == ("name", "in")
        if not (negated or token[:2] == ("name", "in") or token.kind == "%in%"):
            return super().following()
        cursor.skip_to((cursor.after_next() if negated else token).end)
        return token._replace(kind="!=" if negated else "=="), self.values()

    def values(self) -> Operand:
        """A list, which stands as an operation "," until `operation` compares with each of its values."""
        cursor, remedy = self.cursor, "Write a list of values, as in region in ('north', 'west')."
        if cursor.next[:2] == ("name", "c"):
            cursor.take()
        if not (opening := cursor.accept("(", "[")):
            raise cursor.unexpected(remedy)
        closing, values = "]" if opening.kind == "[" else ")", [self.signed()]
        while cursor.accept(",") and cursor.next.kind != closing:
            values.append(self.signed())
        cursor.close(opening, closing, remedy)
        if cursor.next.kind in ("+", "-", "*", "/"):
            raise cursor.unexpected("Join conditions with & or |.")
        return Operand(
            Operation(",", tuple(value.expression for value in values)),
            opening,
            max(value.depth for value in values),
        )

    def operation(self, operator: Token, *operands: Operand, regrouped: bool = False) -> Operand:
        last = operands[-1]
        if isinstance(last.expression, Operation) and last.expression.operator == ",":
            each = [
                self.operation(operator, operands[0], last._replace(expression=value))
                for value in last.expression.operands
            ]
            join = operator._replace(kind="|" if operator.kind == "==" else "&")
            return self._chained(each, [join] * (len(each) - 1))
        if operator.kind in COMPARISONS:
            operands = self.compared(operands[0], operator, last), self.compared(last, operator, operands[0])
        elif operator.kind in ("&", "|"):
            for operand in operands:
                self.require_truth(operand)
        return super().operation(operator, *operands, regrouped=regrouped)

    def compared(self, value: Operand, operator: Token, other: Operand) -> Operand:
        """A constant as the column on the other side counts it."""
        constant, column = value.expression, other.expression
        if not isinstance(constant, Constant) or not isinstance(column, Column):
            return value
        name, exact = shortened(label(column)), operator.kind in ("==", "!=")
        if self.kind(column) == "date":
            try:
                return value._replace(expression=Constant(_days(constant.value)))
            except (TypeError, ValueError):
                problem = f"{name} holds dates."
                remedy = "Compare it with one in quotes, as in '2020-01-31' or '2020-01-31 09:30'."
        elif isinstance(constant.value, str) and not exact:
            problem = f"{name} does not hold dates, so it can be compared with text only by ==, != or in."
            remedy = "Write a number without quotes, or convert the column to dates."
        elif isinstance(constant.value, float) and exact and abs(constant.value) >= 2**53:
            problem, remedy = "float64 cannot tell this number from its neighbours.", "Put it in quotes."
        elif isinstance(constant.value, float) and self.kind(column) == "text":
            problem, remedy = f"{name} holds text.", "Compare it with quoted text, by ==, != or in."
        else:
            return value
        raise self.cursor.error(value.token, problem, remedy)

    def kind(self, column: Column) -> str:
        origin = column.origin
        return self.kind_of(origin.name) if origin else "number"

    def require_truth(self, operand: Operand) -> None:
        match operand.expression:
            case Operation(operator) if operator in (*COMPARISONS, "&", "|"):
                return
            case Column() as column if self.kind(column) == "boolean":
                return
        example = spelled(operand.expression.name) if isinstance(operand.expression, Column) else "x"
        remedy = f"Write a comparison, as in {shortened(example)} == 1 or {shortened(example)} in ('a', 'b')."
        raise self.cursor.error(operand.token, "This is neither true nor false.", remedy)


def _days(text: float | str) -> float:
    """Since 1970, to the last bit as a column's dates are counted."""
    moment = datetime.fromisoformat(text)  # type: ignore[arg-type]
    span = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    whole, rest = divmod(abs(span), day := timedelta(days=1))
    return (whole + rest / day) * (-1 if span.days < 0 else 1)
