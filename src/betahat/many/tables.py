"""The coefficients and statistics of many fits, as columns: by response, and then by group."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betahat.caching import once_each
from betahat.columns.design import Design
from betahat.core.accuracy import digits_within
from betahat.core.arrays import Indices
from betahat.core.doubled import lengths
from betahat.core.many import Figures
from betahat.core.threads import ordered_map
from betahat.covariance.covariance import Covariance
from betahat.errors import BetahatError
from betahat.inference import notes
from betahat.inference.estimates import Estimates, tidy_columns
from betahat.inference.families import benjamini_hochberg, holm
from betahat.inference.glance import glance, statistics_of
from betahat.inference.wald import overall
from betahat.many.each import Each
from betahat.many.references import marks, of_all_rows
from betahat.many.together import Together
from betahat.model.model import Model
from betahat.naming import unused_name
from betahat.sources import Field
from betahat.sources.label_codes import objects

Columns = dict[str, NDArray[Any]]
_TAILS = 2**13  # p-values for a thread at a time, which are most of the cost of a table
_ADDED = ("statistic", "p", "low", "high", "p_unadjusted")  # the columns that `tidy` adds last
ADJUSTMENTS = {"holm": holm, "bh": benjamini_hochberg}


@once_each
def term_marks(each: Each) -> dict[Hashable, list[str]]:
    """What follows the terms' names in the fits that are not measured from the references of all the rows.

    The key is the model and the place of the design, for fits solved together; else the model and the group.
    """
    fits: dict[tuple[int, ...], Design | Model] = {key: found.design for key, found in _together(each)}
    fits |= {key: fit[0] for key, fit in each.alone.items() if not isinstance(fit, BetahatError)}
    marked: dict[Hashable, list[str]] = {}
    rivals = range(len(each.models)) if each.listed else [None]  # formulas are not held against each other
    for model in rivals:
        kinds = {key: _kind(fit) for key, fit in fits.items() if model in (None, key[0])}
        distinct = {kind: fits[key] for key, kind in kinds.items()}
        usual = of_all_rows([fit if isinstance(fit, Design) else fit.design for fit in distinct.values()])
        found = dict(zip(distinct, marks(list(distinct.values()), usual), strict=True))
        marked |= {key: found[kind] for key, kind in kinds.items() if any(found[kind])}
    return marked


def _together(each: Each) -> Iterator[tuple[tuple[int, ...], Together]]:
    return (((m, -1, j), found) for m, parts in each.together.items() for j, found in enumerate(parts))


def _kind(fit: Design | Model) -> Hashable:
    """Equal for fits of one formula that have the same references."""
    design = fit if isinstance(fit, Design) else fit.design
    aliased = isinstance(fit, Model) and not fit.solution.kept.all() and (fit.dependences != 0).tobytes()
    return tuple(design.names), tuple(map(tuple, design.levels.values())), aliased


def tidy(each: Each, level: float, adjust: str | None = None) -> Columns:
    columns = _stacked(each, list(_coefficients(each)))
    values, se, df = (columns.pop(name) for name in ("estimate", "se", "df"))
    spans = (slice(start, start + _TAILS) for start in range(0, max(len(se), 1), _TAILS))
    parts = list(ordered_map(lambda span: tidy_columns(values[span], se[span], df[span], level), spans))
    columns |= {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if adjust is not None:
        plain, adjusted = columns["p"], columns["p"].copy()
        for family in _places_by([term.partition(" (ref. ")[0] for term in columns["term"]]).values():
            tested = family[np.isfinite(plain[family])]
            adjusted[tested] = ADJUSTMENTS[adjust](plain[tested])
        columns |= {"p": adjusted, "p_unadjusted": plain}
    return columns


def _places_by(keys: Iterable[Any]) -> dict[Any, Indices]:
    places = defaultdict(list)
    for place, key in enumerate(keys):
        places[key].append(place)
    return {key: np.array(own) for key, own in places.items()}


def average(each: Each, lags: int, level: float) -> Columns:
    """The mean of each coefficient over the groups that have it (Fama and MacBeth, 1973).

    Its variance is Newey and West's, with the groups as periods and the factor T / (T - 1).
    """
    models, periods, body = _in_order(each, list(_coefficients(each)))
    families = _places_by(zip(models.tolist(), body["term"], strict=True))
    rows = []
    for places in families.values():
        own = places[np.isfinite(body["estimate"][places])]
        T, deviations = len(own), np.zeros(len(each.order))
        mean = body["estimate"][own].mean() if T else np.nan
        deviations[periods[own]] = body["estimate"][own] - mean
        # Overlapping sums of lags + 1 neighbours have Bartlett's weights in their squares.
        sums = np.convolve(deviations, np.ones(lags + 1))
        se = lengths(sums[:, None])[0] / np.sqrt((lags + 1) * T * (T - 1)) if T > 1 else np.nan
        rows.append((mean, se, T))
    values, se, counts = np.array(rows).T
    named = _model_columns(each, np.array([model for model, _ in families])) if len(each.models) > 1 else {}
    named["term"] = objects([term for _, term in families])
    return named | tidy_columns(values, se, counts - 1, level) | {"groups": counts.astype(np.int64)}


def _coefficients(each: Each) -> Iterator[tuple[int, Any, Mapping[str, Any]]]:
    shown: dict[int, list[str]] = {}  # a fit that failed shows the terms of another, if there is one
    marked = term_marks(each)

    def terms(key: Hashable, plain: list[str]) -> NDArray[Any]:
        return objects(list(map(str.__add__, plain, marked[key])) if key in marked else plain)

    def show(model: int, names: list[str]) -> None:
        shown[model * each.listed] = max(shown.get(model * each.listed, []), names, key=len)

    for key, found in _together(each):
        names, groups = found.design.names, found.groups
        part = {
            "estimate": found.figures.coef.T.ravel(),
            "se": found.se.T.ravel(),
            "df": np.broadcast_to(found.df[: len(names)], found.se.shape).T.ravel(),
        }
        show(key[0], names)
        yield key[0], groups.repeat(len(names)), {"term": np.tile(terms(key, names), len(groups))} | part
    for (model, group), fit in each.alone.items():
        if not isinstance(fit, BetahatError):
            own = Estimates.coefficients(*fit)
            part = {"estimate": own.values, "se": own.se, "df": own.df}
            show(model, own.names)
            yield model, np.full(len(own.names), group), {"term": terms((model, group), own.names)} | part
    for model, group in failures(each):
        names = shown.get(model * each.listed) or [""]
        blank = dict.fromkeys(("estimate", "se", "df"), np.full(len(names), np.nan))
        yield model, np.full(len(names), group), {"term": objects(names)} | blank


def failures(each: Each) -> dict[tuple[int, int], str]:
    return {key: str(found) for key, found in each.alone.items() if isinstance(found, BetahatError)}


def statistics(each: Each) -> Columns:
    """`reason` says why a fit failed, or why some of its statistics are NaN."""
    parts: list[tuple[int, Any, Mapping[str, Any]]] = []
    for (response, group), fit in each.alone.items():
        if not isinstance(fit, BetahatError):
            parts.append((response, [group], _of_fit(*fit)))
    parts += [(key[0], found.groups, _of_together(found)) for key, found in _together(each)]
    failed = failures(each)
    for model, places in _places_by(key[0] for key in failed).items():
        blank, texts = np.full(len(places), np.nan), np.full(len(places), "", object)
        row = statistics_of(Figures(np.tile(blank, (Figures.HEAD, 1))), blank, blank, blank, texts)
        reasons = objects(list(failed.values()))[places]
        parts.append((model, np.array(list(failed))[places, 1], row | {"reason": reasons}))
    return _stacked(each, parts)


def _of_fit(model: Model, covariance: Covariance) -> dict[str, Any]:
    test = overall(model, covariance)
    reason = " ".join(notes.absences(model, Estimates.coefficients(model, covariance), lambda: test))
    row = glance(model, covariance, test) | {"reason": reason}
    return {name: objects([value]) if isinstance(value, str) else [value] for name, value in row.items()}


def _of_together(found: Together) -> Columns:
    from scipy.special import chdtrc, fdtrc

    fits = found.figures
    q = np.where(fits.df_model > 0, fits.df_model, np.nan)
    f = found.chi2 if fits.known_sigma else found.chi2 / q
    p = chdtrc(q, f) if fits.known_sigma else fdtrc(q, found.df[-1], f)
    row = statistics_of(fits, f, p, digits_within(fits.error), found.vcov)
    if fits.effect is not None:  # in the place that it has for a single fit
        before = dict(takewhile(lambda item: item[0] != "f", row.items()))
        row = before | {"within_r2": fits.ess / (fits.ess + fits.rss)} | row
    row |= {"sigma": np.broadcast_to(fits.sigma, len(f)), "reason": np.full(len(f), "", object)}
    row["reason"][fits.df_resid == 0] = notes.no_freedom(found.design.width)
    return row | {name: row[name].astype(np.int64) for name in ("nobs", "df_model", "df_resid")}


def _in_order(
    each: Each, parts: Sequence[tuple[int, Any, Mapping[str, Any]]]
) -> tuple[Indices, Indices, Columns]:
    """Each row's model, the place of its group among the sorted ones, and the parts' columns."""
    models = np.concatenate([np.full(len(groups), model) for model, groups, _ in parts])
    places = np.argsort(each.order)[np.concatenate([groups for _, groups, _ in parts])]
    order = np.argsort(models * len(each.order) + places, kind="stable")
    body = {
        name: np.concatenate(
            [part[name] if name in part else np.full(len(own), np.nan) for _, own, part in parts]
        )
        for name in max((part for _, _, part in parts), key=len)  # only some fits have a within R2
    }
    return models[order], places[order], {name: values[order] for name, values in body.items()}


def _model_columns(each: Each, models: Indices) -> Columns:
    responses = objects([model.formula.responses[0].label for model in each.models])[models]
    return {"model": models, "response": responses} if each.listed else {"response": responses}


def _stacked(each: Each, parts: Sequence[tuple[int, Any, Mapping[str, Any]]]) -> Columns:
    models, places, body = _in_order(each, parts)
    columns = _model_columns(each, models)
    for (name, field), levels in zip(each.by.items(), each.keys, strict=True):
        name = unused_name(name, (*columns, *body, *_ADDED))  # a `by` column never hides a result
        columns[name] = natural(levels, field)[each.order][places]
    return columns | body


def natural(levels: NDArray[Any], field: Field) -> NDArray[Any]:
    """Levels as values of the column's own kind."""
    if field.kind == "boolean":
        return np.asarray(levels == "True")
    if field.kind == "date" and all(len(level) == len("2025-03-04") for level in levels):
        return levels.astype("datetime64[D]")
    return levels
