"""Files as sources."""

from __future__ import annotations

import os

from betahat.errors import DataError, RequestError, listing
from betahat.sources.file_options import File, remembering
from betahat.sources.files.cells import CellTable
from betahat.sources.files.delimited import DelimitedTable
from betahat.sources.files.json_lines import JsonTable
from betahat.sources.files.locations import Location, locate
from betahat.sources.files.parquet_arrow import columnar_table
from betahat.sources.files.partitions import in_folders
from betahat.sources.files.signatures import Format
from betahat.sources.files.stata_spss_sas import StatisticalTable
from betahat.sources.files.text_source import CellSource
from betahat.sources.files.typed_source import TypedFiles, TypedTable
from betahat.sources.interpreted import Interpreted
from betahat.sources.source import Meanings, Source

_OF_ALL = ("missing", "keep", "case")
_OF_CELLS = ("decimal", *_OF_ALL, "dates")
_OF_GRIDS = (*_OF_CELLS, "header", "footer", "skip", "table", "totals")
_OPTIONS: dict[Format, tuple[str, ...]] = {
    "delimited": ("separator", "encoding", *_OF_GRIDS, "ragged"),
    "JSON Lines": ("encoding", *_OF_CELLS),
    "workbook": ("sheet", *_OF_GRIDS),
    "Parquet": _OF_ALL,
    "Arrow": _OF_ALL,
    "Stata": ("encoding", *_OF_ALL, "codes"),
    "SPSS": ("encoding", *_OF_ALL, "codes"),
    "SAS": ("encoding", *_OF_ALL),
    "SQLite": ("table", "query", *_OF_ALL),
    "DuckDB": ("table", "query", *_OF_ALL),
}


def file_source(file: File, remembered: Meanings) -> Source:
    """The source for all the files that a `File` stands for."""
    locations = locate(file.paths)
    for name in file.given():
        if not any(name in _OPTIONS[location.format] for location in locations):
            kind = locations[0].format
            raise RequestError(
                f"The option {name} does not apply to {kind} files such as {locations[0].name!r}. "
                f"Leave it out; they take {listing(_OPTIONS[kind], most=16)}."
            )
    file = remembering(file, remembered)
    tables = [_table(location, file) for location in locations]
    typed = [table for table in tables if isinstance(table, TypedTable)]
    untyped = [table for table in tables if isinstance(table, CellTable)]
    if typed and untyped:
        one, other = typed[0].location, untyped[0].location
        raise DataError(
            f"{one.name!r} is a {one.format} file and {other.name!r} a {other.format} file, which cannot be "
            "read together. Choose one kind, with a glob such as 'data/*.csv'."
        )
    source = in_folders(TypedFiles(typed, file) if typed else CellSource(untyped, file), locations, file)
    # Standard input may be a file too, as in "< data.csv".
    source.files = tuple("/dev/stdin" if own.name == "-" else os.path.abspath(own.name) for own in locations)
    source.origin = _origin(file, locations)
    return Interpreted(source, file.meanings)


def _origin(file: File, locations: list[Location]) -> str:
    names = ("standard input" if own.name == "-" else os.path.basename(own.name) for own in locations)
    parts = [f"{name} {getattr(file, name)}" for name in ("sheet", "table") if getattr(file, name)]
    return ", ".join([listing(names, most=3), *parts, *(["by a query"] if file.query else [])])


def _table(location: Location, file: File) -> CellTable | TypedTable:
    match location.format:
        case "delimited":
            return DelimitedTable(location, file)
        case "JSON Lines":
            return JsonTable(location, file)
        case "workbook":
            from betahat.sources.files.sheets import SheetTable

            return SheetTable(location, file)
        case "Parquet" | "Arrow":
            return columnar_table(location)
        case "SQLite" | "DuckDB":
            from betahat.sources.files.database_files import DatabaseTable

            return DatabaseTable(location, file)
        case _:
            return StatisticalTable(location, file)
