"""How many clusters, or periods, a coefficient rests on.

A sandwich learns an estimate's variance from the clusters that inform it. Where that is one cluster, the fit
has absorbed that cluster's error, and what is left says nothing. Each check here costs a pass, so the scores
are asked first whether it could find anything.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property, once
from betahat.columns.design import INTERCEPT
from betahat.columns.groups import Keys
from betahat.core.arrays import Flags, Floats, Indices
from betahat.core.doubled import doubled, lengths
from betahat.core.fixed_effects.solver import NotConvergedError
from betahat.core.products import tall_product
from betahat.covariance.leave_out import LeaveOut
from betahat.covariance.pull_scores import PullScores
from betahat.covariance.sandwich import ORTHOGONAL, exceeds
from betahat.errors import BetahatError, listing
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms
from betahat.frame.scores import Keyed, Scores, Way
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.model import Model
from betahat.model.observations import Observations

FEW = 20
RESTS_ON = "rests in effect on"  # marks the remark that there are fewer
_FLAT = 1e-7  # beside the size of the meat
_ALIKE = 1e-8  # eigenvalues near one
_SINGULAR = 1e-10
_MOST_REFITS = 8
_HELD_VALUES = 2**22  # of the groups' scores, which wait for the notes to be read


class Effective(NamedTuple):
    name: str
    number: float


@dataclass(frozen=True)
class Reliance:
    """Of a fit on the groups of one column."""

    model: Model
    scores: Scores
    way: Way
    keys: Keys
    meat: Floats  # of this column alone
    suspects: Callable[[], Indices]  # the coefficients whose variance comes from few groups' scores
    _numbers: dict[int, float] = field(default_factory=dict)  # the effective ones that are known

    @classmethod
    def of(cls, model: Model, scores: Scores, way: Way, sums: Keyed, meat: Floats) -> Reliance:
        if not isinstance(scores, StreamedScores):
            return cls(model, scores, way, sums.keys, meat, lambda: np.arange(0))
        suspects = once(partial(_suspects, model, sums.values, meat))
        if sums.values.size > _HELD_VALUES:
            suspects()  # now, so that the scores need not be held
        found = cls(model, scores, way, sums.keys, meat, suspects)
        if scores.frame.distributed:
            found.effective(guarded=False)  # now, while the workers are there
        return found

    @property
    def count(self) -> int:
        return len(self.keys[0])

    # One group

    @cached_property
    def blind(self) -> Floats:
        """Rows: the directions that cannot be estimated without some one group."""
        if isinstance(self.scores, PullScores):
            return self.scores.blind(self.way)
        if not isinstance(self.scores, StreamedScores):
            return self.scores.once((Reliance, self.way), self._from_rows)
        if self.model.effects:
            # What the effects spread over the other groups is about 1 / count of such a direction, and at
            # worst it is perfectly correlated within them.
            floor = max(4 * self.model.nobs / self.count**2, 1 / 4)
            return self.meat[:0] if exceeds(self.meat, floor) else self._under_effects(self.scores)
        # Such a direction has no score in any group.
        if exceeds(self.meat, floor := _FLAT * max(float(np.linalg.norm(self.meat)), 1)):
            return self.meat[:0]
        values, vectors = np.linalg.eigh(self.meat)
        return self._among(self.scores, vectors.T[values < floor])

    def _among(self, scores: StreamedScores, directions: Floats) -> Floats:
        """With H_g = Q_g'Q_g, group g alone determines d where H_g d = d, and then every other H d is zero.

        So the squares of the H's sum to one there. And for any numbers t, the sum of t_g H_g has the
        eigenvalue t_g there, which it has elsewhere only by chance.
        """
        random = np.random.default_rng(0)
        while len(directions):
            mixture = random.uniform(1, 2, len(directions)) @ directions
            found = scores.hat_times(mixture / np.linalg.norm(mixture), self.way).values
            if abs((found**2).sum() - 1) < _SINGULAR:
                break
            t = random.uniform(1, 2, self.count)
            mixed = scores.hat_sum(self.way, Keyed(self.keys, t))
            values, vectors = np.linalg.eigh(directions @ mixed @ directions.T)
            below, above = np.sort(t).searchsorted([values - _ALIKE, values + _ALIKE])
            if (above > below).all():  # some are within a hair of it
                return self._from_rows()
            directions = vectors.T[above > below] @ directions
        return directions

    def _from_rows(self) -> Floats:
        return LeaveOut(self.scores.clusters(self.way, two_sided=False), 1).blind

    def _under_effects(self, scores: StreamedScores) -> Floats:
        """Only a group with much of a coefficient's leverage can be the one."""
        model, kept = self.model, np.flatnonzero(self.model.solution.kept)
        keys, weight, shares = self._leverage(scores, kept)
        excess = shares / np.maximum(1 - weight / weight.sum(), _SINGULAR)[:, None]
        if not len(columns := kept[(excess > 0.4).any(axis=0)]):
            return np.empty((0, len(kept)))
        # Most often a column is zero in all other groups, and that takes no refit to see.
        units = np.eye(model.design.width + 1)[:, columns] / model.solution.norms[columns]
        picked = LinearForms(model.design, doubled(units), {}, False)
        filled = scores.squares_by(self.way, picked, raw=True).values[:, 1:]
        confined = np.isin(kept, columns[np.count_nonzero(filled, axis=0) == 1])
        loadings = _unit_loadings(model, kept)
        blind = [np.linalg.inv(loadings)[confined]]
        highest = excess[:, ~confined].max(axis=1, initial=0)
        groups = [g for g in np.argsort(-highest)[:_MOST_REFITS] if highest[g] > 0.4]
        if scores.frame.distributed:
            for g in groups:
                kept_rows = partial(_outside, self.way, [levels[g] for levels in keys])
                blind.append(_flat(model.effects.gram_within(scores.frame, kept_rows)))
        elif groups:
            rows = Observations.of(model, scores.frame, "Clustering", repeated=False)
            codes, own = rows.groups(*self.way)
            for g in groups:
                same = [mine.astype(object) == levels[g] for mine, levels in zip(own, keys, strict=True)]
                try:
                    blind.append(_lost_without(rows, np.all(same, axis=0)[codes]))
                except NotConvergedError:  # the other groups barely link the effects
                    model.need_leverage("Finding what rests on one cluster", 'Name the kind "CR1".')
                    return PullScores(model, rows, rows.q.T).blind(self.way)
        directions = np.vstack(blind)
        return np.asarray(directions / lengths(directions.T)[:, None])

    def _leverage(self, scores: StreamedScores, columns: Indices) -> tuple[Keys, Floats, Floats]:
        """Each group's weight, and its share of the partial leverage of these coefficients."""
        forms = scores.pulls(_unit_loadings(self.model, columns))
        keys, sums = scores.squares_by(self.way, forms)
        shares = sums[:, 1:] / sums[:, 1:].sum(axis=0)
        self._numbers.update(zip(columns.tolist(), 1 / (shares**2).sum(axis=0), strict=True))
        return keys, sums[:, 0], shares

    # Few groups

    def effective(self, *, guarded: bool) -> list[Effective]:
        """The slopes that rest on few groups, from the fewest on (Carter, Schnepel and Steigerwald, 2017).

        The number is one over the sum of the groups' squared shares of the partial leverage. If `guarded`,
        those that rest on one are left out.
        """
        names, lone = self.model.names, leaning_on(self.model, self.blind) if guarded else np.empty(0)
        suspects = np.setdiff1d(self.suspects(), lone)
        slopes = [j for j in suspects if names[j] != INTERCEPT or len(names) == 1]
        if isinstance(self.scores, StreamedScores) and slopes and not self._numbers:
            self._leverage(self.scores, np.array(slopes))
        found = (Effective(names[j], self._numbers[j]) for j in slopes)
        return sorted((own for own in found if own.number < FEW), key=lambda own: own.number)


