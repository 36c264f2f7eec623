import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sources.reading import labels, numbers
from sources.same import assert_same_fit

import betahat as bh
from betahat.errors import DataError
from betahat.present.result_frames import make_table
from betahat.sources import matrix_source, open_source


def chunked(values):
    whole = pa.array(values)
    return pa.chunked_array([whole[:1], whole[1:1], whole[1:]])


class Stream:
    """A foreign table that can be read only once."""

    def __init__(self, table):
        self.reader = table.to_reader()

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


HOLDERS = {
    "list": lambda values: {"x": values},
    "object": lambda values: pd.DataFrame({"x": pd.Series(values, dtype=object)}),
    "nullable": lambda values: pd.DataFrame({"x": pd.array(values)}),
    "pandas-arrow": lambda values: pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(pa.array(values))}),
    "series": lambda values: {"x": pd.Series(values, dtype=object)},
    "polars": lambda values: pl.DataFrame({"x": values}),
    "polars-chunks": lambda values: pl.from_arrow(pa.table({"x": chunked(values)}), rechunk=False),
    "lazy": lambda values: pl.LazyFrame({"x": values}),
    "arrow": lambda values: pa.table({"x": chunked(values)}),
    "record-batch": lambda values: pa.record_batch({"x": values}),
    "reader": lambda values: pa.table({"x": values}).to_reader(),
    "stream": lambda values: Stream(pa.table({"x": values})),
}
BIG = 2**60
LONG = "0.1234567890123456789012345"
BERLIN = ZoneInfo("Europe/Berlin")
# values, kind, as numbers, as labels
CASES = {
    "float": ([1.5, None, -0.0, 0.0, 1.5], "number", [1.5, None, 0, 0, 1.5], [1.5, None, 0, 0, 1.5]),
    "ids": ([BIG, BIG + 1, None, -3], "number", [2.0**60, 2.0**60, None, -3], [BIG, BIG + 1, None, -3]),
    "boolean": ([True, None, False, True], "boolean", [1, None, 0, 1], ["True", None, "False", "True"]),
    "decimal": ([Decimal(LONG), None, Decimal(2)], "number", [float(LONG), None, 2], [float(LONG), None, 2]),
    "decimal-ids": ([Decimal(10**20), Decimal(10**20 + 1)], "number", [1e20, 1e20], [10**20, 10**20 + 1]),
    "date": ([dt.date(1970, 1, 11), None, dt.date(1969, 12, 31)], "date", [10, None, -1],
             ["1970-01-11", None, "1969-12-31"]),
    "moment": ([dt.datetime(1970, 1, 2, 6), None, dt.datetime(1970, 1, 3)], "date", [1.25, None, 2],
               ["1970-01-02T06:00", None, "1970-01-03"]),
    "zoned": ([dt.datetime(1970, 1, 2, 7, tzinfo=BERLIN), None], "date", [1.25, None],
              ["1970-01-02T06:00", None]),
    "span": ([dt.timedelta(hours=36), None, dt.timedelta(seconds=-1)], "number", [1.5, None, -1 / 86400],
             [1.5, None, -1 / 86400]),
    "time": ([dt.time(6), None, dt.time(18)], "number", [0.25, None, 0.75], [0.25, None, 0.75]),
    "text": (["b", "é", None, "b", "", "NA"], "text", None, ["b", "é", None, "b", "", "NA"]),
    "bytes": ([b"a", None, b"b"], "text", None, ["a", None, "b"]),
}  # fmt: skip


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("case", CASES)
def test_every_holder_gives_the_same_values(holder, case):
    values, kind, as_numbers, as_labels = CASES[case]
    source = open_source(HOLDERS[holder](values))
    assert source.field("x").kind == kind
    assert source.field("x").duration == (case in ("span", "time"))
    assert labels(source) == as_labels
    if as_numbers:
        assert numbers(source) == as_numbers


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_column_with_no_values_is_missing_throughout(holder):
    source = open_source(HOLDERS[holder]([None] * 4))
    assert numbers(source) == labels(source) == [None] * 4


