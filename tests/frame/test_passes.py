"""How often each kind of fit reads its rows, and what a chunk knows of them."""

import gc
import weakref

import numpy as np
import pytest
from support.samples import panel

import betahat as bh
from betahat.sources import open_source

DATA = panel()
MANY = panel(12_000).assign(
    year=lambda d: d.index % 997,
    region=lambda d: d.firm // 2,
    site=lambda d: d.index % 601,
    lat=lambda d: d.firm / 20,
    lon=0.0,
    pair=lambda d: (d.index + 1) // 2,
)


@pytest.mark.parametrize(
    ("formula", "vcov", "passes"),
    [
        ("y ~ x + g", "classical", 1),
        ("y ~ center(x) + scale(z)", "classical", 2),
        ("y ~ x + g", "HC1", 2),
        ("y ~ x + g", "HC3", 2),
        ("y ~ x", bh.Cluster("firm", "year"), 2),
        ("y ~ x", bh.Cluster("firm", kind="CR2"), 2),
        ("y ~ x", bh.HAC(2), 2),
        ("y ~ x", bh.HAC(2, "year", unit="firm"), 2),
        ("y ~ x", bh.Conley("lat", "lon", km=10), 2),
        ("y ~ x | firm", "classical", 3),
        ("y ~ x | pair", "classical", 4),  # a singleton takes the raw Gram matrix again,
        ("y ~ x | firm + year", bh.Cluster("firm"), 4),
        ("y ~ x | firm + year", bh.Cluster("region"), 4),
        ("y ~ x | firm + year", bh.Cluster("site"), 4),
    ],
    ids=str,
)
def test_the_passes_of_a_fit(formula, vcov, passes, monkeypatch):
    source, calls = counting(MANY, monkeypatch)
    str(bh.ols(formula, source, vcov=vcov))
    assert len(calls) == passes


@pytest.mark.parametrize(("formula", "fitting", "printing"), [("y ~ x", 2, 3), ("y ~ x | firm + year", 5, 5)])
def test_few_clusters_take_one_more_pass_to_find_their_effective_number(
    formula, fitting, printing, monkeypatch
):
    source, calls = counting(DATA, monkeypatch)
    fit = bh.ols(formula, source, vcov=bh.Cluster("firm"))
    assert len(calls) == fitting
    str(fit)
    assert len(calls) == printing


def counting(data, monkeypatch):
    source, calls = open_source(data), []
    batches = type(source).batches
    monkeypatch.setattr(type(source), "batches", lambda *given: calls.append(1) or batches(*given))
    return source, calls


def test_a_chunks_columns_are_demeaned_in_any_part_of_it(force_block_rows):
    force_block_rows(50)
    frame = bh.ols("y ~ x + g | firm", DATA)._model.need_rows("A test")
    dummies = bh.ols("y ~ x + g + C(firm)", DATA).residuals.to_numpy()
    assert frame.gather(lambda chunk: chunk.residual) == pytest.approx(dummies)
    assert frame.gather(lambda chunk: chunk.take(slice(0, 9)).take(np.array([7])).residual) == pytest.approx(
        dummies[7::50]
    )
    assert frame.sum(lambda chunk: chunk.q @ chunk.q.T) == pytest.approx(np.eye(3), abs=1e-12)


@pytest.mark.parametrize("effects", ["firm", "firm + year + site"])
def test_a_fit_that_is_let_go_frees_its_codes_without_the_collector(effects):
    gc.disable()
    try:
        fit = bh.ols(f"y ~ x | {effects}", MANY, vcov="HC1")
        codes = weakref.ref(fit._model.effects.graph.codes[0])
        del fit
        assert codes() is None
    finally:
        gc.enable()
