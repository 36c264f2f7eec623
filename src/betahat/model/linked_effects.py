"""What fixed effects can tell while they have their graph: nesting, leverage and the hat matrix."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from itertools import chain, cycle
from typing import NamedTuple, cast

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Codes, Flags, Floats, Indices
from betahat.core.block import Block
from betahat.core.codes import lies_within
from betahat.core.fixed_effects.demeaner import Demeaner, basis_beyond
from betahat.core.fixed_effects.graph import EffectGraph, level_totals
from betahat.core.fixed_effects.hat import Dummies, Hat
from betahat.core.fixed_effects.leverage import MOST_LEVELS, Leverage, Links
from betahat.core.fixed_effects.slopes import Slopes
from betahat.errors import LimitError
from betahat.formula.tree import Column, Expression
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Demeaning, Grouping
from betahat.frame.held_groups import distinct_rows, groups_of_all
from betahat.frame.linear_forms import LinearForms
from betahat.frame.model_frame import ModelFrame
from betahat.frame.stand_ins import slope_columns, stand_ins

# For so few levels, CR2 and CR3 are quicker with a column for each. Where there is no hat, more may have one.
_FEW_LEVELS, _HELD_VALUES, _MOST_WORK = 24, 2**27, 2e11


class NewLevels(NamedTuple):
    """Of new rows, in one effect."""

    codes: Codes  # -1 where the row is incomplete
    variables: Floats  # by slope and row


class Located(NamedTuple):
    """New rows, as the graph would have had them."""

    leverage: Leverage
    codes: list[Codes]
    slopes: list[Floats]
    block: Block  # demeaned

    def distance(self, q: LinearForms) -> Floats:
        """The classical standard error of their predictions, over sigma. `q` starts with a spare form."""
        own = self.block.value_and_squares(q.on(self.block))[1]
        return np.sqrt(own + self.leverage.links.at(self.codes, self.slopes))

    def dummies(self, rows: Indices, q: Floats) -> Dummies:
        codes, slopes = [own[rows] for own in self.codes], [own[:, rows] for own in self.slopes]
        return Dummies.of(self.leverage.graph, codes, slopes, q[:, rows], np.ones(len(rows)))


class WorkerLeverage(NamedTuple):
    """What the effects give a chunk's rows, were their weights one."""

    links: Links
    effects: Sequence[tuple[Grouping, Slopes]]
    less: float = 0.0

    def __call__(self, chunk: Chunk) -> Floats:
        codes = [np.where(chunk.keep, chunk.grouped(own).codes, np.int32(-1)) for own, _ in self.effects]
        return self.links.at(codes, [slope_columns(*own, chunk) for own in self.effects]) - self.less


