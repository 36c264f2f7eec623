"""The model's columns: their names, their terms, and how each is made of a Gram matrix's raw columns."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product as combinations
from typing import Literal, NamedTuple, TypeAlias, cast

import numpy as np

from betahat.caching import cached_property
from betahat.columns.coding import is_boolean_factor, left_out
from betahat.columns.levels import in_order
from betahat.columns.raw_columns import MOST_COLUMNS, Input, Key, RawColumns, too_many_columns
from betahat.core.arrays import Floats
from betahat.core.block import CONSTANT, Product
from betahat.core.doubled import Sparse, doubled
from betahat.core.solve import FLOAT32_TOLERANCE, FLOAT64_TOLERANCE, Problem
from betahat.errors import FormulaError, suggest
from betahat.formula import columns_of
from betahat.formula.functions import gives, is_indicators
from betahat.formula.tree import Call, Term, Variable
from betahat.sources import spell

INTERCEPT = "Intercept"
_ROUNDING = 2.0**-50  # a few units in the last place, for each computed input of a column

# What the data made of a reference that the formula gives columns, by place of term and label of factor.
Fate: TypeAlias = Literal["omitted", "last"]
References: TypeAlias = Mapping[tuple[int, str], Fate]


def chosen_reference(factor: Variable) -> str | None:
    """The level that `ref=` names, or a boolean's False."""
    if is_boolean_factor(factor.expression):
        return "False"
    if (levels := left_out(factor)) is not None:
        return next(iter(levels), None)
    chosen = factor.expression.setting("ref") if isinstance(factor.expression, Call) else None
    return None if chosen is None else spell(chosen)


@dataclass(frozen=True)
class Side:
    """What one variable contributes to the columns of one term."""

    variable: Variable
    contrast: str  # "number"; or for a factor "treatment", "sum", or "full" with a column for every level
    choices: tuple[str, ...]  # the level, or the place in a basis, of each of its columns
    omitted: str | None = None  # the level without a column
    reduced: bool = False  # the data or i() left that level out, not R's rule, so the others keep their names

    @property
    def names(self) -> list[str]:
        return self.names_of(self.choices)

    def names_of(self, choices: Sequence[str]) -> list[str]:
        """A plain number goes by its label alone, and so does a boolean's True."""
        label, boolean = self.variable.label, is_boolean_factor(self.variable.expression)
        plain = "True" if boolean else "" if self.contrast == "number" else None
        prefix = "" if boolean or self.reduced else {"treatment": "T.", "sum": "S."}.get(self.contrast, "")
        return [label if choice == plain else f"{label}[{prefix}{choice}]" for choice in choices]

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

    @property
    def reads(self) -> list[str]:
        """The columns of the data."""
        return list(dict.fromkeys(name for own in self.variables for name in columns_of(own.expression)))


def _cell_entries(term: TermColumns, choices: Sequence[tuple[Side, str]]) -> list[tuple[int, float]]:
    """The columns of a term that are not zero for one choice on each side, with their values."""
    entries, stride = [(term.columns.start, 1.0)], 1
    for side, choice in choices:
        own = side.entries.get(choice, [])
        entries = [(column + stride * j, value * weight) for column, value in entries for j, weight in own]
        stride *= len(side.choices)
    return entries


