"""Everything that an explanation tells, before it is put into words."""

from __future__ import annotations

import math
from dataclasses import dataclass

from betahat.caching import cached_property
from betahat.columns.scales import Scale
from betahat.covariance.covariance import Covariance
from betahat.errors import listing
from betahat.explain.column_parts import ColumnParts, Interpretation, interpret
from betahat.explain.decomposition import Bridge, Decomposition, bridge, decompose, joint_test
from betahat.explain.products import Products
from betahat.explain.slopes import Slopes, effects
from betahat.explain.target import Target
from betahat.inference.wald import Test
from betahat.model.model import Model
from betahat.prediction.typical import Values


@dataclass(frozen=True)
class ExplainedTarget:
    """For a target that is not aliased."""

    target: Target
    covariance: Covariance
    level: float
    decomposition: Decomposition
    reading: Interpretation
    values: Values
    effects: Slopes | None
    bridge: Bridge | None  # of a single coefficient
    family_test: Test | None  # of a whole term together with the interactions that contain it

    @property
    def model(self) -> Model:
        return self.target.model

    @cached_property
    def others(self) -> list[str]:
        """The other terms that have a coefficient, by their plain names."""
        target, kept = self.target, self.model.solution.kept
        terms = (t for t in self.model.design.terms if t is not target.term and kept[t.columns].any())
        return list(dict.fromkeys(map(target.plain_name, terms)))

    @property
    def has_siblings(self) -> bool:
        """Whether this is one of several coefficients of a term."""
        return not self.target.whole and len(self.target.siblings) > 1

    @property
    def part_of_curve(self) -> bool:
        """Whether this is one column of a curve, which has no reading on its own."""
        numbers = self.reading.numbers
        power = self.reading.order > 2 and len(set(numbers)) < len(numbers)
        return not self.target.whole and (power or any(source.basis >= 0 for source in numbers))

    @property
    def variable(self) -> str:
        """What moves the column, by the data's own names."""
        return listing(sorted(self.reading.moving))

    @property
    def about_means(self) -> bool:
        return self.target.centred or self.model.absorbs_constant

    @property
    def stands_alone(self) -> bool:
        """Whether this is the one coefficient of one variable, which can move while all else stays."""
        reading = self.reading
        return reading.order == 1 and not (
            self.target.whole or reading.dependent or reading.within or self.part_of_curve
        )

    @property
    def _scales(self) -> list[Scale]:
        return [Scale.of(source.expression, self.values.bound.frozen) for source in self.reading.numbers]

    @property
    def sloping(self) -> bool:
        """Whether the column has a number with more than two values in it."""
        return any(not self.values.binary(scale.core) for scale in self._scales)

    @property
    def jump(self) -> float:
        """Otherwise, how far the column moves between the two things that it compares."""
        return abs(math.prod((scale.slope for scale in self._scales), start=self.reading.multiplier))


def explain_target(
    target: Target, covariance: Covariance, level: float
) -> tuple[Decomposition, ExplainedTarget | None]:
    model = target.model
    products = Products(model)
    found = decompose(target, covariance, products, level)
    if not target.kept:
        return found, None
    column_parts, values = ColumnParts(model), Values(model)
    read = interpret(target, column_parts, values)
    family = None
    related = [j for term in read.relatives for j in term.columns if model.solution.kept[j]]
    if target.whole and related and not target.compares_levels:
        family = joint_test(Target(model, target.term, [*target.columns, *related]), covariance)
    return found, ExplainedTarget(
        target,
        covariance,
        level,
        found,
        read,
        values,
        effects(target, read, column_parts, values, covariance, level),
        None if target.whole else bridge(target, products),
        family,
    )
