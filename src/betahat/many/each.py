"""One fit per group, per response or per formula.

The kernel solves the ordinary ones together. Any other (an aliased column, a column that needs a second
pass, an exact fit, two absorbed effects) is fitted on its own, exactly as `ols` would fit its rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from betahat.columns.bound_formula import BoundFormula
from betahat.columns.groups import Keys, sorted_groups
from betahat.core.arrays import Indices
from betahat.covariance.covariance import Covariance
from betahat.covariance.kinds import CLASSICAL
from betahat.covariance.small_fits import serves
from betahat.errors import BetahatError, DataError, RequestError
from betahat.formula import label
from betahat.formula.functions import learns
from betahat.frame.model_frame import rebinding
from betahat.frame.raw_chunk import data_changed
from betahat.inference.known_df import without_rows
from betahat.inference.specification import Specification
from betahat.many.absorbing import has_one_plain_effect
from betahat.many.held import Whole, reading_notes
from betahat.many.held_groups import HeldGroups
from betahat.many.listed import fit_sharing
from betahat.many.streamed_groups import StreamedGroups, held_rows
from betahat.many.together import Together
from betahat.model.least_squares import too_few_rows
from betahat.model.model import Model
from betahat.sources import Field, Source

_SMALL = 2**12  # rows. Beyond that the fixed cost of a fit of its own no longer counts
_LEFT_SIDE = re.compile(r"""(`[^`]*`|"[^"]*"|'[^']*'|[^~`"'])*~""")

AllGroups: TypeAlias = HeldGroups | StreamedGroups
Outcome: TypeAlias = tuple[Model, Covariance] | BetahatError


@dataclass(frozen=True)
class Each:
    """A *model* is one of the responses of a formula, or one of a list of formulas."""

    specification: Specification  # for a list, of all its terms together
    models: Sequence[Specification]
    listed: bool
    by: dict[str, Field] = field(default_factory=dict)
    keys: Keys = ()  # each group's levels
    order: Indices = field(default_factory=lambda: np.zeros(1, np.int64))  # the groups, sorted by those
    together: dict[int, list[Together]] = field(default_factory=dict)  # by model
    alone: dict[tuple[int, int], Outcome] = field(default_factory=dict)  # by model and group
    ungrouped: int = 0  # rows that have no group
    rows: AllGroups | None = None
    kept_notes: tuple[str, ...] = ()  # on the data, where there are no rows to ask
    files: tuple[str, ...] = ()

    @property
    def titles(self) -> list[Any]:
        """What the models go by."""
        names = [model.formula.responses[0].label for model in self.models]
        return list(range(len(names))) if self.listed else list(names)

    @property
    def notes(self) -> list[str]:
        """On how the data was read."""
        return list(self.kept_notes if self.rows is None else self.rows.notes)

    def fit(self, model: int, group: int) -> tuple[Model, Covariance]:
        """The full fit, or the error that stopped it."""
        if isinstance(found := self.alone.get((model, group)), BetahatError):
            raise type(found)(*found.args)
        if found is not None and not isinstance(self.rows, StreamedGroups):
            return found
        if self.rows is None:
            raise RequestError("A full fit needs the rows of the data, and fits that were pickled have none.")
        client = self.rows.client if isinstance(self.rows, StreamedGroups) else None
        fit, covariance = self.models[model].run(self.rows.rows_of(group), client)
        before = _estimates(found[0]) if found else next(self._estimates(model, group))
        now, slack = _estimates(fit), 1e-9 * np.append(fit.solution.unit_se * np.nan_to_num(fit.sigma), 0)
        if len(now) != len(before) or not np.allclose(now, before, rtol=1e-11, atol=slack, equal_nan=True):
            raise data_changed()
        return fit, covariance

    def _estimates(self, model: int, group: int) -> Iterator[Any]:
        for known in self.together[model]:
            for place in np.flatnonzero(known.groups == group):
                yield np.append(known.figures.coef[:, place], known.figures.rss[place] ** 0.5)


def _estimates(model: Model) -> Any:
    return np.append(model.coef, 0 if model.exact else model.solution.residual_norm)


def _of_responses(specification: Specification, chosen: Sequence[int]) -> Specification:
    formula = specification.formula
    responses = tuple(formula.responses[r] for r in chosen)
    text = formula.text
    if len(formula.responses) > 1:
        left = " + ".join(label(response.expression) for response in responses)
        text = f"{left} ~{_LEFT_SIDE.sub('', text, count=1)}"
    return replace(specification, formula=replace(formula, responses=responses, text=text))


def fit_each(
    specification: Specification,
    listed: Sequence[Specification] | None,
    source: Source,
    by: Sequence[str],
    client: Any,
) -> Each:
    """With a list of formulas, the `specification` names the columns of them all."""
    responses = range(len(specification.formula.responses))
    models = listed or [_of_responses(specification, [r]) for r in responses]
    each = Each(specification, models, bool(listed), files=source.files)

    def fit() -> Each:
        bound = specification.bind(source).watching(source, by, ())
        whole = _held(source, bound, client) if by or not listed else None
        if whole is None and not by:
            return _by_passes(each, bound, source, client)
        return _by_groups(each, bound, whole or source, by, client)

    return rebinding(fit)


