"""Standard errors of predictions that include absorbed effects, whose covariance is never formed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from betahat.caching import cached_property
from betahat.core.arrays import Flags, Floats
from betahat.covariance.covariance import VANISHED, Covariance
from betahat.covariance.pull_scores import PullScores
from betahat.covariance.with_constant import nested_effect
from betahat.errors import LimitError, counted
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms
from betahat.model.linked_effects import Located, NewLevels
from betahat.model.model import Model

_WHAT = "An interval with fixed effects"
_MOST_PAIRS = 10**10  # of a new row and a row of the fit
_MOST_LEFT_OUT = 2 * 10**8  # the same under CR2 and CR3, which adjust each prediction's pulls
_HELD_PULLS, _MOST_AT_ONCE = 2**21, 64


@dataclass(frozen=True)
class EffectErrors:
    """Under a robust covariance, a prediction's variance is the meat of its own pulls on the fit's rows."""

    model: Model
    covariance: Covariance
    q: LinearForms  # which starts with a spare form
    reasons: set[str] = field(default_factory=set)  # why some so far do not exist

    def check(self, new: int = 0) -> None:
        """Refuses what is out of reach, for so many new rows."""
        frame, kind, rows = self.model.need_rows(_WHAT), self.covariance.kind, self.model.row_counts.rows
        self.model.effects.leverage("An interval", "Leave out interval=.")
        if self.covariance.meat is None:
            return
        frame.local(f"{_WHAT} and {kind.name} errors")
        most = (_MOST_LEFT_OUT if kind.name in ("CR2", "CR3") else _MOST_PAIRS) // rows
        if new > most and not self._nested:
            raise LimitError(
                f"With fixed effects, each {kind.name} interval takes a pass over the fit's {rows:,} rows, "
                f"so there may be {counted(most, 'new row')} at a time. Predict fewer, leave out interval=, "
                'or use with_vcov("classical").'
            )

    def spread(
        self, chunk: Chunk, found: Sequence[NewLevels], wanted: Flags
    ) -> tuple[Floats, Floats | float]:
        """Each row's standard error, or NaN if it is not wanted; and the degrees of freedom."""
        if wanted.any() and self._nested:
            self.reasons.add(f"the evidence rests on one cluster: {self._nested}")
        if not wanted.any() or self._nested:
            return np.full(chunk.size, np.nan), self.covariance.df
        self.check(chunk.start + chunk.size)
        demeaning = self.model.need_rows(_WHAT).derived.demeaning
        assert demeaning is not None
        located = self.model.effects.located(chunk, found, demeaning)
        if self.covariance.meat is None:
            return self.covariance.scale * located.distance(self.q), self.covariance.df
        return self._robust(located, wanted)

    @cached_property
    def _nested(self) -> str:
        return "" if self.model.exact else nested_effect(self.model, self.covariance.kind)

    @cached_property
    def _scores(self) -> PullScores:
        kind = self.covariance.kind
        return PullScores.of(self.model, self.model.scores(_WHAT, kind.groups, kind.orders).frame, _WHAT)

    def _robust(self, located: Located, wanted: Flags) -> tuple[Floats, Floats]:
        kind, rows, q = self.covariance.kind, np.flatnonzero(wanted), self.q.values(located.block)[1:]
        step = min(max(_HELD_PULLS // self.model.row_counts.rows, 1), _MOST_AT_ONCE)
        se, df = np.full((2, len(wanted)), np.nan)
        for some in np.split(rows, range(step, len(rows), step)):
            pulls = self._scores.hat().towards(located.dummies(some, q))
            pulls /= (distance := np.sqrt(np.einsum("ij,ij->j", pulls, pulls)))
            sandwich = kind.sandwich(self.model, replace(self._scores, pulls=pulls))
            own, each = Covariance.of(kind, self.covariance.scale, sandwich), np.eye(len(some))
            assert own.meat is not None
            blind, flat = own.unseen(each), ~(own.meat > VANISHED)
            self.reasons.update(own.blind_reason if j else own.flat_reason for j in set(blind[blind | flat]))
            se[some] = own.scale * distance * np.sqrt(np.where(blind | flat, np.nan, own.meat))
            df[some] = own.dfs(each, se[some])
        return se, df
