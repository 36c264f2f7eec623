"""The parsed form of a formula."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

Setting: TypeAlias = bool | int | float | str | tuple[float, ...]


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Constant:
    """A number, or quoted text on one side of ``==`` or ``!=``."""

    value: float | str


@dataclass(frozen=True)
class Operation:
    """``+ - * / ** < <= > >= == != & |`` on two operands, or ``-`` on one."""

    operator: str
    operands: tuple[Expression, ...]


@dataclass(frozen=True)
class Call:
    """A whitelisted function of one expression, with its settings checked and under their full names."""

    function: str  # canonical: "log" for np.log, "C" for factor
    argument: Expression
    settings: tuple[tuple[str, Setting], ...] = ()


Expression: TypeAlias = Column | Constant | Operation | Call


@dataclass(frozen=True)
class Variable:
    """One side of an interaction, with the name that output shows for it."""

    label: str
    expression: Expression


Term: TypeAlias = tuple[Variable, ...]


@dataclass(frozen=True)
class Formula:
    """A formula with `.` and every operator expanded. Terms stand in R's order."""

    text: str
    responses: tuple[Variable, ...]  # none for "~ x", several for "y1 + y2 ~ x"
    intercept: bool
    terms: tuple[Term, ...]
    offsets: tuple[Variable, ...]
    effects: tuple[Term, ...]  # absorbed: what follows "|"
