"""A model as a JSON document, in the format of docs/saved-models.md."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from betahat.core.gram import Gram
from betahat.covariance.covariance import Covariance
from betahat.frame.row_counts import RowCounts
from betahat.inference.known_df import KnownDf, without_rows
from betahat.model.fixed_effects import FixedEffect
from betahat.model.model import Model, Rounding
from betahat.prediction.saved_means import saved_means
from betahat.sources import spell
from betahat.storage.formulas import write_formula
from betahat.storage.roots import solved_root
from betahat.storage.values import MOST_LISTED, listed, plain

FORMAT = "betahat model"
VERSION = 2

_AT_A_TIME = 2**16  # characters, roughly
_LAID_OUT = json.JSONEncoder(allow_nan=False)
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))
_AS_FLOATS = json.JSONDecoder(parse_int=float)


def checksum(content: object, write: Callable[[object], str] = _CANONICAL.encode) -> str:
    """Of the values and not of their layout, so a file may be reformatted. Every number must be a float."""
    digest = hashlib.sha256()
    for text in _texts(content, _CANONICAL, write):
        digest.update(text.encode())
    return digest.hexdigest()


def _as_parsed(content: object) -> str:
    """The canonical text, once whole numbers have been read back as floats."""
    return _CANONICAL.encode(_AS_FLOATS.decode(_LAID_OUT.encode(content)))


def _texts(content: object, style: json.JSONEncoder, write: Callable[[object], str]) -> Iterator[str]:
    """JSON a little at a time, so that neither a packed array nor a list of names is ever one string."""
    comma = style.item_separator
    match content:
        case dict():
            yield "{"
            for place, name in enumerate(sorted(content) if style.sort_keys else content):
                yield (comma if place else "") + style.encode(name) + style.key_separator
                yield from _texts(content[name], style, write)
            yield "}"
        case list([dict() | [str(), *_], *_]):
            for place, item in enumerate(content):
                yield comma if place else "["
                yield from _texts(item, style, write)
            yield "]"
        case list([str(first), *_]):
            step = 1 + _AT_A_TIME // (len(first) + 8)
            for start in range(0, len(content), step):
                yield (comma if start else "[") + write(content[start : start + step])[1:-1]
            yield "]"
        case _:
            yield write(content)


def dump(model: Model, covariance: Covariance) -> Iterator[bytes]:
    """The file, with one line for each part of the model."""
    content = document(model, covariance)["model"]
    digest = checksum(content, _as_parsed)
    yield f'{{"format": "{FORMAT}", "version": {VERSION}, "sha256": "{digest}", "model": {{'.encode()
    for place, (name, part) in enumerate(content.items()):
        yield f'{"," if place else ""}\n  "{name}": '.encode()
        yield from (text.encode() for text in _texts(part, _LAID_OUT, _LAID_OUT.encode))
    yield b"\n}}\n"


def document(model: Model, covariance: Covariance) -> dict[str, Any]:
    """In JSON's own types, and without the checksum."""
    content = {
        "columns": list(model.names),
        "formula": write_formula(model.design.bound),
        "references": [[*place, fate] for place, fate in model.design.references.items()],
        "rows": _row_counts(model.row_counts),
        "summary": _gram(model.gram),
        "solution": _solution(model),
        "digits": model.digits,
        "known_sigma": model.known_sigma,
        "noise": _rounding(model.rounding) if model.rounding else None,
        "remarks": list(model.remarks_without_folders()),
        "covariance": _covariance(without_rows(model, covariance)),
        "row_means": saved_means(model)._asdict(),
        "absorbed": _absorbed(model) if model.effects else None,
    }
    return {"format": FORMAT, "version": VERSION, "model": content}


def _rounding(rounding: Rounding) -> dict[str, Any]:
    return {"precision": plain(rounding.tolerance), "floor": float(rounding.floor)}


def _row_counts(row_counts: RowCounts) -> dict[str, Any]:
    return {
        "used": row_counts.rows,
        "nobs": row_counts.nobs,
        "dropped": [[reason, int(count)] for reason, count in row_counts.dropped.items()],
        "log_weight": float(row_counts.log_weight),
        "ranges": plain(row_counts.ranges),
        "levels": {factor: sorted(levels) for factor, levels in row_counts.levels.items()},
    }


def _gram(gram: Gram) -> dict[str, Any]:
    """Without the cells that only dropped rows had, whose names are no business of the model's."""
    used = [
        j
        for j, key in enumerate(gram.keys)
        if gram.matrix[0, j, j] or not (isinstance(key, tuple) and key and key[2])
    ]
    matrix = gram.matrix if len(used) == len(gram.keys) else gram.matrix[np.ix_((0, 1), used, used)]
    return {
        "keys": listed([gram.keys[j] for j in used]),
        "gram": plain(matrix),
        "origin": plain(gram.origin[used]),
        "exponent": gram.exponent[used].tolist(),
    }


def _solution(model: Model) -> dict[str, Any]:
    """A large root is left out if solving again gives its every bit, which it may not after a second pass."""
    arrays = ("beta", "dependences", "norms", "spreads", "amplification", "bulk", "error")
    solution, rss = model.solution, model.solution.rss
    again = solved_root(model.design, model.gram, solution.kept) if solution.root.size > MOST_LISTED else None
    implied = again is not None and np.array_equal(again, solution.root)
    del again
    return {
        "kept": solution.kept.tolist(),
        "effects": plain(solution.qty),
        "rss": [str(rss.numerator), rss.denominator.bit_length() - 1],
        "root": None if implied else plain(solution.root),
        **{name: plain(getattr(solution, name)) for name in arrays},
    }


def _covariance(covariance: Covariance) -> dict[str, Any]:
    known = covariance.small_sample
    return covariance.kind.saved() | {
        "description": covariance.description,
        "scale": plain(covariance.scale),
        "df": plain(covariance.df),
        "meat": None if covariance.meat is None else plain(covariance.meat),
        "blind": None if covariance.blind is None else plain(covariance.blind),
        "blind_reason": covariance.blind_reason,
        "flat_reason": covariance.flat_reason,
        "remarks": list(covariance.remarks()),
        "satterthwaite": plain([*known.coefficients, known.overall]) if isinstance(known, KnownDf) else None,
    }


def _absorbed(model: Model) -> dict[str, Any]:
    return {
        "summary": _gram(model.raw),
        "rank": int(model.effects.rank),
        "witness": plain(model.effects.witness),
        "effects": list(map(_effect, model.effects.effects)),
    }


def _effect(effect: FixedEffect) -> dict[str, Any]:
    return {
        "levels": [list(map(spell, levels.tolist())) for levels in effect.keys],
        "values": plain(effect.values),
        "signature": plain(effect.signature),
        "links": None if effect.links is None else list(map(plain, effect.links)),
        "slopes": [
            {"centre": plain(own.centre), "values": plain(own.values), "signature": plain(own.signature)}
            for own in effect.slopes
        ],
    }
