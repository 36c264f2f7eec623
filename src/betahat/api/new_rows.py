"""The rows that a fit is asked to predict."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from betahat.columns.bound_formula import BoundFormula
from betahat.errors import DataError, RequestError, counted
from betahat.frame.deriving import for_prediction
from betahat.sources import Source, open_source
from betahat.sources.frames import is_a, is_records


def new_rows(new: Any, bound: BoundFormula) -> Source:
    """Any data; a dict whose single values hold for every row; a Series; or an array, for a fit from one."""
    if new is None:
        raise RequestError(
            "Give the rows to predict, as in fit.predict(data). Those of the fit are in fit.fitted."
        )
    return for_prediction(bound, open_source(_as_data(new, bound), None, bound.meanings))


def _as_data(new: Any, bound: BoundFormula) -> Any:
    if is_a(new, "pandas", "Series"):
        new = _row_or_column(new, list(bound.predictors.fields))
    if isinstance(new, Mapping):
        size = max((len(values) for values in new.values() if not _single(values)), default=1)
        return {name: [values] * size if _single(values) else values for name, values in new.items()}
    plain = (
        new.dtype.names is None
        if isinstance(new, np.ndarray)
        else isinstance(new, list | tuple) and not any(map(_names_file, new)) and not is_records(new)
    )
    names = [f"x{j}" for j in range(len(bound.formula.terms))]
    if not plain or list(bound.predictors.numbers) != names:
        return new
    try:
        matrix = np.asanyarray(new)
        matrix = (
            matrix.reshape(-1, len(names)) if matrix.ndim == 1 and len(names) in (1, len(matrix)) else matrix
        )
    except ValueError:
        raise DataError("The new rows differ in length. Give each the same number of values.") from None
    if matrix.ndim != 2 or matrix.shape[1] != len(names):
        raise DataError(
            f"The new rows have shape {matrix.shape}, but the fit has {counted(len(names), 'predictor')}."
        )
    return dict(zip(names, matrix.T, strict=True))


def _row_or_column(series: Any, needed: Sequence[str]) -> Any:
    """A row, as `frame.loc` gives it, is indexed by the names of columns."""
    if str(series.name) in needed and not series.index.isin(needed).any():
        return series.to_frame()
    if series.index.dtype.kind in "iu" and "x0" in needed:
        return series.to_numpy()
    return series.astype(object).to_frame().T


def _single(values: Any) -> bool:
    return isinstance(values, str) or not hasattr(values, "__len__")


def _names_file(item: Any) -> bool:
    return isinstance(item, str) or hasattr(item, "__fspath__")
