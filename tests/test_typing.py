"""A type checker sees precise types for the public names."""

import subprocess
import sys

import pytest

PROGRAM = """
from typing import assert_type
import numpy as np
from numpy.typing import NDArray
import betahat as bh

fit = bh.ols("y ~ x", "rows.csv", vcov=bh.Cluster("firm"))
assert_type(fit, bh.Fit)
assert_type(fit.coef, dict[str, float])
assert_type(fit.cov, NDArray[np.float64])
assert_type(fit.f, bh.Test)
assert_type(fit.with_vcov("HC3").test("x").p, float)
assert_type(fit.explain("x"), bh.Explanation)
assert_type(fit.plan("x", se=1), bh.Plan)
assert_type(fit.update("more.csv"), bh.Fit)
assert_type(bh.ols_each("y ~ x", "rows.csv", by="g")["a"], bh.Fit)
fit.with_vcov("HC4")  # type: ignore[arg-type]
fit.predict({}, interval="both")  # type: ignore[arg-type]
bh.ols("y ~ x", "rows.csv", wieghts="w")  # type: ignore[call-arg]
"""


def test_mypy_infers_results_and_catches_mistakes(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "-c", PROGRAM]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout
