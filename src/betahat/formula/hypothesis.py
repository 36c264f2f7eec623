"""Hypotheses and functions of coefficients, such as "TV = radio" and "exp(g[T.b]) - 1"."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from betahat.errors import FormulaError, suggest
from betahat.formula import hints
from betahat.formula.arithmetic import Arithmetic, Operand
from betahat.formula.coefficients import index_of, name_like_end
from betahat.formula.cursor import Cursor, shortened
from betahat.formula.functions import MATHS, SPELLINGS
from betahat.formula.tokens import Token, backticked, token_at
from betahat.formula.tree import Column, Expression, columns_of


def parse_hypothesis(text: str, names: Sequence[str]) -> tuple[Expression, ...]:
    """One expression per restriction, zero under the hypothesis. A `Column` in it is a coefficient.

    Without an "=" the text gives its expression as it stands. Chains and commas give several.

    >>> from betahat.formula import label
    >>> [label(e) for e in parse_hypothesis("I(x^2) = 2*z = 0", ["z", "I(x ** 2)"])]
    ['`I(x ** 2)` - 2 * z', '2 * z - 0']
    """
    if not isinstance(text, str):
        raise FormulaError(f'A hypothesis must be text, such as "x = 0", not {type(text).__name__}.')
    cursor = Cursor(text, dict.fromkeys(names), "hypothesis")
    reader = _Reader(cursor)
    restrictions = reader.chain()
    while cursor.accept(","):
        restrictions += reader.chain()
    if cursor.next.kind != "end":
        raise cursor.unexpected(reader.remedy("An operator belongs here, as in 2*x = z."))
    for restriction in restrictions:
        if not columns_of(restriction.expression):
            raise cursor.error(restriction.token, "This names no coefficient.", suggest("", names))
    return tuple(restriction.expression for restriction in restrictions)


class _Reader(Arithmetic):
    """Arithmetic whose names are coefficients."""

    functions = MATHS
    operators = ("+", "-", "*", "/")
    remedies = hints.IN_HYPOTHESIS

    def __init__(self, cursor: Cursor) -> None:
        super().__init__(cursor)
        self.index = index_of(tuple(cursor.names))

    def chain(self) -> list[Operand]:
        sides = [self.expression()]
        while self.cursor.accept("=", "=="):
            sides.append(self.expression())
        return [self.operation(a.token._replace(kind="-"), a, b) for a, b in pairwise(sides)] or sides

    def signed(self) -> Operand:
        if self.index.longest(self.cursor.text, self.cursor.next.start)[0]:  # a name may start with a sign
            return self.power(self.atom())
        return super().signed()

    def atom(self) -> Operand:
        cursor, token = self.cursor, self.cursor.next
        if token.kind == "backticked":
            return self.coefficient(token, self.index.spelled_like(token.value))
        names, end = self.index.longest(cursor.text, token.start)
        if names and (token.kind != "number" or end >= token.end):
            if token.kind == "number" and end == token.end:
                problem = f"{shortened(token.value)} is both a number and a coefficient."
                remedy = (
                    f"Write {backticked(names[0])} for the coefficient, or 0{token.value} for the number."
                )
                raise cursor.error(token._replace(kind="backticked"), problem, remedy)
            return self.coefficient(
                Token("backticked", cursor.text[token.start : end], token.start, end), names
            )
        if token.kind == "text":
            raise cursor.unexpected("Write a coefficient's name without quotes, or in backticks.")
        if token.kind == "name" and not self.is_plain(token):
            end = name_like_end(cursor.text, token.start)
            return self.coefficient(Token("backticked", cursor.text[token.start : end], token.start, end), [])
        return super().atom()

    def is_plain(self, token: Token) -> bool:
        """Whether a word that starts no coefficient's name is better read as a function or a constant."""
        if not self.at_call():
            return token.value in ("pi", "np.pi")
        # An unknown function is refused as one. The others, such as I(), can only begin a coefficient's name.
        function = SPELLINGS.get(token.value)
        return token.value in self.cursor.names or function is None or function in MATHS

    def coefficient(self, token: Token, names: Sequence[str]) -> Operand:
        """Take the token as one of `names`, which differ from it in spelling at most."""
        cursor, shown = self.cursor, shortened(token.value)
        if not names:
            remedy = suggest(token.value.replace("^", " ** "), cursor.names)
            raise cursor.error(token, f"There is no coefficient {shown!r}.", remedy)
        if len(names) > 1 and token.value not in names:
            problem = f"{shown!r} could be {shortened(names[0])!r} or {shortened(names[1])!r}."
            raise cursor.error(token, problem, "Spell it exactly.")
        name = token.value if token.value in names else names[0]
        cursor.skip_to(token.end)
        self.refuse_bare_power(token, name)
        return Operand(Column(name), token)

    def refuse_bare_power(self, token: Token, name: str) -> None:
        """In a formula x^2 is a term, so whoever fitted that term may mean it here."""
        if self.cursor.next.kind != "**":
            return
        exponent = self.cursor.after_next()
        if exponent.kind == "-":
            exponent = exponent._replace(value="-" + token_at(self.cursor.text, exponent.end).value)
        if terms := self.index.spelled_like(f"I({name}^{exponent.value})"):
            name = shortened(name)
            problem = f"{name}^{exponent.value} could be a coefficient, or a power of one."
            remedy = (
                f"Write {shortened(terms[0])} for the first, or ({name})^{exponent.value} for the second."
            )
            raise self.cursor.error(token, problem, remedy)
