"""Optional libraries. Every layer may import this module."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from betahat.errors import RequestError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a library that comes with an extra, or say how to install it.

    >>> require("matplotlib", "plot", "Plotting").__name__
    'matplotlib'
    """
    try:
        return import_module(module)
    except ImportError as error:
        raise RequestError(
            f"{purpose} needs {module}, which cannot be imported. "
            f'In your clone of betahat, run: pip install ".[{extra}]"'
        ) from error
