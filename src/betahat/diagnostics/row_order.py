"""What the order of the rows means, if anything: time, or groups that stand together."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from betahat.core.arrays import Floats
from betahat.diagnostics.finding import CHECKING
from betahat.errors import BetahatError
from betahat.formula import columns_of
from betahat.frame.chunk import GapError
from betahat.frame.held_groups import groups_of_all
from betahat.model.model import Model
from betahat.sources.source import Reread, Source

_TIME = re.compile(
    r"(?:^|[\W_])(?:t|time|date|year|yr|quarter|qtr|month|week|day|hour|period|trend)s?$", re.I
)
_MOST_COLUMNS = 40
_ROWS = 2**14
FEWEST_GROUPS = 6


class Order(NamedTuple):
    time: str | None = None  # a column of dates, or one named as a time, that rises from row to row
    group: str | None = None  # a column whose levels each fill one run of rows
    groups: int = 0  # at least


def _first_rows(source: Source, name: str) -> tuple[Floats, bool] | None:
    """A column's first values, or codes for its text; and whether they are times."""
    try:
        kind = source.field(name).kind
        text = kind == "text"
        for batch in source.batches([] if text else [name], [name] if text else [], _ROWS):
            values = batch.labels(name).codes.astype(float) if text else batch.numbers(name)
            return values, kind == "date" or (not text and _TIME.search(name) is not None)
    except (BetahatError, Reread):
        pass  # the model does not need this column, so its faults are not the user's concern here
    return None


def _orders(model: Model) -> Iterator[Order]:
    source = model.need_rows(CHECKING).source
    response = columns_of(model.design.bound.formula.responses[0].expression)
    for name in [name for name in source.names if name not in response][:_MOST_COLUMNS]:
        if (found := _first_rows(source, name)) is None:
            continue
        values, timed = found
        steps = np.diff(values)
        if timed and ((steps > 0).all() or (steps < 0).all()):
            yield Order(time=name)
        runs = np.count_nonzero(steps) + 1
        if (
            FEWEST_GROUPS <= runs <= len(values) / 2
            and runs == len(np.unique(values))
            and not (values % 1).any()
        ):
            yield Order(group=name, groups=int(runs))


def order_of(model: Model) -> Order:
    """As declared, or from the first rows of every column. Of nested groups, the largest."""
    if (panel := model.design.bound.formula.panel) is not None:
        if len(panel.columns) == 1:
            return Order(panel.time)
        unit = panel.columns[0]
        try:
            return Order(panel.time, unit, groups_of_all(model.need_rows(CHECKING), unit).size)
        except GapError:  # some rows of the fit have no unit
            return Order(panel.time, unit)
    return min(_orders(model), key=lambda order: order.groups, default=Order())
