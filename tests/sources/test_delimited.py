import csv
import gzip
import io
import random

import pytest
from sources.reading import labels, numbers

from betahat.errors import DataError, LimitError
from betahat.sources import File, open_source
from betahat.sources.files.records import Records

CLEAN = "y,x,g\n1.5,10,Zürich\n-2.25,,São Paulo\n3,30,Bern\n"
FORMS = {
    "clean": CLEAN,
    "no final line end": CLEAN.rstrip(),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 1).replace("h\n", "h\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode("cp1252")),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded titles": "Sales,,\nExported,2025-01-01,\nBy,Finance,\n,,\n" + CLEAN,
    "comments": "# units: kg, m, town\n# made 2025\n" + CLEAN,
    "group names": "Size,Size,Place\n" + CLEAN,
    "footnotes": CLEAN + "\nSource: a survey\nRounded.\n",
    "empty rows": "\n" + CLEAN.replace("h\n", 'h\n\n,,\n  \n"","",""\n') + ",,\n\n",
    "empty columns": ",y,,x,g,\n,1.5,,10,Zürich,\n,-2.25,,,São Paulo,\n,3,,30,Bern,\n",
    "separators after rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "separator after header": CLEAN.replace("\n", ",\n", 1),
    "spaces": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "spaces round quotes": 'y, "x", "g"\n1.5, 10, "Zürich" \n-2.25, , "São Paulo"\n3, "30", Bern\n',
    "index": ",y,x,g\n0,1.5,10,Zürich\n1,-2.25,,São Paulo\n2,3,30,Bern\n",
    "write.table": '"y" "x" "g"\n"1" 1.5 10 "Zürich"\n"2" -2.25 NA "São Paulo"\n"3" 3 30 "Bern"\n',
    "lined up": '#   y   x  g\n  1.5  10  Zürich\n-2.25   .  "São Paulo"\n    3  30  Bern  \n',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(write, form):
    source = open_source(write(FORMS[form], "data [1].txt"))
    assert source.names == ("y", "x", "g")
    assert numbers(source, "y") == [1.5, -2.25, 3]
    assert numbers(source, "x") == [10, None, 30]
    assert labels(source, "g") == ["Zürich", "São Paulo", "Bern"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", [1.5, 2.25]),
        ('x\n1\n""\n2\n', [1, None, 2]),
        ("Prices in 2024\nx\n1 200\n2 500\n", [1200, 2500]),
        ("Source,Survey\nYear,2024\n\ny,x\n1,2\n3,4\n", [2, 4]),
        (",x\n0,2\n1,4\n", [2, 4]),
        ("# y,x\n1,2\n3,4\n", [2, 4]),
        ("x,1990,1991\n1,2,3\n", [1]),
        ("x,Weight, kg\n".replace(",W", ";W") + "1,5;2,5\n", [1.5]),
        ("x,y\n", []),
    ],
)
def test_narrow_tables(write, text, expected):
    source = open_source(File(write(text), header=2) if "Prices" in text else write(text))
    assert numbers(source) == expected


def test_options_settle_the_layout(write):
    assert numbers(File(write("1:2\n3:4\n"), separator=":", header=0), "column_2") == [2, 4]
    assert numbers(File(write("a,b\nx,y\n1,2\n9,9\n"), header=2, footer=1)) == [1]
    assert labels(File(write("x\nŁódź\n".encode("cp1250")), encoding="cp1250")) == ["Łódź"]
    assert labels(File(write("x\nab\n".encode("utf-16-le")), encoding="utf-16-le")) == ["ab"]


@pytest.mark.parametrize("seed", range(6))
def test_rows_are_found_as_the_csv_module_finds_them(write, small_blocks, seed):
    rng = random.Random(seed)
    pieces = ["a", "é", ",", ";", '"', '""', "\n", "\r\n", " ", "x^", "long " * 30]
    rows = [[f"p{''.join(rng.choices(pieces, k=rng.randrange(5)))}q", rng.random(), "x^"] for _ in range(300)]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator=rng.choice(["\n", "\r\n"]), quoting=seed % 3)
    writer.writerows([["k", "g", "x"], *([key, label, value] for label, value, key in rows)])
    path = write(text.getvalue().encode(["utf-8", "utf-16"][seed % 2]))
    source = open_source(File(path, separator=",", case="keep"))  # some labels differ in spacing alone
    assert numbers(source, rows=64) == [row[1] for row in rows]
    assert labels(source, "g", rows=64) == [row[0] for row in rows]
    assert [batch.size for batch in source.batches(["x"], [], 128)] == [128, 128, 44]


def test_quotation_marks_inside_a_cell_are_text(write, small_blocks):
    cells = ['5" pipe', '"Big" Jim', "plain", 'a ""b']
    text = "x,g\n" + "".join(f'{n},{cells[n % 4]}\n{n},"two,\nlines"\n' for n in range(40))
    assert labels(write(text), "g") == [cell for n in range(40) for cell in (cells[n % 4], "two,\nlines")]


def test_a_late_accent_decides_the_encoding(write, small_blocks):
    for encoding in ("cp1252", "utf-8"):
        for shift in range(3):
            text = "x\n" + "a" * (shift + 1) + "\nplain" * 100 + "\ncafé €" * 40
            assert labels(write(text.encode(encoding)))[100:] == ["plain", *["café €"] * 40]


def test_bad_bytes_matter_only_in_a_column_that_is_used(write):
    file = File(write(b"x,g,h\n1,a,ok\n2,\xff,ok\n"), encoding="utf-8")
    assert labels(file, "h") == ["ok", "ok"]
    with pytest.raises(DataError, match=r"(?s)column 'g', row 3.*--encoding"):
        labels(file, "g")


