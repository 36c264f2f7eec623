"""Tables as CSV, LaTeX and Markdown."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, BinaryIO

import numpy as np

from betahat.errors import RequestError, listing
from betahat.present.csv import defused, write_rows
from betahat.present.export.sheet import Sheet
from betahat.present.table.formats import as_latex, as_markdown, latex_text, markdown_text
from betahat.present.table.paging import paged

_MOST_LABELS = 2  # further columns that each part of a wide table repeats


def write_csv(file: BinaryIO, sheets: Sequence[Sheet], title: str | None) -> None:
    main, *others = (sheet for sheet in sheets if not sheet.aside)
    if others:
        raise RequestError(
            "A CSV file holds one table, and these are several: "
            f"{listing(own.title for own in (main, *others))}. "
            "Write an .xlsx file, which has a sheet for each."
        )
    if title is not None:
        raise RequestError("A CSV file has no place for a title. Leave it out, or write an .xlsx file.")
    columns = {name: np.array(list(map(_csv_cell, values)), object) for name, values in main.columns.items()}
    write_rows(file, columns, header=True)


def _csv_cell(value: Any) -> str | None:
    if value is None or value != value:
        return None
    return str(value).lower() if isinstance(value, bool) else defused(str(value))


def write_markdown(file: BinaryIO, sheets: Sequence[Sheet], title: str | None) -> None:
    parts = [f"## {markdown_text(own.title)}\n\n{as_markdown(own.laid_out()).rstrip()}\n" for own in sheets]
    file.write("\n".join([f"# {markdown_text(title)}\n", *parts] if title else parts).encode())


def write_latex(file: BinaryIO, sheets: Sequence[Sheet], title: str | None) -> None:
    """To be `\\input` by a document that loads booktabs."""
    parts = [
        f"\\paragraph{{{latex_text(own.title)}}}\\mbox{{}}\\par\\nopagebreak\n{_tabular(own)}\n"
        for own in sheets
    ]
    file.write("\n".join([f"\\section*{{{latex_text(title)}}}\n", *parts] if title else parts).encode())


def _tabular(sheet: Sheet) -> str:
    """The notes follow as a paragraph, since a row of the table would not wrap."""
    table = sheet.laid_out()
    labels = max(sheet.grid().names - 1, 0) if sheet.layout is None else 0
    type_, parts = paged(replace(table, notes=()), min(labels, _MOST_LABELS))
    start = f"\\noindent{{\\{type_.size}\\setlength{{\\tabcolsep}}{{{type_.padding}pt}}%\n"
    tabulars = "\n\n\\medskip".join(f"{start}{as_latex(part)}}}" for part in parts)
    notes = latex_text(" ".join(table.notes))  # set ragged, since a formula's long words would overrun
    return f"{tabulars}\n\n\\smallskip{{\\footnotesize\\raggedright {notes}\\par}}" if notes else tabulars