def test_text_with_no_values_can_be_read_as_numbers():
    assert numbers(pl.DataFrame({"x": pl.Series([None, None], dtype=pl.String)})) == [None, None]
    with pytest.raises(DataError, match="'x' holds text"):
        numbers({"x": ["a", "b"]})


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "u8", "f2", "f4", ">f8", "g"])
def test_numpy_numbers_of_every_width(dtype):
    source = open_source({"x": np.array([1, 2, 100, 2], dtype)})
    assert numbers(source) == labels(source) == [1, 2, 100, 2]
    assert source.field("x").float32 == (dtype in ("f2", "f4"))


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_float32_is_exact_as_a_number_and_short_as_a_label(frame):
    source = open_source(frame({"x": np.array([0.1, 123456792], "f4")}))
    assert source.field("x").float32
    assert numbers(source) == [13421773 / 2**27, 123456792]
    assert labels(source) == [0.1, 123456792]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_unsigned_ids_keep_their_identity(frame):
    ids = [2**64 - 1, 2**64 - 2, 5, 5]
    assert labels(frame({"x": np.array(ids, "u8")})) == ids


def test_a_moment_has_the_same_bits_in_every_unit():
    seconds = np.random.default_rng(1).integers(-(10**9), 2 * 10**9, 200)
    found = [
        numbers({"x": seconds.astype("M8[s]").astype(f"M8[{unit}]")}) for unit in ("s", "ms", "us", "ns")
    ]
    assert all(days == found[0] for days in found)
    assert found[0] == pytest.approx([float(Fraction(int(s), 86400)) for s in seconds], rel=3e-16)
    assert numbers({"x": np.array(["1970-02"], "M8[M]")}) == [31]
    assert numbers(pd.DataFrame({"x": pd.period_range("1970-01", periods=2, freq="M")})) == [0, 31]


def test_objects_of_mixed_types():
    assert numbers({"x": [1, 2.5, Fraction(1, 4), True, pd.NA, Decimal("NaN")]}) == [
        1,
        2.5,
        0.25,
        1,
        None,
        None,
    ]
    assert numbers({"x": [10**400, 1]}) == [np.inf, 1]
    assert labels({"x": ["a", np.nan, "b", 1, pd.NaT]}) == ["a", None, "b", "1", None]
    assert open_source({"x": [True, np.nan, False]}).field("x").kind == "boolean"


def test_masks_are_missing_values():
    mask = [False, True, False]
    assert numbers({"x": np.ma.array([1, 2, 3], mask=mask)}) == [1, None, 3]
    assert labels({"x": np.ma.array(["a", "b", "c"], mask=mask)}) == ["a", None, "c"]
    assert numbers({"x": np.ma.array([1, "?", 3], mask=mask, dtype=object)}) == [1, None, 3]
    assert numbers(matrix_source(np.ma.array([[1.0], [2], [3]], mask=mask), [1, 2, 3]).source, "x0") == [
        1,
        None,
        3,
    ]


def test_other_array_types():
    strings = np.array(["a", np.nan, "b"], np.dtypes.StringDType(na_object=np.nan))
    assert labels({"x": strings}) == ["a", None, "b"]
    assert labels({"x": pd.array(["a", None], "string[python]")}) == ["a", None]
    assert labels({"x": pa.array(["a", None], pa.string_view())}) == ["a", None]
    assert numbers({"x": pd.arrays.SparseArray([0.0, 2.0, np.nan])}) == [0, 2, None]
    assert numbers({"x": range(3)}) == numbers({"x": pd.RangeIndex(3)}) == [0, 1, 2]
    packed = np.array([(1, 2.5), (2, 3.5)], [("k", "i1"), ("x", "f8")])
    assert next(open_source(packed).batches(["x"], [], 5)).numbers("x").flags.aligned
    assert numbers(packed) == [2.5, 3.5]


SIZES = ["low", "high", None, "low"]
ORDER = ("low", "mid", "high")


@pytest.mark.parametrize(
    ("column", "order"),
    [
        (pd.Categorical(SIZES, ORDER), ORDER),
        (pl.Series(SIZES, dtype=pl.Enum(ORDER)), ORDER),
        (pa.array(pd.Categorical(SIZES, ORDER, ordered=True)), ORDER),
        (pl.Series(SIZES, dtype=pl.Categorical), None),
        (pa.chunked_array([pa.array(part).dictionary_encode() for part in (SIZES[:1], SIZES[1:])]), None),
    ],
)
def test_categories_keep_a_declared_order(column, order):
    assert open_source({"x": column}).field("x").order == order
    assert labels({"x": column}) == SIZES


