"""The coding of type 3 sums of squares, in which every level of a factor counts alike."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from fractions import Fraction
from typing import TypeAlias, cast

import numpy as np

from betahat.columns.design import Design
from betahat.columns.evaluate import LOGIC, bare
from betahat.columns.raw_columns import Key
from betahat.core.block import CONSTANT
from betahat.core.doubled import Sparse
from betahat.core.gram import Gram
from betahat.formula.tree import Column, Operation, Variable
from betahat.model.model import Model

# For one variable: each raw column that it is a factor of, and the same product without it.
Margins: TypeAlias = dict[Hashable, Hashable]

_ROUNDING = Fraction(1, 10**14)


class Balanced(Design):
    """Factors sum to zero. A number that is 0 or 1 becomes -1/2 or 1/2, like a factor of two levels."""

    def __init__(self, design: Design, halved: Sequence[Margins]) -> None:
        super().__init__(design.raw_columns, design.levels, design.references, sum_contrasts=True)
        self.halved = halved

    def coding(self, keys: Sequence[Hashable]) -> Sparse:
        coding, places = super().coding(keys), {key: place for place, key in enumerate(keys)}
        for margins in self.halved:
            margin = np.array([places[margins[key]] if key in margins else -1 for key in keys])[
                coding.columns
            ]
            moved = np.flatnonzero(margin >= 0)
            coding = coding.plus(coding.rows[moved], margin[moved], coding.values.take(moved, 1) / -2)
        return coding


def zero_one_margins(model: Model) -> Iterator[Margins]:
    """Of each number that is 0 or 1, where the model has a term both with and without it."""
    design, raw = model.design, model.raw
    places = {term.variables: t for t, term in enumerate(design.terms)}
    ranges = dict(zip(design.bound.numbers, model.row_counts.ranges.tolist(), strict=True))

    def from_zero_to_one(variable: Variable) -> bool:
        expression = bare(variable.expression)
        if isinstance(expression, Column):
            return ranges.get(expression.name) == [0, 1]
        return isinstance(expression, Operation) and expression.operator in LOGIC

    for variable in filter(from_zero_to_one, design.raw_columns.widths):
        margins: Margins = {}
        for key in raw.keys[1:]:
            t, product, cell = cast(Key, key)
            if t >= 0 and variable in (variables := design.terms[t].variables):
                rest = tuple(other for other in variables if other != variable)
                if rest in places and (places[rest], product, cell) in raw.places:
                    margins[key] = (places[rest], product, cell)
                elif not rest and design.carriers and not design.intercept:
                    margins[key] = CONSTANT
        if margins and all(_at_the_ends(raw, key, margin) for key, margin in margins.items()):
            yield margins


def _at_the_ends(raw: Gram, key: Hashable, margin: Hashable) -> bool:
    """For b from 0 to 1, the sum of z^2 b (1 - b) vanishes only if b is at an end wherever z is not zero."""
    bz, z = raw.places[key], raw.places[margin]
    whole = raw.product_about_zero(bz, z)
    return whole - raw.product_about_zero(bz, bz) <= _ROUNDING * whole
