"""A model from its JSON document. The file is untrusted: every part is checked, and none is executed."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, cast, get_args

import numpy as np

from betahat.columns.design import Design, Fate, References
from betahat.columns.raw_columns import MOST_COLUMNS, RawColumns
from betahat.core.block import CONSTANT
from betahat.core.gram import Gram
from betahat.core.solve import Solution
from betahat.covariance.covariance import Covariance
from betahat.covariance.kind import CovarianceKind
from betahat.covariance.kinds import KINDS, loaded_kind
from betahat.errors import BetahatError, DataError, RequestError
from betahat.formula.tree import Term
from betahat.frame.row_counts import RowCounts
from betahat.inference import notes
from betahat.inference.estimates import Estimates
from betahat.inference.glance import glance
from betahat.inference.known_df import KnownDf
from betahat.inference.wald import overall
from betahat.model.fixed_effects import FixedEffect, FixedEffects, Recovered, VaryingSlope
from betahat.model.model import Model, Rounding, SavedMeans
from betahat.sources.label_codes import objects
from betahat.storage.formulas import read_formula
from betahat.storage.migration import from_version_1
from betahat.storage.roots import solved_root
from betahat.storage.values import DamagedError, Value, listed
from betahat.storage.writing import FORMAT, VERSION, checksum

_WIDEST = 2100  # exponents of two
_MOST_KEYS = 8 * MOST_COLUMNS  # raw columns: their Gram matrix would take 25 GB
_BAND = 256  # rows of a Gram matrix that are checked at a time


def load(path: str | os.PathLike[str]) -> tuple[Model, Covariance]:
    if not isinstance(path, str | os.PathLike):
        raise RequestError(f"Give the path of a saved model, not a value of type {type(path).__name__}.")
    return parse(_read(name := os.fspath(path)), name)


def _read(name: str) -> bytes:
    try:
        with open(os.path.expanduser(name), "rb") as file:
            start = file.read(4096)  # so that a large file of data is refused unread
            return start + file.read() if b"{" in start[:64] else start
    except (OSError, ValueError) as error:
        raise DataError(f"Cannot read {name!r}: {getattr(error, 'strerror', None) or error}.") from None


def parse(content: bytes, name: str) -> tuple[Model, Covariance]:
    try:  # only two forms of a large file are held at a time
        text = content.decode(json.detect_encoding(content), "surrogatepass")
        del content
        document = json.loads(text, parse_int=float)
        del text
    except (ValueError, RecursionError):
        raise DataError(
            f"{name!r} is not a saved betahat model, or is cut short: it is not valid JSON."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise DataError(f"{name!r} is not a saved betahat model. Make one with fit.save or --save.")
    _refuse_newer(document, repr(name))
    try:
        record = Value(document)
        record["sha256"].require(
            record["sha256"].text() == checksum(record["model"].content), "does not match the contents"
        )
        with np.errstate(all="raise", under="ignore"):
            return _usable(_current(record))
    except MemoryError:
        raise DataError(
            f"The model in {name!r} needs more memory than is free. Load it where it was fitted."
        ) from None
    except (DamagedError, BetahatError) as error:
        raise DataError(
            f"The model in {name!r} is damaged: {str(error).rstrip('.')}. Save it again from the data."
        ) from None
    except (ArithmeticError, ValueError, RecursionError):
        raise DataError(
            f"The model in {name!r} is damaged: its numbers do not fit together. Save it again from the data."
        ) from None


def unpickle(document: dict[str, Any]) -> tuple[Model, Covariance]:
    """Pickle guards its own bytes, and is never safe from an untrusted source, so there is no checksum."""
    _refuse_newer(document, "The pickled fit")
    record = _current(Value(document))
    model = _model(record, "a fit that was pickled has none")
    return model, _covariance(record["covariance"], model)


def _refuse_newer(document: dict[str, Any], subject: str) -> None:
    if isinstance(version := document.get("version"), float | int) and version > VERSION:
        raise DataError(
            f"{subject} has format version {version:g}, and this betahat reads up to {VERSION}. "
            "Upgrade betahat."
        )


def _current(document: Value) -> Value:
    """The model, as the current version holds it."""
    model = document["model"]
    return from_version_1(model) if document["version"].whole(1, VERSION) == 1 else model


def _usable(record: Value) -> tuple[Model, Covariance]:
    """A model whose statistics can all be computed."""
    model = _model(record, "a loaded model has none")
    record["rows"].require(model.df_resid >= 0 and model.df_model >= 0 and model.tss > 0)
    covariance = _covariance(record["covariance"], model)
    glance(model, covariance, test := overall(model, covariance))
    coefficients = Estimates.coefficients(model, covariance)
    coefficients.columns(0.95)
    list(notes.absences(model, coefficients, lambda: test))
    return model, covariance


def _model(record: Value, no_rows: str) -> Model:
    raw_columns = RawColumns(read_formula(record["formula"]))
    row_counts = _row_counts(record["rows"], raw_columns)
    design = Design(raw_columns, row_counts.levels, _references(record["references"]))
    record["columns"].require(list(record["columns"].texts()) == design.names, "does not match the formula")
    k, terms, absorbed = design.width, raw_columns.bound.formula.effects, record["absorbed"]
    noise = record["noise"]
    absorbed.require(bool(absorbed) == bool(terms) and (noise or not terms))
    gram = _gram(
        record["summary"],
        None if terms else raw_columns,
        [CONSTANT, *range(k + 1)] if terms else raw_columns.keys,
    )
    parts = (
        design,
        gram,
        row_counts,
        _solution(record["solution"], design, gram),
        record["digits"].number(0, 16),
        no_rows,
        record["known_sigma"].number(math.ulp(0)) if record["known_sigma"] else None,
        record["remarks"].texts(),
        (),
        Rounding(noise["precision"].array((k + 1,), 0), noise["floor"].number(0)) if noise else None,
    )
    effects: list[FixedEffect] = []
    for term, own in zip(terms, absorbed["effects"].list_(len(terms)) if terms else (), strict=True):
        effects.append(
            _effect(own, term, raw_columns.bound.formula.slopes_of(term), effects[0] if effects else None)
        )
    saved = _saved_means(record["row_means"])
    if not effects:
        return Model(*parts, saved=saved)
    raw = _gram(absorbed["summary"], raw_columns, raw_columns.keys)
    return Model(
        *parts,
        FixedEffects.of(Recovered(effects, absorbed["witness"].array((k,))), absorbed["rank"].whole(1), raw),
        saved,
    )


def _saved_means(record: Value) -> SavedMeans:
    means = {name: mean.number() for name, mean in record["means"].items()}
    factor = record["smearing"].number(math.ulp(0)) if record["smearing"] else None
    return SavedMeans(means, factor, record["smearing_excess"].number(0) if factor else 0.0)


def _references(record: Value) -> References:
    return {
        (term.whole(), factor.text()): cast(Fate, fate.text(get_args(Fate)))
        for term, factor, fate in (item.list_(3) for item in record.list_())
    }


def _row_counts(record: Value, raw_columns: RawColumns) -> RowCounts:
    levels = {
        factor.label: frozenset(record["levels"][factor.label].texts())
        for factor in raw_columns.bound.factors
    }
    record["levels"].require(all(levels.values()))
    return RowCounts(
        record["used"].whole(1),
        record["nobs"].whole(1),
        {
            reason.text(): count.whole()
            for reason, count in (item.list_(2) for item in record["dropped"].list_())
        },
        record["log_weight"].number(),
        record["ranges"].array((len(raw_columns.bound.numbers), 2), finite=False),
        levels,
    )


def _gram(record: Value, raw_columns: RawColumns | None, dense: Sequence[Hashable]) -> Gram:
    """Its keys are the `dense` ones, and then cells of the formula's factors."""
    stated = record["keys"].list_()
    record["keys"].require(len(stated) <= _MOST_KEYS, "is too long")
    record["keys"].require(
        [key.content for key in stated[: len(dense)]] == listed(dense), "does not match the formula"
    )
    keys = (*dense, *(_cell(key, raw_columns) for key in stated[len(dense) :]))
    size = len(keys)
    matrix, origin = record["gram"].array((2, size, size), -1e250, 1e250), record["origin"].array((size,))
    record.require(len(set(keys)) == size and matrix[0, 0, 0] > 0 and (matrix[0].diagonal() >= 0).all())
    record["origin"].require(not origin[0] and not origin[len(dense) :].any())
    exponent = record["exponent"].array((size,), -_WIDEST, _WIDEST).astype(np.int64)
    # What any real Gram matrix obeys, and what keeps every later solve within float64.
    norms = np.sqrt(matrix[0].diagonal()) + 1e-100  # a square may have underflowed
    for band in (slice(start, start + _BAND) for start in range(0, size, _BAND)):
        record["gram"].require(
            (np.abs(matrix[:, band]).sum(axis=0) <= 2 * np.outer(norms[band], norms)).all()
        )
    record["origin"].require((np.abs(np.ldexp(origin, exponent[0] - exponent)) * norms[0] < 1e125).all())
    return Gram(keys, matrix, origin, exponent)


