"""The results of `explain` and `geometry`."""

from __future__ import annotations

from dataclasses import dataclass

from betahat.explain.account import Account
from betahat.explain.projection import Triangle
from betahat.present.page import Displayed, Page


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation(Account, Displayed):
    """A coefficient or a term, in words when printed. Its numbers obey three identities:

    - simple_slope = correlation * sd_y / sd_x
    - simple_slope - estimate = the sum of `shifts`, which has an entry for each other column
    - se = sigma / (sd_x * sqrt(nobs - 1)) * sqrt(vif) * robust_factor

    `partial_slope` and `partial_correlation` are those of `Fit.partial`. `low` and `high` end the interval.
    A term of several `columns` has no one slope: it has the joint `test` with its `p`, `simple_r2`,
    `partial_r2` and the generalised `vif`, and NaN for the numbers of a single coefficient.

    >>> found = fit.explain("flipper_length_mm")
    >>> round(found.sigma / (found.sd_x * 341**0.5) * found.vif**0.5, 4), round(found.se, 4)
    (3.0712, 3.0712)
    >>> fit.explain("species").test
    species = 0: F(2, 338) = 18.39, p = 2.62e-08
    """

    _content: Page

    def _page(self) -> Page:
        return self._content


@dataclass(frozen=True, repr=False)
class Geometry(Triangle, Displayed):
    """The squared sides `tss` = `ess` + `rss`, and the `angle` in radians whose squared cosine is `r2`.

    `orthogonality` is the largest cosine between the residuals and a column: zero but for rounding.

    >>> fit.geometry().orthogonality < 1e-15
    True
    """

    _content: Page

    def _page(self) -> Page:
        return self._content
