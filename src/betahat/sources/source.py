"""What every source of rows offers to the layers above."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from betahat.core.arrays import Codes, Flags, Floats
from betahat.core.arrow import Stored
from betahat.core.codes import renumbered, without_unused

Kind: TypeAlias = Literal["number", "boolean", "date", "text"]
Flavour: TypeAlias = Literal["pandas", "polars"]


@dataclass(frozen=True)
class Field:
    """What a column holds. Every kind but text can be read as numbers; every kind, as labels."""

    kind: Kind
    float32: bool = False  # stored with 24 bits, which loosens the rank rule
    order: tuple[str, ...] | None = None  # the levels of a categorical column, as it declares them
    duration: bool = False  # a span or a time of day: a number, counted in days

    @property
    def is_plain_number(self) -> bool:
        return self.kind == "number" and not self.duration


@dataclass(frozen=True)
class Labels:
    """One batch of a column as categories: row i has ``levels[codes[i]]``, or nothing where the code is -1.

    `levels` holds the distinct values of this batch, in an order that is the same on every pass:
    int64 or float64 for numbers (Python objects where neither holds them all exactly), and otherwise
    `str` objects ("True", "2025-03-04").

    `loose` levels may include some that no row has, which saves looking: they are a range of integers, or
    a list that is the same for every batch. They are more than the rows only after `Source.grouped_by`.
    """

    codes: Codes
    levels: NDArray[Any]
    loose: bool = False

    def only(self, chosen: Flags) -> Labels:
        """With the other levels as missing values."""
        return Labels(renumbered(self.codes, chosen), self.levels if chosen.all() else self.levels[chosen])

    def tight(self) -> Labels:
        if not self.loose:
            return self
        codes, used = without_unused(self.codes, len(self.levels))
        return Labels(codes, self.levels[used])


class Batch(ABC):
    """Consecutive rows. Columns are converted on request, on the thread that asks."""

    start: int  # rows before this batch
    size: int
    done: float | None = None  # the share of the source read by the end of this batch, where that is known
    within: str = ""  # follows a row's number, where the source is one of several parts

    @abstractmethod
    def numbers(self, name: str) -> Floats:
        """The column as float64, NaN where missing; dates as days since 1970. May be a view of any stride."""

    @abstractmethod
    def labels(self, name: str) -> Labels:
        """The column as categories."""

    def stored(self, name: str) -> Stored:
        """The same numbers for a kernel, which can read some where they lie."""
        return self.numbers(name)

    def extremes(self, name: str) -> tuple[float, float]:
        """The lowest and the highest of the numbers, or NaN where there are none."""
        values = self.numbers(name)
        return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))

    def learn_extremes(self, name: str, low: float, high: float) -> None:  # noqa: B027
        """Take them from a pass that has come by them, to spare a search."""

    def remainder(self, name: str) -> Floats | None:
        """What `numbers` rounded away from times or integers, or None where that is nothing."""
        return None

    def place(self, row: int) -> str:
        """How a message names a row of this batch, counted from zero, so that the user can find it."""
        return f"row {self.start + row + 1:,}{self.within}"


class SourcePart(Protocol):
    """Some of a source's rows, which can be sent to a worker and read there."""

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class Meanings:
    """What the user said that cells mean. A model remembers it, for new rows."""

    missing: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    case: Literal["fold", "keep"] | None = None

    def union(self, newer: Meanings) -> Meanings:
        """All that either says. Where they differ, the newer holds."""
        return Meanings(
            tuple(cell for cell in dict.fromkeys(self.missing + newer.missing) if cell not in newer.keep),
            tuple(cell for cell in dict.fromkeys(self.keep + newer.keep) if cell not in newer.missing),
            newer.case or self.case,
        )

    def missing_in(self, name: str) -> tuple[str, ...]:
        """The cells that mean missing in a column. One that is for it alone is spelled "column=cell"."""
        return tuple(cell.removeprefix(f"{name}=") for cell in self.missing)


class Source(ABC):
    """Rows that can be read any number of times."""

    names: tuple[str, ...]
    meanings: Meanings = Meanings()
    index_names: tuple[str, ...] = ()  # those that are levels of a pandas index
    supplied: tuple[str, ...] = ()  # those whose values were passed beside the data
    untyped: bool = False  # its cells are text, whose types have to be told
    flavour: Flavour = "polars"  # the kind of table that results come back as
    index: Any = None  # the pandas index that row-wise results keep
    size: int | None = None  # the number of rows, where it is known without reading them
    advice: str = ""  # to follow "there is no such column": where the names came from, if that was a choice
    files: tuple[str, ...] = ()  # which no output may overwrite
    origin: str = ""  # where the rows are from, as a report says it; never an address or a query's text
    remote: bool = False  # its rows are on a cluster, and only `parts` can reach them

    @property
    def repeatable(self) -> bool:
        """Whether its `parts` give the same rows in the same order, to the last bit, on every run.

        A join or a grouping on several threads does not.
        """
        return True

    @abstractmethod
    def field(self, name: str, *, as_labels: bool = False) -> Field:
        """Describe a column. Text that is mostly numbers is refused, unless it is wanted `as_labels`."""

    @abstractmethod
    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        """Batches of exactly `rows` rows (the last may be shorter) that serve the named columns."""

    def read_as_text(self, name: str, *, verbatim: bool = False) -> None:  # noqa: B027
        """From now on, take a column's labels for text, even if its cells look like booleans or dates.

        A few new rows may look so where the rows of a fit did not. `verbatim` labels also keep their
        spaces and words such as NA. A source that declares its types has nothing to change.
        """

    def expect(self, name: str, levels: Collection[str]) -> None:  # noqa: B027
        """Take other spellings of a model's levels for those levels, as far as `meanings` allows."""

    def value_labels(self, name: str) -> dict[float, str]:
        """What a file calls some values of a column that is read as numbers."""
        return {}

    def count_totals(self) -> int:
        """How many rows sum up others, and so are served empty. It is known once they have been read."""
        return 0

    def grouped_by(self, names: Iterable[str]) -> Source:
        """The same rows, ready for passes that group them by these columns, which may have many levels."""
        return self

    def notes(self, name: str) -> list[str]:
        """Sentences on how a column's cells were understood. They are complete once it has been read."""
        return []

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> Sequence[SourcePart]:
        """The rows in order. A Dask task that gives a part may stand in for one."""
        return [self]

    def reconsider(self, name: str) -> None:
        """Judge a column again, after one of the `parts` raised `Reread` for it."""
        raise NotImplementedError


class Reread(Exception):
    """Later rows changed what a streamed source knows of a column. It remembers; start the job again."""