class LinkedEffects:
    groupings: Sequence[Grouping]
    graph: EffectGraph | None

    def nested_in(self, cluster: str, frame: ModelFrame) -> set[int]:
        """The effects whose levels each lie within one cluster of this column."""
        assert self.graph is not None
        groupings, every = self.groupings, range(len(self.groupings))
        if (own := (Column(cluster),)) in groupings:
            return {e for e in every if self.graph.nested(e, groupings.index(own))}
        if frame.distributed:
            held, _ = distinct_rows(frame.unchecked().watching([cluster], ()), [*groupings, own])
            *effects, clusters = held.groups
            return {e for e in every if lies_within(effects[e].codes, effects[e].size, clusters.codes)}
        codes = groups_of_all(frame, cluster).codes
        return {e for e in every if lies_within(self.graph.codes[e], len(self.graph.totals[e]), codes)}

    def rank_outside(self, clusters: Sequence[str], frame: ModelFrame | str) -> int:
        """As in fixest, an effect that is nested in a cluster does not count.

        Its slopes and the constant do.
        """
        if not self.groupings:
            return 0
        assert self.graph is not None
        assert isinstance(frame, ModelFrame)
        every = range(len(self.groupings))
        outside = {e for e in every if not any(Column(name) in self.groupings[e] for name in clusters)}
        for cluster in clusters:
            outside -= self.nested_in(cluster, frame) if outside else set()
        if len(outside) == len(every):
            return self.graph.rank
        slopes = (
            self.graph.rank - self.graph.rank_of(every) if any(own.names for own in self.graph.slopes) else 0
        )
        return max(self.graph.rank_of(sorted(outside)), 1) + slopes

    @cached_property
    def _leverage(self) -> Leverage:
        assert self.graph is not None
        return Leverage(self.graph)

    @property
    def other_levels(self) -> int:
        """Of all but the largest, as far as they add to it."""
        return 0 if self.graph is None else self._leverage.levels

    def leverage(self, what: str, remedy: str) -> Leverage:
        if (levels := self.other_levels) > MOST_LEVELS:
            raise LimitError(
                f"{what} needs each row's leverage. With fixed effects, those other than the largest may "
                f"have {MOST_LEVELS:,} levels in all for that, and these have {levels:,}. {remedy}".rstrip()
            )
        return self._leverage

    def leverage_of_rows(self, what: str = "This", remedy: str = "") -> Floats:
        return self.leverage(what, remedy).rows

    def leverage_on_workers(self, what: str, remedy: str) -> WorkerLeverage | None:
        if self.graph is None:
            return None
        leverage = self.leverage(what, remedy)
        slopes = (own.without_rows() for own in leverage.graph.slopes)
        return WorkerLeverage(leverage.links, list(zip(self.groupings, slopes, strict=True)))

    def located(self, chunk: Chunk, found: Sequence[NewLevels], demeaning: Demeaning) -> Located:
        graph = self._leverage.graph
        codes = [
            np.where(own < len(total), own, -1) for (own, _), total in zip(found, graph.totals, strict=True)
        ]
        slopes = [
            own.at(levels, new.variables) for own, levels, new in zip(graph.slopes, codes, found, strict=True)
        ]
        layers = [
            (codes[e], layer.table, slopes[e][j - 1] if j else None)
            for (e, j), layer in zip(cycle(graph.parts), demeaning.layers, strict=False)
        ]
        block = chunk.raw.spread_out(demeaning.design.coding(chunk.raw.keys)).demeaned(layers)
        return Located(self._leverage, codes, slopes, block)

    def hat(self, rows: Indices, q: Floats, root_weights: Floats) -> Hat:
        """Of the fit, whose observations are these rows of the data, with these columns of Q."""
        graph = self._leverage.graph
        codes, slopes = [own[rows] for own in graph.codes], [own.columns[:, rows] for own in graph.slopes]
        return Hat.of(Dummies.of(graph, codes, slopes, q, root_weights), self._leverage.inverse)

    def demeaner(self, rows: Indices, root_weights: Floats) -> Demeaner | None:
        """For further columns of these rows of the data."""
        return None if self.graph is None else Demeaner.of(self.graph, rows, root_weights)

    def gram_within(self, frame: ModelFrame, chosen: Callable[[Chunk], Flags]) -> Floats:
        """Q'WQ in some rows, with the effects taken out of them anew. Only stand-ins for the rows travel.

        What those leave of Q stays, and the effects are fitted to the rest.
        """
        assert self.graph is not None
        names = [own.names for own in self.graph.slopes]
        variables = cast("list[Expression]", [*dict.fromkeys(chain(*names))])
        rows, gram = stand_ins(frame, self.groupings, variables, chosen)
        codes, weights, root = list(np.ascontiguousarray(rows.codes)), rows.weights, np.sqrt(rows.weights)
        totals = level_totals(codes, list(map(len, self.graph.totals)), weights)
        values: dict[Hashable, Floats] = dict(zip(variables, rows.variables.swapaxes(0, 1), strict=True))
        slopes = [
            Slopes.of(own, total, weights, {name: values[name] for name in used})
            for own, total, used in zip(codes, totals, names, strict=True)
        ]
        fitted = rows.carried * root
        left = Demeaner(EffectGraph(codes, totals, weights, slopes), root)(fitted)
        return np.asarray(gram - fitted @ fitted.T + left @ left.T)

    def _spanning(self, cluster: str | None, frame: ModelFrame | str) -> tuple[set[int], int]:
        """The effects that are nested in the cluster, and how many columns the others have."""
        if self.graph is None:
            return set(), 0
        assert isinstance(frame, ModelFrame)
        nested = set() if cluster is None else self.nested_in(cluster, frame)
        return nested, sum(self.graph.widths[e] for e in self.graph.active if e not in nested)

    def few_across(self, cluster: str | None, frame: ModelFrame | str, what: str) -> bool:
        """Whether `across` is narrow. If not, the `hat` is needed, and refused if it is out of reach."""
        width = self._spanning(cluster, frame)[1]
        if self.graph is None or not width:
            return True
        assert isinstance(frame, ModelFrame)
        which = (
            "weights and fixed effects"
            if cluster is None
            else f"fixed effects that span the clusters of {cluster}"
        )
        frame.local(f"{what} with {which}")
        rows, only_way = len(self.graph.codes[0]), self.other_levels > MOST_LEVELS
        if width * rows <= _HELD_VALUES and (
            width**2 * rows <= _MOST_WORK if only_way else width <= _FEW_LEVELS
        ):
            return True
        self.leverage(what, "Use CR1, or the fit's bootstrap.")
        return False

    def across(self, cluster: str | None, frame: ModelFrame | str, what: str) -> Floats | None:
        """Columns like Q's for the effects that are not nested in the cluster, if there are any.

        A nested one leaves with its cluster, and changes nothing for the others.
        """
        nested, width = self._spanning(cluster, frame)
        if self.graph is None or not width:
            return None
        assert isinstance(frame, ModelFrame)
        frame.local(f"{what} with fixed effects")
        return basis_beyond(self.graph, nested)
