"""A source with what its user said that cells mean. In a file, a doubt that nobody settled is refused."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import partial

import numpy as np

from betahat.core.threads import ordered_map, thread_count
from betahat.errors import DataError, counted
from betahat.sources.file_options import option
from betahat.sources.forks import check_polars_threads
from betahat.sources.memory import SURVEY_ROWS
from betahat.sources.missing_codes import Extremes, written
from betahat.sources.mixtures import quoted
from betahat.sources.respelling import Respelling
from betahat.sources.source import Batch, Field, Meanings, Reread, Source, SourcePart
from betahat.sources.spelling import numbers_among
from betahat.sources.wrappers import SourceWrapper

_SPELLINGS = "\0spellings of "  # starts what a part asks to have reconsidered


class Interpreted(SourceWrapper):
    """The first whole pass over a column watches it for codes, and for labels that are typed in two ways."""

    def __init__(self, inner: Source, meanings: Meanings) -> None:
        super().__init__(inner)
        self.meanings, self._respelling = meanings, Respelling(meanings, inner.untyped)
        self._sound: dict[str, Extremes] = {}  # the columns of numbers that were found to hold no code
        self._settled: set[str] = set()  # the columns of labels whose spellings are all known

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        if self.files:
            check_polars_threads()
        return self._inner.field(name, as_labels=as_labels)

    def read_as_text(self, name: str, *, verbatim: bool = False) -> None:
        self._inner.read_as_text(name, verbatim=verbatim)
        if verbatim:
            self._respelling.verbatim.add(name)
            self._settled.add(name)

    def expect(self, name: str, levels: Collection[str]) -> None:
        self._inner.expect(name, levels)
        self._respelling.expect(name, levels)

    def grouped_by(self, names: Iterable[str]) -> Source:
        grouped = copy(self)  # it shares what either learns
        grouped._inner = self._inner.grouped_by(names)
        return grouped

    def reconsider(self, name: str) -> None:
        if name.startswith(_SPELLINGS):
            self._settle([name.removeprefix(_SPELLINGS)])
        else:
            self._inner.reconsider(name)

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        if self.meanings.case == "fold" and not self.remote:  # all parts must choose one spelling
            self._settle(labels)
        respelled = partial(_RespelledPart, self._respelling)
        if self.remote:
            from dask.delayed import delayed

            return [delayed(respelled, pure=False)(part) for part in self._inner.parts(numbers, labels)]
        parts: list[SourcePart] = []
        for inner in self._inner.parts(numbers, labels):
            if self.files and isinstance(inner, Source):
                parts.append(part := copy(self))
                part._inner, part._sound, part._settled = inner, {}, set(self._settled)
            else:
                parts.append(respelled(inner))
        return parts

    def _settle(self, labels: Sequence[str]) -> None:
        while unsettled := [name for name in labels if name not in self._settled]:
            with suppress(Reread):
                for _ in self.batches((), unsettled, SURVEY_ROWS):
                    pass

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        extremes = {
            name: Extremes(self._inner.value_labels(name), numbers_among(self.meanings.keep))
            for name in numbers
            if self.files and name not in self._sound and self.field(name).is_plain_number
        }
        unsettled = (name for name in labels if name not in self._settled)
        texts = {name: set[str]() for name in unsettled if self.field(name, as_labels=True).kind == "text"}
        batches = map(self._respelling.applied, self._inner.batches(numbers, labels, rows))
        yield from _watched(
            ordered_map(partial(_add_spellings, texts), batches) if texts else batches, extremes
        )
        for name, watched in extremes.items():
            if codes := watched.far_codes():
                raise self._code_error(name, codes, self._sound | extremes, labels)
        self._sound |= extremes
        respelled = [name for name, spellings in texts.items() if self._respell(name, spellings)]
        self._settled.update(labels)
        if respelled:
            raise Reread(_SPELLINGS + respelled[0])

    def _code_error(
        self, name: str, codes: list[float], columns: dict[str, Extremes], labels: Sequence[str]
    ) -> DataError:
        own, cells = columns[name], list(map(written, codes))
        label = self._inner.value_labels(name).get(codes[0])
        labelled = f", labelled {quoted(label)}" if label else ""
        # In another column the same number may be a real value, or the name of a firm.
        elsewhere = any(other.low <= code <= other.high for other in columns.values() for code in codes)
        numbered = any(self.field(other, as_labels=True).kind == "number" for other in labels)
        scope = f"{name}=" if elsewhere or (numbered and max(codes) >= 0) else ""
        missing = option("missing", [*self.meanings.missing, *(scope + cell for cell in cells)])
        return DataError(
            f"Column {name!r} has {own.codes[codes[0]].all()}{labelled}, "
            f"far from its other values, which run from {own.low:g} to {own.high:g}.\n"
            f"If that is a code for no value, pass {missing}; "
            f"if it is a real number, pass {option('keep', [*self.meanings.keep, *cells])}."
        )

    def _respell(self, name: str, seen: set[str]) -> bool:
        """Give each label its most frequent spelling, and say whether any had several."""
        respelling, unsettled = self._respelling, bool(self.files) and self.meanings.case is None
        if not (groups := respelling.several_ways(name, seen, in_any_case=unsettled)):
            return False
        counts, places = self._count(name, {label for group in groups for label in group})
        for group in groups:
            usual, *_, odd = sorted(
                group, key=lambda own: (not respelling.knows(name, own), -counts[own], own)
            )
            if respelling.key(usual) != respelling.key(odd):
                others = "the fit" if respelling.knows(name, usual) else counted(counts[usual], "row")
                raise DataError(
                    f"Column {name!r} has {quoted(odd)} in {places[odd]}, but {quoted(usual)} in {others}.\n"
                    f'Pass {option("case", "fold")} if they are one label, or "keep" if they are two.'
                )
            respelling.choose(name, usual)
        return True

    def _count(self, name: str, wanted: set[str]) -> tuple[Counter[str], dict[str, str]]:
        """How many rows have each of these labels, and where the first is."""
        counts, places = Counter[str](), dict[str, str]()
        for batch in self._inner.batches((), (name,), SURVEY_ROWS):
            found = batch.labels(name)
            codes, rows, sizes = np.unique(found.codes, return_index=True, return_counts=True)
            for code, row, size in zip(codes.tolist(), rows.tolist(), sizes.tolist(), strict=True):
                if code >= 0 and (label := found.levels[code]) in wanted:
                    counts[label] += size
                    places.setdefault(label, batch.place(row))
        return counts, places


def _watched(batches: Iterator[Batch], extremes: dict[str, Extremes]) -> Iterator[Batch]:
    """Each batch is looked at only once the pass is done with it, and may have found its extremes."""
    behind, in_flight = deque[Batch](), 2 * thread_count() - 1 if extremes else 0

    def watch(left: int) -> None:
        while len(behind) > left:
            batch = behind.popleft()
            for name, watched in extremes.items():
                watched.add(batch, name)

    for batch in batches:
        yield batch
        behind.append(batch)
        watch(in_flight)
    watch(0)


def _add_spellings(texts: dict[str, set[str]], batch: Batch) -> Batch:
    for name, spellings in texts.items():
        spellings.update(batch.labels(name).tight().levels.tolist())
    return batch


@dataclass(frozen=True)
class _RespelledPart:
    respelling: Respelling
    inner: SourcePart

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        return map(self.respelling.applied, self.inner.batches(numbers, labels, rows))
