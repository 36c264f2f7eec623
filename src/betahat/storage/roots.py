"""The root of a large solution, which is dense even where the Gram matrix is nearly all zeros."""

from __future__ import annotations

import numpy as np

from betahat.columns.design import Design
from betahat.core.arrays import Doubled, Flags
from betahat.core.doubled import Sparse
from betahat.core.gram import Gram
from betahat.core.solve import Problem, solve


def solved_root(design: Design, gram: Gram, kept: Flags) -> Doubled | None:
    """From the Gram matrix, if it has one for these columns. The rank rule has no say, so it may change."""
    problem, places = design.problem(gram.keys), np.flatnonzero(np.append(kept, True))
    chosen = problem.coding.pick(places)
    coding = Sparse(len(kept) + 1, places[chosen.rows], chosen.columns, chosen.values)
    with np.errstate(all="ignore"):
        solution = solve(gram, Problem(coding, problem.carriers, np.zeros(len(kept) + 1)))
    return solution.root if np.array_equal(solution.kept, kept) else None
