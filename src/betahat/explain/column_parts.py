"""What a column is made of, and so what its coefficient compares and where."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from betahat.columns.design import Side, TermColumns
from betahat.columns.raw_columns import Input
from betahat.columns.scales import Scale, constant, is_logic, variables_in
from betahat.explain.target import Target, columns_behind
from betahat.formula import label
from betahat.formula.tree import Call, Column, Expression, Variable
from betahat.model.model import Model
from betahat.prediction.grid import Dial, Multiplicand
from betahat.prediction.typical import Values


class Level(NamedTuple):
    side: Side
    name: str


class Monomial(NamedTuple):
    """Columns of a term that differ only in their levels: a multiplier, times inputs, times factors."""

    term: TermColumns
    multiplier: float
    inputs: tuple[Input, ...]  # a power repeats its input

    @property
    def factors(self) -> list[Side]:
        return [side for side in self.term.sides if side.contrast != "number"]

    @property
    def operands(self) -> list[Multiplicand]:
        return [*self.inputs, *(side.variable for side in self.factors)]


class ColumnParts:
    def __init__(self, model: Model) -> None:
        design = model.design
        self.bound, inputs = design.bound, list(design.raw_columns.inputs)
        self.by_term: dict[str, list[Monomial]] = {}
        for term, laid in zip(design.terms, design.raw_columns.terms, strict=True):
            products = ([inputs[i] for i in product] for product in laid.products)
            self.by_term[term.label] = [self._monomial(term, operands) for operands in products]
        self.monomials = [m for own in self.by_term.values() for m in own if m.term.columns]
        self.readers: defaultdict[str, set[Multiplicand]] = defaultdict(set)  # of each data column
        for monomial in self.monomials:
            for operand in monomial.operands:
                for name in variables_in(operand.expression):
                    self.readers[name].add(operand)

    def _monomial(self, term: TermColumns, operands: list[Input]) -> Monomial:
        varying = tuple(i for i in operands if variables_in(i.expression))
        fixed = (
            constant(i.expression, self.bound.frozen) for i in operands if i not in varying and i.basis < 0
        )
        return Monomial(term, math.prod(fixed), varying)

    def of_column(self, term: TermColumns, column: int) -> tuple[Monomial, list[Level]]:
        rest, product, stride, levels = column - term.columns.start, 0, 1, []
        for side in term.sides:
            rest, choice = divmod(rest, len(side.choices))
            if side.contrast == "number":
                product, stride = product + stride * choice, stride * len(side.choices)
            else:
                levels.append(Level(side, side.choices[choice]))
        return self.by_term[term.label][product], levels

    def scale(self, source: Input) -> Scale:
        return Scale.of(argument_of(source), self.bound.frozen)

    def dials(self, operand: Multiplicand) -> list[Dial]:
        """The columns of the data behind an input, unless it is simpler to set the input itself."""
        if isinstance(operand, Variable):
            return [operand]
        core = self.scale(operand).core
        names = sorted(variables_in(core))
        reads_text = not set(names) <= set(self.bound.numbers)
        if names and (reads_text or ((is_logic(core) or len(names) > 1) and not self.tied_to(operand))):
            return [core]
        return [Column(name) for name in names]

    def tied_to(self, own: Multiplicand) -> set[Multiplicand]:
        """The other inputs that must move with this one, because neither reads a column of its own."""

        def free(operand: Multiplicand) -> bool:
            return any(len(self.readers[name]) == 1 for name in variables_in(operand.expression))

        sharing = set[Multiplicand]().union(*(self.readers[n] for n in variables_in(own.expression)))
        return {
            other
            for other in sharing
            if not free(own)
            and not free(other)
            and other.expression != own.expression
            and not (is_logic(own.expression) and is_logic(other.expression))  # dummies made by hand
        }


@dataclass(frozen=True)
class Interpretation:
    """A coefficient is the change in the fit as its `numbers` and `contrasts` move, one after the other.

    With none of them, it is the fit itself. That holds `within` some levels, where the `zeros` are
    zero and the `references` are at their reference levels, or averaged if they are sum-coded.
    """

    multiplier: float
    numbers: list[Input]  # those with two values last
    contrasts: list[Level]
    within: list[Level]
    zeros: list[Input]
    references: list[Side]
    relatives: list[TermColumns]  # the terms that make it depend on those
    tied: list[str]  # the terms that cannot stay fixed for any other reason
    held: list[str]  # the variables that can
    aliased: list[str]  # the columns without a coefficient, whose part it has taken on

    @property
    def order(self) -> int:
        return len(self.numbers) + len(self.contrasts)

    @property
    def dependent(self) -> bool:
        """Whether other terms must move with it."""
        return bool(self.tied or self.aliased or self.relatives)

    @property
    def moving(self) -> frozenset[str]:
        """The columns of the data that move."""
        operands: list[Multiplicand] = [*self.numbers, *(side.variable for side, _ in self.contrasts)]
        return columns_behind(operands)


def interpret(
    target: Target, column_parts: ColumnParts, values: Values, apart: Collection[str] = ()
) -> Interpretation:
    """For a whole term, that of its first column, with the term's own columns left out of the relatives.

    So are the terms whose labels are set `apart`.
    """
    term = target.term
    own, levels = column_parts.of_column(term, target.columns[0]) if term else (None, [])
    numbers = sorted(
        own.inputs if own else (), key=lambda source: values.binary(column_parts.scale(source).core)
    )
    within = [level for level in levels if level.side.contrast == "full"]
    contrasts = [level for level in levels if level not in within]
    moving = Counter[Multiplicand]([*numbers, *(level.side.variable for level in contrasts)])
    others = [m for m in column_parts.monomials if m is not own and not (target.whole and m.term is term)]
    others = [m for m in others if m.term.label not in apart]
    if target.whole and not moving:  # a factor with a column for every level, whose levels are compared
        moving.update(level.side.variable for level in within)
    containing = [m for m in others if moving <= Counter(m.operands)]
    zeros = dict.fromkeys(i for m in containing for i in Counter(m.inputs) - Counter(numbers))
    settled = {level.side.variable for level in levels}
    references = {
        side.variable: side
        for m in containing
        for side in m.factors
        if side.omitted is not None and side.variable not in settled
    }
    relatives = {m.term.label: m.term for m in containing}
    return Interpretation(
        multiplier=own.multiplier if own else 1.0,
        numbers=numbers,
        contrasts=contrasts,
        within=within,
        zeros=list(zeros),
        references=list(references.values()),
        relatives=list(relatives.values()),
        tied=[
            *dict.fromkeys(_tied(column_parts, others, list(moving))),
            *_tied_effects(target.model, moving),
        ],
        held=list(dict.fromkeys(_held(column_parts, others, [*moving, *settled, *zeros, *references]))),
        aliased=_aliased(target),
    )


def _tied(column_parts: ColumnParts, others: list[Monomial], moving: list[Multiplicand]) -> Iterator[str]:
    """The terms that follow every moving operand, some by another route: log(x) for x, but not for x:z."""
    ties = {own: column_parts.tied_to(own) for own in moving}
    for monomial in others:
        operands = set(monomial.operands)
        indirect = [bool(tied & operands) for tied in ties.values()]
        if any(indirect) and all(tie or own in operands for own, tie in zip(ties, indirect, strict=True)):
            yield monomial.term.label


def _tied_effects(model: Model, moving: Collection[Multiplicand]) -> Iterator[str]:
    """The same among the fixed effects: firm[x] for log(x)."""
    names = columns_behind(moving)
    for effect in model.effects.effects if names else ():
        yield from (label for label, columns in effect.columns.items() if names <= columns)


def _held(column_parts: ColumnParts, others: list[Monomial], placed: list[Multiplicand]) -> Iterator[str]:
    """All but what moves or is set: by the data's name for a column that stays whole, or else as written."""
    taken = columns_behind(placed)
    passed = {other.expression for operand in placed for other in (operand, *column_parts.tied_to(operand))}
    offsets = column_parts.bound.formula.offsets
    for operand in (*(operand for m in others for operand in m.operands), *offsets):
        expression, names = operand.expression, variables_in(operand.expression)
        if expression in passed or (operand in offsets and names & taken):
            continue
        if len(names) == 1 and not names & taken and not is_logic(expression):
            yield from names
        elif names:
            yield label(argument_of(operand))


def argument_of(operand: Multiplicand) -> Expression:
    """An input itself, or what its basis is a curve in."""
    expression, basis = operand.expression, isinstance(operand, Input) and operand.basis >= 0
    return expression.argument if basis and isinstance(expression, Call) else expression


def _aliased(target: Target) -> list[str]:
    model = target.model
    involved = model.dependences[:, target.kept].any(axis=1)
    return [model.names[j] for j in np.flatnonzero(~model.solution.kept)[involved]]
