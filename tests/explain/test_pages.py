"""The output that the manual quotes is what its code prints."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("page", ["explain.md", "tutorial.md"])
def test_quoted_output_is_current(page, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```(python|text)\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    names, printed, quoted = {}, [], []
    for kind, body in blocks:
        if kind == "python":
            exec(body, names)
            latest = capsys.readouterr().out
        else:
            printed.append(latest)
            quoted.append(body)
    assert quoted
    assert quoted == printed
