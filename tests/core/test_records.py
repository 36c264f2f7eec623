"""The scan of delimited text, against Python's csv module."""

import csv
import io
import random

import pytest

from betahat.sources.files.records import split_records


@pytest.mark.parametrize("seed", range(20))
def test_rows_and_widths_are_those_of_the_csv_module(seed):
    rng = random.Random(seed)
    letters = "ab1" * 4 + ',"\n\r' * (seed % 2) + "é" * (seed % 3 == 0)
    rows = [
        ["x" + "".join(rng.choices(letters, k=rng.choice([0, 1, 5, 70]))) for _ in range(rng.randint(1, 4))]
        for _ in range(200)
    ]
    text = io.StringIO()
    for row in rows:
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
        csv.writer(line := io.StringIO(), quoting=quoting).writerow(row)
        text.write(line.getvalue()[:-2] + rng.choice(["\n", "\r\n", "\r"]))
    data = ("\n" + text.getvalue().rstrip("\r\n") + "\n").encode()
    records = split_records(data, b",")
    assert records.widths.tolist() == list(map(len, rows))
    assert [records.cells(row) for row in range(200)] == [[cell.strip() for cell in row] for row in rows]
    assert (records.ascii, len(records.data)) == (data.isascii(), len(data))


@pytest.mark.parametrize("padding", range(56, 68))
def test_a_stray_quotation_mark_is_text_on_either_side_of_a_boundary(padding):
    records = split_records(b"\n" + b"a" * padding + b'" pipe,2\nb,3\n', b",")
    assert [records.cells(row) for row in range(len(records))] == [
        ["a" * padding + '" pipe', "2"],
        ["b", "3"],
    ]


def test_very_short_rows_are_all_found():
    assert split_records(b"\n" + b"1\n" * 1000, b",").widths.tolist() == [1] * 1000
