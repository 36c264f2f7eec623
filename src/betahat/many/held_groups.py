"""Groups whose rows are in memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from betahat.columns.groups import Keys, in_use
from betahat.columns.raw_columns import RawColumns
from betahat.core.arrays import Indices
from betahat.core.codes import in_runs
from betahat.core.row_groups import RowGroups
from betahat.core.threads import ordered_map
from betahat.errors import DataError, FormulaError, LimitError
from betahat.formula import columns_of
from betahat.formula.functions import learns
from betahat.frame.chunk import Chunk
from betahat.frame.group_scores import Runs
from betahat.frame.model_frame import ModelFrame
from betahat.inference.specification import Specification
from betahat.many.absorbing import MOST_COLUMNS, absorb
from betahat.many.held import Subset, Whole, groups_in, selected_in
from betahat.many.together import GroupGrams, GroupSolver, Together
from betahat.model.fixed_effects import grouping_of
from betahat.model.least_squares import learn
from betahat.sources import Source

_SHARED_RESPONSES = 24  # the summary holds every pair of them, so more at once would cost more than it saves
_TASK_VALUES = 2**21  # of rows, or of summaries: some milliseconds of work for a thread


@dataclass(frozen=True)
class HeldGroups:
    whole: Whole
    keys: Keys
    ungrouped: int
    order: Indices | None
    starts: Indices

    @classmethod
    def of(cls, whole: Whole, by: Sequence[str]) -> HeldGroups:
        codes, keys = groups_in(whole, by)
        if (selected := selected_in(whole)) is None or not by:
            order, starts = in_runs(codes, len(keys[0]) if by else 1)
            return cls(whole, keys, int(starts[0]), order, starts)
        ungrouped = int(np.count_nonzero(selected & (codes < 0)))
        codes, keys = in_use(codes, keys, selected)
        return cls(whole, keys, ungrouped, *in_runs(codes, len(keys[0])))

    @property
    def notes(self) -> list[str]:
        return self.whole.notes

    @property
    def source(self) -> Source:
        return self.whole.source

    @property
    def sizes(self) -> Indices:
        return np.diff(self.starts)

    def held(self, groups: Indices) -> Iterator[tuple[Indices, HeldGroups]]:
        """These groups, numbered anew."""
        order = np.arange(self.whole.size) if self.order is None else self.order
        starts, order = RowGroups(self.starts, order).only(groups)
        if len(groups):
            yield groups, HeldGroups(self.whole, tuple(own[groups] for own in self.keys), 0, order, starts)

    def rows_of(self, group: int) -> Source:
        rows = np.arange(self.starts[group], self.starts[group + 1])
        return Subset(self.whole, rows if self.order is None else self.order[rows])

    def rows_of_each(self, groups: Indices) -> Iterator[tuple[int, Source]]:
        return ((group, self.rows_of(group)) for group in groups.tolist())

    def sharing_rows(self, specification: Specification) -> Iterator[list[int]]:
        """The responses, in sets that have their gaps in the same rows."""
        whole, responses, sets = self.whole, specification.formula.responses, defaultdict(list)
        for r, response in enumerate(responses):
            gaps = np.zeros(whole.size, bool)
            for name in columns_of(response.expression) if len(responses) > 1 else ():
                gaps |= (
                    np.isnan(whole.numbers(name))
                    if name in whole.bound.numbers
                    else whole.labels(name).codes < 0
                )
            sets[np.packbits(gaps).tobytes()].append(r)
        step = max(_SHARED_RESPONSES, len(specification.formula.terms))
        for members in sets.values():
            yield from (members[start : start + step] for start in range(0, len(members), step))

    def together(self, specification: Specification) -> list[list[Together]]:
        """For each response. It gives none where all the rows make no one model, as when levels are too many.

        Some groups may still make their own, and the others will each say what is wrong.
        """
        whole, raw_columns = self.whole, RawColumns(specification.bind(self.source))
        try:
            if any(map(learns, raw_columns.bound.calls())):
                raw_columns = learn(
                    ModelFrame.of(Subset(whole, np.arange(whole.size)), raw_columns)
                ).raw_columns
            chunk = Chunk(raw_columns, whole)
            block = chunk.block
            for term in raw_columns.bound.formula.effects:
                chunk.grouped(grouping_of(term))  # for its refusals
        except (DataError, FormulaError, LimitError):
            return [[] for _ in raw_columns.responses]
        if (effects := raw_columns.bound.formula.effects) and len(block.keys) > MOST_COLUMNS:
            return [[] for _ in raw_columns.responses]
        solver = GroupSolver(specification, raw_columns)

        def solve(span: tuple[int, int]) -> list[list[Together]]:
            starts = self.starts[span[0] : span[1] + 1]
            rows = slice(int(starts[0]), int(starts[-1]))
            own = chunk.take(rows if self.order is None else self.order[rows])
            runs = Runs(own, np.arange(len(starts) - 1), starts - starts[0])
            absorbed = absorb(runs) if effects else None
            return solver.solve(GroupGrams.of(runs), lambda work, _: work(runs), span[0], absorbed)

        # Where rows are held beside their sums, they have all the columns, and some copies.
        width = block.dense if specification.kind.batched and not effects else 4 * len(block.keys)
        work = self.starts * width + np.arange(len(self.starts)) * 4 * len(block.keys) ** 2
        cuts = np.searchsorted(work, np.arange(work[0], work[-1], _TASK_VALUES))
        found = ordered_map(solve, pairwise(np.unique([*cuts, len(work) - 1]).tolist()))
        return [Together.joined(part for parts in own for part in parts) for own in zip(*found, strict=True)]
