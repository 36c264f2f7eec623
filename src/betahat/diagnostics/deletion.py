"""What dropping some of the extreme rows would do to the fit, without fitting it again."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats, Indices
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.remedies import largest_slope
from betahat.diagnostics.residual_scan import sigma_hat


class Deletion(NamedTuple):
    """Of some of the extreme rows, with all their copies."""

    explained: float  # the fall in the RSS, over sigma^2
    shifts: Floats  # of the coefficients, in standard errors

    @classmethod
    def of(cls, evidence: Evidence, rows: Indices) -> Deletion | None:
        """None where the other rows leave a coefficient open."""
        extremes, solution = evidence.scan.extremes, evidence.model.solution
        root = np.sqrt(extremes.rows.counts[rows] if len(rows) > 1 else np.ones(1))
        q, e = extremes.q[:, rows] * root, extremes.rows.e[rows] * root
        rest = np.eye(len(rows)) - q.T @ q
        np.fill_diagonal(rest, 1 - extremes.rows.leverage[rows] * root**2)
        if np.linalg.eigvalsh(rest)[0] < 1e-9:
            return None
        predicted = np.linalg.solve(rest, e)
        shifts = -(q @ predicted) @ solution.root[0] / np.where(solution.kept, solution.unit_se, np.inf)
        return cls(float(e @ predicted), shifts)

    def words(self, evidence: Evidence) -> str:
        model = evidence.model
        if not model.solution.rank:
            return "moves no coefficient"
        j = largest_slope(model, np.abs(self.shifts))
        after = model.coef[j] + self.shifts[j] * model.solution.unit_se[j] * sigma_hat(model)
        which = "" if evidence.covariance.meat is None else "classical "
        return (
            f"moves {model.names[j]} from {model.coef[j]:.4g} to {after:.4g}, or "
            f"{abs(self.shifts[j]):.{1 if abs(self.shifts[j]) >= 1 else 2}f} {which}standard errors"
        )
