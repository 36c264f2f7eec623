"""The coefficient or the term that a question is about, and what it adds to the other columns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.caching import cached_property
from betahat.columns.design import TermColumns
from betahat.columns.evaluate import bare
from betahat.columns.scales import is_logic, variables_in
from betahat.core.arrays import Floats
from betahat.core.solve import Solution, solve
from betahat.errors import RequestError, listing, suggest
from betahat.formula import columns_of
from betahat.formula.tree import Variable
from betahat.inference.lookup import find_coefficient, find_term
from betahat.inference.wald import Orthonormal
from betahat.model.model import Model
from betahat.prediction.grid import Multiplicand

_NO_PART = 1e-7  # a column with less than this share in the constant has none


def columns_behind(operands: Iterable[Multiplicand]) -> frozenset[str]:
    """The columns of the data that any of them varies with."""
    return frozenset(name for operand in operands for name in variables_in(operand.expression))


@dataclass(frozen=True)
class Target:
    model: Model
    term: TermColumns | None  # None for the intercept
    columns: Sequence[int]

    @classmethod
    def named(cls, model: Model, name: object) -> Target:
        """A coefficient, a term, or a column of the data that one term is made of."""
        if not isinstance(name, str):
            raise RequestError(f"Give the name of a coefficient or a term as text, not {name!r}.")
        if name not in model.names and (term := find_term(model, name)) is not None:
            return cls(model, term, term.columns)
        if (j := find_coefficient(model, name)) is not None:
            return cls(model, model.design.term_of(j), range(j, j + 1))
        term = find_term(model, f"I({name})") or _made_of(model, name)  # a bare x^2 is I(x ** 2)
        return cls(model, term, term.columns)

    @property
    def whole(self) -> bool:
        """Whether this is a term with several columns, or none, and so without one coefficient."""
        return len(self.columns) != 1

    @property
    def name(self) -> str:
        return self.term.label if self.term and self.whole else self.model.names[self.columns[0]]

    def plain_name(self, term: TermColumns) -> str:
        """Another term by the data's columns, so that x and its square go by one name."""
        own = columns_behind(self.term.variables if self.term else ())

        def plain(variable: Variable) -> str:
            names = variables_in(variable.expression)
            simple = len(names) == 1 and not names & own and not is_logic(bare(variable.expression))
            return min(names) if simple else variable.label

        return ":".join(map(plain, term.variables))

    @cached_property
    def kept(self) -> list[int]:
        return [j for j in self.columns if self.model.solution.kept[j]]

    @cached_property
    def carries_constant(self) -> bool:
        """Whether the model spans a constant only with these columns, as with the intercept."""
        model = self.model
        if not model.columns_span_constant or not self.kept:
            return False
        if model.problem.carriers:
            return self.columns[0] < model.problem.carriers
        columns = np.append(np.arange(len(model.names)) + 1, 0)
        constant = solve(model.gram, model.problem.after_constant().pick(columns))
        parts = np.abs(constant.beta[0]) * constant.norms[:-1]
        return bool(parts[self.kept].max() > _NO_PART * constant.norms[-1])

    @property
    def compares_levels(self) -> bool:
        """A whole factor in place of an intercept: the question is whether its levels differ."""
        sides = self.term.sides if self.term else ()
        return len(self.kept) > 1 and all(side.contrast == "full" for side in sides) and self.carries_constant

    @property
    def centred(self) -> bool:
        """Whether a constant stays when these columns are taken alone. Absorbed columns need none."""
        spanned = self.model.columns_span_constant
        return spanned and (self.compares_levels or not self.carries_constant)

    @cached_property
    def siblings(self) -> list[int]:
        """The kept columns of the whole term."""
        return [j for j in (self.term or self).columns if self.model.solution.kept[j]]

    @cached_property
    def alone(self) -> Solution:
        """The response on the siblings and no other term. Where `centred`, a constant comes first."""
        return self.model.restricted(self.siblings, constant=self.centred)

    @cached_property
    def added(self) -> tuple[Floats, Floats]:
        """The orthonormal directions that these columns add to the others, and the response along them."""
        contrasts = np.zeros((len(self.model.names), len(self.kept)))
        contrasts[self.kept, range(len(self.kept))] = 1
        if self.compares_levels:
            contrasts = contrasts[:, 1:] - contrasts[:, :1]
        span = Orthonormal.of(self.model.loadings(contrasts))
        return span.basis, span.along(self.model.estimates_of(contrasts))


def _made_of(model: Model, name: str) -> TermColumns:
    terms = model.design.terms
    reading = [term for term in terms if any(name in columns_of(v.expression) for v in term.variables)]
    mains = [term for term in reading if len(term.variables) == 1] or reading
    if len(mains) == 1:
        return mains[0]
    if mains:
        raise RequestError(f"{name} enters the model as {listing(term.label for term in mains)}. Name one.")
    if name in model.effects.sizes:
        raise RequestError(
            f"{name} is an absorbed fixed effect, so it has no coefficients. Write it as a term: + C({name})."
        )
    known = dict.fromkeys([*(term.label for term in terms), *model.names])
    raise RequestError(f"The model has no coefficient or term {name!r}. {suggest(name, known)}")
