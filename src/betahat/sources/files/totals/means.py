"""A row at the end of a table that holds the means of its columns, however they were rounded."""

from __future__ import annotations

import numpy as np

from betahat.core.arrays import Floats
from betahat.sources.files.totals.evidence import (
    CERTAIN,
    END_ROWS,
    EXACT,
    ColumnScales,
    Numbers,
    end_factor,
    label_factor,
    sums_above,
    zero_filled,
)

_UNITS = 10.0 ** -np.arange(13)


def row_of_means(table: Numbers) -> dict[int, int]:
    """The number of that row and how many it sums up, or nothing."""
    count = len(table.rows)
    rows = np.arange(max(count - END_ROWS, 2), count)
    own = table.values[rows]
    means = sums_above(zero_filled(table.values))[rows] / sums_above(np.isfinite(table.values))[rows]
    agrees = np.abs(own - means) <= _last_place(own) / 2 + EXACT * np.abs(own)
    for row in rows[(agrees | np.isnan(own)).all(axis=1)].tolist():
        doubt = _chance(table.values[row], table.values[:row]) * end_factor(row, count)
        if table.says_mean[row]:
            doubt *= label_factor(int(table.says_mean.sum()) - 1)
        if doubt < CERTAIN:
            return {int(table.rows[row]): int(table.rows[row] - table.rows[0])}
    return {}


def _last_place(values: Floats) -> Floats:
    """The unit of each value's last decimal: 0.01 for 2.75, and 1 for 300."""
    multiples = np.abs(zero_filled(values))[..., None] / _UNITS
    whole = np.abs(multiples - np.rint(multiples)) <= 1e-15 * multiples
    whole[..., -1] = True
    return np.asarray(_UNITS[whole.argmax(axis=-1)])


def _chance(own: Floats, above: Floats) -> float:
    """That a row of data would round to the mean of those above it."""
    scales, unit = ColumnScales(above), _last_place(own)
    telling = ~np.isnan(own) & (own != above[-1])
    equal = (above == own).mean(axis=0)
    room = np.minimum(np.abs(own), 2.5 * scales.spread)
    chances = np.where(telling, np.fmin(np.maximum(unit / room, equal), 1), 1)
    # A fraction below a column of whole numbers would be the first of its kind.
    finest = _last_place(above[-1000:]).min(axis=0)
    return float(chances.prod()) / (min(len(above), 1000) if (telling & (unit < finest)).any() else 1)
