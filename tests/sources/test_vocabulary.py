"""Text ids from files."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.compare import assert_close

import betahat as bh
from betahat.sources import open_source
from betahat.sources.vocabulary import Vocabulary


def cells_of(labels):
    return [None if code < 0 else labels.levels[code] for code in labels.codes]


def test_a_word_is_one_object_in_every_batch_and_outlives_its_own():
    rng, vocabulary, objects = np.random.default_rng(0), Vocabulary(str.strip), {}
    words = [None, "", *(f"{' ' * (j % 3)}{'a long name ' * (j % 2)}{j // 6}" for j in range(6000))]
    for size in (1, 0, 50, 5000, 5000):
        cells = [words[j] for j in rng.integers(len(words), size=size)]
        found = vocabulary.labels(pl.Series(cells, dtype=pl.String)).tight()
        assert cells_of(found) == [cell and cell.strip() for cell in cells]
        assert len(set(found.levels)) == len(found.levels)
        assert all(objects.setdefault(level, level) is level for level in found.levels)
    assert cells_of(pickle.loads(pickle.dumps(vocabulary)).labels(pl.Series([" x", None]))) == ["x", None]


def ids(rows=900):
    rng = np.random.default_rng(1)
    firm = rng.integers(120, size=rows)
    x = rng.normal(size=rows)
    return pd.DataFrame({"y": x + np.sin(firm) + rng.normal(size=rows), "x": x, "g": [f"f{j}" for j in firm]})


def written(frame, kind, folder):
    if kind == "csv":
        frame.assign(g=frame["g"].where(frame.index % 7 > 0, " " + frame["g"])).to_csv(folder / "a.csv")
    else:
        frame.astype({"g": kind}).to_parquet(folder / "a.parquet", row_group_size=170)
    return next(folder.iterdir())


@pytest.mark.parametrize("kind", ["csv", "object", "category"])
def test_batches_that_are_grouped_by_a_text_share_its_levels(kind, tmp_path):
    frame = ids()
    source = open_source(written(frame, kind, tmp_path)).grouped_by(["g"])
    found = [batch.labels("g") for batch in source.batches([], ["g"], 100)]
    assert [cell for labels in found for cell in cells_of(labels)] == frame["g"].tolist()
    assert len({id(level) for labels in found for level in labels.levels}) == frame["g"].nunique()


@pytest.mark.parametrize("kind", ["csv", "object", "category"])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x | g"])
def test_text_ids_from_a_file_give_the_fit_of_the_frame(kind, formula, tmp_path, monkeypatch):
    frame = ids()
    expected = bh.ols(formula, frame, vcov=bh.Cluster("g"))
    monkeypatch.setattr("betahat.frame.model_frame.BLOCK_ROWS", 64)
    fit = bh.ols(formula, written(frame, kind, tmp_path), vcov=bh.Cluster("g"))
    assert_close([fit.coef["x"], fit.se["x"]], [expected.coef["x"], expected.se["x"]], 1e-10)
    assert_close(np.asarray(fit.residuals), np.asarray(expected.residuals), 1e-8)


@pytest.mark.parametrize("kind", ["csv", "object", "category"])
def test_ids_that_come_to_outnumber_a_chunk_are_not_taken_for_a_change(kind, tmp_path, force_block_rows):
    frame = ids()
    design = np.column_stack([np.ones(len(frame)), frame["x"]])
    pulls = np.linalg.pinv(design)
    scores = pulls * (frame["y"] - design @ pulls @ frame["y"]).to_numpy()
    sums = pd.DataFrame(scores.T).groupby(frame["g"]).sum().to_numpy()
    factor = len(sums) / (len(sums) - 1) * (len(frame) - 1) / (len(frame) - 2)
    force_block_rows(16)
    fit = bh.ols("y ~ x", written(frame, kind, tmp_path), vcov=bh.Cluster("g"))
    assert_close(list(fit.se.values()), np.sqrt(factor * np.square(sums).sum(axis=0)), 1e-10)
