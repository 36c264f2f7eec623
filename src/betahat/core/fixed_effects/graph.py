"""Each row's level of each fixed effect, and what follows from that alone: links, rank and least squares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import accumulate, combinations

import numpy as np

from betahat.caching import cached_property
from betahat.core import _kernels
from betahat.core.arrays import Codes, Flags, Floats
from betahat.core.codes import level_table, recode, renumbered, sum_by, total_by, whole_quads
from betahat.core.fixed_effects.cells import NONE, Cells, Order, Other
from betahat.core.fixed_effects.hidden import MOST_HIDDEN, Hidden, count_hidden
from betahat.core.fixed_effects.slopes import Slopes
from betahat.core.fixed_effects.solver import Schur
from betahat.core.threads import in_background, map_for, ordered_map

_AT_ONCE = 64  # columns
_LEVELS = 2**16  # to a thread at a time
_NOTHING = 1e-7  # what the solver's error can leave of a probe


def level_totals(codes: Sequence[Codes], sizes: Sequence[int], weights: Floats | None) -> list[Floats]:
    return list(map_for(len(codes[0]))(lambda e: total_by(codes[e], sizes[e], weights), range(len(codes))))


def drop_singletons(codes: Sequence[Codes], counts: Sequence[Floats]) -> int:
    """Mark with -1 each row that is alone in a level, until none is. Returns how many.

    `counts` has each level's observations. Both arguments are changed in place.
    """
    if not any((own == 1).any() for own in counts):
        return 0
    return _kernels.drop_singletons(list(zip(codes, counts, strict=True)))


def connected(first: Codes, in_first: Flags, second: Codes, in_second: Flags) -> tuple[Codes, Codes]:
    """The connected group of each level of two effects, numbered by a level of the second.

    The flags tell which levels have rows. The first's others get -1.
    """
    size, labels = len(in_first), np.empty(len(in_first) + len(in_second), np.int64)
    _kernels.connect((first, size), (second, len(in_second)), int(np.count_nonzero(in_second)), labels)
    return np.where(in_first, labels[:size], -1).astype(np.int32), labels[size:].astype(np.int32)


class EffectGraph:
    """Codes are -1, in every effect, for rows outside the fit. A level may have no rows.

    An effect has several parts: its constant, and then each of its slopes.
    """

    def __init__(
        self,
        codes: Sequence[Codes],
        totals: Sequence[Floats],
        weights: Floats | None,
        slopes: Sequence[Slopes] = (),
    ) -> None:
        self.codes, self.totals, self.weights = codes, totals, weights
        self.slopes = slopes or [
            Slopes.of(own, total, None, {}) for own, total in zip(codes, totals, strict=True)
        ]
        self.filled: list[Flags] = [total > 0 for total in totals]
        self.levels = [int(np.count_nonzero(filled)) for filled in self.filled]
        self.widths = [
            levels + int(np.count_nonzero(own.free))
            for levels, own in zip(self.levels, self.slopes, strict=True)
        ]
        self.order = sorted(range(len(codes)), key=lambda e: (-self.levels[e], -self.widths[e]))
        pairs, sized = list(combinations(self.order, 2)), list(zip(codes, self.filled, strict=True))
        found = map_for(len(codes[0]))(lambda pair: connected(*sized[pair[0]], *sized[pair[1]]), pairs)
        self.links = dict(zip(pairs, found, strict=True))
        self._roots = {
            (e, f): (own == np.arange(len(own))) & self.filled[f] for (e, f), (_, own) in self.links.items()
        }
        self._group_counts = {pair: int(np.count_nonzero(roots)) for pair, roots in self._roots.items()}
        # An effect that is constant within the levels of a larger one adds nothing to it, but for other
        # slopes.
        idle = {
            f for e, f in pairs if self.nested(e, f) and {*self.slopes[f].names} <= {*self.slopes[e].names}
        }
        self.active = [e for e in self.order if e not in idle]
        self.parts = [(e, j) for e in self.active for j in range(1 + len(self.slopes[e].names))]
        self._others = [(e, j) for e, j in self.parts if e != self.active[0]]
        self._ends = list(accumulate(len(totals[e]) for e, _ in self._others[:-1]))
        self._prepared: list[Callable[[], Schur]] = []
        self._probed: bool | None = None  # whether a probe beside a solve found a hidden dependence

    def by(self, e: int, j: int) -> Floats:
        """What each row multiplies a part's value by."""
        return self.slopes[e].columns[j - 1] if j else NONE

    @cached_property
    def arrangement(self) -> Order:
        codes, totals = self.codes[self.active[0]], self.totals[self.active[0]]
        return Order(codes, len(totals), totals if self.weights is None else None)

    @cached_property
    def schur(self) -> Schur:
        return self._prepared.pop()() if self._prepared else self._schur()

    def _schur(self) -> Schur:
        first = self.active[0]
        others = [Other(self.codes[e], self.by(e, j), len(self.totals[e])) for e, j in self._others]
        weights = NONE if self.weights is None else self.weights
        cells = Cells.of(self.arrangement, weights, list(self.slopes[first].columns), others)
        totals = [
            self.totals[e] * self.slopes[e].free[j - 1] if j else self.totals[e] for e, j in self._others
        ]
        groups = [
            np.full(len(self.totals[e]), -1, np.int32) if j else self.links[first, e][1] + base
            for (e, j), base in zip(self._others, (0, *self._ends), strict=True)
        ]
        return Schur(cells, np.concatenate(totals), np.concatenate(groups))

    def prepare(self) -> None:
        """Start on one thread's work, which can go on beside a pass."""
        if self._others:
            self._prepared.append(in_background(self._schur, len(self.codes[0])))

    def finish(self) -> None:
        """Find the rank, which takes solves of its own, and let go of what only solves need."""
        _ = self.rank
        if self._others:
            self.schur.shrink()

    # Least squares

    def solve(self, tables: Sequence[Floats], norms: Floats) -> Floats:
        """Turn the `level_table`s of columns' sums, one for each of the `parts`, into its values.

        Returns each column's error.
        """
        if not self._others:
            totals = self.totals[self.active[0]][:, None]

            def average(levels: slice) -> None:
                for table in tables:
                    table[levels] /= np.where(totals[levels] > 0, totals[levels], 1)

            list(ordered_map(average, (slice(j, j + _LEVELS) for j in range(0, len(totals), _LEVELS))))
            return np.zeros(len(norms))
        errors = []
        for start in range(0, len(norms), _AT_ONCE):
            own, some = (
                norms[start : start + _AT_ONCE],
                [table[:, start : start + _AT_ONCE] for table in tables],
            )
            probing = self._may_hide and self._probed is None
            error, probe = self._solve(some, own, int(probing), np.random.default_rng(0) if probing else None)
            errors.append(error)
            if probing:
                self._probed = bool(np.abs(self._unexplained(probe)).max() > _NOTHING)
                for table in some:
                    table[:, len(own) :] = 0
        return np.concatenate(errors)

    def _solve(
        self, tables: Sequence[Floats], norms: Floats, probes: int, generator: np.random.Generator | None
    ) -> tuple[Floats, Floats]:
        """The errors of the columns with `norms`; and so many random null vectors, in the other effects.

        Those come next in the tables, as far as these have room.
        """
        schur, split, width = self.schur, len(tables) - len(self._others), len(norms)
        rest, room = np.zeros((whole_quads(width + probes), len(schur.totals))), tables[0].shape[1]
        np.concatenate([table.T for table in tables[split:]], axis=1, out=rest[:room])
        start, padded = np.zeros(rest.shape), np.zeros(len(rest))
        padded[:width] = norms
        if generator is not None:
            drawn = generator.standard_normal((probes, rest.shape[1]))
            start[width : width + probes] = drawn * (schur.totals > 0)
        x, errors = schur.solve(tables[:split], rest, padded, start)
        for table, first in zip(tables[split:], (0, *self._ends), strict=True):
            table[:] = x[:room, first : first + len(table)].T
        return errors[:width], x[width : width + probes].T

    def fit(self, weighted: Floats, norms: Floats) -> list[Floats]:
        """Each part's values for the columns of a matrix that has all the rows, each times its weight."""
        tables = [level_table(len(self.totals[e]), len(norms)) for e, _ in self.parts]
        for table, (e, j) in zip(tables, self.parts, strict=True):
            own = weighted * self.by(e, j)[:, None] if j else weighted
            table[:, : len(norms)] = sum_by(self.codes[e], len(table), own)
        self.solve(tables, norms)
        return [table[:, : len(norms)] for table in tables]

    # Rank

    @property
    def _may_hide(self) -> bool:
        """Between two effects without slopes, the connected groups are the only dependences."""
        return len(self.active) > 1 and len(self.parts) > 2

    @cached_property
    def _partners(self) -> dict[int, list[int]]:
        """For each effect, the one or two before it with which it has most connected groups."""
        partners = {}
        for place, f in enumerate(self.active[1:], 1):
            best, *rest = sorted(self.active[:place], key=lambda e: -self._group_counts[e, f])[:2]
            partners[f] = [best, *(e for e in rest if self._group_counts[e, f] > 1)]
        return partners

    @cached_property
    def _shared(self) -> dict[int, tuple[list[int], EffectGraph]]:
        """What each effect shares with its partners: the span of those groups.

        Empty where all share with the largest alone, since the solver leaves no shift between such groups.
        """
        if all(own == self.active[:1] for own in self._partners.values()):
            return {}
        shared = {}
        for f, partners in self._partners.items():
            codes = [renumbered(self.links[e, f][1], self._roots[e, f]) for e in partners]
            sizes = [self._group_counts[e, f] for e in partners]
            shared[f] = partners, EffectGraph(codes, list(map(total_by, codes, sizes)), None)
        return shared

    def _unexplained(self, null: Floats) -> Floats:
        """What the connected groups leave of null vectors, in the levels of all effects but the largest."""
        if not self._shared:
            return null
        left = dict(zip(self._others, np.split(null.copy(), self._ends), strict=True))
        for f, (partners, groups) in reversed(self._shared.items()):
            for (place, _), shift in zip(
                groups.parts, groups.fit(left[f, 0], np.linalg.norm(left[f, 0], axis=0)), strict=True
            ):
                e = partners[place]
                left[f, 0] -= shift[groups.codes[place]] * self.filled[f][:, None]
                if (e, 0) in left:
                    left[e, 0] += (
                        shift[renumbered(self.links[e, f][0], self._roots[e, f])] * self.filled[e][:, None]
                    )
        return np.concatenate(list(left.values()))

    def _components(self) -> Codes:
        """For the same levels, their connected group with all effects together."""
        first, *others = self.active
        whole, roots = self.links[first, others[0]][0], self._roots[first, others[0]]
        for e in others[1:]:
            own = self.links[first, e][0], self._roots[first, e]
            whole, roots = recode(own[0], connected(whole, roots, *own)[1]), own[1]
        found = []
        for e, _ in self._others:
            (left, right), of_group = self.links[first, e], np.zeros(len(self.totals[e]) + 1, np.int32)
            of_group[left] = whole
            found.append(of_group[right])
        return np.concatenate(found)

    @cached_property
    def _hidden(self) -> Hidden:
        if not self._may_hide or self._probed is False:
            return Hidden(0, 0, [])
        generator = np.random.default_rng(1)

        def draw(count: int) -> tuple[list[Floats], Floats]:
            null = [level_table(len(self.totals[e]), count) for e, _ in self.parts]
            return null, self._unexplained(self._solve(null, NONE, whole_quads(count), generator)[1])

        return count_hidden(draw, self._components(), generator)

    @cached_property
    def rank(self) -> int:
        shared = sum(
            self._shared[f][1].rank if self._shared else self._group_counts[partners[0], f]
            for f, partners in self._partners.items()
        )
        return sum(self.widths[e] for e in self.active) - shared - self._hidden.dependences

    def rank_of(self, effects: Sequence[int]) -> int:
        """Of the dummies of some of the effects, without their slopes."""
        if len(effects) > 2:
            return EffectGraph(
                [self.codes[e] for e in effects], [self.totals[e] for e in effects], self.weights
            ).rank
        pair = tuple(e for e in self.order if e in effects)
        return sum(self.levels[e] for e in pair) - (
            self._group_counts[pair[0], pair[1]] if len(pair) == 2 else 0
        )

    @property
    def rank_is_exact(self) -> bool:
        return self._hidden.most < MOST_HIDDEN

    def signature(self) -> list[Floats]:
        """For each effect, a number per part and level.

        A combination of levels is estimable just when its numbers add up to zero.
        """
        generator = np.random.default_rng(0)
        marks = [
            np.zeros((1 + len(own.names), len(total)))
            for own, total in zip(self.slopes, self.totals, strict=True)
        ]
        for (e, f), (left, right) in self.links.items():
            mark = generator.uniform(0, len(right), len(right))
            marks[e][0] += mark[left]
            marks[f][0] -= mark[right]
        for (e, j), hidden in zip(self.parts, self._hidden.mixture, strict=False):
            marks[e][j] += hidden
        return marks

    def nested(self, e: int, f: int) -> bool:
        """Whether each level of effect e lies within one of effect f."""
        return e == f or self._group_counts.get((e, f), self._group_counts.get((f, e))) == self.levels[f]

    def groups_with_first(self, f: int) -> tuple[Codes, Codes]:
        """The connected group of each level of effect 0, and of effect f."""
        return self.links[0, f] if (0, f) in self.links else self.links[f, 0][::-1]
