"""Where rows repeat, the scatter among them is pure error, whatever the form (Draper and Smith, 2.1)."""

from __future__ import annotations

import numpy as np

from betahat.columns.evaluate import written
from betahat.columns.groups import group_codes
from betahat.diagnostics.evidence import Evidence
from betahat.diagnostics.finding import LEVELS, Finding, Remedy, Verdict, untested
from betahat.diagnostics.remedies import other_formula, refitted, rewritten
from betahat.errors import counted
from betahat.inference.distributions import f_tail

_MOST_VALUES = 12  # of a number that is to become a factor
_MOST_CELLS = 100  # of a model with a mean for each, if it is to be advised


def lack_of_fit(evidence: Evidence, *, explained: bool, doubtful: bool) -> Finding:
    check, model, sample = "lack_of_fit", evidence.model, evidence.sample
    if any(map(model.design.bound.formula.slopes_of, model.design.bound.formula.effects)):
        return untested(check, "the model has varying slopes")
    codes, cells, nobs = np.zeros(len(sample.e), np.int32), 1, int(sample.counts.sum())
    for values in sample.values:
        if nobs - cells >= 3:  # most often the first measurement tells all the rows apart
            codes, cells = group_codes((codes.astype(np.int64), values + 0.0))
    df_pure, df = nobs - cells, cells - (model.nobs - model.df_resid)
    if df_pure < 3:
        return untested(check, "too few rows repeat another's predictors")
    if df < 1:
        return untested(check, "the model has a mean of its own for each set of like rows")
    weights, residual = sample.counts * sample.root_precision**2, sample.e / sample.root_precision
    totals = np.bincount(codes, weights)
    means = np.bincount(codes, weights * residual) / totals
    lack, pure = (totals * means**2).sum(), (weights * (residual - means[codes]) ** 2).sum()
    if pure < 1e-20 * lack:
        return untested(check, "rows with the same predictors have the same response, so they are copies")
    f = float(lack / df / (pure / df_pure))
    p = f_tail(f, df, df_pure)
    if p >= LEVELS[check]:
        sentence = f"No clear sign that the model misses the means of like rows{evidence.sampled}."
        return Finding(check, Verdict.CLEAR, sentence, None, f, p)
    sentence = (
        f"The model misses the means of {counted(cells, 'set')} of like rows: the residual sigma is "
        f"{np.sqrt((lack + pure) / (df + df_pure) / (pure / df_pure)):.3g} times the scatter within "
        f"them{evidence.sampled}."
    )
    if evidence.covariance.kind.units or doubtful:
        sentence += " Outliers, unequal variance or correlated rows can do that too."
        return Finding(check, Verdict.NOTED, sentence, None, f, p)
    if explained:
        return Finding(check, Verdict.FLAGGED, f"{sentence} Mend the form first.", None, f, p)
    sentence += " Either the form is wrong, or like rows share something that the model lacks."
    remedy = _cell_means(evidence) if cells <= min(_MOST_CELLS, df_pure) else None
    return Finding(check, Verdict.FLAGGED, sentence, remedy, f, p)


def _cell_means(evidence: Evidence) -> Remedy | None:
    model, kind, predictors = evidence.model, evidence.covariance.kind, evidence.predictors
    few = all(own.levels or n <= _MOST_VALUES for own, n in zip(predictors, evidence.distinct, strict=True))
    if not few or len(predictors) > 4 or model.effects or model.design.bound.formula.offsets:
        return None
    factors = [own.name if own.levels else f"C({written(own.expression)})" for own in predictors]
    formula = f"{rewritten(model).partition(' ~ ')[0]} ~ {' * '.join(factors)}"
    if refitted(model, formula, kind) is None:
        return None
    return other_formula("For a mean in each set, fit", model, kind, formula)
