"""From the counts of a column's cells to the way it is read, or to the reason why that is not clear."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from betahat.errors import listing
from betahat.sources.file_options import File, option
from betahat.sources.files.cell_types.cell_counts import CellCounts
from betahat.sources.files.cell_types.column_format import ColumnFormat
from betahat.sources.files.cell_types.written_dates import CENTURY_TURN, ORDERS
from betahat.sources.files.cells import Plain
from betahat.sources.mixtures import Examples, as_categories, outnumber

_MARKS = {".": "point", ",": "comma"}
_CONTINENTAL = frozenset({"€", "EUR", "R$", "₺", "₽", "kr", "kr.", "zł"})  # usually with a decimal comma
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class _Unclear(Exception):
    """The cells allow no single reading. The argument finishes the sentence "Column 'x' ..."."""


@dataclass(frozen=True)
class ColumnContext:
    """What bears on a column, besides its own cells."""

    options: File
    separator: str | None
    shown: Callable[[str], bool]  # whether any column of the table shows this decimal mark or order of dates

    def as_missing(self, cell: str) -> str:
        """The option that makes one more cell missing."""
        return option("missing", [*self.options.missing_cells, cell])


def infer_format(name: str, counts: CellCounts, context: ColumnContext, final: bool) -> ColumnFormat | None:
    """How to read a column. None means that only all its rows can tell."""
    try:
        if counts.numbers.count and outnumber(counts.numbers, counts.not_numbers):
            _refuse_odd("numbers", counts.not_numbers, name, context)
            return _numbers(name, counts, context, final)
        if counts.seasons < counts.dates.count and outnumber(counts.dates, counts.not_dates):
            _refuse_odd("dates", counts.not_dates, name, context)
            return _dates(name, counts, context, final)
    except _Unclear as reason:
        return ColumnFormat("text", final, refusal=f"Column {name!r} {reason}") if final else None
    if not counts.not_numbers.count:
        return ColumnFormat("number", final) if final else None
    if counts.booleans == counts.not_numbers.count and not counts.numbers.count:
        return ColumnFormat("boolean", final)
    return ColumnFormat("text", final) if final or not (counts.numbers.count or counts.dates.count) else None


def shown_sign(counts: CellCounts) -> str | None:
    """The decimal mark that a column of numbers shows, or the order that one of dates does."""
    if counts.numbers.count > counts.not_numbers.count:
        signs = [mark for mark, examples in counts.shows.items() if examples.count]
    else:
        signs = [] if counts.not_dates.count else _possible_orders(counts)
    return signs[0] if len(signs) == 1 else None


def _possible_orders(counts: CellCounts) -> list[str]:
    return [order for order in ORDERS if not counts.rules_out[order].count]


def _refuse_odd(what: str, odd: Examples, name: str, context: ColumnContext) -> None:
    if odd.count:
        shown = odd.value.isprintable() and len(odd.value) <= 60 and '"' not in odd.value
        remedy = (
            f"Pass {context.as_missing(odd.value)} to treat it as missing" if shown else "Correct the cell"
        )
        raise _Unclear(f"holds {what}, except {odd.all()}.\n{remedy}, or {as_categories(name)}")


def _numbers(name: str, counts: CellCounts, context: ColumnContext, final: bool) -> ColumnFormat:
    decimal, marks = _decimal(counts, context, final)
    unit = _unit(counts, context)
    levels: Literal["whole", "float", "text"] = "whole" if counts.whole else "float"
    places = counts.places[decimal]
    if counts.codes or (counts.long and not counts.whole) or (len(places) > 1 and decimal in counts.padded):
        levels = "text"
    plain = Plain(decimal if decimal in marks else "", counts.gap) if counts.plain else None
    notes = (f"{name!r} holds percentages, read as fractions: 12% is 0.12.",) if unit == "%" else ()
    return ColumnFormat(
        "number", final, decimal=decimal, marks=marks, unit=unit, levels=levels, plain=plain, notes=notes
    )


def _decimal(counts: CellCounts, context: ColumnContext, final: bool) -> tuple[str, str]:
    """The decimal mark, and the marks whose meaning is settled."""
    point, comma = counts.shows["."], counts.shows[","]
    if asked := context.options.decimal:
        if (other := comma if asked == "." else point).count:
            raise _Unclear(
                f"has {other.first()}, which is no number with a decimal {_MARKS[asked]}.\n"
                "Correct the cell, or change the decimal option."
            )
        return asked, ".,"
    if point.count and comma.count:
        usual, odd = (point, comma) if point.count >= comma.count else (comma, point)
        raise _Unclear(
            f"has two decimal marks: {odd.first()}, but {usual.first()}.\n"
            f"Write them alike, or pass {context.as_missing(odd.value)} to treat the first as missing."
        )
    if point.count or comma.count:
        return "." if point.count else ",", ".,"
    return _unshown_decimal(counts, context, final)


def _unshown_decimal(counts: CellCounts, context: ColumnContext, final: bool) -> tuple[str, str]:
    comma = context.shown(",")
    # A point is the decimal mark unless something hints at a country that writes thousands with it.
    hints = comma + (context.separator == ";" or not _CONTINENTAL.isdisjoint(counts.units))
    usual = hints == 0 or (hints == 1 and context.shown("."))
    doubtful = counts.either[","] if usual or counts.either[","].count else counts.either["."]
    if not doubtful.count:
        return ".", ".," if final else "." if usual else ""
    if final and comma != context.shown(".") and not (comma and context.separator == ","):
        return "," if comma else ".", ".,"
    raise _Unclear(
        f"has {doubtful.first()}, and nothing shows whether that mark is for decimals or for thousands.\n"
        f'Pass {option("decimal", ".")} if numbers are written as 1,234.5, or "," if as 1.234,5.'
    )


def _unit(counts: CellCounts, context: ColumnContext) -> str | None:
    sorts = [*counts.units.values(), *([counts.bare] if "%" in counts.units and counts.bare.count else [])]
    if len(sorts) > 1:
        odd, usual = sorted(sorts, key=lambda sort: sort.count)[-2:]
        raise _Unclear(
            f"mixes units: {odd.first()}, but {usual.first()}.\n"
            f"Write them in one unit, or pass {context.as_missing(odd.value)} to treat the first as missing."
        )
    return next(iter(counts.units), None)


def _dates(name: str, counts: CellCounts, context: ColumnContext, final: bool) -> ColumnFormat:
    notes: tuple[str, ...] = ()
    if counts.short_years.count:
        span = f"{1900 + CENTURY_TURN} to {1999 + CENTURY_TURN}"
        notes = (f"{name!r} has years of two digits, as in {counts.short_years.first()}, read as {span}.",)
    levels: Literal["float", "text"] = "text" if counts.months == counts.dates.count else "float"
    return ColumnFormat("date", final, levels=levels, order=_order(counts, context, final), notes=notes)


def _order(counts: CellCounts, context: ColumnContext, final: bool) -> str | None:
    orders = _possible_orders(counts)
    if asked := context.options.dates:
        if asked not in orders:
            raise _Unclear(
                f"has {counts.rules_out[asked].first()}, which is no date with the {_ORDERS[asked]}.\n"
                "Correct the cell, or change the dates option."
            )
        return asked
    if not orders:
        one, other = counts.rules_out["mdy"], counts.rules_out["dmy"]
        raise _Unclear(
            f"has dates in two orders: {one.first()}, but {other.first()}.\n"
            "Write them alike, best as 2025-03-04."
        )
    if len(orders) == 1 or not counts.doubtful.count:
        return orders[0] if len(orders) == 1 else None
    if final and len(others := list(filter(context.shown, ORDERS))) == 1 and others[0] in orders:
        return others[0]
    rest = listing(f'"{order}" for the {_ORDERS[order]}' for order in orders[1:]).replace(" and ", " or ")
    raise _Unclear(
        f"has {counts.doubtful.first()}, and nothing shows the order of day and month.\n"
        f"Pass {option('dates', orders[0])} for the {_ORDERS[orders[0]]}, or {rest}."
    )
