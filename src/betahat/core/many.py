"""Thousands of small regressions in one call of the kernel: one per run of rows, or one per window."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

import numpy as np

from betahat.core import _kernels
from betahat.core.arrays import Codes, Doubled, Flags, Floats, Indices
from betahat.core.block import Block
from betahat.core.doubled import Sparse, doubled
from betahat.core.gram import Gram
from betahat.core.statistics import Statistics
from betahat.core.threads import ordered_map

_LEAST_PIVOT = 1e-5
_TASK_WINDOWS = 2**14


class Figures(Statistics[Floats]):
    """The results, with the regressions along the last axis. They are NaN where none was run."""

    HEAD = 7  # the rows before the coefficients

    def __init__(self, rows: Floats, known_sigma: float | None = None, effect: Floats | None = None) -> None:
        """With an absorbed effect the rows are of demeaned columns, and `effect` has its rank and the TSS."""
        # `error` is the largest relative error of a coefficient; NaN where the fit must be made the long way.
        self.nobs, self.rank, self.centred, self.rss, ess, self.error = rows[: self.HEAD - 1]
        self.log_weight = self.fitted = rows[self.HEAD - 1]  # that of a run; a window's at its own row
        self.coef, self.unit_se = rows[self.HEAD :].reshape(2, (len(rows) - self.HEAD) // 2, *rows.shape[1:])
        self.rows, self.df_model, self.df_resid = rows, self.rank - self.centred, self.nobs - self.rank
        self.ess = self.explained = np.maximum(ess, 0) * (self.df_model > 0)
        self.tss, self.known_sigma, self.effect = self.ess + self.rss, known_sigma, effect
        if effect is not None:
            self.df_resid, self.tss, self.centred = self.df_resid - effect[0], effect[1], np.ones_like(ess)
            self.explained = np.maximum(self.tss - self.rss, 0)

    def only(self, chosen: Flags | Indices) -> Figures:
        effect = None if self.effect is None else self.effect[:, chosen]
        return Figures(self.rows[:, chosen], self.known_sigma, effect)

    @classmethod
    def joined(cls, parts: Sequence[Figures]) -> Figures:
        effects = [own.effect for own in parts if own.effect is not None]
        rows = np.hstack([own.rows for own in parts])
        return cls(rows, parts[0].known_sigma, np.hstack(effects) if effects else None)


def summarise_runs(block: Block, starts: Indices) -> tuple[Doubled, Floats]:
    """Each run's Gram matrix, about zero; and a row with its number of rows and the sum of their log weights.

    That number is NaN where a kept row holds an infinity or a negative weight.
    """
    count, width = len(starts) - 1, len(block.keys)
    grams, tallies = np.empty((2, count, width, width)), np.empty((count, 2))
    rows, mask = block.start_pass()
    rows.summarise_runs(starts, _flat(grams), tallies, mask.keep, mask.dropped, mask.ranges)
    return grams, tallies


def summarise_groups(block: Block, codes: Codes, count: int, origin: Floats) -> dict[int, Gram]:
    """The Gram matrix of each code that has kept rows, wherever they lie. No column is scaled."""
    width = len(block.keys)
    grams, (rows, mask) = np.zeros((2, count, width, width)), block.start_pass()
    mask.fingerprint = rows.summarise_groups(
        codes, origin, _flat(grams), mask.keep, mask.dropped, mask.ranges
    )
    keys, exponent = tuple(block.keys), np.zeros(width, np.int64)
    filled = np.flatnonzero(grams[0, :, 0, 0]).tolist()
    return {code: Gram(keys, grams[:, code].copy(), origin, exponent) for code in filled}


def combine_runs(block: Block, starts: Indices, forms: Doubled, *, exact: bool) -> Floats:
    """As `Block.values`, where each run has combinations of its own."""
    values, (rows, mask) = np.empty((forms.shape[2], block.size)), block.start_pass()
    rows.combine_runs(
        starts, _flat(np.ascontiguousarray(forms)), exact, values, mask.keep, mask.dropped, mask.ranges
    )
    return values


def _flat(matrices: Doubled) -> Doubled:
    _, count, rows, columns = matrices.shape
    return matrices.reshape(2, count, rows * columns)


@dataclass(frozen=True)
class Regressions:
    """The model that the regressions share. Its arrays cover the columns and then the responses."""

    columns: int
    intercept: bool
    tolerance: Floats
    rounding: Floats
    of_factor: Flags

    @property
    def order(self) -> Indices:
        """Where the kernel wants each column and response.

        Without an intercept, a constant goes between them.
        """
        places = np.arange(len(self.tolerance))
        return places + (places >= self.columns) * (not self.intercept)

    def _facts(self) -> Floats:
        facts = np.zeros((3, self.order[-1] + 1))
        facts[0] = self.tolerance.min()
        facts[:, self.order] = self.tolerance, self.rounding, self.of_factor
        return facts

    def _blank(self, count: int) -> Floats:
        return np.full((Figures.HEAD + 2 * self.columns, count), np.nan)

    def by_gram(
        self, grams: Doubled, chosen: Indices, nobs: Floats, coding: Sparse, forms: Doubled
    ) -> tuple[Floats, Floats]:
        """The rows of `Figures` for each response and each chosen Gram matrix. They share an elimination.

        Where `forms` has room, it gets the residuals and Q's columns in terms of the raw columns, and the
        finished eliminations come back too (see kernels/algebra.h).
        """
        facts, responses = self._facts(), len(self.tolerance) - self.columns
        coding = Sparse(size := facts.shape[1], self.order[coding.rows], coding.columns, coding.values)
        if not self.intercept:
            coding = coding.plus(np.array([self.columns]), np.array([0]), doubled(np.ones(1)))
        out, eliminated = (
            self._blank(responses * len(chosen)),
            np.empty((len(chosen) if forms.size else 0, size, size)),
        )
        model = (coding.rows, coding.columns, coding.values, self.columns, self.intercept, facts)
        _kernels.solve_grams(
            _flat(grams), grams.shape[2], chosen, nobs, *model, out, eliminated, _flat(forms)
        )
        return out.reshape(len(out), responses, -1), eliminated

    def by_window(self, values: Floats, weights: Floats | None, spans: Indices, fewest: int) -> Figures:
        """For each row of `values`, which holds the kernel's columns and perhaps their low parts.

        `spans` lists the rows that take part, in order; and where in that list the window of each lies.
        """
        facts, out, count = self._facts(), self._blank(values.shape[2]), spans.shape[1]
        # A task starts by reading a window.
        step = max(_TASK_WINDOWS, 4 * int((spans[2] - spans[1]).max(initial=0)))
        weights = np.empty(0) if weights is None else np.ascontiguousarray(weights)
        over = threading.Event()

        def pause() -> None:
            """A long task calls this often. Ctrl-C lands here on the main thread, and stops the others."""
            if over.is_set():
                raise CancelledError

        def solve(first: int) -> None:
            model, last = (self.columns, self.intercept, facts), min(first + step, count)
            _kernels.solve_windows(values, weights, *model, spans, fewest, first, last, out, pause)

        try:
            list(ordered_map(solve, range(0, count, step)))
        finally:
            over.set()
        return Figures(out)


def quadratic_forms(matrices: Floats, z: Floats) -> Floats:
    """z' inv(M) z for each matrix of a stack. NaN unless it is positive definite by a wide margin.

    NumPy's Cholesky would refuse the whole stack for one such matrix, and its eigenvalues are slow.
    """
    k = z.shape[1]
    work = np.concatenate([matrices.T, z.T[None]])  # the stack runs along the last axis
    least, total = _LEAST_PIVOT * np.einsum("gii->gi", matrices).max(axis=1, initial=1), np.zeros(len(z))
    with np.errstate(all="ignore"):
        for j in range(k):
            column = work[j:, j] - np.einsum("ipg,pg->ig", work[j:, :j], work[j, :j])
            work[j:, j] = column / np.sqrt(np.where(column[0] > least, column[0], np.nan))
            total += work[k, j] ** 2
    return total