def _cell(record: Value, raw_columns: RawColumns | None) -> Hashable:
    record.require(raw_columns is not None)
    assert raw_columns is not None
    term, product, cell = record.list_(3)
    laid = raw_columns.terms[term.whole(0, len(raw_columns.terms) - 1)]
    record.require(0 < len(laid.factors) == len(cell.texts()))
    return term.whole(), product.whole(0, len(laid.products) - 1), cell.texts()


def _solution(record: Value, design: Design, gram: Gram) -> Solution:
    k = design.width
    kept = np.array([item.flag() for item in record["kept"].list_(k)], bool)
    rank, (numerator, halvings) = int(kept.sum()), record["rss"].list_(2)
    numerator.require(numerator.text().isdecimal())
    root = record["root"].array((2, rank, k)) if record["root"] else solved_root(design, gram, kept)
    record["root"].require(root is not None and np.isfinite(root).all(), "does not follow from the summary")
    assert root is not None
    return Solution(
        kept,
        record["beta"].array((2, k)),
        root,
        Fraction(int(numerator.text()), 1 << halvings.whole(0, 4 * _WIDEST)),
        record["effects"].array((rank,)),
        record["dependences"].array((k - rank, k)),
        record["norms"].array((k + 1,), 0),
        record["spreads"].array((k + 1,), 0),
        record["amplification"].array((rank,), 0),
        record["bulk"].number(0),
        record["error"].array((k,), 0),
    )


