"""The values of other variables at which a test of some coefficients holds."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from betahat.explain.column_parts import ColumnParts, Interpretation, interpret
from betahat.explain.target import Target
from betahat.model.model import Model
from betahat.prediction.typical import Values


def conditions(model: Model, columns: Collection[int], values: Values) -> Iterator[Interpretation]:
    """The reading of each tested term that an interaction or a power outside the test contains."""
    tested = [term for term in model.design.terms if any(j in columns for j in term.columns)]
    column_parts = ColumnParts(model)
    for term in tested:
        target = Target(model, term, [j for j in term.columns if j in columns])
        others = {other.label for other in tested if other is not term}
        if (found := interpret(target, column_parts, values, apart=others)).relatives:
            yield found
