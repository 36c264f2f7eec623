"""Files as sources."""

from __future__ import annotations

import os

import polars as pl

from betahat.errors import DataError, RequestError
from betahat.sources.base import Source
from betahat.sources.file import File
from betahat.sources.streams import LazySource


def file_source(file: File) -> Source:
    """The source for a clean CSV or Parquet file."""
    if file.given() or len(file.paths) > 1:
        raise RequestError("Only one clean CSV or Parquet file, with no options, can be read.")
    path = os.fspath(file.paths[0])
    if not os.path.isfile(path):
        raise DataError(f"There is no file {path!r}.")
    if path.endswith(".parquet"):
        return LazySource(pl.scan_parquet(path, glob=False))
    return LazySource(pl.scan_csv(path, glob=False, null_values="NA", infer_schema_length=None))
