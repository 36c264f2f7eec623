"""One pass for several jobs that would each begin with a pass of their own over the same rows.

Each job is run twice: up to its first fold, to learn what that asks for; and then with the answer ready.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.columns.raw_columns import RawColumns
from betahat.core.block import Block, Combinations
from betahat.core.doubled import doubled
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Derived
from betahat.frame.model_frame import ModelFrame, Result


class SharedJob(NamedTuple):
    run: Callable[[ModelFrame], Any]
    frame: ModelFrame
    columns: Sequence[int] | None  # with fixed effects, which of the wide frame's demeaned columns it has


class _Fold(NamedTuple):
    raw_columns: RawColumns
    derived: Derived
    work: Callable[[Chunk], Any]
    merge: Callable[[Any, Any], Any]


class _Asked(Exception):
    """Its argument is the fold."""


@dataclass(frozen=True)
class _Rehearsal(ModelFrame):
    def fold(self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]) -> Result:
        raise _Asked(_Fold(self.raw_columns, self.derived, work, merge))


@dataclass(frozen=True)
class _Answered(ModelFrame):
    answers: list[Any] = field(default_factory=list)

    def fold(self, work: Callable[[Chunk], Result], merge: Callable[[Result, Result], Result]) -> Result:
        answer: Result = self.answers.pop() if self.answers else super().fold(work, merge)
        return answer


def sharing_a_pass(wide: ModelFrame, jobs: Sequence[SharedJob]) -> list[ModelFrame]:
    """For each job, the frame to run it on. `wide` reads all the columns that they do."""
    asked: dict[int, _Fold] = {}
    for place, job in enumerate(jobs):
        try:
            job.run(_Rehearsal(**_parts(job.frame)))
        except _Asked as stop:
            asked[place] = stop.args[0]
    folds, columns = list(asked.values()), [jobs[place].columns for place in asked]
    found = wide.fold(partial(_work, folds, columns), partial(_merge, folds)) if asked else []
    answers = dict(zip(asked, found, strict=True))
    return [
        _Answered(**_parts(job.frame), answers=[answers[place]]) if place in answers else job.frame
        for place, job in enumerate(jobs)
    ]


def _parts(frame: ModelFrame) -> dict[str, Any]:
    return {own.name: getattr(frame, own.name) for own in fields(ModelFrame)}


def _work(folds: Sequence[_Fold], columns: Sequence[Sequence[int] | None], wide: Chunk) -> list[Any]:
    demeaned, results = None, []
    for fold, own in zip(folds, columns, strict=True):
        chunk = wide.reading(fold.raw_columns, fold.derived)
        if own is not None:
            if demeaned is None:
                width = wide.block.dense
                demeaned = wide.block.values(
                    Combinations(doubled(np.eye(width)[1:]), np.zeros(width), exact=False)
                )
            chunk.block, chunk.mask = Block.of([demeaned[j] for j in own], wide.weights), wide.mask
        results.append(fold.work(chunk))
    return results


def _merge(folds: Sequence[_Fold], first: list[Any], second: list[Any]) -> list[Any]:
    return [fold.merge(a, b) for fold, a, b in zip(folds, first, second, strict=True)]
