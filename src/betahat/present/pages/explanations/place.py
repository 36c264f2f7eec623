"""Words for the values of the other variables at which a coefficient applies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from betahat.columns.raw_columns import Input
from betahat.columns.scales import Scale, unwind, variables_in
from betahat.errors import listing
from betahat.explain.column_parts import Interpretation, argument_of
from betahat.formula.functions import learns
from betahat.formula.tree import Call, Expression
from betahat.prediction.typical import Values
from betahat.present.pages.explanations.phrases import equation, name_of


class Place(NamedTuple):
    words: str  # empty, or from " where" or ", averaged"
    outside: list[tuple[Expression, float]]  # the values in it that the data does not reach


def place(reading: Interpretation, values: Values, *, within: bool = True) -> Place:
    """Where a coefficient applies."""
    zeros = list(_zeros(reading, values))
    facts = [equation(side.variable, name, values) for side, name in reading.within] if within else []
    facts += [words for words, _ in zeros]
    facts += [
        equation(s.variable, s.omitted or "", values) for s in reading.references if s.contrast != "sum"
    ]
    averaged = [f"the levels of {name_of(s.variable)}" for s in reading.references if s.contrast == "sum"]
    polys = (argument_of(source) for source in reading.zeros if _averages(source, reading))
    averaged += dict.fromkeys(f"the data's values of {name_of(argument)}" for argument in polys)
    words = f" where {listing(facts, 8)}" if facts else ""
    words += f", averaged over {listing(averaged)}" if averaged else ""
    return Place(words, [beyond for _, beyond in zeros if beyond])


def _is_poly(source: Input) -> bool:
    return learns(source.expression) == "polynomials"


def _averages(source: Input, reading: Interpretation) -> bool:
    """An orthogonal polynomial is zero on average, unless something else pins its variable to a point."""
    pinned = (variables_in(other.expression) for other in reading.zeros if not _is_poly(other))
    return _is_poly(source) and not any(names & variables_in(source.expression) for names in pinned)


def _zeros(reading: Interpretation, values: Values) -> Iterator[tuple[str, tuple[Expression, float] | None]]:
    frozen = values.bound.frozen
    roots: dict[Expression, dict[float, Expression]] = {}
    for source in reading.zeros:
        call = source.expression
        if _is_poly(source):
            if not _averages(source, reading):
                roots[call] = {0.0: call}
        else:
            lowest = frozen[call][0] if source.basis >= 0 and isinstance(call, Call) else 0.0  # of a spline
            inner, value = unwind(argument_of(source), lowest, frozen)
            roots.setdefault(inner, {}).setdefault(value, call)
    for inner, found in roots.items():
        if len(found) > 1:  # no one value of the variable makes them all zero
            yield from ((f"{name_of(call)} = 0", None) for call in found.values())
            continue
        ((value, call),) = found.items()
        low, high = values.range(inner) or (value, value)
        scale = Scale.of(call, frozen)
        mean = " (its mean)" if scale.centred and scale.core == inner else ""
        yield equation(inner, value, values) + mean, None if low <= value <= high else (inner, value)
