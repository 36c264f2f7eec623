"""From what was taken out of each column to the fixed effects of the model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.columns.groups import Keys, join_keys
from betahat.core.arrays import Floats
from betahat.core.fixed_effects.graph import EffectGraph
from betahat.core.products import tall_product
from betahat.core.solve import Solution
from betahat.formula.tree import Formula
from betahat.frame.derived import Derived
from betahat.model.fixed_effects import FixedEffect, Recovered, VaryingSlope, grouping_of


def recovered(
    formula: Formula,
    derived: Derived,
    graph: EffectGraph,
    solution: Solution,
    raw_norms: Floats,
    emptied: Mapping[int, Keys],
) -> Recovered:
    """The effects of y - X beta, and the signature that tells which new rows the fit determines."""
    typical = np.abs(solution.dependences) @ raw_norms[:-1] / np.sqrt(graph.totals[0].sum())
    mixture = np.random.default_rng(0).uniform(1, 2, len(typical)) / np.where(typical > 0, typical, 1)
    witness, signature, k = mixture @ solution.dependences, graph.signature(), len(raw_norms) - 1
    values = [np.zeros_like(own) for own in signature]
    assert derived.demeaning is not None
    for (e, j), layer in zip(cycle(graph.parts), derived.demeaning.layers, strict=False):
        values[e][j] += tall_product(layer.table[:, : k + 1], np.append(-solution.beta[0], 1)[:, None])[:, 0]
        if witness.any():
            signature[e][j] -= tall_product(layer.table[:, :k], witness[:, None])[:, 0]
    groups = {**derived.held, **derived.listed}
    effects = [
        FixedEffect(
            term,
            groups[grouping_of(term)].keys,
            np.where(graph.filled[e], values[e][0], np.nan),
            signature[e][0],
            graph.groups_with_first(e) if e else None,
            VaryingSlope.each(formula.slopes_of(term), graph.slopes[e], values[e][1:], signature[e][1:]),
        )
        for e, term in enumerate(formula.effects)
    ]
    for e, keys in emptied.items():
        effects = _with_empty_levels(effects, e, keys)
    return Recovered(effects, witness)


def _with_empty_levels(effects: Sequence[FixedEffect], e: int, keys: Keys) -> list[FixedEffect]:
    """Effect e gains levels that have no rows. They are known, so their predictions are NaN and no error."""

    def longer(values: NDArray[Any], fill: float) -> NDArray[Any]:
        return np.pad(values, (0, len(keys[0])), constant_values=fill)

    own, found = effects[e], list(effects)
    found[e] = replace(
        own,
        keys=join_keys([own.keys, keys]),
        values=longer(own.values, np.nan),
        signature=longer(own.signature, 0),
        slopes=[
            VaryingSlope(s.variable, longer(s.centre, 0), longer(s.values, np.nan), longer(s.signature, 0))
            for s in own.slopes
        ],
    )
    for f, effect in enumerate(found):
        if effect.links is not None:
            left, right = effect.links
            found[f] = replace(
                effect, links=(longer(left, -1) if e == 0 else left, longer(right, -1) if e == f else right)
            )
    return found
