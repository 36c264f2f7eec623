"""The source for text files and workbooks, whose columns have to be told from their cells.

A column is judged by its first rows. Every later cell is checked against that format as it is converted;
one that does not fit leads to a count of the whole column's cells, and so to a refusal or a new start.
"""

from __future__ import annotations

import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from betahat.caching import cached_property
from betahat.core.threads import ordered_map
from betahat.errors import DataError, counted, listing
from betahat.sources.columns.column import Unusable
from betahat.sources.file_options import File, for_column, option
from betahat.sources.files.cell_types.cell_counts import CellCounts
from betahat.sources.files.cell_types.column_format import ColumnFormat, FormatMismatch, levels, values
from betahat.sources.files.cell_types.infer_format import ColumnContext, infer_format, shown_sign
from betahat.sources.files.cells import CellTable, Excerpt, LateTotal, Plain, Task
from betahat.sources.files.padded_labels import has_fractions, refuse_unclear_zeros
from betahat.sources.memory import unusable
from betahat.sources.mixtures import quoted
from betahat.sources.source import Batch, Field, Labels, Reread, Source, SourcePart
from betahat.sources.spelling import MISSING_TEXT
from betahat.sources.streams import Fragment, FragmentBatch, Places, regrouped
from betahat.sources.vocabulary import Vocabulary

T = TypeVar("T")

_HEAD_ROWS = 2000
_MOST_NOTES = 4
_MIGHT_SHOW = {".": r"\.[0-9]|,[0-9]{3}", ",": r",[0-9]|\.[0-9]{3}\."}
_AS_LABELS = "\0"  # marks the key of a column's labels, which may differ in type from its numbers
_TOTALS = "\0totals"  # what a part asks to have reconsidered, where it is no column


