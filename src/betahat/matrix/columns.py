"""The model's columns: their names, their terms, and how each is made of a summary's raw columns."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product as combinations
from typing import NamedTuple, cast

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.core.block import CONSTANT, Block, Product
from betahat.core.doubled import Sparse, doubled
from betahat.core.solve import FLOAT32_PRECISION, FLOAT64_PRECISION, Problem
from betahat.errors import FormulaError, suggest
from betahat.formula import columns_of
from betahat.formula.tree import Call, Term, Variable
from betahat.matrix.layout import MOST_COLUMNS, Input, Key, Layout, too_many_columns
from betahat.matrix.levels import in_order
from betahat.matrix.piece import Piece
from betahat.sources import spell

INTERCEPT = "Intercept"
_ROUNDING = 2.0**-50  # a few units in the last place, for each computed input of a column


@dataclass(frozen=True)
class Side:
    """What one variable contributes to the columns of one term."""

    variable: Variable
    contrast: str  # "number"; or for a factor "treatment", "sum", or "full" with a column for every level
    choices: tuple[str, ...]  # the level, or the place in a basis, of each of its columns
    omitted: str | None = None  # the level without a column

    @property
    def names(self) -> list[str]:
        prefix = {"treatment": "T.", "sum": "S."}.get(self.contrast, "")
        plain = self.contrast == "number" and self.choices == ("",)
        return [self.variable.label + ("" if plain else f"[{prefix}{choice}]") for choice in self.choices]

    @cached_property
    def entries(self) -> dict[str, list[tuple[int, float]]]:
        """For each level, the columns in which it is not zero, with its value there."""
        entries = {level: [(j, 1.0)] for j, level in enumerate(self.choices)}
        if self.contrast == "sum" and self.omitted is not None:
            entries[self.omitted] = [(j, -1.0) for j in range(len(self.choices))]
        return entries


class TermColumns(NamedTuple):
    label: str
    variables: Term
    sides: tuple[Side, ...]
    columns: range  # the first side varies fastest


class Design:
    """A layout with its factors' levels fixed. Column k, after the last, is the response.

    `sum_contrasts` recodes every factor, as type 3 sums of squares need.
    """

    def __init__(
        self, layout: Layout, levels: Mapping[str, Collection[str]], *, sum_contrasts: bool = False
    ) -> None:
        self.layout, self.recipe = layout, layout.recipe
        formula = self.recipe.formula
        self.levels = {
            f.label: in_order(levels[f.label], self.recipe.field_of(f)) for f in self.recipe.factors
        }
        self.intercept = formula.intercept and not formula.effects
        self.terms: list[TermColumns] = []
        self.width = int(self.intercept)
        for term, full in zip(formula.terms, self._fully_coded(), strict=True):
            sides = tuple(self._side(variable, variable in full, sum_contrasts) for variable in term)
            columns = range(self.width, self.width + math.prod([len(side.choices) for side in sides]))
            self.terms.append(TermColumns(":".join([v.label for v in term]), term, sides, columns))
            self.width = columns.stop
            if self.width > MOST_COLUMNS:
                raise too_many_columns(
                    self.width, max(self.levels, key=lambda f: len(self.levels[f]), default=None)
                )

    def _fully_coded(self) -> Iterator[set[Variable]]:
        """R's rule: a factor has contrasts where an earlier term spans the rest of its term."""
        formula, is_factor = self.recipe.formula, self.recipe.is_factor
        # The factors of earlier terms, by their number variables.
        spanned: defaultdict[frozenset[Variable], list[set[Variable]]] = defaultdict(list)
        if formula.intercept or formula.effects:
            spanned[frozenset()].append(set())
        for term in formula.terms:
            factors = set(filter(is_factor, term))
            earlier = spanned[frozenset(term) - factors]
            yield {factor for factor in factors if not any(factors - {factor} <= other for other in earlier)}
            earlier.append(factors)

    def _side(self, variable: Variable, full: bool, sum_contrasts: bool) -> Side:
        call = variable.expression if isinstance(variable.expression, Call) else None
        if variable.label not in self.levels:
            numbered = call is not None and call.function in ("poly", "ns", "bs")
            places = tuple(str(j + 1) for j in range(self.layout.widths[variable])) if numbered else ("",)
            return Side(variable, "number", places)
        levels, settings = self.levels[variable.label], dict(call.settings if call else ())
        contrast = "sum" if sum_contrasts else str(settings.get("contrast", "treatment"))
        omitted = spell(settings["ref"]) if "ref" in settings else levels[-(contrast == "sum")]
        if omitted not in levels:
            raise FormulaError(
                f"{variable.label} has no level {omitted!r} in the rows used. {suggest(omitted, levels)}"
            )
        if full:
            return Side(variable, "full", tuple(levels))
        return Side(variable, contrast, tuple(level for level in levels if level != omitted), omitted)

    @cached_property
    def names(self) -> list[str]:
        names = [INTERCEPT] * self.intercept
        for term in self.terms:
            names += [
                ":".join(parts[::-1]) for parts in combinations(*[side.names for side in term.sides[::-1]])
            ]
        if len(set(names)) < len(names):
            name = Counter(names).most_common(1)[0][0]
            raise FormulaError(
                f"Two columns of the model would both be named {name!r}. Rename one in the data."
            )
        return names

    @property
    def response(self) -> str:
        return self.recipe.formula.responses[0].label

    @property
    def explained(self) -> str:
        """What the columns are fitted to, in words."""
        return self.response + " less its offset" * bool(self.recipe.formula.offsets)

    def term_of(self, column: int) -> TermColumns | None:
        """None for the intercept."""
        return next((term for term in self.terms if column in term.columns), None)

    def _entries(self, key: Hashable) -> list[tuple[int, float]]:
        """The model's columns that a raw column is part of, with its weight in each."""
        if key == CONSTANT:
            return [(0, 1.0)] * self.intercept
        if isinstance(key, str):  # a column that a later pass has added
            return []
        t, product, cell = cast(Key, key)
        if t < 0:
            return [(self.width - 1 - t, 1.0)]
        term = self.terms[t]
        if not cell:
            return [(term.columns.start + product, 1.0)]
        entries, stride, levels = [(term.columns.start, 1.0)], 1, iter(cell)
        for side in term.sides:
            if side.contrast == "number":
                product, choice = divmod(product, len(side.choices))
                own = [(choice, 1.0)]
            else:
                own = side.entries.get(next(levels), [])
            entries = [
                (column + stride * j, value * weight) for column, value in entries for j, weight in own
            ]
            stride *= len(side.choices)
        return entries

    def block(self, piece: Piece) -> Block:
        return piece.block

    def coding(self, keys: Sequence[Hashable]) -> Sparse:
        """The columns and then the responses, as combinations of the raw columns with these keys."""
        found = [(column, raw, value) for raw, key in enumerate(keys) for column, value in self._entries(key)]
        columns, raws, values = np.array(found).reshape(-1, 3).T
        height = self.width + max(len(self.layout.responses), 1)
        return Sparse(height, columns.astype(np.int64), raws.astype(np.int64), doubled(values))

    def problem(self, keys: Sequence[Hashable]) -> Problem:
        return Problem(self.coding(keys), self.carriers, self.precision)

    @property
    def carriers(self) -> int:
        """The intercept, or a leading term of factors with a column for every cell."""
        if self.intercept or not self.terms:
            return int(self.intercept)
        return len(self.terms[0].columns) * all(side.contrast == "full" for side in self.terms[0].sides)

    def _by_column(self, by_input: Sequence[float]) -> Floats:
        """For each column and response, the sum over the operands of its term's costliest product."""

        def cost(products: Sequence[Product]) -> float:
            return max(sum(by_input[i] for i in product) for product in products)

        costs = np.zeros(self.width + len(self.layout.responses))
        if any(by_input):
            for term, laid in zip(self.terms, self.layout.terms, strict=True):
                costs[term.columns.start : term.columns.stop] = cost(laid.products)
            costs[self.width :] = [cost([response]) for response in self.layout.responses]
        return costs

    @cached_property
    def rounding(self) -> Floats:
        """The relative error with which each column and response is computed from the data."""
        recipe = self.recipe
        rounding = self._by_column([0 if source.exact else _ROUNDING for source in self.layout.inputs])
        offsets = recipe.formula.offsets
        if len(offsets) > 1 or any(not Input(offset.expression).exact for offset in offsets):
            rounding[self.width :] += _ROUNDING
        return rounding + 2.0**-53 * (recipe.weights is not None and recipe.counts is not None)

    @cached_property
    def precision(self) -> Floats:
        """The rank rule follows float32 where such a column takes part.

        Not so for one that enters through several functions of itself, such as x and its powers or products:
        they share its rounding, so it cannot be what sets them apart.
        """
        coarse = {name for name, field in self.recipe.numbers.items() if field.float32}
        reads = [
            coarse.intersection(columns_of(source.expression)) if coarse else coarse
            for source in self.layout.inputs
        ]
        forms: defaultdict[str, set[tuple[int, ...]]] = defaultdict(set)
        for product in (product for term in self.layout.terms for product in term.products if coarse):
            for name in set[str]().union(*(reads[i] for i in product)):
                forms[name].add(tuple(sorted(product)))
        loose = self._by_column([any(len(forms[name]) == 1 for name in names) for names in reads])
        return np.where(loose > 0, FLOAT32_PRECISION, FLOAT64_PRECISION)
