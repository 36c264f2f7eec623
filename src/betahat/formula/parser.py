"""The grammar of a formula: responses ~ terms | absorbed effects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from betahat.errors import FormulaError
from betahat.formula import hints
from betahat.formula.arithmetic import Arithmetic, Operand
from betahat.formula.cursor import Cursor, shortened
from betahat.formula.functions import gives, is_indicators
from betahat.formula.labels import label
from betahat.formula.limits import MAX_TERMS
from betahat.formula.terms import Powers, Step, expand, too_many_terms
from betahat.formula.tokens import Token
from betahat.formula.tree import (
    Call,
    Column,
    Constant,
    Expression,
    Formula,
    Operation,
    Term,
    Variable,
    columns_of,
    stored_columns,
)

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "%in%": 3, ":": 4}


def parse(
    text: str,
    columns: Sequence[str],
    exclude: Sequence[str] = (),
    is_number: Callable[[str], bool] = lambda _: False,
    *,
    panel: bool = False,
) -> Formula:
    """Read a formula on data with these columns.

    "." stands for every column but `exclude` and those that the responses, offsets and effects use.
    `is_number` is asked of a column that is multiplied by itself: a number gives its square, a factor itself.
    Only a `panel` has lags.

    >>> formula = parse("log(y) ~ a*b + x^2 | firm", ["y", "a", "b", "x", "firm"])
    >>> [":".join(variable.label for variable in term) for term in formula.terms]
    ['a', 'b', 'I(x ** 2)', 'a:b']
    """
    if not isinstance(text, str):
        raise FormulaError(f'The formula must be text, such as "y ~ x", not {type(text).__name__}.')
    formula, repeated = _parse(text, tuple(columns), tuple(exclude), frozenset(), panel)
    numbers = frozenset(
        variable
        for variable in repeated
        if (
            is_number(origin.name)
            if isinstance(variable.expression, Column) and (origin := variable.expression.origin)
            else gives(variable.expression) == "number"
        )
    )
    return _parse(text, tuple(columns), tuple(exclude), numbers, panel)[0] if numbers else formula


@lru_cache(maxsize=128)
def _parse(
    text: str, columns: tuple[str, ...], exclude: tuple[str, ...], numbers: frozenset[Variable], panel: bool
) -> tuple[Formula, frozenset[Variable]]:
    """The formula in which these `numbers` have powers, and every variable that is multiplied by itself."""
    parser = _Parser(Cursor(text, dict.fromkeys(columns), "formula"), panel=panel)
    powers = Powers(numbers, parser.raised, set())
    return parser.formula(exclude, powers), frozenset(powers.repeated)


class _Parser:
    """Reads each side into postfix steps. They are expanded last, as "." depends on what follows it."""

    def __init__(self, cursor: Cursor, *, panel: bool) -> None:
        self.cursor = cursor
        self.arithmetic = Arithmetic(cursor, panel=panel)
        self.by_expression: dict[Expression, Variable] = {}
        self.by_label: dict[str, Variable] = {}
        self.absorbing = False
        self.slope_steps: list[Step] = []
        # Each [...] is crossed with its effect as a stand-in variable. These are the slopes behind each.
        self.slopes: dict[Variable, Term] = {}

    def formula(self, exclude: Sequence[str], powers: Powers) -> Formula:
        cursor = self.cursor
        responses = self.responses()
        steps = self.sum([])
        self.absorbing = cursor.accept("|") is not None
        effect_steps = self.sum([]) if self.absorbing else []
        if cursor.next.kind != "end":
            raise cursor.unexpected(self.remedy("Join terms with +."))
        effects, slopes = self.with_slopes(effect_steps) if effect_steps else ((), ())
        absorbed = [*effects, *(variables for _, variables in slopes)]
        named = dict.fromkeys(step.variable for step in steps if step.variable)
        offsets = [variable for variable in named if gives(variable.expression) == "offset"]
        used = [*responses, *offsets, *(variable for effect in absorbed for variable in effect)]
        intercept, terms = expand(cursor, steps, self.dot(steps, used, exclude), powers)
        terms = tuple(tuple(part for variable in term for part in _parts(variable)) for term in terms)
        self.refuse_repeated_factor(terms, steps)
        self.refuse_repeated_response(responses, terms, steps)
        self.refuse_repeated_response(responses, absorbed, [*effect_steps, *self.slope_steps])
        return Formula(
            cursor.text, responses, intercept, terms, tuple(map(_unwrapped, offsets)), effects, slopes
        )

    def with_slopes(self, steps: Sequence[Step]) -> tuple[tuple[Term, ...], tuple[tuple[Term, Term], ...]]:
        """The effects, and each one's slopes from wherever they were written."""
        found: dict[Term, dict[Variable, None]] = {}
        for term in expand(self.cursor, steps, ())[1]:
            slopes = found.setdefault(tuple(own for own in term if own not in self.slopes), {})
            slopes |= dict.fromkeys(variable for own in term for variable in self.slopes.get(own, ()))
        first = {step.variable: step.token.start for step in reversed(steps)}
        effects = tuple(sorted(found, key=lambda term: (len(term), first[term[0]])) if self.slopes else found)
        return effects, tuple((effect, tuple(found[effect])) for effect in effects if found[effect])

    def varying(self, opening: Token, steps: list[Step]) -> None:
        """The slopes in firm[year, x]."""
        cursor, variables = self.cursor, list[Variable]()
        while not variables or cursor.accept(","):
            if cursor.next.kind not in ("name", "backticked"):
                raise cursor.unexpected(
                    "Write firm[year] for an intercept and a slope on year for each firm."
                )
            self.absorbing = False
            step = self.step(self.powered(self.operand()))
            self.absorbing = True
            assert step.variable is not None
            if gives(step.variable.expression) != "number":
                problem = "A varying slope is on one column of numbers."
                raise cursor.error(
                    step.token, problem, "For a curve write firm[x, x^2], and for a factor firm:g."
                )
            variables.append(step.variable)
            self.slope_steps.append(step)
        cursor.close(opening, "]", "Separate the variables with commas, as in firm[year, x].")
        stand_in = Variable(f"[{len(self.slopes)}]", Constant(float(len(self.slopes))))
        self.slopes[stand_in] = tuple(variables)
        steps += [Step(opening, stand_in), Step(opening._replace(kind=":"))]

    def responses(self) -> tuple[Variable, ...]:
        cursor = self.cursor
        if "~" not in cursor.text:
            equals = cursor.text.find("=")
            token = Token("=", "=", equals, equals + 1) if equals >= 0 else cursor.next
            raise cursor.error(
                token, "The formula has no ~.", "Write response ~ predictors, as in y ~ x + z."
            )
        if cursor.accept("~"):
            return ()
        responses: dict[Variable, None] = {}
        while (token := cursor.next).kind in ("name", "backticked", "text"):
            response = self.variable(self.powered(self.operand()))
            if gives(response.expression) != "number":
                problem = f"A response is one column of numbers, so it cannot be {token.value}()."
                raise cursor.error(token, problem, 'Use a column, or a calculation such as I(g == "b").')
            if response in responses:
                problem = f"The response {shortened(response.label)!r} is given twice."
                raise cursor.error(token, problem, "Keep one.")
            responses[response] = None
            if cursor.accept("~"):
                return tuple(responses)
            if not cursor.accept("+"):
                break
        left = cursor.text.partition("~")[0].strip()
        if cursor.next.kind in ("-", "*", "/", "(", "number", "<", "<=", ">", ">=", "==", "!="):
            raise cursor.unexpected(f"Put arithmetic on the left of ~ inside I(): I({shortened(left)}) ~ ...")
        raise cursor.unexpected("The left of ~ is one response, or several joined with +.")

    def sum(self, steps: list[Step]) -> list[Step]:
        """Append a run of terms and operators, by the shunting-yard method."""
        cursor = self.cursor
        waiting: list[Token] = []
        if cursor.next.kind == "-" and cursor.after_next().kind == "number":
            steps.append(Step(cursor.next._replace(kind="nothing")))
        else:
            self.factor(steps)
        while operator := cursor.accept(*_PRECEDENCE):
            if operator.kind == "+" and cursor.next.kind == "-" and cursor.after_next().kind == "number":
                operator = cursor.take()
            while waiting and _PRECEDENCE[waiting[-1].kind] >= _PRECEDENCE[operator.kind]:
                steps.append(Step(waiting.pop()))
            waiting.append(operator)
            self.factor(steps)
        steps.extend(map(Step, reversed(waiting)))
        return steps

    def factor(self, steps: list[Step]) -> None:
        """Append a variable, a ".", a 0 or 1, or a sum in parentheses, with any power of it."""
        cursor = self.cursor
        cursor.accept("+")
        token, first = cursor.next, len(steps)
        if token.kind in ("name", "backticked", "text"):
            steps.append(self.step(self.powered(self.operand())))
            if self.absorbing and (opening := cursor.accept("[")):
                self.varying(opening, steps)
            return
        if cursor.accept("("):
            with cursor.nested(token):
                self.sum(steps)
            remedy = self.remedy("Join terms with +.")
            if cursor.next.kind in ("|", "||"):
                remedy = "Random effects are not supported. For fixed effects, write y ~ x | group."
            cursor.close(token, ")", remedy)
        elif token.kind in (".", "number"):
            steps.append(self.dot_or_intercept())
        elif token.kind == "-":
            raise cursor.unexpected("A - removes a term from those before it. For a negative, write I(-x).")
        else:
            usual = (
                "Name a column here." if self.absorbing else "A term belongs here: a column, or 1 for none."
            )
            raise cursor.unexpected(usual if token.kind in ("|", ")") else self.remedy(usual))
        if cursor.next.kind != "**":
            return
        if len(steps) == first + 1 and (variable := steps[-1].variable):
            operand = Operand(variable.expression, steps[-1].token, steps[-1].depth)
            steps[-1] = self.step(self.powered(operand))
        else:
            steps.append(self.crossing())

    def dot_or_intercept(self) -> Step:
        cursor, token = self.cursor, self.cursor.next
        if self.absorbing:
            raise cursor.unexpected("Name the columns to absorb, or leave out the |.")
        if cursor.accept("."):
            return Step(token)
        if (value := cursor.number()) not in (0, 1):
            problem = "The only numbers among terms are 0 and 1, for the intercept."
            raise cursor.error(token, problem, "Put arithmetic inside I(), as in I(2 * x) or I(x / 100).")
        return Step(token, number=int(value))

    def crossing(self) -> Step:
        operator = self.cursor.take()
        exponent = self.arithmetic.signed()
        match exponent.expression:
            case Constant(float(order)) if order >= 1 and order.is_integer():
                return Step(operator, number=int(order))
        problem = "Terms are crossed by a whole number, 1 or more, as in (a + b)^2."
        raise self.cursor.error(exponent.token, problem, "For arithmetic use I(), as in I((a + b)^0.5).")

    def operand(self) -> Operand:
        if self.cursor.next.kind == "text":
            raise self.arithmetic.misplaced_text(self.cursor.next)
        return self.arithmetic.call(outermost=True) if self.arithmetic.at_call() else self.arithmetic.column()

    def powered(self, base: Operand) -> Operand:
        """A variable, as I(x ** 2) if a power follows it."""
        cursor, expression = self.cursor, base.expression
        if cursor.next.kind != "**":
            return base
        if self.absorbing:
            raise cursor.unexpected("Write firm:year for a combined effect.")
        if isinstance(expression, Call) and gives(expression) != "number":
            problem = f"{expression.spelling}() cannot be raised to a power."
            raise cursor.error(cursor.next, problem, "Move the power inside its parentheses, or remove it.")
        if isinstance(expression, Call) and expression.function == "I":
            base = Operand(expression.argument, base.token, base.depth - 1)
        power = self.arithmetic.power(base)
        return self.arithmetic.wrapped(Call("I", power.expression), base.token, power)

    def raised(self, base: Variable, exponent: int, token: Token) -> Variable:
        """The variable that base^exponent would be."""
        inner = base.expression
        inner = inner.argument if isinstance(inner, Call) and inner.function == "I" else inner
        return self.variable(Operand(Call("I", Operation("**", (inner, Constant(float(exponent))))), token))

    def step(self, operand: Operand) -> Step:
        expression = operand.expression
        if self.absorbing and isinstance(expression, Call) and gives(expression) != "number":
            if expression.function != "C":
                problem = f"{expression.function}() cannot be absorbed."
                raise self.cursor.error(operand.token, problem, "Move it before the |.")
            if expression.settings != (("contrast", "treatment"),):
                problem = "An absorbed effect has no reference level or contrast."
                raise self.cursor.error(operand.token, problem, "Name the column alone.")
        return Step(operand.token, self.variable(operand), depth=operand.depth)

    def variable(self, operand: Operand) -> Variable:
        """The one variable of each distinct tree, labelled as it was first spelled."""
        expression = operand.expression
        if known := self.by_expression.get(expression):
            return known
        variable = Variable(label(expression), expression)
        name = shortened(variable.label)
        if not columns_of(expression):
            remedy = "Write 1 for an intercept, or use a column in it."
            raise self.cursor.error(operand.token, f"{name} uses no column.", remedy)
        if other := self.by_label.get(variable.label):
            remedy = "Rename the column that has this name."
            if gives(expression) == gives(other.expression) == "factor":
                remedy = "Give it the same settings each time."
            raise self.cursor.error(
                operand.token, f"Two different variables would be named {name!r}.", remedy
            )
        self.by_expression[expression] = self.by_label[variable.label] = variable
        return variable

    def dot(self, steps: Sequence[Step], used: Sequence[Variable], exclude: Sequence[str]) -> list[Variable]:
        token = next((step.token for step in steps if step.token.kind == "."), None)
        if token is None:
            return []
        taken = set(exclude).union(*(stored_columns(variable.expression) for variable in used))
        names = [name for name in self.cursor.names if name not in taken]
        if len(names) > MAX_TERMS + len(steps):  # too many, even if every other step removes one
            raise too_many_terms(self.cursor, token)
        return [self.variable(Operand(Column(name), token)) for name in names]

    def refuse_repeated_response(
        self, responses: Sequence[Variable], terms: Sequence[Term], steps: Sequence[Step]
    ) -> None:
        repeated = set(responses).intersection(variable for term in terms for variable in term)
        for step in steps:
            for response in repeated.intersection(_parts(step.variable) if step.variable else ()):
                problem = f"The response {shortened(response.label)!r} is also on the right of ~."
                raise self.cursor.error(step.token, problem, "Remove it from one side.")

    def refuse_repeated_factor(self, terms: Sequence[Term], steps: Sequence[Step]) -> None:
        if any(len({variable.label for variable in term}) < len(term) for term in terms):
            token = next(
                step.token for step in steps if step.variable and is_indicators(step.variable.expression)
            )
            raise self.cursor.error(token, "A term with i() holds one variable twice.", "Name each once.")

    def remedy(self, usual: str) -> str:
        return hints.IN_TERMS.get(self.cursor.next.kind, usual)


def _parts(variable: Variable) -> Term:
    """i(f, x) as the factor i(f), from which only `ref` takes levels, and x."""
    match variable.expression:
        case Call("i", Operation(",", (factor, times)), settings):
            indicators = Call("i", factor, settings or (("ref", ()),))
            times = Call("I", times) if isinstance(times, Operation) else times
            return Variable(label(indicators), indicators), Variable(label(times), times)
    return (variable,)


def _unwrapped(offset: Variable) -> Variable:
    assert isinstance(offset.expression, Call)
    return Variable(offset.label, offset.expression.argument)