class CellSource(Source):
    """Tables end to end, with columns matched by name."""

    untyped = True

    def __init__(self, tables: Sequence[CellTable], options: File) -> None:
        self._tables, self._options = tables, options
        self.names = tuple(dict.fromkeys(name for table in tables for name in table.names.distinct if name))
        self.advice = tables[0].advice
        self._formats: dict[str, ColumnFormat] = {}
        self._texts: dict[str, bool] = {}  # columns whose labels are text, and whether verbatim
        self._is_part = False
        self._signs: dict[str, bool] = {}
        self._vocabularies: dict[str, Vocabulary] = {}
        self._gaps: dict[str, dict[int, dict[int, Counter[str]]]] = {}  # by column, batch size and batch

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in self.__dict__.items() if key != "_head"}

    def field(self, name: str, *, as_labels: bool = False) -> Field:
        form = self._label_format(name) if as_labels else self._format(name)
        if form.refusal and not as_labels:
            raise DataError(form.refusal)
        if as_labels and form.levels == "text":
            return Field("text")
        return Field(form.kind, duration=form.kind == "number" and self._tables[0].is_duration(name))

    def count_totals(self) -> int:
        return sum(len(table.totals) for table in self._tables)

    def read_as_text(self, name: str, *, verbatim: bool = False) -> None:
        form = self._format(name)
        # Whole numbers and codes keep their spelling anyway, and among them "-" is a gap.
        if verbatim or form.kind != "number" or form.levels == "float":
            self._texts[name] = verbatim

    def expect(self, name: str, levels: Collection[str]) -> None:
        form = self._label_format(name)
        if form.kind == "number" and form.levels == "float" and has_fractions(levels):
            self._settle(name)
            if self._formats[name].levels == "float":
                blocks = self._read(
                    [name], {}, lambda block: block.cells[name].as_text().drop_nulls().unique()
                )
                refuse_unclear_zeros(name, {cell.strip() for cells in blocks for cell in cells}, levels)

    def grouped_by(self, names: Iterable[str]) -> Source:
        grouped = copy(self)
        grouped._vocabularies = {name: Vocabulary(_trimmed) for name in names} | self._vocabularies
        return grouped

    def notes(self, name: str) -> list[str]:
        of_tables = list(dict.fromkeys(note for table in self._tables for note in table.notes()))
        notes = [*of_tables[:_MOST_NOTES], *self._note_on_totals(), *self._label_format(name).notes]
        passes = [sum(batches.values(), Counter[str]()) for batches in self._gaps.get(name, {}).values()]
        if gaps := max(passes, key=Counter.total, default=None):
            keep = option("keep", [*self._options.kept_cells, next(iter(gaps))])
            notes.append(
                f"{name!r} has {listing(map(quoted, gaps))} in {counted(gaps.total(), 'row')}, "
                f"read as missing. If that is a real value, pass {keep}."
            )
        return notes

    def _note_on_totals(self) -> list[str]:
        places = [
            Places(table.totals, table.location.label and os.path.basename(table.location.label)).name(at)
            for table in self._tables
            for at in range(len(table.totals))
        ]
        if not places:
            return []
        return [
            f"Left out as {'a total' if len(places) == 1 else 'totals'} of other rows: {listing(places)}. "
            f"To read such rows as data, pass {option('totals', 'keep')}."
        ]

    def batches(self, numbers: Sequence[str], labels: Sequence[str], rows: int) -> Iterator[Batch]:
        forms = {name: self._format(name) for name in (*numbers, *labels)}
        for name in numbers:
            if self.field(name).kind == "text":
                raise unusable(name, Unusable("text"))
        plain = {name: kind for name in numbers if name not in labels and (kind := forms[name].plain)}
        as_labels = {name: self._label_format(name) for name in labels}
        texts = [name for name, form in as_labels.items() if "text" in (form.kind, form.levels)]
        trimmed = {
            name: partial(self._without_gaps, name, rows) for name in texts if not self._texts.get(name)
        }
        vocabularies = {_AS_LABELS + name: own for name, own in self._vocabularies.items() if name in trimmed}
        convert = partial(self._convert, {name: forms[name] for name in numbers}, as_labels)
        try:
            with closing(self._read(list(forms), plain, convert)) as fragments:
                for run, start in regrouped(fragments, rows):
                    yield _CellBatch(run, start, vocabularies, trimmed)
        except (FormatMismatch, LateTotal) as surprise:
            name = surprise.args[0] if isinstance(surprise, FormatMismatch) else _TOTALS
            if not self._is_part:  # a part sees too little to judge
                self.reconsider(name)
                if name in numbers:
                    self.field(name)
            raise Reread(name) from None

    def reconsider(self, name: str) -> None:
        if name == _TOTALS:
            for table in self._tables:  # all at once, or each would start the job anew
                table.search_for_totals()
        elif self._formats[name].final:
            raise DataError(f"Column {name!r} has changed since it was first read. Fit again.") from None
        else:
            self._settle(name)

    def parts(self, numbers: Sequence[str], labels: Sequence[str]) -> list[SourcePart]:
        """One for each file."""
        parts: list[SourcePart] = []
        for table in self._tables:
            table.location.check_shared()
            table.glance_for_totals()
            parts.append(part := CellSource([table], self._options))
            part._formats, part._is_part = {name: self._format(name) for name in (*numbers, *labels)}, True
            part._texts = self._texts
        return parts

    def _convert(
        self, numbers: Mapping[str, ColumnFormat], labels: Mapping[str, ColumnFormat], block: Excerpt
    ) -> Fragment:
        columns = {}
        for forms, prefix, convert in ((numbers, "", values), (labels, _AS_LABELS, levels)):
            for name, form in forms.items():
                try:
                    columns[prefix + name] = convert(block.cells[name], form, for_column(self._options, name))
                except FormatMismatch:
                    raise FormatMismatch(name) from None
        return Fragment(columns, block.places, block.done)

    def _without_gaps(self, name: str, rows: int, start: int, found: Labels) -> Labels:
        """A batch's labels. The rows that a word such as NA makes missing are counted."""
        missing = self._options.meanings.missing_in(name)
        words = MISSING_TEXT - {"", *self._options.kept_cells, *missing}
        absent = {"", *words, *missing}
        if not (gone := np.fromiter(map(absent.__contains__, found.levels), bool)).any():
            return found
        counts = np.bincount(found.codes + 1)[1:]
        gaps = zip(found.levels[gone], counts[gone].tolist(), strict=True)
        by_batch = self._gaps.setdefault(name, {}).setdefault(rows, {})
        by_batch[start] = Counter({level: count for level, count in gaps if level in words})
        return found.only(~gone)

    def _read(
        self, names: Sequence[str], plain: Mapping[str, Plain], finish: Callable[[Excerpt], T]
    ) -> Generator[T]:
        """Every block in order, read and finished a few blocks ahead on other threads."""
        total = sum(table.location.stamp[0] for table in self._tables)

        def run(task: Task, before: int, size: int) -> T:
            block = task()
            return finish(replace(block, done=(before + block.done * size) / total))

        def jobs() -> Iterator[Callable[[], T]]:
            before = 0
            for table in self._tables:
                for task in table.tasks(names, plain):
                    yield partial(run, task, before, table.location.stamp[0])
                before += table.location.stamp[0]

        yield from ordered_map(lambda job: job(), jobs())

    def _format(self, name: str) -> ColumnFormat:
        if name not in self._formats:
            for table in self._tables:
                table.position(name)
            form = infer_format(name, self._head_counts(name), self._context(), final=False)
            if form and not (form.kind == "number" and (self._dialects() or self._doubt(name))):
                self._formats[name] = form
            else:
                self._settle(name)
        return self._formats[name]

    def _label_format(self, name: str) -> ColumnFormat:
        return ColumnFormat("text", final=True) if name in self._texts else self._format(name)

    def _count_all(self, name: str) -> tuple[CellCounts, ColumnFormat]:
        counts = CellCounts(for_column(self._options, name), whole_column=True)
        try:
            for block in self._read([name], {}, lambda block: block):
                counts.add(block.cells[name], block.places)
        except LateTotal:
            self.reconsider(_TOTALS)
            return self._count_all(name)
        form = infer_format(name, counts, self._context(), final=True)
        assert form is not None
        if form.kind in ("text", "number") and (doubt := self._doubt(name)):
            form = ColumnFormat("text", final=True, refusal=doubt)
        return counts, form

    def _doubt(self, name: str) -> str | None:
        return next(filter(None, (table.doubt(name) for table in self._tables)), None)

    def _settle(self, name: str) -> None:
        _, form = self._count_all(name)
        if form.kind == "number" and (doubt := self._disagreement(name, form)):
            form = ColumnFormat("text", final=True, refusal=doubt)
        self._formats[name] = form

    def _dialects(self) -> list[list[CellTable]]:
        """The files by separator, where those differ: then one file's decimal mark is no guide to all."""
        groups: dict[str, list[CellTable]] = {}
        for table in self._tables:
            if table.separator and not self._options.decimal:
                groups.setdefault(table.separator, []).append(table)
        return list(groups.values()) if len(groups) > 1 else []

    def _disagreement(self, name: str, joint: ColumnFormat) -> str | None:
        for tables in self._dialects():
            counts, own = CellSource(tables, self._options)._count_all(name)
            if own.refusal:
                return own.refusal
            if any(cells.count for cells in counts.either.values()) and own.decimal != joint.decimal:
                return (
                    f"Column {name!r} has the decimal mark {quoted(own.decimal)} in "
                    f"{tables[0].location.name!r}, but {quoted(joint.decimal)} in other files.\n"
                    f"Write them alike, or pass {option('decimal', joint.decimal)} if that is so in all."
                )
        return None

    def _head_counts(self, name: str) -> CellCounts:
        counts = CellCounts(for_column(self._options, name))
        counts.add(self._head.cells[name], self._head.places)
        return counts

    @cached_property
    def _head(self) -> Excerpt:
        return self._tables[0].head(_HEAD_ROWS)

    def _shown(self, sign: str) -> bool:
        """Whether the first rows of any column show this decimal mark or order of dates."""
        if sign not in self._signs:
            pattern = _MIGHT_SHOW.get(sign, "[0-9][-./] ?[0-9]+[-./]")
            texts = ((name, cells.text) for name, cells in self._head.cells.items() if cells.text is not None)
            likely = (name for name, text in texts if text.str.contains(pattern).any())
            self._signs[sign] = any(shown_sign(self._head_counts(name)) == sign for name in likely)
        return self._signs[sign]

    def _context(self) -> ColumnContext:
        separators = [table.separator for table in self._tables]
        return ColumnContext(self._options, ";" if ";" in separators else separators[0], self._shown)


class _CellBatch(FragmentBatch):
    def __init__(
        self,
        fragments: Sequence[Fragment],
        start: int,
        vocabularies: Mapping[str, Vocabulary],
        without_gaps: Mapping[str, Callable[[int, Labels], Labels]],
    ) -> None:
        super().__init__(fragments, start, vocabularies)
        self._without_gaps = without_gaps

    def labels(self, name: str) -> Labels:
        key = _AS_LABELS + name
        if name not in self._without_gaps:
            return super().labels(key)
        found = self._numbered.get(key) or Vocabulary(_trimmed).labels(self._series[key])
        return self._without_gaps[name](self.start, found.tight())


def _trimmed(label: str) -> str:
    return unicodedata.normalize("NFC", label.rstrip("\0").strip())
