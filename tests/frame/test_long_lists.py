"""Groupings with far more levels than a chunk has rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import betahat as bh

ROWS = 3000
random = np.random.default_rng(0)
DATA = pd.DataFrame({f"x{j}": random.normal(size=ROWS) for j in range(6)}).assign(
    y=random.normal(size=ROWS), t=random.integers(5, size=ROWS), id=random.integers(900, size=ROWS)
)
DATA.loc[::41, "x0"] = np.nan
TEXT = DATA.assign(id=("ü" + DATA.id.astype(str)).where(DATA.index % 53 > 0))
KEPT = TEXT.dropna()
HOLDERS = {
    "polars": lambda: pl.from_pandas(TEXT),
    "polars categories": lambda: pl.from_pandas(TEXT).cast({"id": pl.Categorical}),
    "pandas categories": lambda: TEXT.astype({"id": pd.CategoricalDtype(["none", *set(TEXT.id.dropna())])}),
    "objects": lambda: TEXT.astype({"id": object}),
}


@pytest.fixture(autouse=True, params=[100, 300, 2000])
def _short_chunks(request, force_block_rows):
    force_block_rows(request.param)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("k", [1, 6])
def test_clustered_errors_are_those_of_the_formula(holder, k):
    names = [f"x{j}" for j in range(k)]
    fit = bh.ols(f"y ~ {' + '.join(names)}", HOLDERS[holder](), vcov=bh.Cluster("id"))
    x = np.column_stack([np.ones(len(KEPT)), KEPT[names]])
    residual = KEPT.y.to_numpy() - x @ np.linalg.lstsq(x, KEPT.y)[0]
    pulls = pd.DataFrame(x * residual[:, None] @ np.linalg.inv(x.T @ x)).groupby(KEPT.id.to_numpy()).sum()
    factor = len(pulls) / (len(pulls) - 1) * (len(x) - 1) / (len(x) - k - 1)
    assert list(fit.se.values()) == pytest.approx(np.sqrt(factor * (pulls**2).sum()), rel=1e-12)


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize(
    ("formula", "vcov"),
    [
        ("y ~ x0 | id + t", bh.Cluster("id")),
        ("y ~ x0 | t", bh.Cluster("id")),
        ("y ~ x0", bh.Cluster("id", kind="CR3")),
        ("y ~ x0", bh.Cluster("id", "t")),
    ],
    ids=str,
)
def test_texts_group_as_their_numbers_do(holder, formula, vcov):
    fit, numbered = (bh.ols(formula, own, vcov=vcov) for own in (HOLDERS[holder](), DATA.loc[KEPT.index]))
    assert fit.nobs == numbered.nobs
    assert fit.se == pytest.approx(numbered.se, rel=1e-10)


@pytest.mark.parametrize("holder", ["pandas categories", "objects"])
def test_an_id_that_changes_after_the_fit_is_noticed(holder):
    column = HOLDERS[holder]().id.array
    column = column if holder == "pandas categories" else np.array(column)
    fit = bh.ols("y ~ x0", {"y": DATA.y, "x0": DATA.x0, "id": column}, vcov=bh.Cluster("id"))
    column[5] = "none"
    with pytest.raises(bh.DataError, match="has changed"):
        fit.with_vcov("HC1")
