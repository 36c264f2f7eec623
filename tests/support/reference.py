"""NIST's certified sets and the textbook data. They are other people's, so they live beside the checkout."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import pandas as pd
import pytest

from support.samples import read_exactly

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "reference"


def path(name: str) -> Path:
    """A file such as "nist/Filip.csv". Without it the test skips, or fails if BETAHAT_REQUIRE_REFERENCE=1."""
    file = FOLDER / name
    if not file.exists():
        reason = f"The reference data is absent: there is no {file}."
        if os.environ.get("BETAHAT_REQUIRE_REFERENCE") == "1":
            pytest.fail(reason, pytrace=False)
        pytest.skip(reason)
    return file


def table(name: str) -> pd.DataFrame:
    return read_exactly(path(name))


def values(name: str) -> dict[str, Any]:
    """A JSON file of certified or published values."""
    return json.loads(path(name).read_text(encoding="utf-8"))
