"""A table cut to the size of a printed page: in smaller type, then with its words wrapped, then in parts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from betahat.present.table.comparison import Cell, Comparison, Line
from betahat.terminal import width_of

_PAGE = 340  # points. LaTeX's article, the narrowest page in common use, has 345, and widths are estimates
_MOST_LINES = 40
_WRAPS = (*range(64, 20, -4), 20)  # characters in a line of a column
_PIECE = re.compile(r"[^ :]{0,40}[ :]|[^ :]{1,40}")  # a line may end after each
_WIDTHS = dict.fromkeys(" .,:;'[]ijlf", 0.6) | dict.fromkeys("()rst_", 0.8) | dict.fromkeys("mw<>=+%@&", 1.6)


class Type(NamedTuple):
    size: str  # LaTeX's name for it
    character: float  # points, of a digit
    padding: int  # points, on each side of a column

    def holds(self, widths: Sequence[float]) -> bool:
        return sum(self.character * width + 2 * self.padding for width in widths) <= _PAGE


_TYPES = (Type("normalsize", 5.0, 6), Type("small", 4.63, 4), Type("footnotesize", 4.25, 3))


def paged(table: Comparison, labels: int = 0) -> tuple[Type, list[Comparison]]:
    """Each part repeats the header, the lines' labels, and the first `labels` cells."""
    chosen = next((own for own in _TYPES if own.holds(_widths(table))), None)
    if chosen is None:
        chosen = _TYPES[-1]
        wrapped = (_wrapped(table, width) for width in _WRAPS)
        table = next((own for own in wrapped if chosen.holds(_widths(own))), _wrapped(table, _WRAPS[-1]))
    return chosen, [part for own in _side_by_side(table, labels, chosen) for part in _short(own)]


def _widths(table: Comparison) -> list[float]:
    """In digits, which LaTeX's fonts make equally wide. Stars have room in every column."""

    def width(cell: Cell) -> float:
        plain = sum(1.55 if own.isupper() else _WIDTHS.get(own, width_of(own)) for own in cell.words)
        return plain + cell.numeric * (0.6 * cell.words.count("-") + 2 * ("e" in cell.words))

    rows = [[Cell(line.label), *line.cells] for line in table.lines]
    stars = 3 * any(cell.stars for row in rows for cell in row)
    return [max(map(width, column)) + stars for column in zip(*rows, strict=True)]


def _broken(text: str, width: int) -> list[Cell]:
    lines = [""]
    for piece in _PIECE.findall(text):
        if lines[-1] and len(lines[-1] + piece.rstrip()) > width:
            lines.append("")
        lines[-1] += piece
    return [Cell(line.strip()) for line in lines]


def _wrapped(table: Comparison, width: int) -> Comparison:
    def lines(line: Line) -> Iterator[Line]:
        columns = [
            [cell] if cell.numeric or len(cell.words) <= width else _broken(cell.words, width)
            for cell in (Cell(line.label), *line.cells)
        ]
        return (Line(label.words, cells) for label, *cells in zip_longest(*columns, fillvalue=Cell()))

    header, *sections = (
        [own for line in part for own in lines(line)] for part in (table.header, *table.sections)
    )
    return replace(table, header=header, sections=sections)


def _side_by_side(table: Comparison, labels: int, chosen: Type) -> Iterator[Comparison]:
    first, *widths = _widths(table)
    parts = [list(range(labels))]
    for j in range(labels, len(widths)):
        if len(parts[-1]) > labels and not chosen.holds([first, *(widths[i] for i in (*parts[-1], j))]):
            parts.append(list(range(labels)))
        parts[-1].append(j)
    for part in parts:
        header, *sections = (
            [Line(line.label, [line.cells[j] for j in part]) for line in section]
            for section in (table.header, *table.sections)
        )
        yield replace(table, header=header, sections=sections)


def _short(table: Comparison) -> Iterator[Comparison]:
    """A line without a label stays with the one before it."""
    sections: list[list[Line]] = []
    for section in table.sections:
        sections.append([])
        for line in section:
            if line.label and sum(map(len, sections)) >= _MOST_LINES:
                yield replace(table, sections=list(filter(None, sections)))
                sections = [[]]
            sections[-1].append(line)
    yield replace(table, sections=sections)
