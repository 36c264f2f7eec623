"""`betahat plan` gives the library's plan."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import betahat as bh

PENGUINS = str(Path(__file__).parents[2] / "examples" / "penguins.csv")
FORMULA, TERM = "body_mass_g ~ flipper_length_mm + species", "flipper_length_mm"


def run(*options):
    command = [sys.executable, "-m", "betahat", "plan", PENGUINS, FORMULA, TERM, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_it_prints_the_plan():
    done = run("--effect", "-5", "--power", "0.9", "--alpha", "0.01", "--spread", "2")
    expected = bh.ols(FORMULA, PENGUINS).plan(TERM, effect=-5, power=0.9, alpha=0.01, spread=2)
    assert (done.returncode, done.stdout, done.stderr) == (0, f"{expected}\n", "")


def test_json_is_strict_and_at_full_precision():
    found = json.loads(run("--n", "100", "--effect", "10", "--sigma", "400", "--json").stdout)
    expected = bh.ols(FORMULA, PENGUINS, sigma=400).plan(TERM, n=100, effect=10)
    assert found == {
        "term": TERM,
        "n": 100,
        "clusters": None,
        "se": expected.se,
        "effect": 10,
        "power": expected.power,
        "alpha": 0.05,
        "spread": 1,
        "df": None,
        "solved_for": "power",
        "bounds": [expected.power] * 2,
    }


def test_clusters_are_counted():
    found = json.loads(run("--cluster", "island", "--clusters", "12", "--json").stdout)
    assert (found["clusters"], found["n"], found["df"]) == (12, 4 * 342, 11)


@pytest.mark.parametrize(
    ("options", "message"), [((), "give se"), (("--effect", "1", "--power", "0.01"), "above alpha")]
)
def test_a_bad_question_exits_with_2(options, message):
    done = run(*options)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr
    assert "Traceback" not in done.stderr
