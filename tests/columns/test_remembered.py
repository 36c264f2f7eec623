"""A formula is laid out once for many fits. Nothing of one fit's rows may reach the next, or outlive it."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest

import betahat as bh

RNG = np.random.default_rng(0)
X, Y, CODES = RNG.normal(size=60), RNG.normal(size=60), np.arange(60) % 3


def test_one_formula_follows_what_its_columns_hold_in_each_fit():
    texts = np.array(["a", "b", "c"])[CODES]
    columns = [
        (CODES, ["g"], [CODES]),
        (texts, ["g[T.b]", "g[T.c]"], [CODES == 1, CODES == 2]),
        (np.array(["z", "b", "z"])[CODES], ["g[T.z]"], [CODES != 1]),
        (pd.Categorical(texts, ["c", "b", "a"]), ["g[T.b]", "g[T.a]"], [CODES == 1, CODES == 0]),
        (pd.Categorical(texts, ["b", "a", "c"]), ["g[T.a]", "g[T.c]"], [CODES == 0, CODES == 2]),
    ]
    for g, names, dummies in columns * 2:
        expected = np.linalg.lstsq(np.column_stack([np.ones(60), X, *dummies]), Y)[0]
        found = bh.ols("y ~ x + g", {"y": Y, "x": X, "g": g}).coef
        assert found == pytest.approx(dict(zip(["Intercept", "x", *names], expected, strict=True)))


def test_what_a_formula_learned_from_one_fit_is_not_used_in_the_next():
    for x in (X, X + 5):
        assert bh.ols("y ~ center(x)", {"y": Y, "x": x}).coef["Intercept"] == pytest.approx(Y.mean())


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + g", "y ~ x | g", "y ~ x + ordered"])
def test_no_value_or_level_outlives_its_fit(formula):
    x, levels = X.copy(), np.array([f"private {j}" for j in range(3)])
    data = {"y": Y, "x": x, "g": levels[CODES], "ordered": pd.Categorical(levels[CODES])}
    str(bh.ols(formula, data, vcov="HC1"))
    values = weakref.ref(x)
    del x, data
    gc.collect()
    assert values() is None
    near = gc.get_referents(*(own for own in gc.get_objects() if "betahat." in str(type(own))))
    for _ in range(4):
        assert not [own for own in near if isinstance(own, str) and "private 1" in own]
        near = gc.get_referents(*(own for own in near if isinstance(own, dict | list | tuple | frozenset)))
