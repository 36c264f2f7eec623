"""Words for shares, names, values and steps."""

from __future__ import annotations

import math
from typing import NamedTuple

from betahat.columns.evaluate import bare
from betahat.columns.raw_columns import Input
from betahat.columns.scales import Scale, is_logic
from betahat.errors import listing
from betahat.explain.column_parts import Level
from betahat.formula import label
from betahat.formula.tree import Call, Column, Expression, Operation, Variable
from betahat.prediction.grid import Dial, DialValue
from betahat.prediction.typical import Values
from betahat.present.numbers import moment, number, p_value

_LOG_STEPS = {"log2": "each doubling of", "log10": "each tenfold rise in"}
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def p_is(p: float) -> str:
    return f"p = {p_value(p)}".replace("= <", "< ")


def named(terms: list[str]) -> str:
    return listing(terms) if len(terms) <= 2 else "the other terms"


def logged(log: Call) -> str:
    """What a logarithm is taken of."""
    return f"(1 + {name_of(log.argument)})" if log.function == "log1p" else name_of(log.argument)


def name_of(dial: Dial) -> str:
    """Without the C() or I() around it. Arithmetic keeps a pair of parentheses."""
    expression = bare(dial.expression if isinstance(dial, Variable) else dial)
    return f"({label(expression)})" if isinstance(expression, Operation) else label(expression)


def unit_of(expression: Expression, values: Values) -> str:
    """Whether it is a "date" or a "duration", which are counted in days."""
    field = values.bound.numbers.get(expression.name) if isinstance(expression, Column) else None
    if field is None:
        return ""
    return "date" if field.kind == "date" else "duration" if field.duration else ""


def setting(dial: Dial, value: DialValue, values: Values, figures: int = 12) -> str:
    """A value of a variable, as the data has it."""
    if isinstance(value, str) or isinstance(dial, Variable):
        return str(value)
    if is_logic(dial) or (isinstance(dial, Column) and values.bound.numbers[dial.name].kind == "boolean"):
        return "true" if value else "false"
    if unit_of(dial, values) == "date":
        when = moment(round(value, 0) if figures < 12 and _spread(dial, values) > 30 else value)
        return str(when).removesuffix(" 00:00:00") if when else f"{number(value)} days from 1970-01-01"
    if value and (spread := _spread(dial, values)) > 0:  # a timestamp needs more figures than a weight
        figures = min(figures + max(math.floor(math.log10(abs(value) / spread)), 0), 15)
    return f"{float(f'{value:.{figures}g}'):.15g}"


def _spread(expression: Expression, values: Values) -> float:
    low, high = values.range(expression) or (0, 0)
    return high - low


def equation(dial: Dial, value: DialValue, values: Values, figures: int = 4) -> str:
    """That a variable has a value: "x = 0", "species = Gentoo", "x <= 5"."""
    if isinstance(dial, Operation) and dial.operator in _OPPOSITES:
        return label(dial if value else Operation(_OPPOSITES[dial.operator], dial.operands))
    spelt = setting(dial, value, values, figures)
    return f"{name_of(dial)} {'is' if spelt in ('true', 'false') else '='} {spelt}"


class Increment(NamedTuple):
    words: str
    size: float  # how far it moves the input


def level_step(level: Level) -> Increment:
    side, name = level.side, name_of(level.side.variable)
    if side.contrast == "sum":
        count = len(side.choices) + 1
        return Increment(f"for {name} = {level.name} than the plain average over its {count} levels", 1)
    return Increment(f"for {name} = {level.name} than for {side.omitted}", 1)


def number_step(source: Input, values: Values, *, ratios: bool = True) -> Increment:
    """A natural step. Without `ratios`, a logarithm is a number like any other."""
    scale = Scale.of(source.expression, values.bound.frozen)
    core, name = scale.core, name_of(scale.core)
    if values.binary(core):
        return Increment(
            f"where {equation(core, 1, values)} than where {equation(core, 0, values)}", scale.slope
        )
    if ratios and (log := scale.logarithm):
        if log.function in _LOG_STEPS:
            return Increment(f"for {_LOG_STEPS[log.function]} {logged(log)}", scale.slope)
        return Increment(f"for each 1% rise in {logged(log)}", scale.slope * math.log(1.01))
    noun, size = "day" if unit_of(core, values) else "unit", 1 / abs(scale.slope)
    if scale.standardised:
        return Increment(f"for each extra standard deviation of {name} ({number(size)} {noun}s)", 1)
    if size > 1:
        return Increment(f"for each extra {size:,.6g} {noun}s of {name}", math.copysign(1, scale.slope))
    return Increment(f"for each extra {noun} of {name}", scale.slope)