def test_rows_are_numbered_as_a_spreadsheet_shows_them(write):
    source = open_source(write('Title\n\nx,g\n1,"a\nb"\n\n2,c\n'))
    [batch] = source.batches(["x"], [], 10)
    assert (batch.place(0), batch.place(1), batch.done) == ("row 4", "row 6", 1)


BODY = "x,y,z\n" + "1,2,3\n" * 100


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BODY + "1,234,5,6\n" + BODY[6:], '4 cells in row 102, but 3 columns: "1,234,5,6".*--ragged "drop"'),
        (BODY + "1,234,5,\n" + BODY[6:], "4 cells in row 102"),
        (BODY + "1,2\n1,2,3,4\n" + BODY[6:], '2 cells in row 102.*ragged="pad"'),
        (BODY + "1,2", "row 102.*cut off.*--footer 1"),
        (BODY + '1,2,"open\n' + BODY[6:], "quotation in row 102"),
        (BODY + "Total,210,350\n", '"Total" in row 102.*footer=1'),
        (gzip.compress(BODY.encode())[:-12], "cut off or damaged"),
        ("x,y\n1,5,2\n2,5,3\n", "3 cells in row 2"),
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        ("x,y\n1,2\n".encode("utf-16-le"), "--encoding"),
        (b"\x01\0\r\n\x81\x8d\x90\0", "cannot be read as text"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_broken_files_are_refused_with_the_row(write, small_blocks, text, message):
    with pytest.raises(DataError, match=f"(?s){message}"):
        numbers(write(text), "x" if text == "x,y\n1,5,2\n2,5,3\n" else "y", rows=1000)


def test_ragged_rows_can_be_padded_or_dropped(write):
    text = "x,y,z\n1,2\n3,4,5\n6,7,8,,\n9,9,9\n"
    assert numbers(File(write(text), ragged="pad"), "z") == [None, 5, 8, 9]
    assert numbers(File(write(text + "1,oops,3,4\n"), ragged="drop"), "y") == [None, 4, None, 9, None]


def test_a_row_without_end_is_refused_early(write, small_blocks, monkeypatch):
    monkeypatch.setattr("betahat.sources.files.text.LONGEST_ROW", 1000)
    for endless in ('"' + "a\n" * 2000, "a" * 4000):
        with pytest.raises(LimitError, match="never closed"):
            numbers(write(BODY + "1,2," + endless))


def test_a_repeated_name_matters_only_when_used(write):
    source = open_source(write("a,x,a\n1,2,3\n"))
    assert numbers(source) == [2]
    with pytest.raises(DataError, match="2 columns named 'a'"):
        source.field("a")


@pytest.mark.parametrize(
    ("first", "second"), [("g;x\na;1,5\n", "g,x\na,1.500\n"), ("g,x\na,1.5\n", "g;x\na;1,500\n")]
)
def test_a_decimal_mark_is_not_taken_from_a_file_with_another_separator(write, first, second):
    with pytest.raises(DataError, match=r"b\.csv"):
        numbers([write(first, "a.csv"), write(second, "b.csv")])


def test_files_with_other_separators_join_where_no_mark_is_in_doubt(write):
    assert numbers([write("g;x\na;1,5\n", "a.csv"), write("g,x\na,2\n", "b.csv")]) == [1.5, 2]
    assert numbers([write("g\tx\na\t1.5\n", "a.csv"), write("g,x\na,2.125\n", "b.csv")]) == [1.5, 2.125]


WESTERN = [
    "São Paulo",
    "España",
    "Tromsø",
    "Liège",
    "café €",
    "µg",
    "à pied",
    "£12",
    "m²",
    "Forlì",
    "it\u2019s",
    "Nîmes",
    "Perù",
    "µg/m³",
    "naïve",
    "£10k\u2013£20k",
]
ABROAD = {
    "cp1250": ["Łódź", "Kraków"],
    "cp1251": ["Москва", "Казань"],
    "cp1253": ["Αθήνα", "Πάτρα"],
    "cp1254": ["İstanbul", "Muğla", "\u015eanl\u0131urfa"],
    "cp1256": ["القاهرة", "دمشق"],
    "cp932": ["東京", "大阪"],
    "gb18030": ["北京", "上海"],
    "cp949": ["서울", "부산"],
}


@pytest.mark.parametrize(
    ("encoding", "words"), [*(("cp1252", [word, "plain"]) for word in WESTERN), *ABROAD.items()]
)
def test_a_legacy_encoding_is_recognised_and_named_with_a_sample(write, encoding, words):
    cells = words * 12
    source = open_source(write(("x,g\n" + "".join(f"7,{cell}\n" for cell in cells)).encode(encoding)))
    assert labels(source, "g") == cells
    [note] = source.notes("x")
    assert encoding in note
    assert words[0] in note


def test_an_encoding_that_is_certain_or_given_gets_no_note(write):
    assert open_source(write(CLEAN)).notes("x") == []
    assert open_source(write(CLEAN.encode("utf-16"))).notes("x") == []
    assert open_source(File(write(CLEAN.encode("cp1252")), encoding="cp1252")).notes("x") == []


@pytest.mark.parametrize("blank", ["\n", "\r\n", " \n", ",\n"])
def test_empty_rows_are_never_looked_at_one_by_one(write, monkeypatch, blank):
    looks = []
    monkeypatch.setattr(
        Records, "cells", lambda self, row, cells=Records.cells: looks.append(row) or cells(self, row)
    )
    text = "x,y\n1,2\n5,3\n" + blank * 2_000_000 + "3,?\n" + blank * 2_000_000
    with pytest.raises(DataError, match="in row 2,000,004"):
        numbers(write(gzip.compress(text.encode(), 1)), "y")
    assert len(looks) < 100