class Design:
    """Raw columns with their factors' levels fixed. Column k, after the last, is the response.

    `sum_contrasts` recodes every factor, as type 3 sums of squares need.
    """

    _latest: list[tuple[tuple[Hashable, ...], Sparse]] | None = (
        None  # codings, of raw and of demeaned columns
    )

    def __init__(
        self,
        raw_columns: RawColumns,
        levels: Mapping[str, Collection[str]],
        references: References | None = None,
        *,
        sum_contrasts: bool = False,
    ) -> None:
        self.raw_columns, self.bound, self.references = raw_columns, raw_columns.bound, references or {}
        formula = self.bound.formula
        self.levels: dict[str, list[str]] = {}
        for factor in self.bound.factors:
            own = levels[factor.label]
            own = {"False", "True", *own} if is_boolean_factor(factor.expression) else own
            self.levels[factor.label] = in_order(own, self.bound.field_of(factor))
        self.intercept = formula.intercept and not formula.effects
        self.terms: list[TermColumns] = []
        self.width = int(self.intercept)
        for t, full in enumerate(self.bound.fully_coded):
            term = formula.terms[t]
            sides = tuple(
                self._side(v, v in full, self.references.get((t, v.label)), sum_contrasts) for v in term
            )
            columns = range(self.width, self.width + math.prod([len(side.choices) for side in sides]))
            self.terms.append(TermColumns(":".join([v.label for v in term]), term, sides, columns))
            self.width = columns.stop
            if self.width > MOST_COLUMNS:
                raise too_many_columns(
                    self.width, max(self.levels, key=lambda f: len(self.levels[f]), default=None)
                )

    def _side(self, variable: Variable, full: bool, fate: Fate | None, sum_contrasts: bool) -> Side:
        call = variable.expression if isinstance(variable.expression, Call) else None
        if variable.label not in self.levels:
            places = tuple(str(j + 1) for j in range(self.raw_columns.widths[variable]))
            return Side(variable, "number", places if gives(variable.expression) == "basis" else ("",))
        levels = self.levels[variable.label]
        indicators = is_indicators(variable.expression)
        summed = (sum_contrasts and not indicators) or (
            call is not None and ("contrast", "sum") in call.settings
        )
        omitted, references = chosen_reference(variable), left_out(variable)
        for level in references or [omitted]:
            if level is not None and level not in levels:
                raise FormulaError(
                    f"{variable.label} has no level {level!r} in the rows used. {suggest(level, levels)}"
                )
        if references is not None:
            if not (kept := tuple(level for level in levels if level not in references)):
                raise FormulaError(
                    f"ref= leaves {variable.label} no level in the rows used. Leave fewer out."
                )
            return Side(variable, "treatment" if references else "full", kept, omitted, reduced=True)
        if omitted is None:
            omitted = levels[-summed]
        others = tuple(level for level in levels if level != omitted)
        if not full:
            return Side(
                variable,
                "sum" if summed else "treatment",
                others,
                omitted,
                indicators,
            )
        if fate == "omitted":
            return Side(variable, "treatment", others, omitted, reduced=True)
        return Side(variable, "full", (*others, omitted) if fate == "last" else tuple(levels))

    @cached_property
    def names(self) -> list[str]:
        names = [INTERCEPT] if self.intercept else []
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
        return self.bound.formula.responses[0].label

    @property
    def explained(self) -> str:
        """What the columns are fitted to, in words."""
        return self.response + (" less its offset" if self.bound.formula.offsets else "")

    def term_of(self, column: int) -> TermColumns | None:
        """None for the intercept."""
        return next((term for term in self.terms if column in term.columns), None)

    def omitted_in(self, text: str) -> dict[str, list[tuple[int, float]]]:
        """The names that coefficients of left-out levels would have, each as a combination of the columns.

        That is zero for a reference, and minus the others for sum coding. Only levels in the text are tried.
        """
        found = {}
        for term in self.terms:
            named = [[s.omitted] if s.omitted is not None and s.omitted in text else [] for s in term.sides]
            if not any(named):
                continue
            options = [
                [*zip(side.names_of(own := [*side.choices, *omitted]), own, strict=True)]
                for side, omitted in zip(term.sides, named, strict=True)
            ]
            for parts in combinations(*options):
                sides = list(zip(term.sides, (choice for _, choice in parts), strict=True))
                if any(choice == side.omitted for side, choice in sides):
                    found[":".join(name for name, _ in parts)] = _cell_entries(term, sides)
        return found

    def entries(self, key: Hashable) -> list[tuple[int, float]]:
        """The model's columns that a raw column is part of, with its weight in each."""
        if key == CONSTANT:
            return [(0, 1.0)] if self.intercept else []
        if isinstance(key, int):  # a column of the model itself, less its fixed effects
            return [(key, 1.0)]
        if isinstance(key, str):  # a column that a later pass has added
            return []
        t, product, cell = cast(Key, key)
        if t < 0:
            return [(self.width - 1 - t, 1.0)]
        term = self.terms[t]
        if not cell:
            return [(term.columns.start + product, 1.0)]
        choices, levels = [], iter(cell)
        for side in term.sides:
            if side.contrast == "number":
                product, place = divmod(product, len(side.choices))
                choices.append((side, side.choices[place]))
            else:
                choices.append((side, next(levels)))
        return _cell_entries(term, choices)

    def coding(self, keys: Sequence[Hashable]) -> Sparse:
        """The columns and then the responses, as combinations of the raw columns with these keys."""
        keys, latest = tuple(keys), self._latest or []
        for known, coding in latest:
            if known == keys:
                return coding
        found = [(column, raw, value) for raw, key in enumerate(keys) for column, value in self.entries(key)]
        columns, raws, values = np.array(found).reshape(-1, 3).T
        height = self.width + max(len(self.raw_columns.responses), 1)
        coding = Sparse(height, columns.astype(np.int64), raws.astype(np.int64), doubled(values))
        self._latest = [(keys, coding), *latest[:1]]
        return coding

    def problem(self, keys: Sequence[Hashable]) -> Problem:
        return Problem(self.coding(keys), self.carriers, self.tolerance)

    @property
    def carriers(self) -> int:
        """The intercept, or a leading term of factors with a column for every cell."""
        if self.intercept or not self.terms or self.bound.formula.effects:
            return int(self.intercept)
        return len(self.terms[0].columns) * all(side.contrast == "full" for side in self.terms[0].sides)

    def _by_column(self, by_input: Sequence[float]) -> Floats:
        """For each column and response, the sum over the operands of its term's costliest product."""

        def cost(products: Sequence[Product]) -> float:
            return max(sum(by_input[i] for i in product) for product in products)

        costs = np.zeros(self.width + len(self.raw_columns.responses))
        if any(by_input):
            for term, laid in zip(self.terms, self.raw_columns.terms, strict=True):
                costs[term.columns.start : term.columns.stop] = cost(laid.products)
            costs[self.width :] = [cost([response]) for response in self.raw_columns.responses]
        return costs

    @cached_property
    def rounding(self) -> Floats:
        """The relative error with which each column and response is computed from the data."""
        bound = self.bound
        rounding = self._by_column([0 if source.exact else _ROUNDING for source in self.raw_columns.inputs])
        offsets = bound.formula.offsets
        if len(offsets) > 1 or any(not Input(offset.expression).exact for offset in offsets):
            rounding[self.width :] += _ROUNDING
        return rounding + 2.0**-53 * (bound.weights is not None and bound.counts is not None)

    @cached_property
    def tolerance(self) -> Floats:
        """The rank rule follows float32 where such a column takes part.

        Not so for one that enters through several functions of itself, such as x and its powers or products:
        they share its rounding, so it cannot be what sets them apart.
        """
        coarse = {name for name, field in self.bound.numbers.items() if field.float32}
        if not coarse:
            return np.full(self.width + len(self.raw_columns.responses), FLOAT64_TOLERANCE)
        reads = [coarse.intersection(columns_of(source.expression)) for source in self.raw_columns.inputs]
        forms: defaultdict[str, set[tuple[int, ...]]] = defaultdict(set)
        for product in (product for term in self.raw_columns.terms for product in term.products):
            for name in set[str]().union(*(reads[i] for i in product)):
                forms[name].add(tuple(sorted(product)))
        loose = self._by_column([any(len(forms[name]) == 1 for name in names) for names in reads])
        return np.where(loose > 0, FLOAT32_TOLERANCE, FLOAT64_TOLERANCE)
