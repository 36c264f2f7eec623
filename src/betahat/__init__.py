"""Ordinary least squares with complete inference.

>>> import betahat as bh
>>> bh.ols("y ~ x", {"x": [1, 2, 3, 4], "y": [3, 5, 8, 9]}).coef
{'Intercept': 1.0, 'x': 2.1}
"""

from importlib import import_module
from typing import TYPE_CHECKING

from betahat.errors import BetahatError, BetahatWarning, DataError, FormulaError, LimitError, RequestError

if TYPE_CHECKING:
    from betahat.api.choosing import Ranking, Subsets, compare, subsets
    from betahat.api.explanations import Effect, Explanation, Geometry
    from betahat.api.exporting import export
    from betahat.api.fit import Fit
    from betahat.api.fitting import anova, from_moments, ols, ols_xy
    from betahat.api.keeping import load
    from betahat.api.many import Fits, ols_each, rolling
    from betahat.api.margins import Marginal
    from betahat.api.planning import OptimalDesign, Plan, design, plan
    from betahat.api.report import report
    from betahat.api.resampling import Bootstrap, Permutation
    from betahat.api.sampling import SamplingDistribution, interval
    from betahat.api.sensitivity import Sensitivity
    from betahat.api.simulation import Simulation, simulate
    from betahat.api.summaries import Diagnosis, Summary
    from betahat.api.table import table
    from betahat.api.validation import CrossValidation
    from betahat.covariance.clustered import Cluster
    from betahat.covariance.conley import Conley
    from betahat.covariance.newey_west import HAC
    from betahat.inference.wald import Test
    from betahat.sources import SQL, File

__version__ = "0.2.0"

__all__ = [
    "HAC",
    "SQL",
    "BetahatError",
    "BetahatWarning",
    "Bootstrap",
    "Cluster",
    "Conley",
    "CrossValidation",
    "DataError",
    "Diagnosis",
    "Effect",
    "Explanation",
    "File",
    "Fit",
    "Fits",
    "FormulaError",
    "Geometry",
    "LimitError",
    "Marginal",
    "OptimalDesign",
    "Permutation",
    "Plan",
    "Ranking",
    "RequestError",
    "SamplingDistribution",
    "Sensitivity",
    "Simulation",
    "Subsets",
    "Summary",
    "Test",
    "anova",
    "compare",
    "design",
    "export",
    "from_moments",
    "interval",
    "load",
    "ols",
    "ols_each",
    "ols_xy",
    "plan",
    "report",
    "rolling",
    "simulate",
    "subsets",
    "table",
]

# A module loads when one of its names is first used, since most programs need few of them.
_MODULES = {
    "api.choosing": ("Ranking", "Subsets", "compare", "subsets"),
    "api.explanations": ("Effect", "Explanation", "Geometry"),
    "api.exporting": ("export",),
    "api.fit": ("Fit",),
    "api.fitting": ("anova", "from_moments", "ols", "ols_xy"),
    "api.keeping": ("load",),
    "api.many": ("Fits", "ols_each", "rolling"),
    "api.margins": ("Marginal",),
    "api.planning": ("OptimalDesign", "Plan", "design", "plan"),
    "api.report": ("report",),
    "api.resampling": ("Bootstrap", "Permutation"),
    "api.sampling": ("SamplingDistribution", "interval"),
    "api.sensitivity": ("Sensitivity",),
    "api.simulation": ("Simulation", "simulate"),
    "api.summaries": ("Diagnosis", "Summary"),
    "api.table": ("table",),
    "api.validation": ("CrossValidation",),
    "covariance.clustered": ("Cluster",),
    "covariance.conley": ("Conley",),
    "covariance.newey_west": ("HAC",),
    "inference.wald": ("Test",),
    "sources": ("SQL", "File"),
}

if not TYPE_CHECKING:  # or a checker would take every misspelt name for an attribute

    def __getattr__(name):
        for module, names in _MODULES.items():
            if name in names:
                import_module("betahat.api")  # first, or two threads could each wait for what the other loads
                return globals().setdefault(name, getattr(import_module(f"betahat.{module}"), name))
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})