def _by_passes(each: Each, bound: BoundFormula, source: Source, client: Any) -> Each:
    """Models of all the rows, which share what passes they can."""
    shared = fit_sharing(each.models, source, client)
    alone = {(m, 0): shared.get(m) or _outcome(own, source, client) for m, own in enumerate(each.models)}
    notes = reading_notes(map(source.notes, bound.fields), {})
    return replace(each, alone=alone, kept_notes=tuple(notes))


def _by_groups(each: Each, bound: BoundFormula, rows: Whole | Source, by: Sequence[str], client: Any) -> Each:
    """Without `by`, all the rows are one group."""
    source = rows.source if isinstance(rows, Whole) else rows
    able = {m: model for m, model in enumerate(each.models) if _suits_the_kernel(model, source, by)}
    summed = {m: model for m, model in able.items() if model.kind.batched and not model.formula.effects}
    groups: AllGroups
    if isinstance(rows, Whole):
        groups = HeldGroups.of(rows, by)
    else:
        groups = StreamedGroups(source, bound, by, client).list_groups(next(iter(summed.values()), None))
    if not len(groups.sizes):
        where = "" if bound.formula.where is None else ", or fails where="
        raise DataError(f"There are no usable rows: each has a gap in a `by` column{where}.")
    together = _from_sums(each, groups, summed)
    if by and (others := {m: model for m, model in able.items() if m not in summed}):
        together |= _small_groups(groups, others)
    alone = _the_rest(each.models, groups, together, client)
    alone |= _take_out_short(together)  # only now, so that they were not fitted again
    fields = {name: bound.labels[name] for name in by}
    return replace(
        each,
        by=fields,
        keys=groups.keys,
        order=sorted_groups(groups.keys, list(fields.values())) if by else each.order,
        together=together,
        alone=dict(sorted(alone.items())),
        ungrouped=groups.ungrouped,
        rows=groups,
    )


def _from_sums(
    each: Each, groups: AllGroups, models: Mapping[int, Specification]
) -> dict[int, list[Together]]:
    """For models that need only sums over each group's rows."""
    if each.listed or len(models) < len(each.models):
        return {m: groups.together(model)[0] for m, model in models.items()}
    found: dict[int, list[Together]] = {}
    for chosen in groups.sharing_rows(each.specification):
        found.update(zip(chosen, groups.together(_of_responses(each.specification, chosen)), strict=True))
    return found


def _small_groups(groups: AllGroups, models: Mapping[int, Specification]) -> dict[int, list[Together]]:
    """For models that need all the rows of a group at once."""
    parts: dict[int, list[Together]] = {m: [] for m in models}
    for own, held in groups.held(np.flatnonzero(groups.sizes <= _SMALL)):
        for m, model in models.items():
            parts[m] += [part._replace(groups=own[part.groups]) for part in held.together(model)[0]]
    return {m: Together.joined(own) for m, own in parts.items()}


def _the_rest(
    models: Sequence[Specification], groups: AllGroups, together: Mapping[int, list[Together]], client: Any
) -> dict[tuple[int, int], Outcome]:
    """One by one."""
    left, alone = np.ones((len(models), len(groups.sizes)), bool), {}
    for m, parts in together.items():
        for part in parts:
            left[m, part.groups] = False
    for group, rows in groups.rows_of_each(np.flatnonzero(left.any(axis=0))):
        for m in np.flatnonzero(left[:, group]).tolist():
            found = _outcome(models[m], rows, client if rows.size is None else None)
            alone[m, group] = (
                found if isinstance(groups, HeldGroups) else lighter(found, "they were streamed")
            )
    return alone


def _take_out_short(together: dict[int, list[Together]]) -> dict[tuple[int, int], Outcome]:
    """Groups with fewer rows than columns get their errors instead."""
    errors: dict[tuple[int, int], Outcome] = {}
    for m, parts in together.items():
        together[m] = []
        for part in parts:
            short = part.figures.nobs < part.design.width
            for group, nobs in zip(part.groups[short].tolist(), part.figures.nobs[short], strict=True):
                errors[m, group] = too_few_rows(part.design.width, int(nobs))
            if not short.all():
                together[m].append(part.only(~short))
    return errors


def _held(source: Source, bound: BoundFormula, client: Any) -> Whole | None:
    """All the rows, if they are in memory already or are few."""
    if source.remote or client is not None:
        return None
    if source.size is not None and not source.files:
        return Whole.if_fewer(source, bound)
    most = held_rows(bound)
    return Whole.if_fewer(source, bound, most) if (source.size or 0) < most else None


def _outcome(model: Specification, source: Source, client: Any) -> Outcome:
    try:
        return model.run(source, client)
    except BetahatError as error:
        return type(error)(*error.args)


def lighter(found: Outcome, reason: str) -> Outcome:
    """Without its rows."""
    return found if isinstance(found, BetahatError) else (found[0].without_rows(reason), without_rows(*found))


def _suits_the_kernel(model: Specification, source: Source, by: Sequence[str]) -> bool:
    """A covariance that has a form for many fits, and columns that are the same in whichever group."""
    contradictory = model.known_sigma is not None and model.kind != CLASSICAL
    effect = bool(model.formula.effects)
    if contradictory or (effect and not has_one_plain_effect(model.formula)):
        return False
    if not serves(
        model.kind, weights=model.weights is not None, counts=model.counts is not None, effect=effect
    ):
        return False
    return not (by and any(map(learns, model.bind(source).calls())))
