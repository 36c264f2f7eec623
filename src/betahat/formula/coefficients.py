"""Finding the names of coefficients, which may be any text, inside a hypothesis."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from betahat.formula.functions import SPELLINGS
from betahat.formula.tokens import WORD, token_at

_PIECE = re.compile(rf"(?P<function>{WORD}++(?=\s*+\())|{WORD}++|\*\*|[^\s`]")
_SAME_SYMBOL = {"**": "^", '"': "'"}
_NAME_LIKE = re.compile(rf"(?:{WORD}|:|\[[^\]]*+\]|\((?:[^()]|\([^()]*+\))*+\))++")


@dataclass
class Index:
    """A trie of names by their words and symbols, blind to spacing, backticks, ^ for ** and np."""

    names: list[str] = field(default_factory=list)  # those that end here
    branches: dict[str, Index] = field(default_factory=dict)

    def spelled_like(self, name: str) -> list[str]:
        node = self
        for piece, _ in _pieces(name, 0):
            if piece not in node.branches:
                return []
            node = node.branches[piece]
        return node.names

    def longest(self, text: str, start: int) -> tuple[list[str], int]:
        """The names that match most of the text from `start`, and where the match ends.

        A loose match gives way to a shorter exact one that arithmetic follows: with coefficients
        a, b and `a-b`, the text "a - b" is a difference.
        """
        node, settled = self, False
        best: tuple[list[str], int] = [], start
        for piece, end in _pieces(text, start):
            if piece not in node.branches:
                break
            node = node.branches[piece]
            if not node.names or (following := token_at(text, end).kind) in ("(", "[", ":"):
                continue
            exact = text[start:end] in node.names
            if exact or not settled:
                best = node.names, end
                settled = exact and following in ("+", "-", "*", "/", "**", "=", "==")
        return best


@lru_cache(maxsize=8)
def index_of(names: tuple[str, ...]) -> Index:
    root = Index()
    for name in names:
        node = root
        for piece, _ in _pieces(name, 0):
            node = node.branches.setdefault(piece, Index())
        node.names.append(name)
    return root


def name_like_end(text: str, start: int) -> int:
    """Where an unknown name such as x:g[T.c] ends, so that an error can show all of it."""
    match = _NAME_LIKE.match(text, start)
    assert match
    return match.end()


def _pieces(text: str, start: int) -> Iterator[tuple[str, int]]:
    for match in _PIECE.finditer(text, start):
        same = SPELLINGS if match["function"] else _SAME_SYMBOL
        yield same.get(match[0], match[0]), match.end()
