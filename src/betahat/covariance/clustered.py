"""Errors that may be correlated within clusters."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from betahat.arguments import unlisted
from betahat.core.arrays import Floats
from betahat.core.many import Figures, quadratic_forms
from betahat.covariance.few_clusters import Reliance, Remarks, in_words, leaning_on
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.leave_out import LeaveOut
from betahat.covariance.pull_scores import PullScores
from betahat.covariance.sandwich import Sandwich, Sandwiches
from betahat.covariance.sparse_leave_out import SparseLeaveOut
from betahat.covariance.treatments import advice
from betahat.errors import DataError, RequestError, listing
from betahat.frame.group_scores import GroupScores
from betahat.frame.scores import ClusterRows, Scores, Way
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.model import Model
from betahat.sources.spelling import typed_alike

_MOST_WAYS = 6  # each combination of the columns is summed on its own


@dataclass(frozen=True, init=False)
class Cluster(CovarianceKind):
    """Standard errors that allow any correlation within the groups of these columns.

    "CR1" is the usual sandwich, one-way or multi-way. "CR2" is Bell and McCaffrey's, with Satterthwaite
    degrees of freedom, and "CR3" leaves out one cluster at a time; both are safer with few clusters.

    The default is CR1, except that a coefficient which rests on one cluster has no standard error. Naming
    "CR1" gives the conventional figure there too, which is far too small.

    >>> Cluster("firm", "year"), Cluster("firm", kind="CR2")
    (Cluster('firm', 'year'), Cluster('firm', kind='CR2'))
    """

    names, units = ("CR1", "CR2", "CR3"), "clusters"
    columns: tuple[str, ...]
    kind: Literal["CR1", "CR2", "CR3"]
    conventional: bool  # CR1 was named

    def __init__(
        self, *columns: str | Sequence[str], kind: Literal["CR1", "CR2", "CR3"] | None = None
    ) -> None:
        object.__setattr__(self, "conventional", kind == "CR1")
        kind = "CR1" if kind is None else kind
        columns = unlisted(columns)
        if not columns or not all(isinstance(name, str) for name in columns):
            raise RequestError(
                'Cluster takes the names of one or more columns, as in Cluster("firm", "year").'
            )
        if len(set(columns)) < len(columns) or len(columns) > _MOST_WAYS:
            raise RequestError(f"Cluster takes at most {_MOST_WAYS} columns, each of them once.")
        if kind not in self.names:
            raise RequestError(f'The kind of a Cluster is "CR1", "CR2" or "CR3", not {kind!r}.')
        if kind != "CR1" and len(columns) > 1:
            raise RequestError(f"{kind} is defined for one cluster column. Choose one, or leave out kind.")
        object.__setattr__(self, "columns", columns)
        object.__setattr__(self, "kind", kind)

    def __repr__(self) -> str:
        kind = f", kind={self.kind!r}" if self.conventional or self.kind != "CR1" else ""
        return f"Cluster({', '.join(map(repr, self.columns))}{kind})"

    @property
    def name(self) -> str:
        return self.kind

    @property
    def groups(self) -> tuple[str, ...]:
        return self.columns

    def brief(self, description: str, label: Callable[[str], str]) -> str:
        return f"{self.kind} by {', '.join(map(label, self.columns))}"

    def saved(self) -> dict[str, Any]:
        return {"kind": self.kind, "clusters": list(self.columns), "conventional": self.conventional}

    @classmethod
    def loaded(cls, record: Mapping[str, Any]) -> Self:
        named = record["kind"] != "CR1" or record.get("conventional", True)
        return cls(*record["clusters"], kind=record["kind"] if named else None)

    def sandwich(self, model: Model, scores: Scores) -> Sandwich:
        return self._summed(model, scores) if self.kind == "CR1" else self._left_out(model, scores)

    def _summed(self, model: Model, scores: Scores) -> Sandwich:
        sums, crossings = scores.crossed(self.columns)
        levels, meats = [keys[0] for keys, _ in sums], [scores.crossprod(s) for _, s in sums]
        counts = [_enough(column, len(own)) for column, own in zip(self.columns, levels, strict=True)]
        sizes, parts = zip(*zip(counts, meats, strict=True), *crossings, strict=True)
        outside = scores.once("rank", lambda: model.effects.rank_outside(self.columns, model.frame))
        n, k = model.nobs, model.solution.rank + outside
        each = [
            Reliance.of(model, scores, Way((column,)), own, meat)
            for column, own, meat in zip(self.columns, sums, meats, strict=True)
        ]
        lone = [] if self.conventional else [own for own in each if len(own.blind)]
        return self._described(
            levels,
            counts,
            [partial(self._few, own) for own in each],
            meat=_cr1(self._ways, sizes, parts, n, k),
            blind=np.vstack([own.blind for own in lone]) if lone else None,
            blind_reason=self._lone(model, lone) if lone else "",
        )

    def _lone(self, model: Model, lone: Sequence[Reliance]) -> str:
        column = lone[0].way.groups[0]
        return (
            f"the evidence rests on one cluster of {' or of '.join(own.way.groups[0] for own in lone)}, "
            "whose error the fit cannot tell from an "
            f"effect{self._remedy(model, lone[0].scores, column, lone[0].blind)}"
        )

    def _remedy(self, model: Model, scores: Scores, cluster: str, blind: Floats) -> str:
        if not (isinstance(scores, StreamedScores) and len(blind)):
            return ""  # it is for the coefficients of real data
        return advice(model, leaning_on(model, blind), cluster, self._one_way(cluster))

    def _one_way(self, column: str) -> str:
        return "fit" if len(self.columns) == 1 else f'fit.with_vcov(bh.Cluster("{column}"))'

    def _few(self, reliance: Reliance) -> list[str]:
        if not (few := reliance.effective(guarded=not self.conventional)):
            return []
        column = reliance.way.groups[0]
        return [
            f"{in_words(few, f'{reliance.count:,} clusters of {column}')}. With so few, CR1 tends to give "
            f'p-values that are too small; {self._one_way(column)}.bootstrap("{few[0].name}") is safer.'
        ]

    @property
    def batched(self) -> bool:
        return self.kind == "CR1"

    def sandwiches(self, fits: Figures, scores: Callable[[], GroupScores]) -> Sandwiches:
        # A fit whose clusters leave some direction without a score is made on its own, to say why.
        ways, own = self._ways, slice(len(self.columns))
        counts, meats = (np.array(part) for part in zip(*scores().by(*ways), strict=True))
        meat = _cr1(ways, counts, meats.transpose(0, 2, 3, 1), fits.nobs, fits.rank).transpose(2, 0, 1)
        unused = np.eye(meat.shape[1]) * (np.arange(meat.shape[1]) >= fits.rank[:, None, None])
        for each in meats[own]:
            meat[np.isnan(quadratic_forms(each + unused, each[:, 0]))] = np.nan
        distinct, places = np.unique(counts[own].T.astype(np.int64), axis=0, return_inverse=True)
        words = np.array(list(map(self._in_words, distinct.tolist())), object)
        return Sandwiches(words[places.ravel()], counts[own].min(axis=0) - 1, meat)

    @property
    def _ways(self) -> list[tuple[str, ...]]:
        return [way for size in range(len(self.columns)) for way in combinations(self.columns, size + 1)]

    def _in_words(self, counts: Sequence[int]) -> str:
        ways = listing(f"{name} ({G:,} clusters)" for name, G in zip(self.columns, counts, strict=True))
        return f"{self.kind}, clustered by {ways}"

    def _left_out(self, model: Model, scores: Scores) -> Sandwich:
        """CR2 and CR3 undo the pull that each cluster has on its own residuals."""
        column, bell = self.columns[0], self.kind == "CR2"
        rows, leave_out = self._leave_out(model, scores, bell and model.design.bound.weights is not None)
        G = len(rows.keys[0])
        s = leave_out.scores(rows)
        return self._described(
            rows.keys,
            [G],
            [],
            meat=scores.crossprod(s, s) * (1 if bell else (G - 1) / G),
            blind=leave_out.blind,
            blind_reason=f"there is no estimate without one cluster of {column}, which has leverage one "
            "there" + self._remedy(model, scores, column, leave_out.blind),
            small_sample=leave_out.satterthwaite() if bell else None,
        )

    def _leave_out(
        self, model: Model, scores: Scores, two_sided: bool
    ) -> tuple[ClusterRows, LeaveOut | SparseLeaveOut]:
        column, power = self.columns[0], 1 / 2 if self.kind == "CR2" else 1

        def clusters(of: Scores, beside: Floats | None = None) -> ClusterRows:
            rows = of.clusters(Way((column,)), beside, two_sided=two_sided)
            _enough(column, len(rows.keys[0]))
            return rows

        def sparse(rows: ClusterRows, held: PullScores) -> SparseLeaveOut:
            return SparseLeaveOut(rows, held.hat(two_sided=two_sided), power)

        if isinstance(scores, PullScores):
            return (rows := clusters(scores)), sparse(rows, scores)
        asked = None if two_sided else column, model.frame, self.kind
        if scores.once("few", lambda: model.effects.few_across(*asked)):
            rows = clusters(scores, scores.once("effects", lambda: model.effects.across(*asked)))
            return rows, scores.once(self, lambda: LeaveOut(rows, power))
        if isinstance(scores, StreamedScores):
            return self._leave_out(model, PullScores.of(model, scores.frame, self.kind), two_sided)
        rows = clusters(scores)  # of simulated samples, which have a row for each observation
        observed = partial(PullScores.of, model, model.need_rows(self.kind), self.kind, repeated=True)
        return rows, scores.once(self, lambda: sparse(rows, observed()))

    def _described(
        self,
        levels: Sequence[NDArray[Any]],
        counts: Sequence[int],
        few: Sequence[Callable[[], list[str]]],
        **parts: Any,
    ) -> Sandwich:
        reason = (
            f"the {counts[0]:,} clusters of {self.columns[0]} carry too little information: they leave the "
            f"covariance a rank of at most {counts[0] - 1:,}, and none where residuals cancel within "
            "clusters or vanish beside the others"
        )
        if len(self.columns) > 1:
            reason = (
                f"the covariance clustered by {listing(self.columns)} is not positive definite: it subtracts "
                "their intersection, which can outweigh the rest when clusters are few. Cluster by one of "
                "them"
            )
        remarks = Remarks(partial(_typed_alike, dict(zip(self.columns, levels, strict=True))), *few)
        words = self._in_words(counts)
        return Sandwich(words, min(counts) - 1, flat_reason=reason, remarks=remarks, **parts)


def _cr1(ways: Sequence[Sequence[str]], counts: Any, meats: Any, n: Any, k: Any) -> Any:
    """Each column's meat is added, each pair's subtracted, and so on (Cameron, Gelbach and Miller, 2011)."""
    each = zip(ways, counts, meats, strict=True)
    return sum((-1) ** (len(way) + 1) * G / (G - 1) * meat for way, G, meat in each) * ((n - 1) / (n - k))


def _enough(column: str, count: int) -> int:
    if count < 2:
        raise DataError(
            f"Column {column!r} has one value in the rows used, and clustering needs two or more."
        )
    return count


def _typed_alike(clusters: Mapping[str, NDArray[Any]]) -> list[str]:
    texts = {name: set(map(str, levels)) for name, levels in clusters.items() if levels.dtype == object}
    return [note for name, levels in texts.items() for note in typed_alike(name, sorted(levels))]
