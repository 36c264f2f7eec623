"""Results as strict JSON."""

from __future__ import annotations

import json
import math


def print_json(value: object) -> None:
    """At full precision, with null for what is not a finite number."""
    print(json.dumps(_strict(value), indent=2, allow_nan=False))


def _strict(value: object) -> object:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