@pytest.mark.parametrize(
    "column", [pd.Categorical([10.0, 2, 2.5]), pa.array([10.0, 2, 2.5]).dictionary_encode()]
)
def test_categories_of_numbers_are_factors_in_numeric_order(column):
    field = open_source({"x": column}).field("x")
    assert (field.kind, field.order) == ("text", ("2", "2.5", "10"))
    assert labels({"x": column}) == ["10", "2", "2.5"]


def test_long_text_columns_agree_with_their_cells():
    cells = [
        None if k == 0 else f"a rather long name {k}" for k in np.random.default_rng(2).integers(0, 900, 9000)
    ]
    for column in (cells, pl.Series(cells), pl.Series(cells, dtype=pl.Categorical), pa.array(cells)):
        assert labels({"x": column}, rows=4000) == cells


def test_binned_values_are_categories():
    assert labels({"x": pd.cut([1, 7], [0, 5, 10])}) == ["(0, 5]", "(5, 10]"]


@pytest.mark.parametrize("holder", HOLDERS)
def test_text_that_is_mostly_numbers_is_refused_unless_wanted_as_labels(holder):
    cells = ["1.5", "2", "?", "4", "?", "7"]
    source = open_source(HOLDERS[holder](cells))
    with pytest.raises(
        DataError, match=r"""(?s)'x' holds numbers, except "\?" in row 3 and 1 more row\..*C\(x\)"""
    ):
        source.field("x")
    assert labels(source) == cells


def test_numbers_as_text_are_found_wherever_they_stand():
    with pytest.raises(DataError, match=r"(?s)stored as text.*C\(`unit price`\)"):
        open_source({"unit price": ["$1,200.50", "3"]}).field("unit price")
    with pytest.raises(DataError, match='"unknown" in row 1 and 2,999 more rows'):
        open_source({"x": ["unknown"] * 3000 + [str(n) for n in range(50)]}).field("x")
    assert open_source({"x": ["a", "b", "c", "1"]}).field("x").kind == "text"


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_float64_is_not_copied(frame):
    data = frame({"x": np.arange(10.0)})
    batches = list(open_source(data).batches(["x"], [], 4))
    assert [(batch.start, batch.size, batch.done) for batch in batches] == [
        (0, 4, 0.4),
        (4, 4, 0.8),
        (8, 2, 1),
    ]
    assert all(np.shares_memory(batch.numbers("x"), np.asarray(data["x"])) for batch in batches)
    assert batches[1].place(1) == "row 6"


def test_a_query_gives_batches_of_the_size_asked_for():
    query = pl.concat([pl.LazyFrame({"^x.*$": range(n), "*": range(n)}) for n in (5, 1, 9)])
    source = open_source(query)
    assert [batch.size for batch in source.batches(["*"], [], 4)] == [4, 4, 4, 3]
    assert [batch.size for batch in source.batches([], [], 10)] == [10, 5]
    assert numbers(source, "^x.*$") == [*range(5), 0, *range(9)]


def test_a_query_that_fails_is_a_data_error():
    with pytest.raises(DataError, match="LazyFrame"):
        numbers(pl.LazyFrame({"x": ["a"]}).cast(pl.Float64))


def test_columns_dropped_later_are_still_read():
    frames = [
        pd.DataFrame({"w": [0.0], "x": [1.0]}),
        pl.DataFrame({"w": [0.0], "x": [1.0]}),
        {"w": [0], "x": [1]},
    ]
    sources = [open_source(frame) for frame in frames]
    del frames[0]["w"], frames[2]["x"]
    frames[1].drop_in_place("w")
    assert [numbers(source) for source in sources] == [[1]] * 3


def test_objects_changed_later_are_a_data_error():
    values = np.array([1, 2], object)
    source = open_source({"x": values})
    source.field("x")
    values[0] = "one"
    with pytest.raises(DataError, match="'x' holds 'one'"):
        numbers(source)


def test_a_repeated_name_matters_only_when_used():
    source = open_source(pd.DataFrame([[1, 2, 3]], columns=["a", "a", 7]))
    assert source.names == ("a", "7")
    assert numbers(source, "7") == [3]
    with pytest.raises(DataError, match="2 columns named 'a'"):
        source.field("a")


