"""Everything needed to turn rows into a model's columns, short of the levels that the rows will show."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from betahat.caching import cached_property, once_each
from betahat.columns.coding import fully_coded, is_boolean_factor, with_boolean_factors
from betahat.columns.evaluate import Evaluator, Frozen, bare, text_comparison
from betahat.errors import DataError, FormulaError, RequestError, suggest
from betahat.formula import columns_of, label
from betahat.formula.functions import gives
from betahat.formula.tokens import spelled
from betahat.formula.tree import Call, Column, Expression, Formula, Operation, Variable, nodes_of
from betahat.sources.file_options import option
from betahat.sources.source import Batch, Field, Meanings, Source

WHERE = "(where)"  # a derived column, with a gap in each row that where= leaves out
_NUMBERS = Field("number")


@dataclass(frozen=True)
class BoundFormula:
    formula: Formula
    numbers: Mapping[str, Field]  # the columns read as numbers,
    labels: Mapping[str, Field]  # and those read as categories. A gap in any of them drops the row
    weights: str | None = None
    counts: str | None = None
    frozen: Frozen = field(default_factory=dict)
    meanings: Meanings = field(default_factory=Meanings)

    @classmethod
    def bind(
        cls, formula: Formula, source: Source, *, weights: str | None = None, counts: str | None = None
    ) -> BoundFormula:
        """Look up what each column holds."""
        numbers = (
            {} if formula.where is None else {WHERE: source.field(WHERE)}
        )  # the first reason to drop a row
        labels: dict[str, Field] = {}
        for name in _compared_with_text(formula):
            source.read_as_text(name)  # so that g == "true" and g == "1.10" mean what the file says
        for name, as_labels, expression, role in _readings(formula):
            found = source.field(name, as_labels=as_labels)
            if found.kind == "text" and not as_labels and (role != "term" or expression != Column(name)):
                raise FormulaError(_not_numbers(name, expression, role))
            (labels if as_labels or found.kind == "text" else numbers)[name] = found
        for role, column in (("weights", weights), ("counts", counts)):
            if column is not None:
                numbers[column] = found = _option_field(source, role, column, as_labels=False)
                if found.kind in ("text", "date"):
                    raise DataError(
                        f"The {role} must be numbers, but column {column!r} holds {found.kind} values."
                    )
        bound = cls(formula, numbers, labels, weights, counts, {}, source.meanings)
        if booleans := {Column(name) for name, found in numbers.items() if found.kind == "boolean"}:
            return replace(bound, formula=with_boolean_factors(formula, booleans, bound.is_factor))
        return bound

    @classmethod
    def of_expressions(cls, expressions: Sequence[Expression], source: Source) -> BoundFormula:
        """To evaluate them, outside any model."""
        terms = tuple((Variable(label(expression), expression),) for expression in expressions)
        return cls.bind(Formula("", (), True, terms, (), ()), source)

    def evaluator(self, batch: Batch) -> Evaluator:
        return Evaluator(batch, self.frozen, self._dates, fold_case=self.meanings.case == "fold")

    @cached_property
    def _dates(self) -> list[str]:
        return [name for name, field in self.numbers.items() if field.kind == "date"]

    def watching(self, source: Source, groups: Sequence[str], times: Sequence[str]) -> BoundFormula:
        """With cluster and time columns, which join the row mask and nothing else."""
        if not groups and not times:
            return self
        numbers, labels = dict(self.numbers), dict(self.labels)
        for name in groups:
            labels[name] = _option_field(source, "grouping", name, as_labels=True)
        for name in times:
            found = _option_field(source, "time or coordinate", name, as_labels=False)
            if found.kind == "text" and found.order is None:
                raise DataError(
                    f"Column {name!r} holds text, which has no order. "
                    "Convert it to numbers or dates, or to a categorical column that declares its order."
                )
            (labels if found.kind == "text" else numbers)[name] = found
        return replace(self, numbers=numbers, labels=labels)

    @property
    def fields(self) -> dict[str, Field]:
        """Every column that it reads, as numbers or as labels."""
        return {**self.numbers, **self.labels}

    @cached_property
    def predictors(self) -> BoundFormula:
        """The formula for new rows, which need no response, weights or clusters."""
        formula = replace(self.formula, responses=(), where=None)
        reads = [(name, coded) for name, coded, _, _ in _readings(formula)]
        numbers = {name: self.numbers[name] for name, coded in reads if not coded and name in self.numbers}
        labels = {name: self.labels[name] for name, coded in reads if coded or name not in self.numbers}
        return replace(self, formula=formula, numbers=numbers, labels=labels, weights=None, counts=None)

    def without_effects(self) -> BoundFormula:
        """Reading no categories but those of the terms.

        Whoever holds the others' codes must mask the rows.
        """
        return self._without_effects

    @cached_property
    def _without_effects(self) -> BoundFormula:
        formula = replace(self.formula, effects=())
        used = _used(formula)
        return replace(
            self, formula=formula, labels={name: field for name, field in self.labels.items() if name in used}
        )

    def prepare(self, source: Source, levels: Mapping[str, Collection[str]]) -> None:
        """Have other rows read as the fit's were, which showed these `levels` in its columns.

        They are refused if they lack a column, or hold something else in it.
        """
        for name in self.fields:
            if name not in source.names:
                raise DataError(f"The new data has no column {name!r}. {suggest(name, source.names)}")
        for name, old in self.numbers.items():
            new = source.field(name)
            if new.kind == "text" or (
                (new.kind == "date") != (old.kind == "date") and (source.files or new.kind == "date")
            ):
                raise DataError(
                    f"Column {name!r} held {old.kind} values in the fit, but {new.kind} values here. "
                    f"Write them alike; if a word there means missing, pass {option('missing', 'word')}."
                )
        for name, old in self.labels.items():
            if old.kind == "text" and old.order is None:
                source.read_as_text(name)
            source.expect(name, levels.get(name, ()))
            source.field(name, as_labels=True)

    @property
    def impersonal(self) -> bool:
        """Whether it holds nothing of the data but its columns' names and kinds, and so may be remembered."""
        declared = self.labels and any(field.order for field in self.labels.values())
        return not (declared or self.frozen or self.formula.panel)

    def computes_with(self, name: str) -> bool:
        """Whether the formula uses a column, which may otherwise be there for the row mask alone."""
        return name in _used(self.formula)

    @property
    def absorbed_columns(self) -> set[str]:
        """Those that anything after the bar reads."""
        before = ("response", "term", "offset")
        return {name for own, role in _roles(self.formula) if role not in before for name in columns_of(own)}

    def is_factor(self, variable: Variable) -> bool:
        expression = variable.expression
        if isinstance(expression, Column):
            return expression.name not in self.numbers
        return gives(expression) == "factor"

    def field_of(self, factor: Variable) -> Field:
        """What a factor's levels are made of."""
        expression = bare(factor.expression)
        if not isinstance(expression, Column):
            return _NUMBERS
        return (self.numbers if is_boolean_factor(factor.expression) else self.labels)[expression.name]

    @cached_property
    def factors(self) -> tuple[Variable, ...]:
        variables = (variable for term in self.formula.terms for variable in term)
        return tuple(dict.fromkeys(filter(self.is_factor, variables)))

    @cached_property
    def fully_coded(self) -> list[set[Variable]]:
        """The factors of each term that have a column for every level."""
        return list(fully_coded(self.formula, self.is_factor))

    @cached_property
    def lags(self) -> dict[str, Column]:
        return lags_of(self.formula)

    def calls(self) -> tuple[Call, ...]:
        """Every call in the formula, inner ones before those that hold them."""
        return _calls(self.formula)


