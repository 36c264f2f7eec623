"""Print pip constraints that pin every dependency to the oldest version that pyproject.toml allows."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
for requirement in (*project["dependencies"], *extras):
    if found := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=(.+)", requirement):
        print(f"{found[1]}=={found[2]}")
