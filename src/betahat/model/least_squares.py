"""From rows to a solved model: freeze, sum, solve, and go round once more where digits are at stake."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from operator import add
from typing import Any, NamedTuple

from betahat.caching import once_each
from betahat.columns.bound_formula import BoundFormula
from betahat.columns.design import Design
from betahat.columns.raw_columns import MOST_COLUMNS, RESPONSE, RawColumns
from betahat.core.accuracy import Refinement, settle_digits
from betahat.core.arrays import Floats
from betahat.core.gram import Gram
from betahat.core.solve import Problem, Solution, solve
from betahat.errors import DataError, FormulaError, counted, listing
from betahat.frame.chunk import Chunk
from betahat.frame.learning import NoRowsError, Pass, freeze
from betahat.frame.linear_forms import LinearForms, origins_of
from betahat.frame.model_frame import ModelFrame
from betahat.frame.row_counts import RowCounts, reasons_for_dropping, with_totals
from betahat.model.model import Model
from betahat.model.reference_levels import with_references


class Totals(NamedTuple):
    """All that one pass keeps of the rows."""

    gram: Gram
    row_counts: RowCounts

    @classmethod
    def of(cls, chunk: Chunk) -> Totals:
        return cls(chunk.gram(), RowCounts.of(chunk))

    def merge(self, raw_columns: RawColumns, other: Totals) -> Totals:
        row_counts = self.row_counts.merge(other.row_counts)
        if len(self.gram.keys) + len(other.gram.keys) > MOST_COLUMNS and row_counts.rows:
            with suppress(FormulaError):  # a reference level may be still to come
                Design(raw_columns, row_counts.levels)  # refuses too many columns now, not after the last row
        return Totals(self.gram.merge(other.gram), row_counts)


def learn(frame: ModelFrame) -> ModelFrame:
    """The rows, with every mean, basis and knot of the formula learned from them."""
    bound = frame.raw_columns.bound

    def fold(learned: BoundFormula, step: Pass) -> Any:
        return replace(frame, raw_columns=RawColumns(learned), stamped=False).fold(*step)

    try:
        frozen = freeze(bound, fold)
    except NoRowsError:
        raise no_rows(replace(frame, stamped=False).fold(_dropped, add)) from None
    return frame if frozen is bound else replace(frame, raw_columns=RawColumns(frozen))


def _dropped(chunk: Chunk) -> Counter[str]:
    return reasons_for_dropping(chunk.bound, chunk.mask)


def read(frame: ModelFrame) -> tuple[Totals, ModelFrame]:
    """The first pass. The frame comes back stamped, so that later passes notice a change."""
    found, frame = frame.first(Totals.of, partial(merge_totals, frame.raw_columns))
    if totals := frame.source.count_totals():
        gram, counts = found
        found = Totals(gram, replace(counts, dropped=with_totals(counts.dropped, totals)))
    return found, frame


def merge_totals(raw_columns: RawColumns, first: Totals, second: Totals) -> Totals:
    return first.merge(raw_columns, second)


def estimate(frame: ModelFrame, known_sigma: float | None = None) -> Model:
    totals, frame = read(learn(frame))
    return solve_totals(frame.raw_columns, totals, frame, known_sigma)


def solve_totals(
    raw_columns: RawColumns, totals: Totals, frame: ModelFrame | str, known_sigma: float | None
) -> Model:
    design = checked_design(raw_columns, totals)
    remarks, files = ((), ()) if isinstance(frame, str) else (source_remarks(frame), frame.source.files)
    model = solve_design(design, totals, frame, known_sigma=known_sigma, remarks=remarks, input_files=files)
    if model.design.width > model.nobs == model.solution.rank:
        raise too_few_rows(model.design.width, model.nobs)
    return model


def too_few_rows(columns: int, nobs: int) -> DataError:
    return DataError(
        f"The model has {columns} columns but only {counted(nobs, 'usable row')}, so "
        "infinitely many sets of coefficients fit perfectly. Use fewer terms or more rows."
    )


def solve_design(design: Design, totals: Totals, frame: ModelFrame | str, **about: Any) -> Model:
    gram, row_counts = totals
    solution, digits = solve_accurately(design, design.problem(gram.keys), gram, design.rounding, frame)
    return Model(design, gram, row_counts, solution, digits, frame, **about)


def source_remarks(frame: ModelFrame) -> tuple[str, ...]:
    bound = frame.raw_columns.bound
    return tuple(dict.fromkeys(chain.from_iterable(map(frame.source.notes, bound.fields))))


def no_rows(dropped: Mapping[str, int]) -> DataError:
    if list(dropped) == ["where"]:
        return DataError(
            f"where leaves no rows: none of the {dropped['where']:,} meets the condition. "
            "Check its values, and how its labels are spelled."
        )
    reasons = listing(f"{count:,} for {reason}" for reason, count in dropped.items())
    why = f"all were dropped ({reasons})" if dropped else "each has a missing value or a zero weight"
    return DataError(f"There are no usable rows: {why}.")


def design_for(raw_columns: RawColumns, totals: Totals) -> Design:
    gram, row_counts = totals
    if not row_counts.rows:
        raise no_rows(row_counts.dropped)
    if not row_counts.levels:
        return _without_factors(raw_columns)
    return with_references(Design(raw_columns, row_counts.levels), gram)


@once_each
def _without_factors(raw_columns: RawColumns) -> Design:
    return Design(raw_columns, {})


def checked_design(raw_columns: RawColumns, totals: Totals) -> Design:
    gram, row_counts = totals
    design = design_for(raw_columns, totals)
    y = gram.keys.index(RESPONSE)
    if not gram.matrix[0, y, y]:  # a constant column is its own origin
        raise DataError(
            f"The response {design.explained} is constant ({gram.mean(y):g} in "
            f"{counted(row_counts.nobs, 'usable row')}), so there is no variation to explain."
        )
    return design


def solve_accurately(
    design: Design, problem: Problem, gram: Gram, rounding: Floats, frame: ModelFrame | str
) -> tuple[Solution, float]:
    """The solution and its digits. A second pass is taken if it is needed and the rows are at hand."""
    if not (solution := solve(gram, problem)).in_range:
        raise DataError(
            "The response and a column differ so much in size that the coefficient is beyond what float64 "
            "can hold (about 1e-304 to 1e304). Rescale one of them."
        )
    if not isinstance(frame, str) and (refinement := Refinement.needed_by(solution)):
        forms = LinearForms(design, refinement.combinations, origins_of(gram), exact=True)
        again = frame.fold(partial(_refined_gram, forms), Gram.merge)
        added = [again.places[f"refined {j}"] for j in range(len(refinement.replaced))]
        solution = refinement.finish(again, replace(problem, coding=design.coding(again.keys)), added)
    return settle_digits(solution, rounding)


def _refined_gram(forms: LinearForms, chunk: Chunk) -> Gram:
    count, grams = forms.matrix.shape[2], []
    for part in chunk.parts(count):
        refined = part.block.doubled_values(forms.on(part.block))
        grams.append(part.gram_of(part.block.extended([f"refined {j}" for j in range(count)], *refined)))
    return reduce(Gram.merge, grams)
