"""Imports point one way, down the layers of docs/architecture.md."""

import ast
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import betahat

PACKAGE = Path(betahat.__file__).parent
LAYERS = [
    {"caching", "naming", "terminal"},
    {"errors"},
    {"extras"},
    {"core"},
    {"sources", "formula", "arguments"},
    {"columns"},
    {"frame"},
    {"model"},
    {"covariance"},
    {"inference"},
    {"prediction", "diagnostics", "resampling"},
    {"explain", "planning", "many", "storage"},
    {"present"},
    {"api"},
    {"__init__"},
    {"cli", "sklearn"},
    {"__main__"},
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported(path):
    """Wherever the import stands: at the top, in a function, or for the type checker alone."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (member if member in MODULES else node.module for member in members)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: str(path.relative_to(PACKAGE))
)
def test_a_module_imports_only_from_its_own_layer_and_those_below(path):
    own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
    targets = {
        [*name.split("."), "__init__"][1] for name in imported(path) if name.split(".")[0] == "betahat"
    }
    assert [target for target in targets - {own} if HEIGHT[target] >= HEIGHT[own]] == []


def test_no_imports_run_in_a_circle():
    order = graphlib.TopologicalSorter({name: set(imported(path)) - {name} for name, path in MODULES.items()})
    assert set(order.static_order()) >= set(MODULES)


def test_only_its_own_file_reads_the_private_members_of_a_fit():
    private = {name for name in (*vars(betahat.Fit), *betahat.Fit.__annotations__) if name[:2] != "__"}
    private = {name for name in private if name.startswith("_")} - set(vars(betahat.Fit.__base__))
    readers = [
        f"{name}: {ast.unparse(node)}"
        for name, path in MODULES.items()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr in private and ast.unparse(node.value) != "self"
    ]
    assert {reader.split(":")[0] for reader in readers} == {"betahat.api.fit"}, readers


def loaded_by(code):
    command = [sys.executable, "-c", f"import sys, betahat as bh; {code}; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_betahats_names_load_no_heavy_library():
    loaded = loaded_by("from betahat import *")
    assert not {"pandas", "polars", "scipy", "matplotlib", "dask", "rich", "click", "sklearn"} & loaded


def test_a_summary_loads_none_of_the_other_analyses():
    loaded = loaded_by("str(bh.ols('y ~ x', {'x': [1, 2, 4], 'y': [3, 1, 5]}))")
    others = ("prediction", "resampling", "explain", "planning", "many", "storage")
    assert not {f"betahat.{name}" for name in others} & loaded
    assert "betahat.api.keeping" in loaded  # or the fit would be pickled with its rows


def test_each_public_name_comes_from_where_a_type_checker_finds_it():
    tree = ast.parse(MODULES["betahat"].read_text(encoding="utf-8"))
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    homes = {alias.name: node.module for node in imports if "." in node.module for alias in node.names}
    assert set(homes) == set(betahat.__all__) <= set(dir(betahat))
    for name, module in homes.items():
        assert getattr(betahat, name) is getattr(importlib.import_module(module), name)
    assert not hasattr(betahat, "lm")


def test_what_presents_neither_reads_rows_nor_solves():
    computing = ("need_rows(", "by_row(", ".restricted(", "frame.chunk", "model_frame", "import solve")
    for path in (PACKAGE / "present").rglob("*.py"):
        assert [word for word in computing if word in path.read_text(encoding="utf-8")] == [], path