def _kind(record: Value) -> CovarianceKind:
    record["kind"].text(KINDS)
    try:
        return loaded_kind({name: value.content for name, value in record.items()})
    except (KeyError, TypeError):
        raise DamagedError(f"{record.place} lacks a setting") from None


def _covariance(record: Value, model: Model) -> Covariance:
    rank, df, known = model.solution.rank, record["df"].number(0, finite=False), None
    record["df"].require(not math.isnan(df))
    record["blind"].require(record["meat"] or not record["blind"])
    scale = record["scale"].number(0, finite=False)
    record["scale"].require(scale == model.sigma or (math.isnan(scale) and math.isnan(model.sigma)))
    if record["satterthwaite"]:
        dfs = record["satterthwaite"].array((model.design.width + 1,), 0, 1e300, finite=False)
        known = KnownDf.of(model, dfs[:-1], float(dfs[-1]))
    return Covariance(
        record["description"].text(),
        int(df) if df.is_integer() else df,
        record["meat"].array((rank, rank), -1e100, 1e100) if record["meat"] else None,
        record["blind"].array((-1, rank), -2, 2, longest=rank + MOST_COLUMNS) if record["blind"] else None,
        record["blind_reason"].text(),
        record["flat_reason"].text(),
        known,
        partial(tuple, record["remarks"].texts()),
        kind=_kind(record),
        scale=scale,
    )


def _effect(record: Value, term: Term, variables: Term, first: FixedEffect | None) -> FixedEffect:
    keys = tuple(objects(levels.texts()) for levels in record["levels"].list_(len(term)))
    size, links = len(keys[0]), None
    record["levels"].require(size and all(len(levels) == size for levels in keys))
    if first is not None:
        sizes = (len(first.values), size)
        sides = zip(record["links"].list_(2), sizes, strict=True)
        left, right = (side.array((own,), -1, max(sizes) - 1).astype(np.int32) for side, own in sides)
        links = left, right
    values = record["values"].array((size,), -1.7e308, 1.7e308, finite=False)
    slopes = [
        VaryingSlope(
            variable,
            *(
                own[name].array((size,), -1.7e308, 1.7e308, finite=name != "values")
                for name in VaryingSlope._fields[1:]
            ),
        )
        for variable, own in zip(variables, record["slopes"].list_(len(variables)), strict=True)
    ]
    return FixedEffect(term, keys, values, record["signature"].array((size,)), links, slopes)
