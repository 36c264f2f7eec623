"""The result of `Fit.cv`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from betahat.arguments import checked_count, checked_seed
from betahat.core.arrays import Floats
from betahat.covariance.kind import CovarianceKind, checked_column
from betahat.errors import RequestError
from betahat.many.cross_validation import Scheme, Validation
from betahat.many.folds import MOST_FOLDS
from betahat.present.page import Displayed, Page
from betahat.present.pages.choices import validation_page
from betahat.present.result_frames import Table, make_table
from betahat.sources import Flavour


@dataclass(frozen=True, repr=False, eq=False)
class CrossValidation(Displayed):
    """How well a model predicts rows that it was not fitted to. Errors count with the fit's weights."""

    _found: Validation
    _kind: CovarianceKind
    _flavour: Flavour

    @property
    def rmse(self) -> float:
        """The root of the mean squared error, over all the rows held out."""
        return self._found.rmse

    @property
    def se(self) -> float:
        """A rough standard error of `rmse`, from the spread between the folds."""
        return self._found.se

    @property
    def r2(self) -> float:
        """One less the squared errors' share of the total sum of squares. It may be negative."""
        return self._found.r2

    @property
    def folds(self) -> Floats:
        """For each row of the data, the place of its fold in `tidy()`, from 0. NaN where it was dropped."""
        if self._found.folds is None:
            raise RequestError("Each row was a fold of its own. For numbered folds, use cv(10).")
        codes = self._found.folds.by_row(self._found.model)
        return np.where(codes < 0, np.nan, codes)

    @property
    def notes(self) -> list[str]:
        """Why a figure is NaN, and what may make it too hopeful."""
        notes, folds = list(self._found.reasons), self._found.folds
        if self._kind.units and (folds is None or folds.column is None):
            notes.append(
                f"{self._kind.name} takes near rows to be correlated, and these folds split them, so the "
                "error may be too small. Pass by= with a column of periods or regions."
            )
        return notes

    def tidy(self) -> Table:
        """One row per fold: fold, weight (its number of rows, unless they have weights) and rmse."""
        return make_table(self._found.columns(), self._flavour)

    def _page(self) -> Page:
        return validation_page(self._found, self.notes)


def checked_scheme(folds: object, by: str | None, seed: object) -> Scheme:
    checked_column(by, "by", optional=True)
    if isinstance(folds, str) and folds != "loo":
        raise RequestError(f'folds is a number or "loo", not {folds!r}. For a column, pass by={folds!r}.')
    if folds is None or isinstance(folds, str):
        return Scheme(None if folds is None else "loo", by, checked_seed(seed))
    return Scheme(checked_count(folds, "folds", 2, MOST_FOLDS), by, checked_seed(seed))
