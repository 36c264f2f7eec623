"""What each column holds, before any model is chosen."""

from __future__ import annotations

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.errors import DataError
from betahat.sources.label_codes import spell
from betahat.sources.source import Batch, Field, Reread, Source

MOST_DISTINCT = 1000  # values that are counted apart
_BATCH_CELLS = 1 << 22


@dataclass
class ColumnSurvey:
    name: str
    field: Field | None  # None where the column is refused,
    refusal: str = ""  # for this reason
    rows: int = 0
    missing: int = 0
    low: float = math.nan
    high: float = math.nan
    whole: bool = True
    counts: Counter[float | str] | None = dataclasses.field(
        default_factory=Counter
    )  # None past `MOST_DISTINCT`
    notes: Sequence[str] = ()

    @property
    def is_text(self) -> bool:
        return self.field is not None and self.field.kind == "text"

    def add(self, batch: Batch) -> None:
        present: NDArray[Any]
        if self.is_text:
            labels = batch.labels(self.name)
            present = labels.codes[labels.codes >= 0]
        else:
            numbers = batch.numbers(self.name)
            present = numbers[~np.isnan(numbers)]
            self.low = float(np.fmin.reduce(present, initial=self.low))
            self.high = float(np.fmax.reduce(present, initial=self.high))
            self.whole = self.whole and bool((present == np.round(present)).all())
        self.rows, self.missing = self.rows + batch.size, self.missing + batch.size - len(present)
        if len(np.unique(present[: 4 * MOST_DISTINCT])) > MOST_DISTINCT:  # which spares sorting them all
            self.counts = None
        if self.counts is not None:
            values, counts = (own[: MOST_DISTINCT + 1] for own in np.unique(present, return_counts=True))
            keys = map(spell, labels.levels[values.astype(np.intp)]) if self.is_text else values.tolist()
            self.counts.update(dict(zip(keys, counts.tolist(), strict=True)))
            self.counts = self.counts if len(self.counts) <= MOST_DISTINCT else None

    @property
    def names_rows(self) -> bool:
        """Whether it has another label in each row, or the numbers from 0 or 1 up."""
        present = self.rows - self.missing
        apart = present > 9 and (self.counts is None or len(self.counts) == present)
        if self.is_text or self.field is None:
            return apart and self.counts is not None
        return apart and self.whole and self.low in (0, 1) and self.high - self.low + 1 == present

    def doubts(self) -> Iterator[str]:
        if self.field is None:
            yield self.refusal
        elif self.missing == self.rows:
            yield f"{self.name!r} has no values."
        elif self.counts is not None and len(self.counts) == 1:
            yield f"{self.name!r} has one value, so it can explain nothing."
        elif self.names_rows:
            yield f"{self.name!r} seems to name or number the rows."
        elif 2 * self.missing > self.rows:
            yield f"{self.name!r} is missing in most rows, and a model that uses it drops them."
        elif math.isinf(self.low) or math.isinf(self.high):
            yield f"{self.name!r} has an infinite value, which a model refuses."


def survey(source: Source) -> list[ColumnSurvey]:
    """In one pass, unless a column is refused: that one must not hide the others."""
    try:
        return _together(source, source.names)
    except DataError:
        return [_alone(source, name) for name in source.names]


def _alone(source: Source, name: str) -> ColumnSurvey:
    try:
        return _together(source, [name])[0]
    except DataError as refusal:
        return ColumnSurvey(name, None, str(refusal))


def _together(source: Source, names: Sequence[str]) -> list[ColumnSurvey]:
    while True:
        columns = [ColumnSurvey(name, source.field(name)) for name in names]
        numbers, labels = ([own.name for own in columns if own.is_text is text] for text in (False, True))
        try:
            for batch in source.batches(numbers, labels, min(_BATCH_CELLS // max(len(names), 1), 1 << 18)):
                for column in columns:
                    column.add(batch)
        except Reread:
            continue
        for column in columns:
            column.notes = source.notes(column.name)
        return columns
