"""Ordinary least squares with complete inference.

>>> import betahat as bh
>>> bh.ols("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 8, 9]}).coef
{'Intercept': 1.0, 'x': 2.1}
"""

from betahat.api.fit import Fit
from betahat.api.fitting import anova, ols, ols_xy
from betahat.errors import BetahatError, BetahatWarning, DataError, FormulaError, LimitError, RequestError
from betahat.inference.options import HAC, Cluster
from betahat.inference.wald import Test
from betahat.sources import File

__version__ = "0.1.0"

__all__ = [
    "HAC",
    "BetahatError",
    "BetahatWarning",
    "Cluster",
    "DataError",
    "File",
    "Fit",
    "FormulaError",
    "LimitError",
    "RequestError",
    "Test",
    "anova",
    "ols",
    "ols_xy",
]
