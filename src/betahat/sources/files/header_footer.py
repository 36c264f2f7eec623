"""Where a table lies among a sheet's rows: below any titles, and above any notes or further tables."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from betahat.errors import DataError
from betahat.sources.file_options import File, option
from betahat.sources.mixtures import quoted
from betahat.sources.spelling import MISSING_VALUE, looks_like_number, numbers_among

SAMPLE_ROWS = 200
SUM_WORDS = "(?:grand |sub-?)?totals?|sum"
MEAN_WORDS = "mean|average"
_MOST_TITLES = 30
_MOST_CAPTIONS = 6
_DATED_ROWS = 20
_THOUSANDS = re.compile(r"[^0-9.,]+000[^0-9.,]*")  # a unit, as in $000
_DATE = re.compile(r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]|[0-9]{4}-[0-9]{2}$")
_PERIOD = re.compile(rf"(?:19|20)[0-9]{{2}}$|{_DATE.pattern}")
_STATISTIC = r"median|min(imum)?|max(imum)?|count|n|sd|se|st(d|andard)?\.? ?(dev(iation|\.)?)?"


class Row(NamedTuple):
    """A row that holds something, and its number as a spreadsheet shows it."""

    number: int
    cells: list[str]

    def cell(self, position: int) -> str:
        """Empty past the end of the row."""
        return self.cells[position] if position < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]

    @property
    def has_values(self) -> bool:
        """Whether any cell is a number, a date, a boolean or a spelling of missing."""
        return any(map(_is_value, self.filled))

    @property
    def is_remark(self) -> bool:
        """Whether it is a lone piece of text, as a title or a footnote is."""
        return len(self.filled) == 1 and not self.has_values

    @property
    def is_comment(self) -> bool:
        """A cell such as #12 or #N/A may also start a row of data."""
        return self.cells[0][:2] in ("#", "# ", "##") or (self.cells[0][:1] == "#" and not self.has_values)

    def follows_gap(self, above: Row) -> bool:
        """Whether empty rows stand between the two."""
        return self.number > above.number + 1


class TableTop(NamedTuple):
    """The top of a table."""

    header: Row
    captions: list[Row]  # rows of words just under it, such as units or the questions of a survey
    numeric: list[int]  # the columns that start with numbers
    dated: dict[int, int]  # by column, the first row with a year or a date

    @classmethod
    def of(cls, header: Row, rows: Sequence[Row]) -> TableTop:
        """`rows` are the first ones, from the header or above."""
        body = [row for row in rows if row.number > header.number]
        captions = list(takewhile(_may_be_caption, body[:_MOST_CAPTIONS]))
        first = body[len(captions) :][:3]
        numeric = [
            at
            for at in range(len(header.cells))
            if 2 * sum(looks_like_number(row.cell(at)) for row in first) > len(first)
        ]
        while (
            captions and captions[-1].has_values and not any(is_word(captions[-1].cell(at)) for at in numeric)
        ):
            captions.pop()  # a row of data whose numbers are all missing
        return cls(header, captions if numeric else [], numeric, _first_periods(body))

    def is_followed_by(self, above: Row, row: Row, below: Sequence[Row], missing: Collection[str]) -> bool:
        """Whether a row further down holds the names of another table."""
        names = self.header.cells
        if row.filled == self.header.filled and not all(map(looks_like_number, row.filled)):
            return True
        if len(row.filled) < 2 or len(set(row.filled)) < len(row.filled):
            return False
        apart = row.follows_gap(above) or above.is_remark
        has_units = apart and any(own.has_values for own in below) and not _replaces(below[0], row, False)
        if not (below[0].has_values or has_units):
            return False
        if row.has_values:
            same_corner = not _is_value(names[0]) and row.cells[0] == names[0] != below[0].cells[0]
            return apart and (same_corner or self._names_periods(row, titled=above.is_remark))
        if self._is_labelled_as_data(above, row, below[0]):
            return False
        words = [at for at in self.numeric if row.cell(at) not in ("", *missing)]
        if apart:
            return bool(words) or len(row.cells) != len(names)
        return len(words) == len(self.numeric) > 1

    def _names_periods(self, row: Row, *, titled: bool) -> bool:
        """Whether a row's values are dates or evenly spaced years, where the table had none so far."""
        places = [at for at, cell in enumerate(row.cells) if cell and _is_value(cell)]
        cells = [row.cells[at] for at in places]
        if not all(map(_is_period, cells)) or all(
            self.dated.get(at, row.number) < row.number for at in places
        ):
            return False
        if len(cells) == 1:
            return places != [0] and (titled or len(row.cells) != len(self.header.cells))
        years = [int(cell) for cell in cells if cell.isdecimal()]
        steps = {abs(later - earlier) for earlier, later in pairwise(years)}
        return not years or steps in ({1}, {2}, {5}, {10})

    def _is_labelled_as_data(self, above: Row, row: Row, below: Row) -> bool:
        """Whether its first label is that of the rows on both sides, but for a number: s8, s9, s10."""
        at = next((at for at, cell in enumerate(above.cells) if cell and at not in self.numeric), 0)
        stems = {re.sub("[0-9]+", "0", own.cell(at)) for own in (above, row, below)}
        return at not in self.numeric and len(stems) == 1 and stems != {""}


