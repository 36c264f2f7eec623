"""A solved regression, and the statistics that need no covariance."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from betahat.caching import cached_property
from betahat.columns.design import Design
from betahat.columns.evaluate import bare
from betahat.columns.raw_columns import RESPONSE
from betahat.core.arrays import Doubled, Flags, Floats
from betahat.core.block import Block
from betahat.core.doubled import Sparse, doubled, lengths, rounded, square_root, transposed
from betahat.core.fixed_effects.leverage import MOST_LEVELS
from betahat.core.gram import Gram
from betahat.core.solve import Problem, Solution, solve
from betahat.core.statistics import Statistics
from betahat.errors import RequestError
from betahat.formula.tree import Column
from betahat.frame.chunk import Chunk
from betahat.frame.linear_forms import LinearForms, origins_of
from betahat.frame.model_frame import ModelFrame
from betahat.frame.projection import Projection
from betahat.frame.row_counts import RowCounts
from betahat.frame.streamed_scores import StreamedScores
from betahat.model.fixed_effects import NO_EFFECTS, FixedEffects
from betahat.model.paths import without_folders

_FORGIVEN = 100  # how many times the noise of the rank rule an estimable combination may carry


class Rounding(NamedTuple):
    """For a Gram matrix of columns that were not exact: demeaned ones, or published moments."""

    tolerance: Floats  # of each column and the response, for the rank rule
    floor: float  # residuals no longer than this are rounding


class SavedMeans(NamedTuple):
    """What a model without rows knows of them, beyond its Gram matrix."""

    means: Mapping[str, float] = {}  # of columns of the data
    smearing: float | None = None  # the mean of exp(residual), where the response is a logarithm
    smearing_excess: float = 0.0  # of its variance over that of the mean residual, as a share


NOTHING_SAVED = SavedMeans()


@dataclass(frozen=True)
class Model(Statistics[float]):
    """Q = sqrt(W) X F' has orthonormal columns, where F is the solution's root.

    Inference works in Q's coordinates, where nothing is ill-conditioned. A combination a'beta has
    the *loadings* F a there, and its classical variance is sigma^2 |F a|^2.
    """

    design: Design
    gram: Gram
    row_counts: RowCounts
    solution: Solution
    digits: float
    frame: ModelFrame | str  # or why the rows are not at hand
    known_sigma: float | None = None
    remarks: tuple[str, ...] = ()  # notes on how the data was read, and on updates
    input_files: tuple[str, ...] = ()  # which no output may overwrite
    rounding: Rounding | None = None
    effects: FixedEffects = NO_EFFECTS  # with any, `gram` and `solution` are of the demeaned columns
    saved: SavedMeans = NOTHING_SAVED

    @cached_property
    def problem(self) -> Problem:
        problem = self.design.problem(self.gram.keys)
        return problem if self.rounding is None else replace(problem, tolerance=self.rounding.tolerance)

    @property
    def raw(self) -> Gram:
        """The Gram matrix before any fixed effects were absorbed."""
        return self.effects.raw or self.gram

    @property
    def names(self) -> list[str]:
        return self.design.names

    @property
    def aliased(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(~self.solution.kept)]

    @property
    def nobs(self) -> int:
        return self.row_counts.nobs

    @cached_property
    def column_levels(self) -> dict[str, Collection[str]]:
        """The levels of each column of the data that is a factor or a fixed effect."""
        columns = ((bare(factor.expression), factor.label) for factor in self.design.bound.factors)
        levels = {
            own.name: self.row_counts.levels[label] for own, label in columns if isinstance(own, Column)
        }
        return {**levels, **self.effects.column_levels()}

    @cached_property
    def df_resid(self) -> int:
        return self.nobs - self.solution.rank - self.effects.rank

    @cached_property
    def exact(self) -> bool:
        within_noise = self.rounding is not None and self.solution.residual_norm <= self.rounding.floor
        return self.df_resid == 0 or self.solution.exact or within_noise

    @property
    def rss(self) -> Fraction:
        return Fraction(0) if self.exact else self.solution.rss

    @property
    def coef(self) -> Floats:
        return np.where(self.solution.kept, self.solution.beta[0], np.nan)

    @property
    def centred(self) -> bool:
        """Whether the model spans a constant, so that it is measured against the mean."""
        return bool(self.effects) or self.columns_span_constant

    @property
    def absorbs_constant(self) -> bool:
        """Whether the columns give only differences, so that a height is measured from the mean response."""
        return bool(self.effects)

    @cached_property
    def columns_span_constant(self) -> bool:
        """With or without an intercept. Demeaned columns never do."""
        if self.effects:
            return False
        if self.problem.carriers:
            return True
        k = self.design.width
        coding = self.problem.coding.pick(np.arange(k))
        coding = Sparse(k + 2, coding.rows, coding.columns, coding.values)
        coding = coding.plus(np.array([k]), np.array([0]), doubled(np.ones(1)))
        tolerance = np.append(self.problem.tolerance[:k], [self.problem.tolerance.min()] * 2)
        return not solve(self.gram, Problem(coding, 0, tolerance)).kept[k]

    @cached_property
    def tss(self) -> Fraction:
        return total_squares(self.raw, self.raw.places[RESPONSE], centred=self.centred)

    @property
    def within_tss(self) -> Fraction:
        """What a constant, or the fixed effects, leave for the columns to explain."""
        if not self.effects:
            return self.tss
        return total_squares(self.gram, self.gram.places[self.design.width], centred=False)

    @property
    def df_model(self) -> int:
        return self.solution.rank - self.columns_span_constant

    @property
    def ess(self) -> Fraction:
        return max(self.within_tss - self.rss, Fraction(0)) if self.df_model else Fraction(0)

    @property
    def explained(self) -> Fraction:
        return max(self.tss - self.within_tss + self.ess, Fraction(0))

    @property
    def within_r2(self) -> float:
        return rounded(self.ess / self.within_tss) if self.effects else math.nan

    @property
    def log_weight(self) -> float:
        return self.row_counts.log_weight

    def loadings(self, contrasts: Floats) -> Doubled:
        """F a for each column a of `contrasts`."""
        return transposed(Sparse.of(doubled(contrasts.T)).times(transposed(self.solution.root)))

    def estimates_of(self, contrasts: Floats) -> Doubled:
        """a'beta for each column a of `contrasts`."""
        return Sparse.of(doubled(contrasts.T)).times(self.solution.beta[:, :, None])[:, :, 0]

    @cached_property
    def dependences(self) -> Floats:
        """The combinations of columns that vanish, without the entries that are rounding."""
        solution = self.solution
        sizes = np.abs(solution.dependences) * solution.norms[:-1]
        rounding = 10 * sizes @ self.problem.tolerance[:-1]
        return np.where((sizes > rounding[:, None]) | ~solution.kept, solution.dependences, 0)

    def _keeps_dependences(self, left: Floats, reach: Floats) -> Flags:
        """The rule of estimability, from what combinations c leave of each dependence d, and |F c|.

        An estimable c is X'a for some a of that length, so d'c = (X d)'a is no more than noise times it.
        """
        noise = np.abs(self.solution.dependences) @ (self.solution.norms * self.problem.tolerance)[:-1]
        return np.asarray((np.abs(left) <= _FORGIVEN * noise[:, None] * reach).all(axis=0))

    def determines(self, contrasts: Floats) -> Flags:
        """Which contrasts are the same whichever of the dependent columns is left out."""
        reach = lengths(self.solution.root[0] @ contrasts)
        return self._keeps_dependences(self.solution.dependences @ contrasts, reach)

    def beyond_columns(self, chunk: Chunk, reach: Floats) -> Floats | float:
        """What new rows add to X beta without effects: zero, or NaN where the fit does not determine them."""
        if self.solution.kept.all():
            return 0.0
        null = self.projection.forms(doubled(self.solution.dependences.T))
        reach = np.maximum(reach, 1 / square_root(self.gram.product(0, 0)))
        spans = Block.spans(chunk.size, len(self.solution.dependences))
        known = [self._keeps_dependences(chunk.take(span).evaluate(null), reach[span]) for span in spans]
        return np.where(np.concatenate(known), 0, np.nan)

    def restricted(self, columns: Iterable[int], *, constant: bool = False) -> Solution:
        """The response on these columns alone, in this order, after a `constant` if one is asked for."""
        problem = self.problem.pick(np.array([*columns, self.design.width]))
        return solve(self.gram, problem.after_constant() if constant else problem)

    def without_rows(self, reason: str) -> Model:
        remarks, effects = self.remarks_without_folders(), self.effects.without_rows()
        return replace(self, frame=reason, remarks=remarks, input_files=(), effects=effects)

    def remarks_without_folders(self) -> tuple[str, ...]:
        return tuple(without_folders(remark, self.input_files) for remark in self.remarks)

    # The way to the rows

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.design, self.solution, origins_of(self.gram), self.exact)

    def need_rows(self, what: str) -> ModelFrame:
        """The frame, whose chunks know their residuals and leverage."""
        if isinstance(self.frame, str):
            raise RequestError(
                f"{what} needs the rows of the data, and {self.frame}. Fit again from the data."
            )
        leverage = self.effects.leverage_of_rows if self.effects and not self.frame.distributed else None
        return self.frame.deriving(projection=self.projection, leverage=leverage)

    def by_row(self, what: str, work: Callable[[Chunk], Floats]) -> Floats:
        """An array whose last axis runs over all the rows of the data."""
        return self.need_rows(what).local(what).gather(work)

    def design_matrix(self) -> Floats:
        """The columns as the formula defines them, before any fixed effects are absorbed."""
        identity = LinearForms(
            self.design, doubled(np.eye(self.design.width + 1, self.design.width)), {}, False
        )
        return self.by_row("design_matrix", lambda chunk: identity.values(chunk.raw))

    def scores(self, what: str, groups: Sequence[str] = (), orders: Sequence[str] = ()) -> StreamedScores:
        frame, weight = self.need_rows(what).watching(groups, orders), float(self.gram.product(0, 0))
        scaled = any(self.gram.exponent.tolist())
        return StreamedScores(frame, self.projection, self.sigma, weight / self.nobs, scaled)

    @property
    def has_leverage(self) -> bool:
        return self.effects.other_levels <= MOST_LEVELS

    def need_leverage(self, what: str, remedy: str = "") -> None:
        """Refuses at once where fixed effects put it out of reach."""
        if self.effects:
            self.need_rows(what).local(f"{what} with fixed effects")
            self.effects.leverage_of_rows(what, remedy)


def total_squares(gram: Gram, y: int, *, centred: bool) -> Fraction:
    """Of a raw column, about its mean or about zero."""
    return gram.centred_squares(y) if centred else gram.product_about_zero(y, y)