def _suspects(model: Model, sums: Floats, meat: Floats) -> Indices:
    kept = np.flatnonzero(model.solution.kept)
    if not sums.size or exceeds(meat, FEW * max(sums.max(), -sums.min()) ** 2 * sums.shape[1]):
        return kept[:0]
    squares = tall_product(sums, _unit_loadings(model, kept))
    squares *= squares
    return kept.compress(squares.sum(axis=0) ** 2 <= FEW * np.einsum("ij,ij->j", squares, squares))


def leaning_on(model: Model, blind: Floats) -> Indices:
    """The coefficients that have a part in these directions."""
    kept = np.flatnonzero(model.solution.kept)
    return kept.compress(np.abs(blind @ _unit_loadings(model, kept)).max(axis=0, initial=0) > ORTHOGONAL)


def in_words(few: list[Effective], groups: str) -> str:
    """
    >>> in_words([Effective("x", 2.14), Effective("z", 11.6)], "50 clusters of state")
    'Of the 50 clusters of state, x rests in effect on 2.1 and z on 12'
    """
    first, *others = ((name, f"{number:.1f}" if number < 9.95 else f"{number:.0f}") for name, number in few)
    parts = [
        f"{first[0]} {RESTS_ON} {first[1]}",
        *(f"{name} on {number}" for name, number in others[:2]),
    ]
    rest = [f"{len(few) - 3:,} more on fewer than {FEW}"] if len(few) > 3 else []
    return f"Of the {groups}, {listing(parts + rest)}"


class Remarks:
    """Worked out when first read. By then the data may be gone, and the fit still has to print."""

    def __init__(self, *parts: Callable[[], list[str]]) -> None:
        self._parts = parts

    @cached_property
    def _found(self) -> list[str]:
        found = []
        for part in self._parts:
            try:
                found += part()
            except BetahatError:
                continue
        return found

    def __call__(self) -> list[str]:
        return self._found


def _unit_loadings(model: Model, columns: Indices) -> Floats:
    loadings = model.solution.root[0][:, columns]
    return np.asarray(loadings / lengths(loadings))


def _lost_without(rows: Observations, gone: Flags) -> Floats:
    assert rows.demean is not None
    within = rows.demean.reweighted(np.where(gone, 0.0, 1.0))(rows.q * ~gone)
    return _flat(within @ within.T)


def _outside(way: Way, group: list[object], chunk: Chunk) -> Flags:
    codes, keys = chunk.groups(*way)
    same = np.all([own.astype(object) == level for own, level in zip(keys, group, strict=True)], axis=0)
    return np.asarray(chunk.keep & ~np.append(same, False)[codes])


def _flat(gram: Floats) -> Floats:
    values, vectors = np.linalg.eigh(gram)
    return np.asarray(vectors.T[values < _SINGULAR])