def _first_periods(rows: Sequence[Row]) -> dict[int, int]:
    return {
        at: row.number
        for row in rows[:_DATED_ROWS][::-1]
        for at, cell in enumerate(row.cells)
        if _is_period(cell)
    }


def _may_be_caption(row: Row) -> bool:
    """Among units, a dash or "n/a" stands above a column that has none."""
    return all(cell.lower() in MISSING_VALUE or not _is_value(cell) for cell in row.filled)


def is_word(cell: str) -> bool:
    """Whether a cell holds something that no reading makes a value."""
    bare = cell.strip("='\"")  # a spreadsheet's escapes
    return bool(_THOUSANDS.fullmatch(cell)) or not (_is_value(bare) or numbers_among([bare]))


def find_header(rows: Sequence[Row], options: File, title: str) -> Row:
    """The row of column names among a table's first rows. Without one, columns are numbered."""
    if not rows:
        raise DataError(f"{title} is empty. Check the step that wrote it.")
    if options.header == 0:
        first = next((row for row in rows if not (row.is_remark and _typical(rows) > 1)), rows[0])
        return Row(first.number - 1, [f"column_{position + 1}" for position in range(len(first.cells))])
    if options.header is None:
        return _likely_header(rows)
    if not (header := next((row for row in rows if row.number == options.header), None)):
        raise DataError(f"{title} has nothing in row {options.header:,}. Give header the row with the names.")
    return header


def column_names(header: Row) -> list[str]:
    """Each on one line, with its accents composed."""
    names = [unicodedata.normalize("NFC", " ".join(re.split(r"\s*[\r\n]\s*", cell))) for cell in header.cells]
    return [re.sub(r"^# +(?=\w)", "", names[0]), *names[1:]]  # as numpy.savetxt writes it


def header_advice(header: Row, options: File) -> str:
    """What to tell a user who misses a column, if the header was a guess that could be wrong."""
    if options.header is not None or (header.number == 1 and not header.has_values):
        return ""
    return (
        f"The column names were read from row {header.number:,}. If they stand in another, give its number, "
        f"as in {option('header', header.number + 1)}, or 0 if there are none."
    )


