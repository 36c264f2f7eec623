"""One table of results: its exact values, and how they are shown to a reader."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from betahat.caching import cached_property
from betahat.naming import unused_name
from betahat.present.numbers import degrees, figures_for, fixed, number, p_value
from betahat.present.page import Grid
from betahat.present.table.comparison import Cell, Comparison, Line
from betahat.sources import spell

_TITLES = {"se": "std. error", "ss": "sum of squares", "ms": "mean square", "f": "F"}
_DEGREES_OF_FREEDOM = ("df", "df2", "df_model", "df_resid")
_ON_THE_ESTIMATES_SCALE = ("estimate", "fitted", "low", "high")


@dataclass(frozen=True)
class Sheet:
    title: str
    columns: Mapping[str, Sequence[Any]]
    notes: Sequence[str] = ()
    layout: Comparison | None = None  # how a document shows it, if not column by column
    aside: bool = False  # it only adds to the sheet before it, so a format with room for one may leave it out
    digits: float = 15  # that can be trusted

    @classmethod
    def of_facts(cls, title: str, values: Mapping[str, Any], facts: Sequence[tuple[str, str]]) -> Sheet:
        """Single values, which a document gives in words."""
        layout = Comparison(
            [Line("name", [Cell("value")])], [[Line(name, [Cell(words)]) for name, words in facts]], []
        )
        return cls(title, {"name": list(values), "value": list(values.values())}, layout=layout, aside=True)

    @classmethod
    def of_layout(cls, title: str, layout: Comparison) -> Sheet:
        """A table that is formatted already: its values are the numbers as they are shown."""
        lines = layout.lines[1:]
        columns: dict[str, list[Any]] = {"term": [line.label for line in lines]}
        for j, head in enumerate(layout.header[0].cells):
            cells, name = [line.cells[j] for line in lines], unused_name(head.words, columns)
            columns[name] = list(map(_value, cells))
            if any(cell.stars for cell in cells):
                columns[f"{name} stars"] = ["*" * cell.stars for cell in cells]
        return cls(title, columns, layout.notes, layout)

    @property
    def rows(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in zip(*self.columns.values(), strict=True)]

    def cells(self) -> list[list[Cell]]:
        return [[self._cell(name, row) for name in row] for row in self.rows]

    @cached_property
    def _p_values(self) -> set[str]:
        """Only a table that has some is read as one of tests: in a user's frame, p may be a price."""
        return {name for name, values in self.columns.items() if _holds_p_values(name, values)}

    def _cell(self, name: str, row: Mapping[str, Any]) -> Cell:
        value = row[name]
        if _is_missing(value):
            return Cell()
        if isinstance(value, bool):
            return Cell("yes" if value else "no")
        if not isinstance(value, int | float):
            return Cell(str(value))
        if name in self._p_values:
            return Cell(p_value(value) if value else "0", True)  # a bootstrap's zero is no underflow
        if self._p_values and name in ("statistic", "f"):
            return Cell(fixed(value), True)
        if self._p_values and name in _DEGREES_OF_FREEDOM:
            return Cell(degrees(value), True)
        if name in _ON_THE_ESTIMATES_SCALE:
            se = row["se"] if isinstance(row.get("se"), int | float) else 0
            return Cell(number(value, figures_for(value, se), self.digits), True)
        exact = spell(value)  # a count, or a value that the user chose
        return Cell(exact if isinstance(value, int) or len(exact) < 8 else number(value), True)

    def grid(self) -> Grid:
        rows = self.cells()
        numeric = [any(row[j].numeric for row in rows) for j in range(len(self.columns))]
        names = numeric.index(True) if any(numeric) else len(numeric)
        return Grid(self.header, [[cell.words for cell in row] for row in rows], names)

    @property
    def header(self) -> list[str]:
        titles = _TITLES if self._p_values or "fitted" in self.columns else {}
        return [titles.get(name, name) for name in self.columns]

    def laid_out(self) -> Comparison:
        if self.layout is not None:
            return self.layout
        first, *rest = self.header
        body = [Line(row[0].words, row[1:]) for row in self.cells()]
        return Comparison([Line(first, list(map(Cell, rest)))], [body], self.notes)


def _value(cell: Cell) -> float | str:
    try:
        return float(cell.words.strip("()").replace(",", "")) if cell.numeric else cell.words
    except ValueError:
        return cell.words


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _holds_p_values(name: str, values: Sequence[Any]) -> bool:
    if not (name == "p" or name.endswith("_p") or name.startswith("p_")):
        return False
    return all(_is_missing(own) or (isinstance(own, float) and 0 <= own <= 1) for own in values)