@pytest.mark.parametrize(
    "column",
    [
        [[1], [2]],
        [1j, 2],
        np.array([1j, 2]),
        np.ones((2, 2)),
        pl.Series([[1], [2]]),
        pa.array([{"a": 1}] * 2),
    ],
)
def test_cells_that_are_not_single_real_values_are_refused_only_when_used(column):
    source = open_source({"x": column, "y": [1, 2]})
    assert numbers(source, "y") == [1, 2]
    with pytest.raises(DataError, match="Column 'x' holds"):
        source.field("x")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": [1, 2], "y": [1]}, "'x' has 2 values and column 'y' has 1"),
        ({"x": 3}, "Column 'x' is of type int"),
        (
            {"x": pd.Series([1, 2]), "y": pd.Series([1, 2], index=[1, 0])},
            "indexes of column 'x' and column 'y'",
        ),
        (np.ones((3, 2)), "ols_xy"),
        (pd.Series([1]), "type Series"),
        (None, "type NoneType"),
    ],
)
def test_data_that_is_no_table_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        open_source(data)


def test_a_matrix_is_read_in_place():
    X = np.arange(12.0).reshape(4, 3)
    source, predictors, response, weights = matrix_source(X, X[:, :1], [1, 2, 3, 4])
    assert (predictors, response, weights) == (("x0", "x1", "x2"), "y", "weights")
    assert np.shares_memory(next(source.batches(["x1"], [], 4)).numbers("x1"), X)
    assert numbers(source, "x1") == [1, 4, 7, 10]
    assert numbers(pickle.loads(pickle.dumps(source)), "y") == [0, 3, 6, 9]


def test_a_frame_of_predictors_keeps_its_names_and_index():
    X = pd.DataFrame({"y": [1, 2], "b": [3, 4]}, index=["p", "q"])
    source, predictors, response, _ = matrix_source(X, [5, 6])
    assert (predictors, response, source.flavour, list(source.index)) == (
        ("y", "b"),
        "y_",
        "pandas",
        ["p", "q"],
    )
    assert numbers(source, response) == [5, 6]
    assert matrix_source(X["b"], X[["y"]])[1:] == (("b",), "y", None)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((3, 2)), [1, 2], "X has 3 values and y has 2"),
        ([[1, 2], [3]], [1, 2], "rows of X differ"),
        (np.ones((2, 2, 2)), [1, 2], r"shape \(2, 2, 2\)"),
        (np.ones((2, 2)), np.ones((2, 2)), r"y has shape \(2, 2\)"),
        (pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2], index=[1, 0]), "indexes of X and y"),
    ],
)
def test_a_matrix_that_does_not_line_up_is_refused(X, y, message):
    with pytest.raises(DataError, match=message):
        matrix_source(X, y)


def test_tables_keep_nan_and_the_index():
    columns = {"term": np.array(["a", "b"], object), "p": np.array([np.nan, 1]), "df": [1, 2.5]}
    table = make_table(columns, "polars")
    assert table.dtypes == [pl.String, pl.Float64, pl.Float64]
    assert table["p"].is_nan().to_list() == [True, False]
    assert make_table(columns, "pandas", pd.Index([7, 8])).loc[8].tolist() == ["b", 1, 2.5]


