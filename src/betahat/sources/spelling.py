"""How people write numbers and gaps. The patterns suit both Python's `re` and polars."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress

from betahat.errors import listing

# In a column of text only these mean "no value": "None" and "-" are often real categories.
MISSING_TEXT = frozenset({"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "\\N"})
# Among numbers, booleans and dates there is less to confuse them with. Compared in lower case.
MISSING_VALUE = frozenset(
    {spelling.lower() for spelling in MISSING_TEXT}
    | {"none", "nil", "nat", "n.a.", "#na", "missing", ".", "..", "-", "--", "\u2013", "\u2014"}
)

_APOSTROPHES = "'\u2019"
_SPACES = " \u00a0\u202f\u2009"
CURRENCY = r"(?:US\$|R\$|[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|kr\.?|zł)"


def folded(label: str) -> str:
    """The same for labels that differ in case, spacing, the width of letters or a closing full stop.

    >>> folded("ACME  Inc."), folded("\uff21cme\u00a0Inc")
    ('acme inc', 'acme inc')
    """
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".")


def number_pattern(decimal: str) -> str:
    """A whole cell that is a number with this decimal mark, perhaps with thousands, a currency or a %."""
    point, other = (r"\.", ",") if decimal == "." else (",", r"\.")
    western = rf"[1-9][0-9]{{0,2}}(?:[{other}{_APOSTROPHES}{_SPACES}][0-9]{{3}})+"
    indian = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    digits = rf"(?:(?:{western}{indian}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)"
    gap, sign = f"[{_SPACES}]*", "[-+\u2212\u2013]"
    before, after = f"(?:{CURRENCY}{gap})", f"(?:{gap}(?:{CURRENCY}|%))"
    size = f"{digits}(?:[eE][-+\u2212]?[0-9]+)?"
    forms = [
        f"(?:{sign}{gap})?{before}?{size}{after}?",
        f"{before}{sign}{size}",
        rf"{before}?\({gap}{before}?{size}{after}?{gap}\){after}?",  # an accountant's negative
        f"{before}?{size}-",
    ]
    return f"^(?:{'|'.join(forms)})$"


def looks_like_number(text: str) -> bool:
    """Whether a person would read this cell as a number.

    >>> [looks_like_number(cell) for cell in (" 1e-3", "$1,234.50", "1.234,5", "12%", "3+", "A1")]
    [True, True, True, True, False, False]
    """
    cell = text.strip()
    if re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", cell):  # spares most callers the long patterns' compilation
        return True
    return bool(re.search("[0-9]", cell)) and any(re.match(pattern, cell) for pattern in _NUMBERS)


_NUMBERS = (number_pattern("."), number_pattern(","))


def numbers_among(cells: Iterable[str]) -> list[float]:
    """The values of those that Python reads as numbers."""
    numbers = []
    for cell in cells:
        with suppress(ValueError):
            numbers.append(float(cell))
    return numbers


def alike(levels: Iterable[str]) -> list[str]:
    """The first levels that are the same but for case, width, spacing or a final full stop.

    >>> alike(["North", "South", "north."])
    ['North', 'north.']
    """
    names = list(levels)
    joined = "\0".join([name.replace("\0", "\1") for name in names])  # one long text is quicker than many
    keys = [key.rstrip(".") for key in folded(joined).replace(" ", "").split("\0")]
    if len(set(keys)) == len(keys):
        return []
    spellings: dict[str, list[str]] = {}
    for key, name in zip(keys, names, strict=True):
        spellings.setdefault(key, []).append(name)
    return next((found for found in spellings.values() if len(found) > 1), [])


def typed_alike(name: str, levels: Iterable[str]) -> list[str]:
    """The note on such levels, if there are any."""
    if not (found := alike(levels)):
        return []
    return [
        f"{name} has the levels {listing(map(repr, found))}, which differ only in how they are typed. "
        "They count as different levels; if they are one, spell them alike in the data."
    ]
