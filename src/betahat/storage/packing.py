"""Large arrays as compressed bytes, in pieces, so that no step holds a Python number for each value."""

from __future__ import annotations

import base64
import math
import zlib
from typing import Any

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.threads import ordered_map

PIECES = "zlib"
_PIECE = 2**17  # values


def pack(array: Floats) -> dict[str, Any]:
    flat = np.ascontiguousarray(array, "<f8").ravel()

    def chunk(start: int) -> str:
        return base64.b64encode(zlib.compress(flat[start : start + _PIECE].data, 1)).decode()

    return {"shape": list(array.shape), PIECES: list(ordered_map(chunk, range(0, len(flat), _PIECE)))}


def unpack(pieces: tuple[str, ...], shape: tuple[int, ...]) -> Floats:
    """Raises ValueError unless the pieces hold just so many values. None is inflated past its share."""
    if len(pieces) != -(-math.prod(shape) // _PIECE):
        raise ValueError
    flat = np.empty(math.prod(shape))

    def fill(place: int) -> None:
        part, stream = flat[place * _PIECE : (place + 1) * _PIECE], zlib.decompressobj()
        try:
            raw = stream.decompress(base64.b64decode(pieces[place], validate=True), part.nbytes + 1)
        except zlib.error:
            raise ValueError from None
        if len(raw) != part.nbytes or not stream.eof or stream.unused_data:
            raise ValueError
        part[:] = np.frombuffer(raw, "<f8")

    list(ordered_map(fill, range(len(pieces))))
    return flat.reshape(shape)
