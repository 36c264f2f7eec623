"""The parsed form of a formula."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from betahat.caching import cached_property
from betahat.core.arrays import Floats

Setting: TypeAlias = bool | int | float | str | tuple[bool | int | float | str, ...]


@dataclass(frozen=True)
class Column:
    """A column of the data. Or a `lag`, lead or difference: a column that is derived under its label."""

    name: str
    lag: Call | None = field(default=None, compare=False, repr=False)

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def origin(self) -> Column | None:
        """The column of the data whose values these are, unless they are computed."""
        if self.lag is None:
            return self
        inner = self.lag.argument
        return inner.origin if isinstance(inner, Column) and self.lag.function != "diff" else None


@dataclass(frozen=True)
class Constant:
    """A number, or quoted text on one side of ``==`` or ``!=``."""

    value: float | str
    spelling: str = field(default="", compare=False, repr=False)  # as typed, for labels: "1e6", "pi"


@dataclass(frozen=True)
class Operation:
    """``+ - * / ** < <= > >= == != & |`` on two operands, or ``-`` on one."""

    operator: str
    operands: tuple[Expression, ...]
    # Joins two halves of a long chain, which the user wrote without parentheses.
    regrouped: bool = field(default=False, compare=False, repr=False)

    @cached_property
    def _hash(self) -> int:
        return hash((self.operator, self.operands))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Operation], tuple[object, ...]]:
        # Text hashes differently in each process, so the stored hash must not travel.
        return Operation, (self.operator, self.operands, self.regrouped)


@dataclass(frozen=True)
class Call:
    """A whitelisted function of one expression, with its settings checked and under their full names."""

    function: str  # canonical: "log" for np.log, "C" for factor
    argument: Expression
    settings: tuple[tuple[str, Setting], ...] = ()
    spelling: str = field(default="", compare=False, repr=False)  # as typed, for labels: "np.log"

    def setting(self, name: str, default: Any = None) -> Any:
        return dict(self.settings).get(name, default)


Expression: TypeAlias = Column | Constant | Operation | Call


@dataclass(frozen=True)
class Variable:
    """One side of an interaction, with the name that output shows for it."""

    label: str
    expression: Expression

    def __hash__(self) -> int:
        return hash(self.label)


Term: TypeAlias = tuple[Variable, ...]


@dataclass(frozen=True)
class Panel:
    """What tells rows apart, for lags; and once the data is read, what a period is."""

    columns: tuple[str, ...]  # the unit, if there are several series, and the time
    step: int | None = None  # of whole numbers
    dates: Floats | None = field(default=None, compare=False)  # all the distinct ones, in order

    @property
    def time(self) -> str:
        return self.columns[-1]


@dataclass(frozen=True)
class Formula:
    """A formula with `.` and every operator expanded. Terms stand in R's order."""

    text: str
    responses: tuple[Variable, ...]  # none for "~ x", several for "y1 + y2 ~ x"
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]
    effects: tuple[Term, ...]  # absorbed: what follows "|"
    slopes: tuple[tuple[Term, Term], ...] = ()  # an effect, and the variables whose slopes vary with it
    where: str | None = field(default=None, kw_only=True)
    panel: Panel | None = field(default=None, kw_only=True)

    def __hash__(self) -> int:
        return hash(self.text)

    def slopes_of(self, effect: Term) -> Term:
        return dict(self.slopes).get(effect, ())


def columns_of(expression: Expression) -> tuple[str, ...]:
    """The distinct columns that an expression reads, from left to right.

    >>> columns_of(Operation("/", (Column("b"), Call("log", Column("a")))))
    ('b', 'a')
    """
    return tuple({node.name: None for node in nodes_of(expression) if isinstance(node, Column)})


def nodes_of(expression: Expression) -> Iterator[Expression]:
    """From the top and from the left. A lag is one node."""
    pending = [expression]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, Call):
            pending.append(node.argument)
        elif isinstance(node, Operation):
            pending.extend(reversed(node.operands))


def lags_in(expression: Expression) -> Iterator[Column]:
    """Inner ones before those that hold them."""
    for node in nodes_of(expression):
        if isinstance(node, Column) and node.lag:
            yield from lags_in(node.lag)
            yield node


def stored_columns(expression: Expression) -> Iterator[str]:
    """The columns of the data that an expression reads, in its lags too."""
    for node in nodes_of(expression):
        if isinstance(node, Column):
            yield from stored_columns(node.lag) if node.lag else [node.name]


def union_of(formulas: Sequence[Formula]) -> Formula:
    """With every response, term, offset and effect that one of them has. The rest is as in the first."""

    def every(part: str) -> tuple[Any, ...]:
        return tuple(dict.fromkeys(own for formula in formulas for own in getattr(formula, part)))

    parts: dict[str, Any] = {
        part: every(part) for part in ("responses", "terms", "offsets", "effects", "slopes")
    }
    return replace(formulas[0], **parts)
