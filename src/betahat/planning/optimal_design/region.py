"""Where the runs of an experiment may lie, and the model's columns at any such points.

A point has one coordinate for each variable: from 0 to 1 along a range, or the place of a level.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.columns.bound_formula import BoundFormula
from betahat.core.arrays import Floats
from betahat.errors import DataError, FormulaError, LimitError, RequestError, counted, listing
from betahat.frame.chunk import Chunk
from betahat.frame.given_rows import Given, GivenRows
from betahat.frame.linear_forms import LinearForms
from betahat.model.model import Model
from betahat.planning.simulation.fixed_design import factored, predictors_only
from betahat.sources import Labels, open_source, spell

MOST_VARIABLES = 30
MOST_COEFFICIENTS = 100
MOST_LEVELS = 1000

_REFERENCE_POINTS = 4097  # enough that every cell of a model with the most coefficients gets some
_ABOUT_ROWS = re.compile(r" in row [\d,]+| Remove such rows.*")  # those points are not the user's rows
_AVERAGING_POINTS = 2**15
_MOST_NODES, _FEWEST_NODES = 128, 4  # four Gauss nodes average the square of a cubic exactly


@dataclass(frozen=True)
class Range:
    name: str
    low: float
    high: float

    def at(self, share: Floats) -> Floats:
        return np.clip(self.low * (1 - share) + self.high * share, self.low, self.high)


@dataclass(frozen=True)
class Levels:
    name: str
    values: list[Any]

    def at(self, place: Floats) -> NDArray[Any]:
        return np.asarray(self.values)[place.astype(np.int64)]


Axis: TypeAlias = Range | Levels


def axes_of(space: object) -> tuple[Axis, ...]:
    if not isinstance(space, Mapping) or not space or not all(isinstance(name, str) for name in space):
        raise RequestError(
            'Give each variable its range or its levels, as in {"dose": (0, 10), "drug": ["a", "b"]}.'
        )
    if len(space) > MOST_VARIABLES:
        raise LimitError(f"A design has at most {MOST_VARIABLES} variables, not {len(space):,}.")
    return tuple(_axis(name, given) for name, given in space.items())


def _axis(name: str, given: Any) -> Axis:
    listed = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping | set | frozenset)
    if listed and hasattr(given, "__len__") and len(given) > MOST_LEVELS:
        raise LimitError(f"{name} has more than {MOST_LEVELS:,} levels. Give a range: (low, high).")
    values = [v.item() if isinstance(v, np.generic) else v for v in given] if listed else []
    numeric = all(isinstance(v, Real) and math.isfinite(v) for v in values)
    if not values or not (numeric or all(isinstance(v, str) and v for v in values)):
        raise RequestError(
            f"{name} needs a range of finite numbers, as (0, 10), or a list of levels that are all numbers "
            f"or all text, not {given!r}."
        )
    if isinstance(given, tuple) and len(values) == 2 and numeric and not isinstance(values[0], bool):
        if not values[0] < values[1]:
            raise RequestError(f"The range of {name} must run from low to high, not {given!r}.")
        return Range(name, float(values[0]), float(values[1]))
    if len(set(values)) < max(len(values), 2):
        raise RequestError(f"{name} needs two or more levels, each of them once, not {given!r}.")
    return Levels(name, values)


def scattered(axes: Sequence[Axis], count: int) -> Floats:
    """A Latin hypercube that includes the ends of each range. It is always the same one."""
    rng, even = np.random.default_rng(0), np.linspace(0, 1, count)
    columns = [even if isinstance(axis, Range) else np.arange(count) % len(axis.values) for axis in axes]
    return np.column_stack([rng.permutation(column) for column in columns]).astype(float)


def crossed(values: Sequence[Floats]) -> Floats:
    """Every combination, one in each row."""
    return np.stack(np.meshgrid(*values, indexing="ij"), axis=-1).reshape(-1, len(values))


@dataclass(frozen=True)
class Region:
    """`model` is solved on points scattered over the region. In its Q no range is badly scaled."""

    axes: tuple[Axis, ...]
    model: Model
    forms: LinearForms

    @classmethod
    def of(cls, formula: str, axes: tuple[Axis, ...]) -> Region:
        points = scattered(axes, _REFERENCE_POINTS)
        source = open_source({axis.name: axis.at(points[:, j]) for j, axis in enumerate(axes)})
        if (parsed := predictors_only(formula, source)).effects:
            raise RequestError(
                "A design cannot absorb fixed effects. Write them as terms, such as + C(block)."
            )
        bound = BoundFormula.bind(parsed, source)
        _check_uses(bound, axes)
        try:
            model = factored(lambda: bound, source)
        except DataError as error:
            cause = _ABOUT_ROWS.sub("", str(error))
            raise RequestError(f"{cause} Change the range or the formula.") from None
        _check_columns(model)
        return cls(axes, model, model.projection.q)

    @property
    def width(self) -> int:
        return self.model.design.width

    def rows(self, points: Floats) -> Floats:
        """The columns of Q, scaled to about one, along the last axis. Zeros where the model is undefined."""
        flat, given = points.reshape(-1, len(self.axes)), dict[str, Given]()
        for axis, x in zip(self.axes, flat.T, strict=True):
            if isinstance(axis, Levels) and axis.name in self.model.design.bound.labels:
                given[axis.name] = Labels(x.astype(np.int32), np.array(list(map(spell, axis.values)), object))
            else:
                given[axis.name] = axis.at(x)
        batch = GivenRows(len(flat), given)
        values = self.forms.values(Chunk(self.model.design.raw_columns, batch).block)
        values[:, ~np.isfinite(values).all(axis=0)] = 0
        return (values.T * math.sqrt(_REFERENCE_POINTS)).reshape(*points.shape[:-1], self.width)

    @property
    def root(self) -> Floats:
        """F, for which the coefficients' covariance is sigma^2 F' inv(information) F."""
        return np.asarray(self.model.solution.root[0] * math.sqrt(_REFERENCE_POINTS))

    def moments(self, steps: float) -> Floats:
        """The information of one run, averaged over the levels and so many even steps along each range.

        Infinitely many give the average over the region.
        """
        cells = math.prod(len(axis.values) for axis in self.axes if isinstance(axis, Levels))
        ranges = sum(isinstance(axis, Range) for axis in self.axes)
        nodes = int(min((_AVERAGING_POINTS / cells) ** (1 / max(ranges, 1)), steps))
        if nodes >= (min(_FEWEST_NODES, steps) if ranges else 1):
            rules = [_rule(axis, nodes, steps) for axis in self.axes]
            points, weights = crossed([x for x, _ in rules]), crossed([w for _, w in rules]).prod(axis=1)
        else:
            points, weights = self._sequence(steps), np.full(_AVERAGING_POINTS, 1 / _AVERAGING_POINTS)
        rows = self.rows(points)
        return np.asarray(rows.T @ (rows * weights[:, None]))

    def _sequence(self, steps: float) -> Floats:
        """For too many variables to cross: Richtmyer's multiples of the square roots of primes."""
        primes = [p for p in range(2, 5 * MOST_VARIABLES) if all(p % q for q in range(2, p))]
        points = np.outer(np.arange(_AVERAGING_POINTS) + 0.5, np.sqrt(primes[: len(self.axes)])) % 1
        for j, axis in enumerate(self.axes):
            if isinstance(axis, Levels):
                points[:, j] = np.floor(points[:, j] * len(axis.values))
            elif math.isfinite(steps):
                points[:, j] = np.floor(points[:, j] * steps) / max(steps - 1, 1)
        return points


