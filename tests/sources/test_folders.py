"""Which files a path stands for, and what they are."""

import bz2
import datetime as dt
import gzip
import io
import json
import lzma
import pickle
import sys
import tarfile
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from deltalake import DeltaTable, write_deltalake
from sources.reading import labels, numbers
from sources.same import assert_same_fit

import betahat as bh
from betahat.sources import open_source

RNG = np.random.default_rng(4)
ROWS = pd.DataFrame({"x": RNG.normal(size=24), "y": RNG.normal(size=24), "k": [1, 2, 10] * 8})


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return packed.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": lambda contents: bz2.compress(contents, 1),
    "xz": lzma.compress,
    "zst": lambda contents: pa.compress(contents, "zstd", asbytes=True),
    "zip": lambda contents: zipped(
        {"in/": "", "in/b.csv": contents, "__MACOSX/in/._b.csv": "?", "README": "?"}
    ),
}


@pytest.mark.parametrize("compression", PACKERS)
@pytest.mark.parametrize("kind", ["csv", "parquet", "excel"])
def test_a_compressed_file_is_read_unless_it_is_cut_off(write, compression, kind):
    getattr(ROWS, f"to_{kind}")(plain := io.BytesIO(), index=False)
    packed = PACKERS[compression](plain.getvalue())
    assert_same_fit("y ~ x", write(packed, f"a.{compression}"), ROWS, vcov="HC1")
    with pytest.raises(bh.DataError, match="cut off"):
        bh.ols("y ~ x", write(packed[:-30], f"a.{compression}"))


@pytest.mark.parametrize("compression", ["gz", "bz2", "xz", "zst"])
def test_compressed_streams_end_to_end_are_one_file(write, compression):
    assert numbers(write(PACKERS[compression](b"x\n1\n") + PACKERS[compression](b"2\n"))) == [1, 2]


def test_a_zip_must_hold_one_file(write):
    assert numbers(write(zipped({"a.csv.gz": gzip.compress(b"x\n1\n")}), "a.zip")) == [1]
    with pytest.raises(bh.DataError, match=r"zip of 2 files \(a.csv and b.csv\). Unpack"):
        open_source(write(zipped({"a.csv": "x\n1\n", "b.csv": "x\n2\n"}), "a.zip"))


def _tar(path):
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("a.csv"))


R_HEADER = b"X\n\0\0\0\3\0\4\2\2\0\3\5\0"


