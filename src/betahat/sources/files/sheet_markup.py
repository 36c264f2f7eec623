"""What a workbook's XML says of a sheet, and its reader does not."""

from __future__ import annotations

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias
from xml.etree import ElementTree

DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, KeyError, OSError)
_ROOM = 10_000_000  # the reader takes 32 bytes for each cell of the rectangle round a sheet's values
_HAS_CONTENT = rb"[^>]*+(?<!/)>(?!</c>)"
_FILLED = rb'<c r="([A-Z]{1,3})([0-9]+)"' + _HAS_CONTENT
_FORMULA = re.compile(_FILLED + rb"<f(?:[^>]*/>|[^>]*>[^<]*</f>)(?:<v>([^<]*)</v>)?")
_TABLE, _OFFICE = (f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("table", "office"))

CellAddress: TypeAlias = tuple[int, int]  # row and column, from zero


class Markup(NamedTuple):
    """Of one sheet."""

    unsaved: list[CellAddress]  # formulas that were never worked out
    stray: str | None = None  # a cell so distant that the sheet must not be loaded
    merged: list[tuple[CellAddress, CellAddress]] | None = None  # where the reader cannot give them


def read_markup(data: bytes, sheet: str) -> Markup:
    """For .xlsx and .ods. Only spreadsheet programs write the binary formats."""
    if data.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if "xl/workbook.xml" in archive.namelist():
                return _excel(archive, sheet)
            if "content.xml" in archive.namelist():
                return _open_document(archive, sheet)
    return Markup([])


def cell_name(row: int, column: int) -> str:
    """As a spreadsheet writes it.

    >>> cell_name(0, 27)
    'AB1'
    """
    letters, column = "", column + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"


def _place(letters: bytes, digits: bytes) -> CellAddress:
    return int(digits) - 1, sum((letter - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1


def _stray(count: int, lowest: CellAddress, widest: CellAddress) -> str | None:
    if (lowest[0] + 1) * (widest[1] + 1) <= max(_ROOM, 10 * count):
        return None
    return cell_name(*(lowest if lowest[0] > count else widest))


def _excel(archive: zipfile.ZipFile, sheet: str) -> Markup:
    book = archive.read("xl/workbook.xml")
    entry = next(
        own for own in ElementTree.fromstring(book).iterfind(".//{*}sheet") if own.get("name") == sheet
    )
    link = next(value for key, value in entry.attrib.items() if key.endswith("}id"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    path = posixpath.join("/xl", {own.get("Id"): own.attrib["Target"] for own in links}[link])
    count, lowest, widest = 0, (0, 0), (0, 0)
    unsaved: list[CellAddress] = []
    zeros: list[CellAddress] = []
    computed = b'fullCalcOnLoad="1"' not in book
    for rows in _whole_rows(archive, posixpath.normpath(path)[1:]):
        if last := re.match(rb"(?s:.*)" + _FILLED, rows):
            columns = re.findall(rb'<c r="([A-Z]{1,3})[0-9]++"' + _HAS_CONTENT, rows)
            letters = max(set(columns), key=lambda own: (len(own), own))
            digits = re.findall(rb'<c r="%b([0-9]+)"' % letters + _HAS_CONTENT, rows)[-1]
            count, lowest = count + len(columns), _place(last[1], last[2])
            widest = max(widest, _place(letters, digits), key=lambda place: place[1])
        for found in _FORMULA.finditer(rows) if b"<f" in rows else ():
            if not found[3] and b't="str"' not in found[0]:
                unsaved.append(_place(found[1], found[2]))
            elif found[3] == b"0":
                zeros.append(_place(found[1], found[2]))
            else:
                computed = True
    # Some writers save 0 for every formula, and ask whoever opens the file to work them out.
    return Markup(sorted(unsaved if computed else unsaved + zeros), _stray(count, lowest, widest))


def _whole_rows(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    with archive.open(path) as part:
        rest = b""
        while chunk := part.read(1 << 22):
            rows, _, rest = (rest + chunk).rpartition(b"</row>")
            yield rows
            rest = rest[-(1 << 22) :]


def _open_document(archive: zipfile.ZipFile, sheet: str) -> Markup:
    unsaved: list[CellAddress] = []
    merged: list[tuple[CellAddress, CellAddress]] = []
    count, lowest, widest, row, inside = 0, (0, 0), (0, 0), 0, False
    with archive.open("content.xml") as part:
        for event, element in ElementTree.iterparse(part, ("start", "end")):
            if element.tag == f"{_TABLE}table":
                inside = event == "start" and element.get(f"{_TABLE}name") == sheet
            elif element.tag == f"{_TABLE}table-row" and event == "end":
                column, rows = 0, int(element.get(f"{_TABLE}number-rows-repeated", 1))
                for cell in element if inside else ():
                    columns = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                    if cell.get(f"{_OFFICE}value-type"):
                        count, lowest = count + 1, (row + rows - 1, column + columns - 1)
                        widest = max(widest, lowest, key=lambda place: place[1])
                    elif cell.get(f"{_TABLE}formula"):
                        unsaved.append((row, column))
                    if spanned := cell.get(f"{_TABLE}number-rows-spanned"):
                        merged.append(((row, column), (row + int(spanned) - 1, column)))
                    column += columns
                row += rows if inside else 0
                element.clear()
    return Markup(unsaved, _stray(count, lowest, widest), merged)
