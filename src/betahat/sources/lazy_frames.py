"""A polars LazyFrame."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl

from betahat.caching import cached_property
from betahat.core.arrays import Floats
from betahat.errors import DataError, first_line
from betahat.sources.columns.from_polars import tolerate_intervals
from betahat.sources.forks import check_polars_threads
from betahat.sources.kept_rows import KeptRows
from betahat.sources.memory import Names
from betahat.sources.source import Field, SourcePart
from betahat.sources.streams import POLARS_ERRORS, Fragment, TypedSource, numbered, run_query

# The steps of polars' streaming plans that keep rows in order and add nothing up across threads.
_STEP = re.compile(r'^\s*\d+ \[label="([\w-]+)', re.MULTILINE)
_STEADY = re.compile(
    r"in-memory-source|multi-scan|(input-independent-)?select|with-(columns|row-index)|filter|(\w+-)?slice"
    r"|ordered-union|multiplexer|zip[\w-]*|shift|cum_\w+"
)
_LARGEST = 1e100


class LazySource(TypedSource):
    """A query, run again for each pass.

    If its rows may come in another order each time, those of the first run are kept for all passes, and
    later runs only look for a change.
    """

    def __init__(self, query: pl.LazyFrame, *, keeps: bool = True) -> None:
        super().__init__()
        self._query, self._keeps = query.clone(), keeps
        with _running():
            tolerate_intervals()
            self._schema = query.collect_schema()
        self._names = Names(self._schema.names())
        self.names = self._names.distinct
        self._runs: list[_FirstRun] = []  # the one that is kept, which copies of this source share

    @cached_property
    def repeatable(self) -> bool:
        with _running():
            plan = self._query.show_graph(raw_output=True, engine="streaming", plan_stage="physical")
        steps = _STEP.findall(plan or "")
        return bool(steps) and all(map(_STEADY.fullmatch, steps))

    def dtype(self, name: str) -> pl.DataType:
        self._names.position(name)
        return self._schema[name]

    @cached_property
    def _streamed(self) -> LazySource:
        """For work to which the order of rows is nothing."""
        return LazySource(self._query, keeps=False)

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        if self._keeps:
            return self._streamed.field(name, as_labels=as_labels)
        return super().field(name, as_labels=as_labels)

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        return [self._streamed]

    def fragments(self, names: Sequence[str], limit: int | None = None) -> Generator[Fragment]:
        with _running():
            if not self._keeps or self.repeatable:
                frames = run_query(self._query.head(limit) if limit else self._query, names)
            else:
                frames = self._keeping(names).frames()
            yield from numbered(frames, names)

    def _keeping(self, names: Sequence[str]) -> _FirstRun:
        if not self._runs:
            self._runs.append(_FirstRun(self._run(names)))
        elif not (kept := self._runs[0]).digest.matches(_Digest(self._run(kept.names))):
            raise _other_rows()
        elif more := [name for name in names if name not in kept.names]:
            fresh = pl.concat(self._run([*kept.names, *more]))
            self._runs[0] = _FirstRun(_widened(pl.concat(kept.frames()), fresh).iter_slices(1 << 18))
        return self._runs[0]

    def _run(self, names: Sequence[str]) -> Iterator[pl.DataFrame]:
        selected = self._query.select(pl.nth([self._names.position(name) for name in names] or [0]))
        yield selected.clear().collect()
        yield from selected.collect_batches()


@contextmanager
def _running() -> Iterator[None]:
    check_polars_threads()
    try:
        yield
    except POLARS_ERRORS as error:
        raise DataError(f"The LazyFrame cannot be run: {first_line(error)}") from error


def _other_rows() -> DataError:
    return DataError(
        "The LazyFrame gives other rows than it first did: its data has changed, or it chooses among rows "
        "at random. Fit again, on the frame that its collect() gives."
    )


class _Digest:
    """Sums that depend neither on the order of rows nor, beyond rounding, on the order of a query's sums."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self._sums: Any = 0.0
        self._squares: Any = 0.0
        self._products: Any = 0.0
        self._rows = 0
        for frame in frames:
            self._tolerance = _tolerance(frame)
            columns = [_image(column) for column in frame]
            # Products with a neighbour tie each value to its row.
            pairs = zip(columns, columns[1:] + columns[:1], strict=True)
            self._rows += len(frame)
            self._sums += np.array([column.sum() for column in columns])
            self._squares += np.array([np.einsum("i,i", column, column) for column in columns])
            self._products += np.array([np.einsum("i,i", *pair) for pair in pairs])

    def matches(self, other: _Digest) -> bool:
        norms = np.sqrt(self._squares)
        gaps = (self._sums - other._sums, self._squares - other._squares, self._products - other._products)
        bounds = (norms * self._rows**0.5, self._squares, norms * np.roll(norms, -1))  # by Cauchy-Schwarz
        return self._rows == other._rows and bool((np.abs(gaps) <= self._tolerance * np.array(bounds)).all())


def _tolerance(frame: pl.DataFrame) -> float:
    return 1e-5 if pl.Float32 in frame.dtypes else 1e-11


def _image(column: pl.Series) -> Floats:
    """A number of moderate size for each value. Only floats that are close have close ones."""
    if column.dtype == pl.Categorical:
        column = column.cast(pl.String)
    numbers = column.cast(pl.Float64) if column.dtype.is_float() else column.hash() / 2.0**64
    values: Floats = numbers.to_numpy()
    if not (-_LARGEST < values.min(initial=0) <= values.max(initial=0) < _LARGEST):
        values = np.where(np.isnan(values), np.pi, values.clip(-_LARGEST, _LARGEST))
    return values


class _FirstRun:
    """A query's result, and the sums by which another run is told from it."""

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self._rows = KeptRows()
        self.digest = _Digest(map(self._add, frames))

    def _add(self, frame: pl.DataFrame) -> pl.DataFrame:
        self.names = frame.columns
        self._rows.add(frame)
        return frame

    def frames(self) -> Iterator[pl.DataFrame]:
        for columns in self._rows.batches(range(len(self.names))):
            yield pl.DataFrame(dict(zip(self.names, columns, strict=True)))


def _widened(kept: pl.DataFrame, fresh: pl.DataFrame) -> pl.DataFrame:
    """The kept rows, with the further columns of another run. The columns that both have pair the rows."""
    old, new = _ranking(kept), _ranking(fresh[kept.columns])
    if len(old) != len(new):
        raise _other_rows()
    paired = fresh[new.gather(old.arg_sort())]
    for name in kept.columns:
        first, second = _image(kept[name]), _image(paired[name])
        if not np.allclose(first, second, 0, _tolerance(kept) * np.abs(first).max(initial=0)):
            raise _other_rows()
    return kept.hstack([paired[name] for name in fresh.columns[kept.width :]])


def _ranking(frame: pl.DataFrame) -> pl.Series:
    """The rows in sorted order, with ties as they stand. The last bits of a float are the last to decide."""
    exact = [column for column in frame if not column.dtype.is_float()]
    floats = [column for column in frame if column.dtype.is_float()]
    keys = [*exact, *(column.cast(pl.Float32) for column in floats), *floats]
    keyed = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
    return keyed.select(pl.arg_sort_by(keyed.columns, maintain_order=True)).to_series()