@pytest.mark.parametrize(
    ("made", "named"),
    [
        (_tar, "tar archive"),
        (lambda path: pyreadstat.write_por(ROWS, path), "SPSS portable"),
        (gzip.compress(R_HEADER), "R data"),
        (lzma.compress(b"RDX3\n" + R_HEADER), "R data"),
        (pickle.dumps([1]), "pickle"),
        (ROWS.to_html(), "HTML"),
        ("\n<HTML>\n<table>".encode("utf-16"), "HTML"),
        ('<?xml version="1.0"?><Workbook/>', "XML"),
        ("%PDF-1.7\n", "PDF"),
        (b"\3\x7c\1\1" + bytes(40), "binary format"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_another_format_is_named_whatever_its_suffix(write, made, named):
    made("a.xls") if callable(made) else write(made, "a.xls")
    with pytest.raises(bh.DataError, match=named):
        open_source("a.xls")


@pytest.mark.parametrize("first", ["<table>", "<TICKER>", "ORC", "BZh", "PK", "Obj", "MATLAB", "€"])
def test_a_name_that_begins_like_a_signature_is_a_name(write, first):
    assert numbers(write(f"{first},x\n1,2\n3,4\n")) == [2, 4]


def test_linked_and_compressed_files_in_a_folder_are_read_once(write, tmp_path):
    write("x\n0\n", "in/a/0.csv")
    for number, (suffix, pack) in enumerate(PACKERS.items(), 1):
        write(pack(f"x\n{number}\n".encode()), f"in/b.csv.{suffix}")
    (tmp_path / "in/c").symlink_to(write("x\n6\n", "away/6.csv").parent)
    (tmp_path / "in/d.csv").symlink_to(write("x\n7\n", "7.csv"))
    (tmp_path / "in/latest").symlink_to(tmp_path / "in/a")
    (tmp_path / "in/a/up").symlink_to(tmp_path / "in")
    assert sorted(numbers("in")) == list(range(8))
    (tmp_path / "7.csv").unlink()
    with pytest.raises(bh.DataError, match=r"d\.csv' cannot be read"):
        open_source("in")


def test_a_file_that_may_hold_data_is_read_or_named(write):
    write(text := ROWS.to_csv(index=False), "in/a.csv")
    for name, contents in {
        "notes.md": "On x, y\n",
        "plot.png": b"\x89PNG",
        "_SUCCESS": "",
        "run.py": "",
    }.items():
        write(contents, f"in/{name}")
    write('{"rows": 24}\n', "in/about.json")
    write("seed: 1\nrows: 24\n", "in/settings.yaml")
    assert not bh.ols("y ~ x", "in").notes
    for name, contents in {"b.dat": text, "c.rds": R_HEADER, "download.zip": zipped({"a.csv": text})}.items():
        write(contents, f"in/{name}")
    (note,) = assert_same_fit("y ~ x", "in", ROWS).notes
    assert all(name in note for name in ("b.dat", "c.rds", "download.zip"))
    write(ROWS.to_parquet(), "hive/000000_0")
    assert_same_fit("y ~ x", "hive", ROWS)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_keys_come_from_below_the_given_folder(write, tmp_path, kind):
    for k, rows in ROWS.groupby("k"):
        write(getattr(rows[["x", "y"]], f"to_{kind}")(index=False), f"x=5/t=1/k={k}/z=1.{kind}")
    for data in (tmp_path / "x=5/t=1", "x=5/t=1/", f"x=5/t=1/*/*.{kind}", f"x=5/t=1/**/*.{kind}"):
        assert open_source(data).names == ("x", "y", "k")
        assert_same_fit("y ~ x + k", data, ROWS, vcov=bh.Cluster("k"))
        assert_same_fit("y ~ x | k", data, ROWS)
    assert open_source("x=5/t=1/k=2").names == open_source("x=5/t=1/k=2/*").names == ("x", "y")


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("written", "held", "levels"),
    [
        (["1", "2.5", "__HIVE_DEFAULT_PARTITION__"], "number", [1, 2.5, None]),
        (["NULL", "01", "nan"], "number", [None, 1, None]),
        (["1", "NA", "a%2Fb"], "text", ["1", "NA", "a/b"]),
        (["1.1", "1.10"], "text", ["1.1", "1.10"]),
        (["true", "false", ""], "boolean", ["True", "False", None]),
        (["2024-01-02", "2024-01-02 10%3A30%3A00"], "date", ["2024-01-02", "2024-01-02T10:30"]),
    ],
)
def test_a_key_has_one_type_in_all_files(write, kind, written, held, levels):
    for number, value in enumerate(written):
        write(getattr(pd.DataFrame({"x": [1]}), f"to_{kind}")(index=False), f"in/{number}/k={value}/a.{kind}")
    assert open_source("in").field("k", as_labels=True).kind == held
    assert labels("in", "k", rows=2) == levels


def test_a_key_of_numbers_with_a_word_is_refused_until_that_is_missing(write):
    for value in ("1", "2", "other"):
        write("x\n1\n", f"in/k={value}/a.csv")
    with pytest.raises(bh.DataError, match='holds numbers, except "other"'):
        numbers("in", "k")
    assert numbers(bh.File("in", missing="other"), "k") == [1, 2, None]


def test_a_delta_table_is_its_current_version_however_it_is_reached():
    write_deltalake("lake/t", ROWS.assign(y=-ROWS.y), partition_by="k")
    write_deltalake("lake/t", ROWS[:12], mode="overwrite")
    DeltaTable("lake/t").create_checkpoint()
    write_deltalake("lake/t", ROWS[12:].reset_index(drop=True), mode="append")
    DeltaTable("lake/t").delete("x > 1")
    kept = ROWS.query("x <= 1")
    for data in ("lake/t", "lake", "lake/**/*.parquet", "lake/t/*/*"):
        assert_same_fit("y ~ x + k", data, kept)
    assert_same_fit("y ~ x", "lake/t/k=2", kept.query("k == 2"))


def test_a_delta_table_has_the_columns_and_types_of_its_log():
    first = {"x": [1.0], "g": ["01"], "day": [dt.date(1970, 1, 3)]}
    write_deltalake("t", pa.table(first), partition_by=["g", "day"])
    for x, g in ((2.0, "a b/%20"), (3.0, None)):
        later = pa.table(first | {"x": [x], "g": pa.array([g], pa.string()), "new": [7]})
        write_deltalake("t", later, mode="append", schema_mode="merge")
    assert (numbers("t"), numbers("t", "new"), numbers("t", "day")) == ([1, 2, 3], [None, 7, 7], [2] * 3)
    assert labels("t", "g") == ["01", "a b/%20", None]


SIX_ROWS = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg000310SSr51onP9"  # a roaring bitmap, in Z85


@pytest.mark.parametrize("feature", ["column mapping", "deletion vectors"])
def test_a_delta_feature_that_changes_rows_is_refused(write, tmp_path, feature):
    settings = {"delta.enableDeletionVectors": "true"}
    if feature == "column mapping":
        write_deltalake("t", ROWS, configuration={"delta.columnMapping.mode": "name"})
    else:
        write_deltalake("t", pa.table({"x": range(30), "y": RNG.normal(size=30)}), configuration=settings)
        assert bh.ols("y ~ x", "t").nobs == 30
        log = (tmp_path / "t/_delta_log" / f"{0:020}.json").read_text().splitlines()
        added = next(action["add"] for action in map(json.loads, log) if "add" in action)
        vector = {"storageType": "i", "pathOrInlineDv": SIX_ROWS, "sizeInBytes": 44, "cardinality": 6}
        actions = [
            {"remove": {"path": added["path"], "dataChange": True}},
            {"add": added | {"deletionVector": vector}},
        ]
        write("\n".join(map(json.dumps, actions)), f"t/_delta_log/{1:020}.json")
    with pytest.raises(bh.DataError, match=rf"{feature}.*DeltaTable\('t'\).scan\(\)"):
        open_source("t")
    assert bh.ols("y ~ x", DeltaTable("t").scan()).nobs == 24


def test_a_delta_table_needs_its_library(monkeypatch):
    write_deltalake("t", ROWS)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(bh.RequestError, match=r"Delta table.*\[delta\]"):
        open_source("t")


@pytest.mark.parametrize(
    ("log", "named"),
    [
        ("metadata/v2.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
        ("_delta_log/00000000000000000000.json", "Delta table"),
    ],
)
def test_a_table_whose_log_cannot_be_read_is_refused(write, log, named):
    write("{", f"lake/t/{log}")
    path = write(ROWS.to_parquet(), "lake/t/data/a.parquet")
    for data in ("lake", "lake/t", "lake/t/data", "lake/*/data/*.parquet"):
        with pytest.raises(bh.DataError, match=named):
            open_source(data)
    assert_same_fit("y ~ x", path, ROWS)


def test_a_small_file_after_the_first_is_parsed_once(write, monkeypatch):
    paths, parsed = [write(f"x,g\n{j},a\n{j + 0.5},b\n", f"{j}.csv") for j in range(1, 5)], []
    read = pl.read_csv
    monkeypatch.setattr(pl, "read_csv", lambda data, **options: parsed.append(data) or read(data, **options))
    assert numbers(paths) == [1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5]
    assert len(parsed) == len(paths) + 1
