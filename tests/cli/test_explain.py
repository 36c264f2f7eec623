"""`betahat explain` gives the library's explanation."""

import json
import subprocess
import sys
from pathlib import Path

import betahat as bh

PENGUINS = str(Path(__file__).parents[2] / "examples" / "penguins.csv")
FORMULA = "bill_depth_mm ~ bill_length_mm + species"


def run(*arguments):
    command = [sys.executable, "-m", "betahat", "explain", PENGUINS, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_prints_the_explanation_and_notes_the_dropped_rows():
    done = run(FORMULA, "bill_length_mm", "--vcov", "HC3", "--level", "0.9")
    expected = bh.ols(FORMULA, PENGUINS, vcov="HC3").explain("bill_length_mm", level=0.9)
    assert (done.returncode, done.stdout) == (0, f"{expected}\n")
    assert "90% interval" in done.stdout
    assert done.stderr == "Note: Dropped 2 rows: missing bill_depth_mm.\n"


def test_json_has_the_numbers_at_full_precision():
    found = json.loads(run(FORMULA, "bill_length_mm", "--json").stdout)
    expected = bh.ols(FORMULA, PENGUINS).explain("bill_length_mm")
    for name in ("estimate", "se", "simple_slope", "correlation", "sd_x", "sd_y", "vif", "shifts"):
        assert found[name] == getattr(expected, name)
    assert found["text"] == str(expected)


def test_json_of_a_whole_term_has_null_for_the_slope():
    found = json.loads(run(FORMULA, "species", "--json").stdout)
    fit = bh.ols(FORMULA, PENGUINS)
    assert (found["estimate"], found["test"]["df"]) == (None, [2, 338])
    assert [effect["estimate"] for effect in found["effects"]] == list(fit.coef.values())[2:]


def test_an_unknown_term_exits_with_two_and_a_suggestion():
    done = run(FORMULA, "specis")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "Error: The model has no coefficient or term 'specis'. Did you mean 'species'?\n"
