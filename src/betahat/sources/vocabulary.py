"""The distinct texts of a column that arrives in batches."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from betahat.core import _kernels
from betahat.core.arrays import Codes
from betahat.core.arrow import Stretch
from betahat.core.codes import recode
from betahat.sources.source import Labels


class Vocabulary:
    """Each text is made an object, and tidied, only once. So the levels of batches match by identity."""

    def __init__(self, tidy: Callable[[str], str] = str) -> None:
        self._tidy, self._known, self._lock = tidy, _kernels.Vocabulary(), threading.Lock()
        self._words = np.empty(0, object)  # by code, with room for more
        self._tidy_codes: Codes = np.empty(0, np.int32)  # by code, that of the tidied word

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self._tidy,)

    def labels(self, texts: pl.Series) -> Labels:
        """The loose levels run up to its newest text, in order of appearance. So give it batches in order.

        Those that later batches have added are left out, so that a batch has the same labels on every pass.
        """
        with self._lock:
            codes = self._codes(texts)
            while new := self._known.words(len(self._tidy_codes)):
                self._learn(new)
            codes = recode(codes, self._tidy_codes)
            return Labels(codes, self._words[: codes.max(initial=-1) + 1], loose=True)

    def _codes(self, texts: pl.Series) -> Codes:
        codes = np.empty(len(texts), np.int32)
        self._known.number(Stretch.of(texts).chunks, codes)
        return codes

    def _learn(self, new: list[str]) -> None:
        start = len(self._tidy_codes)
        stop = start + len(new)
        if stop > len(self._words):
            self._words = np.concatenate([self._words, np.empty(stop, object)])
        self._words[start:stop] = new
        tidied = list(map(self._tidy, new))
        codes = np.arange(start, stop, dtype=np.int32) if tidied == new else self._codes(pl.Series(tidied))
        self._tidy_codes = np.concatenate([self._tidy_codes, codes])
