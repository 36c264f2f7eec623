"""A short document that prints in a terminal and displays in a notebook. All its content is plain text."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TypeAlias

from betahat.terminal import aligned, printable, width_of

WIDTH = 100


def _wrapped(text: str, first: str = "", later: str = "") -> str:
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def html_text(text: str) -> str:
    """A dollar sign stands alone in an element, or a notebook would take two of them for mathematics."""
    return escape(printable(text)).replace("$", "<span>$</span>")


@dataclass(frozen=True)
class Heading:
    words: str

    def text(self) -> str:
        return _wrapped(self.words)

    def html(self) -> str:
        return f'<p style="margin:1em 0 .3em"><strong>{html_text(self.words)}</strong></p>'


@dataclass(frozen=True)
class Paragraph:
    words: str

    def text(self) -> str:
        return _wrapped(self.words)

    def html(self) -> str:
        return f'<p style="margin:.4em 0">{html_text(self.words)}</p>'


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]

    def text(self) -> str:
        return "\n".join(_wrapped(item, "- ", "  ") for item in self.items)

    def html(self) -> str:
        return (
            f'<ul style="margin:.4em 0">{"".join(f"<li>{html_text(item)}</li>" for item in self.items)}</ul>'
        )


@dataclass(frozen=True)
class Facts:
    """Labels, each with a line of text."""

    items: Sequence[tuple[str, str]]

    def text(self) -> str:
        indent = max((width_of(printable(name)) for name, _ in self.items), default=0) + 2
        lines = ((printable(name), words) for name, words in self.items)
        return "\n".join(
            _wrapped(words, name + " " * (indent - width_of(name)), " " * indent) for name, words in lines
        )

    def html(self) -> str:
        cell = 'style="text-align:left;vertical-align:top;padding:.15em 1em .15em 0"'
        rows = (
            f"<tr><th {cell}>{html_text(name)}</th><td {cell}>{html_text(words)}</td></tr>"
            for name, words in self.items
        )
        return f'<table class="facts" style="margin:.4em 0;border-collapse:collapse">{"".join(rows)}</table>'


@dataclass(frozen=True)
class Grid:
    """A table whose first `names` columns are text, and whose others are numbers lined up on their points."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    names: int = 1

    def text(self) -> str:
        columns = [
            [printable(cell) for cell in column] for column in zip(self.header, *self.rows, strict=True)
        ]
        for j, (title, *cells) in enumerate(columns):
            if j < self.names:
                columns[j] = aligned([title, *cells], "<")
            else:
                columns[j] = aligned([title, *_on_points(cells)], ">")
        title, *lines = ("  ".join(row) for row in zip(*columns, strict=True))
        return "\n".join(line.rstrip() for line in (title, "-" * width_of(title), *lines))

    def html(self) -> str:
        def row(cells: Sequence[str], tag: str) -> str:
            style = "padding:.2em .6em;white-space:nowrap;text-align:"
            return "".join(
                f'<{tag} style="{style}{"left" if j < self.names else "right"}">{html_text(cell)}</{tag}>'
                for j, cell in enumerate(cells)
            )

        body = "".join(f"<tr>{row(cells, 'td')}</tr>" for cells in self.rows)
        return (
            '<div style="overflow-x:auto"><table class="grid" style="margin:.4em 0;border-collapse:collapse;'
            'font-variant-numeric:tabular-nums"><thead><tr style="border-bottom:1px solid">'
            f"{row(self.header, 'th')}</tr></thead><tbody>{body}</tbody></table></div>"
        )


def _on_points(cells: list[str]) -> list[str]:
    """Padded on the right, so that the decimal points line up once the cells are set flush right."""
    if any("e" in cell for cell in cells):
        return cells
    tails = [len(cell) - cell.find(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [
        cell + " " * (longest - tail) if cell[-1:].isdigit() else cell
        for cell, tail in zip(cells, tails, strict=True)
    ]


Part: TypeAlias = Heading | Paragraph | Bullets | Facts | Grid


@dataclass(frozen=True)
class Page:
    parts: Sequence[Part]

    def with_notes(self, notes: Sequence[str], heading: str = "Notes") -> Page:
        return Page([*self.parts, Heading(heading), Bullets(notes)]) if notes else self

    def reworded(self, change: Callable[[str], str]) -> Page:
        """With its sentences changed, and its headings and tables as they are."""

        def changed(part: Part) -> Part:
            match part:
                case Paragraph(words):
                    return Paragraph(change(words))
                case Bullets(items):
                    return Bullets(list(map(change, items)))
                case Facts(facts):
                    return Facts([(name, change(words)) for name, words in facts])
            return part

        return Page(list(map(changed, self.parts)))

    def text(self) -> str:
        """A blank line between parts, except after a heading."""
        return "".join(
            part.text() + ("\n" if isinstance(part, Heading) else "\n\n") for part in self.parts
        ).rstrip()

    def html(self) -> str:
        body = "".join(part.html() for part in self.parts)
        return (
            '<div class="betahat tex2jax_ignore mathjax_ignore" '
            f'style="overflow-wrap:break-word">{body}</div>'
        )


class Displayed:
    """A result that shows as its page."""

    def _page(self) -> Page:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._page().text()

    def _repr_html_(self) -> str:
        return self._page().html()
