"""What a solved model says of any row, as linear forms in its columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np

from betahat.caching import cached_property
from betahat.columns.design import Design
from betahat.core.arrays import Doubled
from betahat.core.doubled import transposed
from betahat.core.solve import PLAIN_CANCELLATION, Solution
from betahat.frame.linear_forms import LinearForms

_ONE = np.array([[1.0], [0.0]])


@dataclass(frozen=True)
class Projection:
    """It holds no rows, so it can travel to a worker."""

    design: Design
    solution: Solution
    origins: Mapping[Hashable, float]  # about which the raw columns cancel least
    exact: bool  # the residuals are zero, to rounding

    def forms(self, matrix: Doubled, *, exact: bool = True) -> LinearForms:
        """Combinations of the columns, and of the response where `matrix` has a row for it."""
        full = np.zeros((2, self.design.width + 1, matrix.shape[2]))
        full[:, : matrix.shape[1]] = matrix
        return LinearForms(self.design, full, self.origins, exact)

    @cached_property
    def fitted(self) -> LinearForms:
        return self.forms(self.solution.beta[:, :, None])

    @cached_property
    def residual(self) -> LinearForms:
        return self.forms(np.concatenate([-self.solution.beta, _ONE], axis=1)[:, :, None])

    @property
    def q_cancels(self) -> bool:
        return self.solution.most_amplified > PLAIN_CANCELLATION

    @property
    def q(self) -> LinearForms:
        """The columns of Q, before weighting."""
        return self.forms(transposed(self.solution.root), exact=self.q_cancels)

    @cached_property
    def residual_and_q(self) -> LinearForms:
        solution = self.solution
        cancels = self.q_cancels or solution.bulk > PLAIN_CANCELLATION * solution.residual_norm
        return self.forms(np.concatenate([self.residual.matrix, self.q.matrix], axis=2), exact=cancels)
