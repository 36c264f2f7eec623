"""A Dask DataFrame. Its partitions are opened where they live, and never come to this process."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from betahat.errors import BetahatError, DataError, RequestError
from betahat.sources.base import Batch, Field, Part, Source
from betahat.sources.frames import frame_source


def computed(task: Any, client: Any) -> Any:
    """The result from this client's cluster, or else from Dask's default scheduler."""
    try:
        return task.compute(scheduler=client)
    except BetahatError:
        raise
    except Exception as error:  # whatever the user's own partitions raise, or a cluster that has gone
        raise DataError(f"Dask could not compute the data: {type(error).__name__}: {error}") from error


def _opened(frame: Any) -> Source:
    source = frame_source(frame)
    assert source is not None
    return source


def _field_in(frame: Any, name: str, as_labels: bool) -> Field | BetahatError | None:
    try:
        return _opened(frame).field(name, as_labels=as_labels) if frame.notna().any(axis=None) else None
    except BetahatError as error:
        return error


class _Partition:
    """Its messages say which partition a row is in."""

    def __init__(self, frame: Any, number: int) -> None:
        self.frame, self.number = frame, number

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        for batch in _opened(self.frame).batches(numbers, labels, rows):
            batch.within = f" of partition {self.number}"
            yield batch


class DaskSource(Source):
    flavour = "pandas"
    remote = True

    def __init__(self, frame: Any, client: Any) -> None:
        self._frame, self._client, self._empty = frame.copy(), client, _opened(frame._meta)
        self.names = self._empty.names
        self._originals = {str(name): name for name in frame.columns}
        self._fields: dict[tuple[str, bool], Field] = {}

    def _delayed(self, names: Sequence[str]) -> list[Any]:
        columns = [self._originals[name] for name in dict.fromkeys(names)]
        return list(self._frame[columns].to_delayed())

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        if (name, as_labels) not in self._fields:
            self._fields[name, as_labels] = self._find_field(name, as_labels)
        return self._fields[name, as_labels]

    def _find_field(self, name: str, as_labels: bool) -> Field:
        """The declared type. Text and objects are judged in the first partition that has values."""
        from dask.delayed import delayed

        declared, column = self._empty.field(name, as_labels=as_labels), self._frame[self._originals[name]]
        if column.dtype.name == "category":  # unknown categories may come in another order in each partition
            return declared if column.cat.known else replace(declared, order=None)
        for partition in self._delayed([name]) if column.dtype.kind in "OU" else ():
            found = computed(delayed(_field_in, pure=False)(partition, name, as_labels), self._client)
            if isinstance(found, BetahatError):
                raise found
            if isinstance(found, Field):
                return found
        return declared

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> Sequence[Part]:
        from dask.delayed import delayed

        partitions = self._delayed([*numbers, *labels])
        return [
            delayed(_Partition, pure=False)(partition, number) for number, partition in enumerate(partitions)
        ]

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        raise RequestError(
            "Rows of a Dask frame never come to this process. To predict them, "
            "use frame.map_partitions(fit.predict)."
        )
