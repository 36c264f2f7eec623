import pytest

from betahat.core import KERNEL, _kernels


@pytest.fixture(autouse=True, params=_kernels.widths())
def width(request):
    _kernels.use(request.param)
    yield request.param
    _kernels.use(KERNEL)