def _typical(rows: Sequence[Row]) -> int:
    """The median number of filled cells in the later rows."""
    counts = sorted(len(row.filled) for row in rows[len(rows) // 2 :])
    return counts[len(counts) // 2]


def _likely_header(rows: Sequence[Row]) -> Row:
    typical = _typical(rows)
    # The first cell of a header is often empty, above the names of the rows.
    start = next(at for at, row in enumerate(rows) if 2 * (len(row.filled) + _has_corner(row)) > typical)
    header = rows[start]
    for above, row in pairwise(rows[start : start + _MOST_TITLES]):
        if row.has_values:
            if len(row.filled) >= max(typical, 3) and not row.cells[0].startswith("#"):
                break
        elif _replaces(row, header, after_gap=row.follows_gap(above)):
            header = row
    # A narrower table above it, with some of the same names, is not a block of titles.
    earlier = takewhile(lambda pair: pair[1].number < header.number, pairwise(rows))
    tables = (row for row, below in earlier if below.has_values and not below.is_comment)
    return next((row for row in tables if len(set(row.filled) & set(header.filled)) > 1), header)


def _has_corner(row: Row) -> bool:
    return len(row.cells) == 2 and not row.cells[0]


def _replaces(row: Row, header: Row, after_gap: bool) -> bool:
    """Whether a row of words is a better header than the one above it."""
    if len(set(row.filled)) > len(set(header.filled)) + (not header.cells[0] and bool(row.cells[0])):
        return True
    if header.cells[0].startswith("# "):
        return len(row.filled) > 1 or len(header.filled) == 1
    # "Source,Survey" above a gap. A second table under the same names is no reason to skip the first.
    return (
        after_gap
        and len(header.filled) <= min(2, len(row.filled))
        and not set(row.filled) & set(header.filled)
    )


def _is_value(cell: str) -> bool:
    if _THOUSANDS.fullmatch(cell):
        return False
    word = cell.lower()
    return word in MISSING_VALUE or word in ("true", "false") or looks_like_number(cell) or _is_date(cell)


def _is_date(cell: str) -> bool:
    return _DATE.match(cell) is not None


def _is_period(cell: str) -> bool:
    return _PERIOD.match(cell) is not None


def count_footer(rows: Sequence[Row], options: File, title: str) -> int:
    """How many of a table's last rows are not data."""
    if options.footer is not None:
        if options.footer > len(rows):
            raise DataError(f"{title} does not end with {options.footer:,} rows to leave out. Lower footer.")
        return options.footer
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        if not rows[at].is_remark:
            break
        if rows[at].follows_gap(rows[at - 1]) and len(rows[at - 1].filled) > 1:
            end = at  # lone sentences below a gap are footnotes
    return len(rows) - end


def refuse_statistics(rows: Sequence[Row], footnotes: int, totals: Collection[int], title: str) -> None:
    """Refuse last rows that are named as statistics, where arithmetic has not shown them to be totals."""
    words = f"{SUM_WORDS}|{MEAN_WORDS}|{_STATISTIC}"
    ending = list(
        takewhile(lambda row: row.number in totals or row.is_remark or _label(row, words), rows[:0:-1])
    )[::-1]
    above = {cell for row in rows[: len(rows) - len(ending)] for cell in row.cells} if ending else set()
    named = [row for row in ending if row.number not in totals and _label(row, words)]
    plain = (_label(row, f"{SUM_WORDS}|{MEAN_WORDS}", alone=True) for row in named)
    if named and (any(row.number in totals for row in ending) or set(plain) - above - {""}):
        footer = footnotes + sum(row.number >= named[0].number for row in rows)
        raise DataError(
            f"{title} has {quoted(_label(named[0], words))} in row {named[0].number:,}, which looks like "
            f"a summary of the rows above.\nPass {option('footer', footer)} to end the table "
            "above it, or 0 to keep it as data."
        )


def _label(row: Row, words: str, *, alone: bool = False) -> str:
    """The row's first text, if it has such a word. After numbers "Average" may be a rating."""
    label = next((cell for cell in row.filled if not _is_value(cell)), "")
    words = words if label == row.filled[0] else SUM_WORDS
    pattern = rf"({words})\s*:?" if alone else rf"({words})\s*:?|({SUM_WORDS}|{MEAN_WORDS})\s.*"
    return label if re.fullmatch(pattern, label, re.IGNORECASE) else ""
