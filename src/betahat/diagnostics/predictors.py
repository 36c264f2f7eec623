"""The quantities that a model's terms are made of: x behind x, I(x ** 2) and poly(x, 3), and each factor."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from betahat.columns.design import Side
from betahat.columns.evaluate import bare, written
from betahat.columns.levels import level_names
from betahat.core.arrays import Floats
from betahat.formula import columns_of, label
from betahat.formula.functions import gives, is_indicators, learns
from betahat.formula.tree import Call, Column, Constant, Expression, Operation
from betahat.frame.chunk import Chunk
from betahat.model.model import Model


@dataclass(frozen=True)
class Regressor:
    expression: Expression
    name: str  # as a term of a formula
    levels: tuple[str, ...] = ()  # of a factor
    powers: frozenset[int] = frozenset()  # those that are terms on their own
    basis: Call | None = None  # a poly, ns or bs of it that is a term on its own
    terms: frozenset[int] = frozenset()  # the places of all that it is part of

    @property
    def degree(self) -> int:
        """The model has every power up to this one. A factor's main effect counts as the first."""
        return next(power for power in range(len(self.powers) + 1) if power + 1 not in self.powers)

    def power(self, exponent: int) -> str:
        if exponent == 1:
            return self.name
        inner = written(self.expression)
        return f"I({f'({inner})' if isinstance(self.expression, Operation) else inner}**{exponent})"

    def shares_columns(self, other: Regressor) -> bool:
        return not set(columns_of(self.expression)).isdisjoint(columns_of(other.expression))

    def values(self, chunk: Chunk) -> Floats:
        """Numbers, or the place of each row's level."""
        if not self.levels:
            return chunk.values.numbers(self.expression)
        labels = chunk.values.labels(self.expression).tight()
        place = {level: j for j, level in enumerate(self.levels)}
        return np.array([*(place.get(name, -1) for name in level_names(labels)), -1], float)[labels.codes]


def predictors_of(model: Model) -> list[Regressor]:
    found: dict[Expression, Regressor] = {}
    for place, term in enumerate(model.design.terms):
        for side in term.sides:
            new = _behind(model, side)
            old = found.setdefault(new.expression, replace(new, powers=frozenset(), basis=None))
            if len(term.sides) == 1:
                old = replace(old, powers=old.powers | new.powers, basis=new.basis or old.basis)
            found[new.expression] = replace(old, terms=old.terms | {place})
    return list(found.values())


def _behind(model: Model, side: Side) -> Regressor:
    whole = side.variable.expression
    if is_indicators(whole):  # not a main effect, since it has no column for its references
        return Regressor(whole, label(whole), tuple(model.design.levels[side.variable.label]))
    if side.contrast != "number":
        return Regressor(
            whole, _factor_name(whole), tuple(model.design.levels[side.variable.label]), frozenset({1})
        )
    basis: Call | None = None
    base, powers = bare(whole), {1}
    if isinstance(base, Call) and gives(base) == "basis":
        degree = 1 if learns(base) == "knots" else len(side.choices)
        basis = base
        base, powers = bare(basis.argument), set(range(1, degree + 1))
    elif isinstance(base, Operation) and base.operator == "**":
        left, right = base.operands
        if isinstance(right, Constant) and right.value in range(2, 20):
            base, powers = bare(left), {int(right.value)}
    name = f"I({written(base)})" if isinstance(base, Operation) else written(base)
    return Regressor(base, name, (), frozenset(powers), basis)


def _factor_name(factor: Expression) -> str:
    """With the settings that its label leaves out, or it would be another factor."""
    if isinstance(factor, Column):
        return written(factor)
    assert isinstance(factor, Call)
    settings = [f", {name}={value!r}" for name, value in factor.settings if name == "ref" or value == "sum"]
    return f"{label(factor)[:-1]}{''.join(settings)})"
