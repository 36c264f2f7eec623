"""Sources that arrive a fragment at a time, as polars frames."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from betahat.core.arrays import Indices
from betahat.core.arrow import Stretch
from betahat.sources.columns.column import Unusable
from betahat.sources.columns.from_polars import polars_column, polars_field
from betahat.sources.forks import check_polars_threads
from betahat.sources.memory import SURVEY_ROWS, ColumnBatch, unusable
from betahat.sources.mixtures import may_be_numbers, refuse_numbers_as_text
from betahat.sources.source import Batch, Field, Labels, Source
from betahat.sources.vocabulary import Vocabulary

POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
_GLANCE_ROWS = 4096


@dataclass(frozen=True)
class Places:
    """Where some rows came from: their numbers as the user sees them, and the file if there are several."""

    rows: range | Indices
    file: str | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def name(self, row: int) -> str:
        """How a message names one of these rows."""
        return f"row {self.rows[row]:,}" + (f" of {self.file}" if self.file else "")


@dataclass(frozen=True)
class Fragment:
    """Any number of consecutive rows."""

    columns: dict[str, pl.Series]
    places: Places
    done: float | None = None  # the share of the source read by its end

    def cut(self, start: int, stop: int) -> Fragment:
        """Some of the rows, without a copy."""
        columns = {name: series.slice(start, stop - start) for name, series in self.columns.items()}
        return Fragment(columns, replace(self.places, rows=self.places.rows[start:stop]), self.done)


class FragmentBatch(ColumnBatch):
    """Fragments end to end. They are joined column by column, by whoever asks for the column."""

    def __init__(
        self, fragments: Sequence[Fragment], start: int, vocabularies: Mapping[str, Vocabulary] | None = None
    ) -> None:
        self._series = {
            name: pl.concat([fragment.columns[name] for fragment in fragments], rechunk=False)
            for name in fragments[0].columns
        }
        self._numbered = {
            name: vocabulary.labels(self._series[name].cast(pl.String))
            for name, vocabulary in (vocabularies or {}).items()
        }
        columns = {
            name: polars_column(own) for name, own in self._series.items() if name not in self._numbered
        }
        self.places, self.done = [fragment.places for fragment in fragments], fragments[-1].done
        super().__init__(columns, 0, start, sum(map(len, self.places)))

    def labels(self, name: str) -> Labels:
        return self._numbered[name].tight() if name in self._numbered else super().labels(name)

    def extremes(self, name: str) -> tuple[float, float]:
        """Without joining the fragments."""
        series = self._series[name]
        if series.dtype == pl.Float64:
            return Stretch.of(series).chunks.extremes(0, self.size)
        low, high = np.array([series.min(), series.max()], float).tolist()
        return low, high

    def place(self, row: int) -> str:
        for places in self.places:
            if row < len(places):
                break
            row -= len(places)
        return places.name(row)


def regrouped(fragments: Iterable[Fragment], rows: int) -> Iterator[tuple[list[Fragment], int]]:
    """Runs of fragments with exactly `rows` rows in all (the last may have fewer), and where each starts."""
    check_polars_threads()
    held: list[Fragment] = []
    start = count = 0
    for fragment in fragments:
        size, used = len(fragment.places), 0
        while used < size:
            taken = min(rows - count, size - used)
            held.append(fragment if taken == size else fragment.cut(used, used + taken))
            used, count = used + taken, count + taken
            if count == rows:
                yield held, start
                held, start, count = [], start + rows, 0
    if held:
        yield held, start


class TypedSource(Source):
    """A stream whose columns declare their types."""

    def __init__(self) -> None:
        self._fields: dict[str, Field] = {}
        self._accepted: set[str] = set()
        self._vocabularies: dict[str, Vocabulary] = {}

    @abstractmethod
    def dtype(self, name: str) -> pl.DataType:
        """The type of a column in every fragment."""

    @abstractmethod
    def fragments(self, names: Sequence[str], limit: int | None = None) -> Generator[Fragment]:
        """The named columns, from the first row on. Those past the `limit` may be spared."""

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        dtype = self.dtype(name)
        if name not in self._fields:  # a factor's may list very many levels
            try:
                self._fields[name] = polars_field(dtype)
            except Unusable as cause:
                raise unusable(name, cause) from None
        if dtype == pl.String and not as_labels and name not in self._accepted:
            if may_be_numbers(self._first_labels(name)):
                refuse_numbers_as_text(name, self.batches((), (name,), SURVEY_ROWS))
            self._accepted.add(name)
        return self._fields[name]

    def _first_labels(self, name: str) -> Iterator[Labels]:
        rows = 0
        with closing(self.fragments([name], _GLANCE_ROWS)) as fragments:
            while rows < _GLANCE_ROWS and (fragment := next(fragments, None)):
                if fragment.places:
                    yield FragmentBatch([fragment], 0).labels(name)
                rows += len(fragment.places)

    def grouped_by(self, names: Iterable[str]) -> Source:
        grouped = copy(self)
        texts = (name for name in names if self.dtype(name) in (pl.String, pl.Categorical, pl.Enum))
        grouped._vocabularies = {name: Vocabulary() for name in texts} | self._vocabularies
        return grouped

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        names = list(dict.fromkeys((*numbers, *labels)))
        for name in names:
            self.field(name, as_labels=True)
        vocabularies = {
            name: own for name, own in self._vocabularies.items() if name in labels and name not in numbers
        }
        with closing(self.fragments(names)) as fragments:
            for run, start in regrouped(fragments, rows):
                batch = FragmentBatch(run, start, vocabularies)
                if self.size:
                    batch.done = (start + batch.size) / self.size
                yield batch


def numbered(
    frames: Iterable[pl.DataFrame], names: Sequence[str], file: str | None = None, first: int = 1
) -> Iterator[Fragment]:
    """The named columns of consecutive frames, whose rows count from `first`."""
    for frame in frames:
        places = Places(range(first, first + len(frame)), file)
        yield Fragment({name: frame.get_column(name) for name in names}, places)
        first += len(frame)


def run_query(query: pl.LazyFrame, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The named columns, a batch at a time. Polars works ahead on threads of its own."""
    known = query.collect_schema().names()
    # By position, since `pl.col` takes some names for patterns. With no column there would be no rows.
    return query.select(pl.nth([known.index(name) for name in names] or [0])).collect_batches()
