"""What each column without a coefficient depends on."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from betahat.errors import listing
from betahat.model.model import Model


def aliasing(model: Model) -> Iterator[str]:
    solution, empty = model.solution, []
    if solution.rank == len(solution.kept):
        return
    for j, dependence in zip(np.flatnonzero(~solution.kept), solution.dependences, strict=True):
        name, sizes = model.names[j], np.abs(dependence) * solution.norms[:-1]
        if not sizes[j] and not model.effects:
            empty.append(name)
            continue
        # A partner brings something of its own, beyond the noise that the rank rule forgives.
        own = np.abs(dependence[:j]) / np.where(solution.kept, solution.unit_se, np.inf)[:j]
        noise = 3 * sizes @ model.problem.tolerance[:-1]
        least = noise if model.effects else min(noise, own.max(initial=0) / 2)
        partners = [model.names[i] for i in np.flatnonzero(own > least)]
        if model.effects:
            partners.append("the fixed effects")
        why = (
            "is constant, like the Intercept"
            if partners == ["Intercept"]
            else f"is a linear combination of {listing(partners)}"
        )
        yield f"{name} is aliased: it {why}, so it has no coefficient of its own."
    if empty:
        it = "is aliased: it is" if len(empty) == 1 else "are aliased: they are"
        yield f"{listing(empty)} {it} zero in every row used, as when a combination of levels never occurs."