def _rule(axis: Axis, nodes: int, steps: float) -> tuple[Floats, Floats]:
    """Gauss's rule for evenly spaced points, from the recurrence of Gram's polynomials (Golub and Welsch)."""
    if isinstance(axis, Levels):
        return np.arange(float(len(axis.values))), np.full(len(axis.values), 1 / len(axis.values))
    if nodes == steps:
        return (np.linspace(0, 1, nodes) if nodes > 1 else np.array([0.5])), np.full(nodes, 1 / nodes)
    j = np.arange(1.0, min(nodes, _MOST_NODES))
    beside = np.sqrt(j**2 * (1 - (j / steps) ** 2) / (16 * j**2 - 4)) / (1 - 1 / steps)
    values, vectors = np.linalg.eigh(np.diag(beside, -1))
    return values + 0.5, vectors[0] ** 2


def _check_uses(bound: BoundFormula, axes: Sequence[Axis]) -> None:
    if bound.formula.offsets:
        raise FormulaError("An offset has no bearing on a design. Leave it out of the formula.")
    if unused := [axis.name for axis in axes if not bound.computes_with(axis.name)]:
        raise RequestError(f"The formula does not use {listing(unused)}. Add it there, or leave it out here.")
    for axis in axes:
        if isinstance(axis, Range) and axis.name in bound.labels:
            raise RequestError(
                f"The formula treats {axis.name} as categories, but it has a range. List its levels, "
                f"as in [{spell(axis.low)}, {spell(axis.high)}]."
            )


def _check_columns(model: Model) -> None:
    if model.design.width > MOST_COEFFICIENTS:
        raise LimitError(
            f"The model has {counted(model.design.width, 'coefficient')}, and the limit for a design is "
            f"{MOST_COEFFICIENTS}. Use fewer terms or levels."
        )
    if aliased := model.aliased:
        raise RequestError(
            f"No design on these ranges and levels can tell {listing(aliased)} from the other columns. "
            "Allow more levels or a wider range, write powers with poly(), or drop that from the formula."
        )
