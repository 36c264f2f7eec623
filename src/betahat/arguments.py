"""Checks of the numbers, names and choices that a user passes."""

from __future__ import annotations

import math
import operator
from collections.abc import Collection, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np

from betahat.core.arrays import Floats
from betahat.errors import LimitError, RequestError, suggest

Seed: TypeAlias = "int | np.random.Generator | None"  # quoted, so that numpy.random loads on first use


def checked_real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise RequestError(f"{name} must be a number, not {value!r:.60}.")
    return float(value)


def checked_level(level: object, name: str = "level") -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        example = {"alpha": 0.05, "power": 0.8}.get(name, 0.95)
        raise RequestError(f"{name} must lie between 0 and 1, such as {example}, not {level!r}.")
    return float(level)


def checked_positive(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise RequestError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def checked_numbers(given: object, what: str, must: str = "be a number or an array of numbers") -> Floats:
    """A float64 copy of a number or an array of them. Masked values become NaN."""
    try:
        values: Any = np.ma.asarray(given)
        if values.dtype.kind in "biufO":
            return np.asarray(values.astype(float).filled(np.nan))
    except (TypeError, ValueError, OverflowError):
        pass
    raise RequestError(f"{what} must {must}, not {given!r:.60}.")


def unlisted(given: tuple[Any, ...]) -> tuple[Any, ...]:
    """Arguments that were passed one by one, or all in one list."""
    return tuple(given[0]) if len(given) == 1 and isinstance(given[0], list | tuple) else given


def one_of(option: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str):
        raise RequestError(f"{option} must be text, not a value of type {type(value).__name__}.")
    if value not in known:
        raise RequestError(f"{option} cannot be {value!r}. {suggest(value, known)}")
    return value


def names_in(option: str, value: object) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not all(isinstance(name, str) for name in names):
        raise RequestError(f"{option} takes a name or a list of names, not {value!r}.")
    return list(map(str, names))


def checked_title(title: object) -> str | None:
    if title is not None and not (isinstance(title, str) and title.strip()):
        raise RequestError(f"title must be some text, not {title!r:.60}.")
    return title


def checked_count(value: object, name: str, least: int, most: int) -> int:
    """A whole number, which may be written as 1e4."""
    if isinstance(value, bool) or not isinstance(value, Real) or value < least or value % 1 != 0:
        raise RequestError(f"{name} must be a whole number from {least:,}, not {value!r}.")
    if (count := operator.index(math.floor(value))) > most:
        raise LimitError(f"{name} is {value!r}, and the limit here is {most:,}. Ask for fewer.")
    return count


def checked_seed(seed: object) -> int:
    """The number that reproduces a result: the one given, or else a new one."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**32))
    if isinstance(seed, bool) or not isinstance(seed, Integral) or seed < 0:
        raise RequestError(f"seed must be a whole number from 0, or a NumPy Generator, not {seed!r}.")
    return int(seed)


def checked_names(given: object, option: str) -> list[str]:
    names: list[Any] = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise RequestError(
            f"{option} takes the name of a column, or a list of different ones, not {given!r:.60}."
        )
    return names


def checked_labels(labels: object) -> Mapping[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(isinstance(x, str) for x in (*labels, *labels.values())):
        raise RequestError('labels must map names to text, as in {"school": "Years of schooling"}.')
    return labels
