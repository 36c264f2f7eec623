"""Linear forms in the model's columns, evaluated row by row in later passes."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from betahat.columns.design import Design
from betahat.core.arrays import Doubled, Floats
from betahat.core.block import Block, Combinations
from betahat.core.doubled import Sparse, transposed
from betahat.core.gram import Gram
from betahat.core.solve import about_origins


@dataclass(frozen=True)
class LinearForms:
    """Combinations of the columns and the response. They hold no rows, so they can travel to a worker."""

    design: Design
    matrix: Doubled  # one column per form; one row per model column, then the response's
    origins: Mapping[Hashable, float]
    exact: bool

    def on(self, block: Block) -> Combinations:
        origin = np.zeros(len(block.keys))
        origin[: block.dense] = [self.origins.get(key, 0.0) for key in block.keys[: block.dense]]
        return Combinations(self._on_raw(block.keys, origin), origin[: block.dense], self.exact)

    def values(self, block: Block) -> Floats:
        """One row per form, with NaN for dropped rows of the block."""
        return block.values(self.on(block))

    def within(self, gram: Gram) -> Sparse:
        """The forms in terms of the columns that a `Gram` holds."""
        raw = Sparse.of(self._on_raw(gram.keys, gram.origin))
        return raw.rescaled(np.zeros(raw.height, np.int64), gram.exponent)

    def totals(self, gram: Gram) -> Floats:
        """The weighted sum of each form over the rows."""
        return np.asarray(np.ldexp(self.within(gram).times(gram.matrix[:, :, :1])[0, :, 0], gram.exponent[0]))

    def _on_raw(self, keys: Sequence[Hashable], origin: Floats) -> Doubled:
        coding = about_origins(self.design.coding(keys), origin)
        return transposed(coding.transposed(len(keys)).times(self.matrix))


def origins_of(gram: Gram) -> dict[Hashable, float]:
    return {key: origin for key, origin in zip(gram.keys, gram.origin.tolist(), strict=True) if origin}
