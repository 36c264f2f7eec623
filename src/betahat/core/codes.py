"""Whole-number keys to dense codes."""

from __future__ import annotations

import numpy as np

from betahat.core.arrays import Codes, Indices


def factorise(keys: Indices) -> tuple[Codes, Indices]:
    """Number the distinct keys from zero. Returns each key's code, and the key of each code."""
    distinct, codes = np.unique(keys, return_inverse=True)
    return codes.astype(np.int32), distinct
