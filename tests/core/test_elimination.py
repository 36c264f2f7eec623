"""Many columns, most of them orthogonal: the elimination may skip zeros, and must change no answer."""

from fractions import Fraction

import numpy as np
import pytest
from support import exact

import betahat as bh
from betahat.core import _kernels
from betahat.core.block import Block
from betahat.core.doubled import Sparse
from betahat.core.gram import gram_of
from betahat.core.solve import Problem, solve

LEVELS = 270


def dummies(codes):
    return list(exact.dummies(codes).T.astype(float))


def regression(columns, y):
    return gram_of(Block.of([*columns, y])), Problem.plain(list(range(len(columns) + 2)), intercept=True)


@pytest.mark.parametrize("formula", ["y ~ x + z + C(g)", "y ~ C(g) + x + z", "y ~ x + C(g) + z"])
@pytest.mark.parametrize("within", [1, 1e-5, 1e-10])
def test_a_factor_beside_columns_that_it_nearly_spans_has_the_digits_that_it_claims(formula, within):
    rng = np.random.default_rng(0)
    g = np.arange(3 * LEVELS) % LEVELS
    x, z = rng.normal(size=LEVELS)[g] + within * rng.normal(size=len(g)), 1e9 + rng.normal(size=len(g))
    y = x + z + rng.normal(size=len(g))
    fit = bh.ols(formula, {"g": g, "x": x, "z": z, "y": y})
    # Frisch-Waugh-Lovell, in fractions.
    columns = exact.rationals([x, z, y]).T
    means = columns.reshape(3, LEVELS, 3).sum(axis=0) / 3
    demeaned = columns - means[g]
    slopes = exact.ols(demeaned[:, :2], demeaned[:, 2])
    heights, gaps = means[:, 2] - means[:, :2] @ slopes.coef, (means - means[0])[1:, :2]
    units = [*slopes.bread.diagonal(), *(Fraction(2, 3) + (gaps @ slopes.bread * gaps).sum(axis=1))]
    names = ["x", "z", *(name for name in fit.coef if "g" in name)]
    coef, se = ([values[name] for name in names] for values in (fit.coef, fit.se))
    assert exact.correct_digits(coef, [*slopes.coef, *(heights[1:] - heights[0])]) >= fit.digits >= 13
    assert exact.correct_digits(se, [exact.sqrt(u * slopes.rss / fit.df_resid) for u in units]) >= 13


def test_the_aliased_columns_are_the_last_that_could_be():
    rng = np.random.default_rng(1)
    g, h = np.arange(5 * LEVELS) % LEVELS, rng.integers(0, 30, 5 * LEVELS)
    x, early = rng.integers(-9, 9, len(g)).astype(float), (g == 7) + 2.0 * (g == 40)
    columns = [early, 3 * early, x, *dummies(g), *dummies(h), 1.0 * (g < 100), 0 * x]
    design = np.column_stack([np.ones(len(g)), *columns])
    aliased = [2, 3 + 40, len(columns) - 1, len(columns)]
    beta = rng.integers(1, 9, len(columns) + 1).astype(float)
    beta[aliased] = 0
    solution = solve(*regression(columns, design @ beta))
    assert np.flatnonzero(~solution.kept).tolist() == aliased
    assert np.array_equal(solution.beta[0], beta)
    assert np.abs(design @ solution.dependences.T).max() < 1e-13
    assert solution.exact


@pytest.mark.parametrize("shape", ["crossed", "two factors", "dense"])
def test_the_root_is_that_of_the_columns_in_their_order_at_every_width(shape):
    rng = np.random.default_rng(2)
    g = np.arange(600) % 150
    x, y = rng.normal(size=(2, len(g)))
    later = {
        "crossed": [x * dummy for dummy in dummies(g)],
        "two factors": dummies(rng.permutation(g)),
        "dense": rng.normal(size=(45, len(g))),
    }[shape]
    columns = [x, *dummies(g), *later]
    gram, problem = regression(columns, y)
    solution = solve(gram, problem)
    root, sums = solution.root[0], gram.matrix[0, :-1]
    # Only one lower triangle with a positive diagonal makes the columns orthonormal.
    assert np.array_equal(root, np.tril(root))
    assert (root.diagonal() > 0).all()
    along = np.einsum("ij,jk", root, sums)
    np.testing.assert_allclose(np.einsum("ij,kj", along[:, :-1], root), np.eye(len(root)), atol=1e-12)
    np.testing.assert_allclose(solution.qty, along[:, -1], atol=1e-12)
    _kernels.use("portable")
    assert np.array_equal(solve(gram, problem).root, solution.root)


@pytest.mark.parametrize("shape", [(3, 15, 40), (70, 130, 33), (2, 16, 16)])
def test_a_dense_product_keeps_a_hundred_bits(shape):
    rng = np.random.default_rng(3)
    left, right = (rng.normal(size=(2, *shape[s : s + 2])) * [[[1]], [[2.0**-54]]] for s in (0, 1))
    left[:, :, 5], right[:, :, :8] = 0, 0
    rows = [0, -1]
    truth = exact.rationals(left[:, rows]).sum(axis=0) @ exact.rationals(right).sum(axis=0)
    error = exact.rationals(Sparse.of(left).times(right)[:, rows]).sum(axis=0) - truth
    assert (np.abs(exact.floats(error)) <= 2.0**-102 * np.abs(left[0, rows]) @ np.abs(right[0])).all()
