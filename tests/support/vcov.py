"""The ``vcov=`` argument that a stored case describes."""

from __future__ import annotations

from typing import Any

import betahat as bh


def vcov_of(spec: dict[str, Any] | None) -> Any:
    """``spec`` has a ``kind``, with ``by`` for clusters or ``lags`` and ``time`` for HAC."""
    if spec is None:
        return "classical"
    if spec["kind"] == "HAC":
        return bh.HAC(lags=spec["lags"], time=spec["time"])
    if "by" in spec:
        return bh.Cluster(*spec["by"], kind=spec["kind"])
    return spec["kind"]
