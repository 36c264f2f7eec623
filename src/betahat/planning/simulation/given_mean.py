"""A simulation's true mean, as the user gives it: a column's name, an array or a function of the data."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.errors import DataError, suggest
from betahat.frame.model_frame import BLOCK_ROWS
from betahat.sources import Source
from betahat.sources.frames import is_a


def mean_values(mean: Any, source: Source, data: Any) -> Any:
    """A function is given the caller's own frame if there is one, and otherwise the columns as arrays."""
    if isinstance(mean, str):
        return _Columns(source)[mean]
    if not callable(mean):
        return mean
    if is_a(data, "pandas", "DataFrame"):
        return mean(data.copy())
    return mean(data.clone() if is_a(data, "polars", "DataFrame") else _Columns(source))


@dataclass(frozen=True, eq=False)
class _Columns(Mapping[str, NDArray[Any]]):
    """Reads a column when it is asked for, by key or as an attribute: as float64, or else as text."""

    _source: Source

    def __getitem__(self, name: str) -> NDArray[Any]:
        source = self._source
        if name not in source.names:
            raise DataError(f"The mean needs a column {name!r}. {suggest(str(name), source.names)}")
        if source.field(name).kind != "text":
            return np.concatenate([batch.numbers(name) for batch in source.batches([name], [], BLOCK_ROWS)])
        labels = (batch.labels(name) for batch in source.batches([], [name], BLOCK_ROWS))
        return np.concatenate([np.append(part.levels, np.array([None]))[part.codes] for part in labels])

    def __getattr__(self, name: str) -> NDArray[Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self._source.names

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.names)

    def __len__(self) -> int:
        return len(self._source.names)
