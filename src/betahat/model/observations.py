"""A model's observations, held in memory for work that returns to them many times."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from betahat.columns.groups import Keys, in_use, joined_codes, spelled
from betahat.core.arrays import Codes, Floats, Indices
from betahat.core.fixed_effects.demeaner import Demeaner
from betahat.errors import LimitError
from betahat.frame.chunk import Chunk
from betahat.frame.derived import Groups
from betahat.frame.model_frame import ModelFrame
from betahat.model.model import Model

MOST_VALUES = 2**28  # 2 GB


def ranks(keys: Keys) -> Codes:
    """Each group's place by name, which does not depend on where the rows came from."""
    names = spelled(keys)
    return np.argsort(sorted(range(len(names)), key=names.__getitem__)).astype(np.int32)


@dataclass(frozen=True)
class Observations:
    """The rows of the fit, each as often as its count. Their values are times the root of their weight."""

    chunks: list[Chunk]
    places: Indices  # among all the rows of the data
    root: Floats
    residuals: Floats  # over sigma
    q: Floats  # a column of Q in each row
    demean: Demeaner | None

    @classmethod
    def of(cls, model: Model, frame: ModelFrame, what: str, *, repeated: bool = True) -> Observations:
        """Unless they are `repeated`, rows come once, and their counts are part of their weights."""
        if repeated and model.nobs * (model.solution.rank + 3) > MOST_VALUES:
            raise LimitError(
                f"{what} holds {model.solution.rank + 3:,} numbers for each of the {model.nobs:,} "
                f"observations, and the limit is {MOST_VALUES:,} in all. Use fewer rows."
            )
        found = frame.local(what).collect(lambda own: (own, own.evaluate(own.projection.residual_and_q)))
        chunks = [chunk for chunk, _ in found]
        counts = [
            np.where(own.keep, own.counts if repeated and own.counts is not None else 1, 0) for own in chunks
        ]
        places = np.repeat(np.arange(sum(map(len, counts))), np.concatenate(counts).astype(np.int64))
        weights = [own.precision if repeated else own.weights for own in chunks]
        given = [own for own in weights if own is not None]
        root = np.sqrt(np.concatenate(given)[places]) if given else np.ones(len(places))
        values = np.hstack([own for _, own in found])
        if not all((own == 1).all() for own in counts):
            values = values.take(places, axis=1)
        if given:
            values *= root
        demean = model.effects.demeaner(places, root)
        return cls(chunks, places, root, values[0] / (model.sigma or 1.0), values[1:], demean)

    def less_effects(self, columns: Floats) -> Floats:
        return columns if self.demean is None else self.demean(columns)

    def groups(self, names: Sequence[str], orders: Sequence[str] = ()) -> Groups:
        """Numbered by name."""
        codes, keys = joined_codes([chunk.groups(names, orders) for chunk in self.chunks])
        codes, keys = in_use(codes[self.places], keys)
        place = ranks(keys)
        return Groups(place[codes], tuple(own[place.argsort()] for own in keys))
