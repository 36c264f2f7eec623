"""Large arrays are packed: the same bits back, and checked like the rest."""

import base64
import hashlib
import json
import pickle
import zlib

import numpy as np
import pytest
from support.fuzzing import resealed
from support.notes import expecting
from support.samples import panel

import betahat as bh
from betahat.api.fit import parts_of

pytestmark = expecting("aliased")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Its summary takes two pieces."""
    fit = bh.ols("y ~ x + C(firm)", panel(3600), vcov="HC1")
    fit.save(path := tmp_path_factory.mktemp("large") / "model.json")
    return fit, path


def test_many_levels_load_bit_for_bit(saved):
    fit, path = saved
    assert len(json.loads(path.read_text())["model"]["summary"]["gram"]["zlib"]) == 2
    for again in (bh.load(path), pickle.loads(pickle.dumps(fit))):
        assert np.array_equal(again.cov, fit.cov)
        assert again.predict(panel(3600), "prediction").equals(fit.predict(panel(3600), "prediction"))


@pytest.mark.parametrize(
    ("formula", "left_out"),
    [
        ("y ~ x + C(firm)", True),
        ("y ~ 0 + C(firm) + x + I(2 * x)", True),
        ("y ~ x + C(firm) | year", True),
        ("y ~ x + close + C(firm)", False),
    ],
)
def test_a_large_root_is_saved_only_if_the_summary_does_not_give_it(formula, left_out, tmp_path):
    data = panel(1200)
    data["close"] = data["x"] + 1e-10 * np.random.default_rng(1).normal(size=1200)  # needs a second pass
    (fit := bh.ols(formula, data)).save(path := tmp_path / "model.json")
    assert (json.loads(path.read_text())["model"]["solution"]["root"] is None) == left_out
    assert np.array_equal(parts_of(bh.load(path)).model.solution.root, parts_of(fit).model.solution.root)


def test_a_summary_without_a_root_for_the_kept_columns_is_refused(tmp_path):
    bh.ols("y ~ x + C(firm)", panel(1200)).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"]["summary"]["gram"] = np.ones(document["model"]["summary"]["gram"]["shape"]).tolist()
    path.write_text(resealed(json.dumps(document)))
    with pytest.raises(bh.DataError, match="root does not follow from the summary"):
        bh.load(path)


def test_the_checksum_is_the_one_that_the_manual_defines(saved):
    document = json.loads(saved[1].read_text(), parse_int=float)
    text = json.dumps(document["model"], sort_keys=True, separators=(",", ":"))
    assert document["sha256"] == hashlib.sha256(text.encode()).hexdigest()


def test_many_absorbed_levels_load_bit_for_bit(tmp_path):
    data = panel(24_000).assign(pair=np.arange(24_000) // 2)
    (fit := bh.ols("y ~ x | pair + year", data)).save(tmp_path / "model.json")
    assert bh.load(tmp_path / "model.json").predict(data).equals(fit.predict(data))


def packed(raw):
    return base64.b64encode(zlib.compress(raw)).decode()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda gram: gram | {"shape": [2, 10**9, 10**9]},
        lambda gram: gram | {"zlib": gram["zlib"][:1]},
        lambda gram: gram | {"zlib": gram["zlib"][::-1]},
        lambda gram: gram | {"zlib": [gram["zlib"][0], 7]},
        lambda gram: gram | {"zlib": ["é", "not base 64"]},
        lambda gram: gram | {"zlib": [gram["zlib"][0][:-40], gram["zlib"][1]]},
        lambda gram: gram | {"zlib": [packed(bytes(2**22)), gram["zlib"][1]]},
        lambda gram: gram | {"zlib": [packed(np.full(2**17, np.nan).tobytes()), gram["zlib"][1]]},
        lambda gram: {"zlib": gram["zlib"]},
    ],
)
def test_a_damaged_array_gets_a_clear_error(spoil, saved, tmp_path):
    document = json.loads(saved[1].read_text())
    summary = document["model"]["summary"]
    summary["gram"] = spoil(summary["gram"])
    (path := tmp_path / "model.json").write_text(resealed(json.dumps(document)))
    with pytest.raises(bh.DataError, match="damaged"):
        bh.load(path)
