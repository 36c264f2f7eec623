"""Every example in a docstring runs and prints what it says."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest

import betahat as bh

ROOT = Path(__file__).parents[1]
MODULES = ["betahat", *(module.name for module in pkgutil.walk_packages(bh.__path__, "betahat."))]
EXAMPLES = [
    found
    for name in MODULES
    for found in doctest.DocTestFinder().find(importlib.import_module(name))
    if found.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_docstring(example, monkeypatch, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    # The examples of Fit's methods share the fit of the class's own example.
    example.globs.setdefault("bh", bh)
    example.globs["fit"] = bh.ols("body_mass_g ~ flipper_length_mm + species", "examples/penguins.csv")
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert runner.run(example).failed == 0
