"""A pyarrow dataset."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from betahat.sources.columns.column import Unusable
from betahat.sources.common_type import common_type
from betahat.sources.databases.columns import from_arrow
from betahat.sources.databases.results import failures
from betahat.sources.memory import Names, unusable
from betahat.sources.streams import Fragment, Places, TypedSource


class DatasetSource(TypedSource):
    """Each pass scans the columns that it uses, and nothing is copied."""

    origin = "an Arrow dataset"

    def __init__(self, dataset: Any) -> None:
        super().__init__()
        self._dataset, self._names = dataset, Names(dataset.schema.names)
        self.names, self.files = self._names.distinct, tuple(getattr(dataset, "files", ()))
        self._dtypes: dict[str, pl.DataType] = {}

    def dtype(self, name: str) -> pl.DataType:
        if name not in self._dtypes:
            field = self._dataset.schema.field(self._names.position(name))
            dtype = _series(field, pa.nulls(0, field.type)).dtype
            if isinstance(dtype, pl.Enum):  # its levels are in the files, and not in their schema
                dtype = common_type(
                    list({own.columns[name].dtype: None for own in self.fragments([name])}) or [dtype]
                )
            self._dtypes[name] = dtype
        return self._dtypes[name]

    def fragments(self, names: Sequence[str], limit: int | None = None) -> Generator[Fragment]:
        first = 1
        with failures("Reading the dataset"):
            # Left to itself pyarrow reads far ahead.
            scan = (
                pa.dataset.ParquetFragmentScanOptions(pre_buffer=False)
                if _is_parquet(self._dataset)
                else None
            )
            for batch in self._dataset.to_batches(
                columns={name: pa.dataset.field(name) for name in names},
                batch_readahead=1,
                fragment_readahead=1,
                fragment_scan_options=scan,
                use_threads=False,
            ):
                columns = {name: _series(batch.field(name), batch.column(name)) for name in names}
                columns = {name: own.cast(self._dtypes.get(name, own.dtype)) for name, own in columns.items()}
                yield Fragment(columns, Places(range(first, first + batch.num_rows)))
                first += batch.num_rows


def _is_parquet(dataset: Any) -> bool:
    return isinstance(getattr(dataset, "format", None), pa.dataset.ParquetFileFormat)


def _series(field: Any, array: Any) -> pl.Series:
    if isinstance(column := from_arrow(field, array), Unusable):
        raise unusable(field.name, column)
    return column
