"""Turns the cells of a batch into what they mean: codes into gaps, and each label into one spelling."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from betahat.core.arrays import Floats
from betahat.core.arrow import Stored
from betahat.sources.label_codes import merged, spell, through
from betahat.sources.source import Batch, Labels, Meanings
from betahat.sources.spelling import alike, folded, numbers_among
from betahat.sources.wrappers import BatchWrapper

_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")


class Respelling:
    """It holds no rows, so it can go with each part of a source."""

    def __init__(self, meanings: Meanings, untyped: bool) -> None:
        self._meanings, self._untyped = meanings, untyped
        self.verbatim: set[str] = set()  # the columns to leave as they are
        self._known: dict[str, frozenset[str]] = {}  # a model's levels, which stay as they are too
        self._chosen: dict[str, dict[str, str]] = defaultdict(dict)  # by column and key

    def key(self, label: str, *, in_any_case: bool = False) -> str:
        """The same for all spellings of a label. Where cells have no type, 7.0 is 7."""
        if self._untyped and label.endswith("0") and (whole := _WHOLE.fullmatch(label)):
            return whole[1]
        return folded(label) if in_any_case or self._meanings.case == "fold" else label

    def expect(self, name: str, levels: Collection[str]) -> None:
        """Other spellings of these levels become them."""
        if name not in self._known:
            self._known[name] = frozenset(levels)
            self._chosen[name] |= {self.key(level): level for level in levels}

    def knows(self, name: str, label: str) -> bool:
        return label in self._known.get(name, ())

    def choose(self, name: str, label: str) -> None:
        """Other spellings of this label become it."""
        self._chosen[name][self.key(label)] = label

    def several_ways(self, name: str, seen: set[str], *, in_any_case: bool) -> list[list[str]]:
        """The spellings of each label that has more than one, unless the model has them all."""
        labels, groups = seen.union(self._known.get(name, ())), defaultdict(list)
        if ".0" not in "\0".join(labels) and not alike(labels):
            return []
        for label in labels:
            groups[self.key(label, in_any_case=in_any_case)].append(label)
        several = (sorted(group) for group in groups.values() if len(group) > 1)
        return sorted(group for group in several if not all(self.knows(name, label) for label in group))

    def applied(self, batch: Batch) -> Batch:
        return _RespelledBatch(batch, self)

    def codes(self, name: str) -> list[float]:
        """The numbers that mean missing in a column, in 64 bits and in 32."""
        codes = numbers_among(self._meanings.missing_in(name))
        return [*codes, *np.clip(codes, -1e38, 1e38).astype(np.float32).tolist()] if codes else codes

    def labels(self, name: str, found: Labels) -> Labels:
        absent, chosen = self._meanings.missing_in(name), self._chosen.get(name)
        if absent and name not in self.verbatim:
            found, codes = found.tight(), self.codes(name)
            levels = found.levels.tolist()
            found = found.only(
                np.array([spell(own) not in absent and own not in codes for own in levels], bool)
            )
        if chosen and found.levels.dtype == object:
            found = found.tight()
            names = [
                own if self.knows(name, own) else chosen.get(self.key(str(own)), own) for own in found.levels
            ]
            found = through(found.codes, merged(names))
        return found


class _RespelledBatch(BatchWrapper):
    def __init__(self, batch: Batch, respelling: Respelling) -> None:
        super().__init__(batch)
        self._respelling = respelling
        self._labels: dict[str, Labels] = {}
        self._extremes: dict[str, tuple[float, float]] = {}

    def numbers(self, name: str) -> Floats:
        values, codes = self._batch.numbers(name), self._respelling.codes(name)
        return np.where(np.isin(values, codes), np.nan, values) if codes else values

    def stored(self, name: str) -> Stored:
        return self.numbers(name) if self._respelling.codes(name) else self._batch.stored(name)

    def learn_extremes(self, name: str, low: float, high: float) -> None:
        self._extremes[name] = low, high

    def extremes(self, name: str) -> tuple[float, float]:
        if name in self._extremes:
            return self._extremes[name]
        return Batch.extremes(self, name) if self._respelling.codes(name) else self._batch.extremes(name)

    def labels(self, name: str) -> Labels:
        if name not in self._labels:
            self._labels[name] = self._respelling.labels(name, self._batch.labels(name))
        return self._labels[name]