def test_arrays_need_no_frame_library():
    script = (
        "import sys; from betahat.sources import open_source;"
        "s = open_source({'x': [1.0], 'g': ['a']}); s.field('g'); next(s.batches(['x'], [], 1)).numbers('x');"
        "print({'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


PANEL = pd.DataFrame(
    {
        "firm": pd.Categorical(list("bca") * 4, list("cba")),
        "town": list("uv") * 6,
        "year": np.repeat([2001, 2002, 2003, 2004], 3),
        "x": np.arange(12.0) ** 2 % 7 + 6,
        "y": np.arange(12.0) ** 3 % 11,
    }
)


@pytest.mark.parametrize("formula", ["y ~ x + firm + town + year", "y ~ x | firm"])
def test_index_levels_are_columns(formula):
    indexed = PANEL.set_index(["firm", "town", "year"])
    fit = assert_same_fit(formula, indexed, PANEL, vcov="HC1")
    assert fit.predict(indexed).index.equals(indexed.index)


@pytest.mark.parametrize("level", ["firm", "town", "year"])
def test_a_dask_index_is_a_column(level):
    frame = dd.from_pandas(PANEL.set_index(level), 2, sort=False)
    assert_same_fit(f"y ~ x + {level}", frame, PANEL)


def test_a_column_comes_before_an_index_level_of_its_name():
    assert numbers(pd.DataFrame({"x": [1, 2]}, pd.Index([5, 6], name="x"))) == [1, 2]


def test_an_index_is_no_predictor_unless_it_is_named():
    indexed = PANEL[["year", "x", "y"]].set_index("year")
    assert list(bh.ols("y ~ .", indexed).coef) == ["Intercept", "x"]
    assert list(bh.ols_xy(indexed[["x"]], indexed.y).coef) == ["Intercept", "x"]


def test_new_rows_may_be_a_series_or_a_list_of_dicts():
    fit = bh.ols("y ~ x + town + C(year)", PANEL)
    want = fit.fitted
    assert fit.predict(PANEL.loc[4]).fitted.to_dict() == pytest.approx({4: want[4]})
    rows = [*PANEL[:2].to_dict("records"), {"x": 1}]
    assert list(fit.predict(rows).fitted) == pytest.approx([*want[:2], np.nan], nan_ok=True)
    with pytest.raises(DataError, match="no column 'year'"):
        fit.predict(PANEL.loc[4].drop("year"))


def test_a_series_of_one_predictor_is_its_column():
    fit = bh.ols("y ~ x", PANEL)
    assert list(fit.predict(PANEL.x).fitted) == pytest.approx(list(fit.fitted))
    fit = bh.ols_xy(PANEL[["x", "year"]].to_numpy(), PANEL.y.to_numpy())
    for rows in (pd.Series([6.0, 2001]), [{"x0": 6, "x1": 2001}]):
        assert list(fit.predict(rows)["fitted"]) == pytest.approx([fit.fitted[0]])


def test_dask_partitions_are_predicted():
    frame = dd.from_pandas(PANEL, 4)
    fit = bh.ols("y ~ log(x - 5) + town + C(year)", frame)
    later = frame[frame.year > 2001]
    found = later.map_partitions(fit.predict, "confidence").compute()
    pd.testing.assert_frame_equal(found, fit.predict(PANEL[3:], "confidence"), check_index_type=False)
    assert len(frame.map_partitions(bh.ols("y ~ x | town", PANEL).predict).compute()) == len(PANEL)
    joined = frame.map_partitions(lambda rows: rows.assign(fitted=fit.predict(rows).fitted.to_numpy()))
    assert list(joined.compute().fitted[3:]) == list(found.fitted)
    with pytest.raises(DataError, match="has not seen"):
        frame.assign(town="w").map_partitions(fit.predict).compute()


@pytest.mark.parametrize("dtype", [object, "U", "T"])
def test_equal_texts_are_one_level_however_python_holds_them(dtype):
    # The first two have the same bytes in memory, as have the next two; and the long ones differ in the
    # middle.
    names = ["ab", "\u6261", "\u0100\x01", "\U00010100", "", "é", "x" * 20 + "a" + "x" * 20, "x" * 41]
    cells = ["".join(list(name)) for name in names * 50]
    found = next(open_source({"g": np.array(cells * 2, dtype)[::-2]}).batches([], ["g"], 1000)).labels("g")
    assert found.levels[found.codes].tolist() == (cells * 2)[::-2]
    found = next(open_source({"g": np.array(cells, dtype)}).batches([], ["g"], 1000)).labels("g")
    assert (found.levels.tolist(), found.codes.tolist()) == (names, list(range(len(names))) * 50)


def test_objects_are_read_from_a_packed_record_array():
    rows = [(j, "ab"[j % 2], j + 3.0 * (j % 2)) for j in range(8)]
    data = np.array(rows, [("x", "i1"), ("g", object), ("y", object)])
    with pytest.warns(bh.BetahatWarning, match="exact"):
        assert bh.ols("y ~ x + g", data).coef == pytest.approx({"Intercept": 0, "x": 1, "g[T.b]": 3})
