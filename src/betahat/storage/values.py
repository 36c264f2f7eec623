"""Checked reading of untrusted JSON, and arrays as JSON. Every number is parsed as a float."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from betahat.core.arrays import Floats
from betahat.storage.packing import PIECES, pack, unpack

_WORDS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
MOST_LISTED = 10_000  # a larger array is packed


class DamagedError(Exception):
    """Its text names the part of the file that is wrong."""


def plain(values: Any) -> Any:
    """A number or an array as strict JSON: what is not finite becomes "nan", "inf" or "-inf"."""
    array = np.asarray(values, float)
    if array.size > MOST_LISTED:
        return pack(array)
    if np.isfinite(array).all():
        return array.tolist()
    mixed = array.astype(object)
    for word, value in _WORDS.items():
        mixed[np.isnan(array) if word == "nan" else array == value] = word
    return mixed.tolist()


def listed(content: Any) -> Any:
    """With lists for tuples, as JSON gives them back."""
    return list(map(listed, content)) if isinstance(content, tuple | list) else content


class Value:
    """Part of a document, which knows where it is."""

    def __init__(self, content: object, place: str = "") -> None:
        self.content, self.place = content, place

    def require(self, holds: object, fault: str = "is not valid") -> None:
        if not holds:
            raise DamagedError(f"{self.place or 'the document'} {fault}")

    def __getitem__(self, name: str) -> Value:
        self.require(isinstance(self.content, dict) and name in self.content, f"has no {name!r}")
        assert isinstance(self.content, dict)
        return Value(self.content[name], f"{self.place}.{name[:40]}".lstrip("."))

    def __bool__(self) -> bool:
        return self.content is not None

    def items(self) -> list[tuple[str, Value]]:
        self.require(isinstance(self.content, dict), "is not an object")
        assert isinstance(self.content, dict)
        return [(name, self[name]) for name in self.content]

    def list_(self, *lengths: int) -> list[Value]:
        self.require(isinstance(self.content, list), "is not a list")
        assert isinstance(self.content, list)
        self.require(not lengths or len(self.content) in lengths, "has the wrong length")
        return [Value(item, f"{self.place}[{i}]") for i, item in enumerate(self.content)]

    def text(self, among: Collection[str] | None = None) -> str:
        self.require(isinstance(self.content, str) and (among is None or self.content in among))
        return str(self.content)

    def texts(self) -> tuple[str, ...]:
        self.require(isinstance(self.content, list), "is not a list")
        assert isinstance(self.content, list)
        self.require(set(map(type, self.content)) <= {str}, "does not hold texts")
        return tuple(self.content)

    def flag(self) -> bool:
        self.require(isinstance(self.content, bool), "is not true or false")
        return bool(self.content)

    def number(self, low: float = -math.inf, high: float = math.inf, *, finite: bool = True) -> float:
        if (
            isinstance(self.content, float | int)
            and low <= self.content <= high
            and abs(self.content) < math.inf
        ):
            return float(self.content)
        return float(self.array((), low, high, finite=finite))

    def whole(self, low: int = 0, high: int = 2**63) -> int:
        value = self.number(low, high)
        self.require(value.is_integer(), "is not a whole number")
        return int(value)

    def array(
        self,
        shape: tuple[int, ...],
        low: float = -math.inf,
        high: float = math.inf,
        *,
        finite: bool = True,
        longest: int = MOST_LISTED,
    ) -> Floats:
        """An axis of -1 may have any length; if the array is packed, up to `longest`."""
        try:
            packed = isinstance(self.content, dict)
            array = self._unpacked(shape, longest) if packed else np.array(self.content, float)
        except (TypeError, ValueError):
            raise DamagedError(f"{self.place} does not hold numbers") from None
        if not array.size and not math.prod(empty := tuple(max(length, 0) for length in shape)):
            return np.zeros(empty)
        fits = array.ndim == len(shape) and all(
            want in (-1, got) for want, got in zip(shape, array.shape, strict=True)
        )
        self.require(fits, "has the wrong shape")
        if array.size:
            lower, higher = (np.minimum, np.maximum) if finite else (np.fmin, np.fmax)  # the latter skip NaN
            least, most = lower.reduce(array, None), higher.reduce(array, None)
            within = not (least < low or most > high)
            self.require(within and (np.isfinite([least, most]).all() or not finite), "is out of range")
        return array

    def _unpacked(self, shape: tuple[int, ...], longest: int) -> Floats:
        """The model decides the size, so a small file cannot ask for more memory than that model takes."""
        stated = zip(self["shape"].list_(len(shape)), shape, strict=True)
        lengths = (axis.whole(0, longest) if want < 0 else axis.whole(want, want) for axis, want in stated)
        return unpack(self[PIECES].texts(), tuple(lengths))
