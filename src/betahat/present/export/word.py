"""Tables as a Word document."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, BinaryIO

from betahat.errors import LimitError
from betahat.present.export.sheet import Sheet
from betahat.present.table.comparison import Cell, Comparison
from betahat.terminal import printable, width_of

_MOST_CELLS, _MOST_COLUMNS = 50_000, 63  # the second is Word's own limit
_POINTS, _LETTER, _PADDING = 9, 6.3, 14  # the text, a letter in a wide stand-in font, and a cell's margins


def write_docx(file: BinaryIO, sheets: Sequence[Sheet], title: str | None) -> None:
    import docx
    from docx.shared import Inches, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(0.75)
    document.styles["Normal"].font.name = "Calibri"
    if title:
        document.add_heading(printable(title), 0)
    for sheet in sheets:
        table = sheet.laid_out()
        document.add_heading(printable(sheet.title), 2)
        _add_table(document, table, room=7 * 72)
        for place, note in enumerate(table.notes):
            paragraph = document.add_paragraph()
            paragraph.add_run(printable(note)).font.size = Pt(_POINTS)
            paragraph.paragraph_format.space_before = Pt(0 if place else 6)
            paragraph.paragraph_format.space_after = Pt(2)
    document.save(file)


def _add_table(document: Any, table: Comparison, room: float) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Pt

    sections = [table.header, *table.sections]
    rows = [[Cell(line.label), *line.cells] for line in table.lines]
    if len(rows) * len(rows[0]) > _MOST_CELLS or len(rows[0]) > _MOST_COLUMNS:
        raise LimitError(
            f"A document's table holds {_MOST_CELLS:,} cells in {_MOST_COLUMNS} columns, and this has "
            f"{len(rows):,} rows of {len(rows[0]):,}. Write an .xlsx file."
        )
    ends = [sum(map(len, sections[: count + 1])) - 1 for count in range(len(sections))]
    columns = list(zip(*rows, strict=True))
    numeric = [any(cell.numeric for cell in column) for column in columns]
    grid = document.add_table(0, len(columns))
    grid.autofit = False
    for column, width in zip(grid.columns, _widths(columns, room), strict=True):
        column.width = Pt(width)
    for i, cells in enumerate(rows):
        row, heads = grid.add_row(), i < len(table.header)
        row._tr.get_or_add_trPr().append(_element("cantSplit"))
        if heads:  # it is repeated on each page
            row._tr.get_or_add_trPr().append(_element("tblHeader"))
        for box, cell, right in zip(row.cells, cells, numeric, strict=True):
            paragraph = box.paragraphs[0]
            run = paragraph.add_run(printable(cell.words) + "*" * cell.stars)
            run.bold, run.font.size = heads, Pt(_POINTS)
            paragraph.alignment = WD_ALIGN_PARAGRAPH.RIGHT if right else WD_ALIGN_PARAGRAPH.LEFT
            paragraph.paragraph_format.space_before = paragraph.paragraph_format.space_after = Pt(1.5)
            if sides := [side for side, ruled in (("top", i == 0), ("bottom", i in ends)) if ruled]:
                borders = _element("tcBorders")
                borders.extend(_element(side, val="single", sz="6") for side in sides)
                box._tc.get_or_add_tcPr().append(borders)


def _widths(columns: Sequence[Sequence[Cell]], room: float) -> list[float]:
    """As wide as their text, except that the widest wrap if the page is too narrow."""
    wanted = [_PADDING + _LETTER * max(width_of(cell.words) + cell.stars for cell in own) for own in columns]
    most = max(wanted)
    while sum(min(width, most) for width in wanted) > room:
        most *= 0.97
    return [min(width, most) for width in wanted]


def _element(name: str, **attributes: str) -> Any:
    """python-docx has no names for rules and repeated rows."""
    from docx.oxml.ns import qn
    from docx.oxml.parser import OxmlElement

    return OxmlElement(f"w:{name}", {qn(f"w:{key}"): value for key, value in attributes.items()})
