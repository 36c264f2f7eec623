"""The kernels for held rows and for random draws."""

import numpy as np
import pytest

from betahat.core import _kernels
from betahat.core.products import own_product
from betahat.core.row_groups import RowGroups, triangular, window_sums


@pytest.fixture(params=_kernels.widths())
def each_width(request):
    _kernels.use(request.param)
    yield
    _kernels.use(_kernels.widths()[0])


@pytest.mark.usefixtures("each_width")
@pytest.mark.parametrize("width", [1, 3, 8, 13, 21])
def test_a_group_has_one_gram_matrix_however_it_is_held(width):
    rng = np.random.default_rng(width)
    codes = rng.permutation(np.repeat(np.arange(5, dtype=np.int32), [1, 300, 0, 9, 64]))
    values = rng.normal(size=(len(codes), width))
    values[codes == 1, 0] = 0
    expected = np.array([values[codes == g].T @ values[codes == g] for g in range(5)])
    few, rows = triangular(codes, 5, values)
    assert np.bincount(few).max() == width
    for own, sides in ((codes, [values[:, :1], values[:, 1:]]), (few, [rows])):
        np.testing.assert_allclose(RowGroups.of(own, 5).grams(sides, slice(0, 5)), expected, atol=1e-12)


@pytest.mark.usefixtures("each_width")
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 5, 7), (3, 50, 8), (7, 0, 9), (9, 33, 37)])
def test_a_product_of_any_shape_and_layout(shape, order):
    a, b = (np.random.default_rng(0).integers(-9, 9, shape[j : j + 2]) * 1.0 for j in (0, 1))
    assert np.array_equal(own_product(a.copy(order), b.copy(order)), a @ b)


@pytest.mark.parametrize(("rows", "length"), [(0, 1), (2, 5), (70_000, 3)])
def test_window_sums_are_a_convolution(rows, length):
    values = np.arange(rows) % 7.0
    expected = np.convolve(values, np.ones(length)) if rows else []
    assert np.array_equal(np.vstack(list(window_sums(values[:, None], length)))[:, 0], expected)


def test_counts_are_multinomial():
    seeds = np.random.default_rng(0).integers(2**64, size=20_000, dtype=np.uint64)
    _kernels.draw_counts(seeds, np.full(len(seeds), 5), counts := np.empty((len(seeds), 3)))
    assert (counts.sum(axis=1) == 5).all()
    np.testing.assert_allclose(counts.mean(axis=0), 5 / 3, atol=0.03)
    np.testing.assert_allclose(np.cov(counts.T), 5 * (np.eye(3) / 3 - 1 / 9), atol=0.04)