def lags_of(formula: Formula, condition: Expression | None = None) -> dict[str, Column]:
    """The outermost lags, leads and differences, by name."""
    expressions = [*(expression for expression, _ in _roles(formula)), condition]
    nodes = (node for expression in filter(None, expressions) for node in nodes_of(expression))
    return {node.name: node for node in nodes if isinstance(node, Column) and node.lag}


def holds_numbers(source: Source, name: str) -> bool:
    """Whether a column on its own is a number in a formula, and not a factor."""
    return name in source.names and source.field(name).kind in ("number", "date")


def _roles(formula: Formula) -> Iterator[tuple[Expression, str]]:
    yield from ((variable.expression, "response") for variable in formula.responses)
    yield from ((variable.expression, "term") for term in formula.terms for variable in term)
    yield from ((variable.expression, "offset") for variable in formula.offsets)
    yield from ((variable.expression, "effect") for term in formula.effects for variable in term)
    yield from (
        (variable.expression, "slope") for term in formula.effects for variable in formula.slopes_of(term)
    )


@once_each
def _readings(formula: Formula) -> list[tuple[str, bool, Expression, str]]:
    """Each use of a column: its name, whether it is wanted as categories, and in what expression and role."""
    return [(*read, own, role) for own, role in _roles(formula) for read in _reads(own, role == "effect")]


@once_each
def _used(formula: Formula) -> set[str]:
    return {name for expression, _ in _roles(formula) for name in columns_of(expression)}


@once_each
def _calls(formula: Formula) -> tuple[Call, ...]:
    return tuple(call for expression, _ in _roles(formula) for call in calls_in(expression))


@once_each
def _compared_with_text(formula: Formula) -> list[str]:
    return [name for expression, _ in _roles(formula) for name in _compared(expression)]


def _reads(expression: Expression, as_labels: bool) -> Iterator[tuple[str, bool]]:
    """Each column in an expression, and whether it is wanted as categories there."""
    if isinstance(expression, Column):
        yield expression.name, as_labels
    elif isinstance(expression, Call):
        factor = gives(expression) == "factor"
        coded = not is_boolean_factor(expression) if factor else expression.function == "I" and as_labels
        yield from _reads(expression.argument, coded)
    elif sides := text_comparison(expression):
        yield from _reads(sides[0], True)
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from _reads(operand, False)


def _compared(expression: Expression) -> Iterator[str]:
    """The columns that are compared with quoted text."""
    if isinstance(expression, Call):
        yield from _compared(expression.argument)
    elif sides := text_comparison(expression):
        yield from columns_of(sides[0])
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from _compared(operand)


def calls_in(expression: Expression) -> Iterator[Call]:
    if isinstance(expression, Call):
        yield from calls_in(expression.argument)
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from calls_in(operand)


def _not_numbers(name: str, expression: Expression, role: str) -> str:
    spelt = spelled(name)
    if expression == Column(name):
        return (
            f"The {role} {name!r} holds text. To use one of its levels as 0 or 1, "
            f'write I({spelt} == "level").'
        )
    return (
        f"Column {name!r} holds text, so {label(expression)} cannot be computed. "
        f'Use it as a factor on its own, or compare it with a level: I({spelt} == "level").'
    )


def _option_field(source: Source, role: str, name: object, *, as_labels: bool) -> Field:
    if not isinstance(name, str):
        raise RequestError(f"Give the name of the {role} column, not a value of type {type(name).__name__}.")
    if name not in source.names:
        raise DataError(f"The data has no column {name!r}. {suggest(name, source.names)}")
    return source.field(name, as_labels=as_labels)
