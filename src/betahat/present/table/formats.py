"""A comparison of fits as text, Markdown, LaTeX or HTML. Each format escapes every name in its own way."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from betahat.present.page import html_text
from betahat.present.table.comparison import Cell, Comparison, Line
from betahat.terminal import aligned, printable, width_of

# Where a number's whole digits end, which is where numbers line up.
_WHOLE = re.compile(r"\(?<?-?[\d,]+")


def _text_column(cells: Sequence[Cell]) -> list[str]:
    words = [printable(cell.words) + "*" * cell.stars for cell in cells]
    points = {
        i: found.end() for i, cell in enumerate(cells) if cell.numeric and (found := _WHOLE.match(words[i]))
    }
    before = max(points.values(), default=0)
    after = max((len(words[i]) - point for i, point in points.items()), default=0)
    for i, point in points.items():
        words[i] = (" " * (before - point) + words[i]).ljust(before + after)
    return aligned(words, "^")


def as_text(table: Comparison) -> str:
    lines = table.lines
    labels = aligned([printable(line.label) for line in lines], "<")
    columns = [_text_column(cells) for cells in zip(*(line.cells for line in lines), strict=True)]
    rows = ["   ".join(row) for row in zip(labels, *columns, strict=True)]
    rule, remaining, out = "-" * width_of(rows[0]), iter(rows), []
    for section in (table.header, *table.sections):
        out += [*(next(remaining).rstrip() for _ in section), rule]
    return "\n".join([rule, *out, *map(printable, table.notes)])


# Markup, mathematics, and what would be made into a link.
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~$&^@#]|:(?=//)|(?<=www)\.")


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(lambda found: "\\" + found[0], printable(text))


def as_markdown(table: Comparison) -> str:
    rows = [
        [markdown_text(line.label), *(markdown_text(cell.words + "*" * cell.stars) for cell in line.cells)]
        for line in table.lines
    ]
    header, *body = zip(*(aligned(column, "<", 3) for column in zip(*rows, strict=True)), strict=True)
    first, *others = map(width_of, header)
    padded = [header, [":" + "-" * (first - 1), *(":" + "-" * (size - 2) + ":" for size in others)], *body]
    return "\n".join(
        [*(f"| {' | '.join(row)} |" for row in padded), "", markdown_text(" ".join(table.notes))]
    )


# A bracket or a star that begins a line would be read as an option of the "\\" before it.
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*-"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "²": r"\textsuperscript{2}",
        "\N{MULTIPLICATION SIGN}": r"$\times$",
    }
)
_NUMBER = re.compile(r"(<?-?\d+(?:,\d{3})*(?:\.\d+)?)(?:e([-+]\d+))?")


def latex_text(text: str) -> str:
    return printable(text).translate(_LATEX)


def _latex_number(found: re.Match[str]) -> str:
    power = rf"\times 10^{{{int(found[2])}}}" if found[2] else ""
    return f"${found[1].replace(',', '{,}')}{power}$"


def _latex_cell(cell: Cell) -> str:
    words = _NUMBER.sub(_latex_number, cell.words) if cell.numeric else latex_text(cell.words)
    return words + (rf"\rlap{{$^{{{'*' * cell.stars}}}$}}" if cell.stars else "")


def as_latex(table: Comparison) -> str:
    """A tabular that needs the booktabs package and no other."""
    count = len(table.header[0].cells)
    sections = [
        "\n".join(
            " & ".join([latex_text(line.label), *map(_latex_cell, line.cells)]) + r" \\" for line in section
        )
        for section in (table.header, *table.sections)
    ]
    # Stars take no width, so that numbers stay centred; each column leaves room for them.
    starred = any(cell.stars for line in table.lines for cell in line.cells)
    column = r"c@{\hspace{2em}}" if starred else "c"
    return "\n".join(
        [
            rf"\begin{{tabular}}{{l*{{{count}}}{{{column}}}}}",
            r"\toprule",
            "\n\\midrule\n".join(sections),
            r"\bottomrule",
            *(
                rf"\multicolumn{{{count + 1}}}{{l}}{{\footnotesize {latex_text(note)}}} \\"
                for note in table.notes
            ),
            r"\end{tabular}",
        ]
    )


def _html_row(line: Line, tag: str) -> str:
    style = "padding:.1em .9em;font-weight:normal;text-align:"
    stars = '<span style="display:inline-block;width:0">{}</span>'
    cells = (
        f'<{tag} style="{style}center;white-space:nowrap">{html_text(cell.words)}'
        f"{stars.format('*' * cell.stars) if cell.stars else ''}</{tag}>"
        for cell in line.cells
    )
    label = f'<th scope="row" style="{style}left">{html_text(line.label)}</th>'
    return f'<tr style="background:none">{label}{"".join(cells)}</tr>'


def as_html(table: Comparison) -> str:
    def group(name: str, lines: Sequence[Line], tag: str) -> str:
        rows = "\n".join(_html_row(line, tag) for line in lines)
        return f'<{name} style="border-top:1px solid;border-bottom:1px solid">\n{rows}\n</{name}>'

    notes = "<br>".join(map(html_text, table.notes))
    return "\n".join(
        [
            '<table class="betahat tex2jax_ignore mathjax_ignore" '
            'style="border-collapse:collapse;font-variant-numeric:tabular-nums">',
            f'<caption style="caption-side:bottom;text-align:left;font-size:.85em">{notes}</caption>',
            group("thead", table.header, "th"),
            *(group("tbody", section, "td") for section in table.sections),
            "</table>",
        ]
    )


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "text": as_text,
    "markdown": as_markdown,
    "latex": as_latex,
    "html": as_html,
}
