"""The manual's examples run, its links lead somewhere, and its reference is current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import betahat as bh

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "benchmarks" / "README.md"]


def code_in(page):
    return "\n".join(re.findall(r"(?ms)^```python\n(.*?)^```", page.read_text(encoding="utf-8")))


def outputs_in(page):
    """The blocks of text that directly follow an example."""
    blocks = re.findall(r"(?ms)^```python\n(?:(?!^```).)*^```\n\n```text\n(.*?)^```", page.read_text("utf-8"))
    return [" ".join(block.split()) for block in blocks]


@pytest.mark.parametrize("page", [page for page in PAGES if code_in(page)], ids=lambda page: page.name)
def test_a_pages_examples_run_as_one_script_and_print_what_it_shows(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "page.py").write_text(code_in(page), encoding="utf-8")
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "page.py"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == 0, done.stderr
    printed = " ".join(done.stdout.split())
    assert [shown for shown in outputs_in(page) if shown not in printed] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_shows_what_the_demo_prints():
    fit = bh.ols("body_mass_g ~ flipper_length_mm + species", ROOT / "examples" / "penguins.csv")
    assert str(fit) in (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_reference_is_that_of_the_docstrings():
    """`make reference` writes it again.

    The command's help is left out, since click's versions lay it out differently.
    """
    written = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    current = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))["page"]()
    assert written.split("## The command")[0] == current.split("## The command")[0]
