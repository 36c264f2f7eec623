"""The words of a formula, and how names and text are quoted."""

from __future__ import annotations

import re
from typing import NamedTuple

# Whatever is not ASCII counts as a letter: \w would cut Hindi and Thai names at each vowel sign.
LETTER = r"(?:[A-Za-z_]|[^\x00-\x7f\s])"
WORD = rf"(?:[0-9.]|{LETTER})"
_NAME = re.compile(rf"\.?{LETTER}{WORD}*+")
_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<name>{_NAME.pattern})
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<backticked>`(?:[^`]|``)*+`)
    | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<symbol>\*\*|[<>=!]=|%in%|%%|//|&&|\|\||.)
    | (?P<end>)
    )""",
    re.VERBOSE | re.DOTALL,
)


class Token(NamedTuple):
    kind: str  # "name", "backticked", "number", "text", "end", or the symbol itself; "^" counts as "**"
    value: str  # without its quotes
    start: int
    end: int


def token_at(text: str, position: int) -> Token:
    """The first token at or after a position. A stray character is a symbol, for the parser to refuse."""
    match = _TOKEN.match(text, position)
    assert match
    assert match.lastgroup
    kind = match.lastgroup
    value = match[kind]
    start, end = match.span(kind)
    if kind == "symbol":
        kind = "**" if value == "^" else value
    elif kind == "backticked":
        value = value[1:-1].replace("``", "`")
    elif kind == "text":
        value = re.sub(r"""\\([\\"'])""", r"\1", value[1:-1])
    return Token(kind, value, start, end)


def backticked(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def spelled(name: str) -> str:
    """A name as it must be typed: in backticks unless it is one word."""
    return name if _NAME.fullmatch(name) else backticked(name)


def quoted(text: str) -> str:
    """Text as it must be typed."""
    return "'" + re.sub(r"([\\'])", r"\\\1", text) + "'"
