"""Predictions, as a table or as a file."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from betahat.api.new_rows import new_rows
from betahat.api.notices import warn
from betahat.covariance.covariance import Covariance
from betahat.errors import counted
from betahat.model.model import Model
from betahat.naming import unused_name
from betahat.prediction.predictor import Interval, Predicted, Predictor
from betahat.prediction.response_scale import ResponseScale
from betahat.present.csv import write_rows
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour, Labels, Source
from betahat.sources.dask_frames import is_rehearsal
from betahat.sources.forks import check_polars_threads


def _with_warnings(predictor: Predictor, source: Source, blocks: Iterator[Predicted]) -> Iterator[Predicted]:
    lost = unbounded = 0
    for block in blocks:
        lost, unbounded = lost + block.undetermined, unbounded + block.unbounded
        yield block
    fields = predictor.model.design.bound.predictors.fields
    warn(dict.fromkeys(note for name in fields for note in source.notes(name)))
    if lost:
        warn(
            [
                f"No prediction exists for {counted(lost, 'row')}: "
                "the rows of the fit do not determine such a case."
            ]
        )
    if unbounded:
        warn([f"No interval exists for {counted(unbounded, 'row')}, because {predictor.why_unbounded}."])


def predictor_of(
    model: Model, covariance: Covariance, interval: Interval, level: float, scale: object
) -> Predictor:
    return Predictor(model, covariance, interval, level, ResponseScale.chosen(model, scale))


def predict(predictor: Predictor, flavour: Flavour, new: Any) -> Table:
    source = new_rows(new, predictor.model.design.bound)
    if source.size is not None and is_rehearsal():  # the fit may well refuse made-up rows
        columns = {name: np.resize(empty, source.size) for name, empty in predictor.empty().items()}
    else:

        def gather(found: Iterator[Predicted]) -> list[dict[str, Any]]:
            return [own.columns for own in _with_warnings(predictor, source, found)]

        blocks = [predictor.empty(), *predictor.predict(source, (), gather)]
        columns = {name: np.concatenate([block.pop(name) for block in blocks]) for name in list(blocks[0])}
    if (name := predictor.scale_name) is not None:
        columns["scale"] = np.full(len(columns["fitted"]), name, object)
    own = source.flavour == "pandas" or type(new).__module__.startswith("polars")
    return make_table(columns, source.flavour if own else flavour, source.index)


def write_predictions(predictor: Predictor, file: BinaryIO, source: Source, ids: Sequence[str]) -> None:
    """To a file that can be wound back, since a streamed source may ask to start again."""
    check_polars_threads()

    def scale(rows: int) -> dict[str, Labels]:
        name = predictor.scale_name
        return {} if name is None else {"scale": Labels(np.zeros(rows, np.int32), np.array([name], object))}

    results: dict[str, Any] = {**predictor.empty(), **scale(0)}
    names: dict[str, str] = {}
    for name in dict.fromkeys(ids):
        names[name] = unused_name(name, [*results, *names.values()])

    def write(blocks: Iterator[Predicted]) -> None:
        file.seek(0)
        file.truncate()
        write_rows(file, dict.fromkeys(names.values(), np.empty(0)) | results, header=True)
        for block in _with_warnings(predictor, source, blocks):
            copied: dict[str, Any] = {names[name]: block.ids[name] for name in names}
            write_rows(file, {**copied, **block.columns, **scale(len(block.columns["fitted"]))}, header=False)

    predictor.predict(source, ids, write)
