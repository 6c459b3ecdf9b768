import csv
import gzip
import io
import json
import sys
from datetime import UTC, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.errors import UserError
from trainer.data.dataset import Columns, read_rows

COLUMNS = Columns(["text"], ["label"])
HEADER = ["id", "text", "label"]
ROWS = [
    ["T-1", 'Gebühr über 49 €; it says "no",\ttwice\n\nand again', "billing"],
    ["T-2", "=1+1", "007"],
    ["T-3", "Who | what", ""],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
EXPECTED = [(id, [text], [[label] if label else []]) for id, text, label in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(content, columns=COLUMNS):
        path = tmp_path / "export"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return [row[:3] for row in read_rows(path, columns)]

    return read


def delimited(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    return text.getvalue().replace("\r\n", "\n")


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def parquet(records):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), saved := io.BytesIO())
    return saved.getvalue()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


FORMATS = {
    "csv": delimited([HEADER, *ROWS]).encode(),
    "jsonl": lines(RECORDS).encode(),
    "json": json.dumps(RECORDS, indent=1).encode(),
    "wrapped": json.dumps({"users": [{"id": 1}] * 5, "tickets": RECORDS}).encode(),
    "xlsx": workbook([["Notes"]], [["Tickets"], [], HEADER, ROWS[0], [], *ROWS[1:]]),
    "parquet": parquet(RECORDS),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_reads_the_same_gzipped_or_not(read, name):
    assert read(FORMATS[name]) == read(gzip.compress(FORMATS[name])) == EXPECTED


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
def test_text_as_people_save_it(read, separator, newline, encoding):
    header = ["ID", " Text", "LABEL "]
    rows = [["Tickets", "", ""], [], header, ROWS[0], ["", " ", ""], header, *ROWS[1:], []]
    assert read(delimited(rows, separator).replace("\n", newline).encode(encoding)) == EXPECTED


@given(st.lists(st.text('ab ,;"\t|\né', min_size=1).map(lambda text: f"x{text}x"), min_size=1))
def test_any_cell_survives(tmp_path_factory, texts):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    for separator in ",\t":
        path.write_text(
            delimited([["text", "label"], *([t, "a"] for t in texts)], separator), "utf-8"
        )
        assert [row.text[0] for row in read_rows(path, COLUMNS)] == texts


@pytest.mark.parametrize("english_rows", [0, 57, 5000])
@pytest.mark.parametrize(
    ("encoding", "texts"),
    [
        ("cp1251", ["Неверная сумма в счёте", "Забыл пароль", "Посылка не пришла"]),
        ("gbk", ["发票金额不对", "我忘记了密码", "包裹还没有到"]),
        ("shift-jis", ["請求書の金額が違います", "パスワードを忘れました"]),
        ("cp1250", ["Zła kwota na fakturze, proszę o zwrot", "Przesyłka nie dotarła"]),
        (
            "mac-roman",
            ["Gebühr über 49 €", "Die Lieferung ist beschädigt", "Passwort zurücksetzen"],
        ),
    ],
)
def test_a_legacy_encoding_is_found_among_english_rows_and_named(
    tmp_path, encoding, texts, english_rows
):
    texts = ["The parcel is a week late"] * english_rows + texts
    path, notes = tmp_path / "a.csv", []
    path.write_text(delimited([["text", "label"], *([text, "a"] for text in texts)]), encoding)
    assert [row.text[0] for row in read_rows(path, COLUMNS, notes)] == texts
    assert "--encoding" in notes[0]


@pytest.mark.parametrize("encoding", ["mac-roman", "cp858", "iso-8859-15", "utf-16-be"])
def test_a_named_encoding_is_used(read, encoding):
    columns = Columns(["text"], ["label"], encoding=encoding)
    assert read(delimited([HEADER, *ROWS]).encode(encoding), columns) == EXPECTED


def test_the_encoding_may_show_late_and_a_cell_be_huge(read):
    content = f"text,label\n{'x' * 300_000},a\nGebühr über 49 €,b\n".encode("cp1252")
    assert [text for _, (text,), _ in read(content)] == ["x" * 300_000, "Gebühr über 49 €"]


def test_a_merged_cell_counts_for_each_of_its_rows(read):
    book = openpyxl.Workbook()
    for row in [["Tickets"], ["text", "label"], ["x", "a"], ["y"], ["z"]]:
        book.active.append(row)
    for cells in ("A1:B1", "B3:B4", "D5:E9"):
        book.active.merge_cells(cells)
    book.save(saved := io.BytesIO())
    assert [labels for _, _, (labels,) in read(saved.getvalue())] == [["a"], ["a"], []]


def test_tsv_without_quoting_keeps_its_quotes(read):
    rows = read('text\tlabel\n"Paid" it says\ta\n"never closed\tb\n')
    assert [text for _, (text,), _ in rows] == ['"Paid" it says', '"never closed']


@pytest.mark.parametrize(
    ("value", "labels"),
    [
        *[(3, ["3"]), (3.0, ["3"]), (2.5, ["2.5"]), ("007", ["007"]), (True, ["true"])],
        *[(" a  b ", ["a b"]), ("-", []), ("N/A", []), (None, []), ("None", ["None"])],
        *[("['a', 'b']", ["a", "b"]), ("[VIP] desk", ["[VIP] desk"])],
        *[("['a' 'b']", ["a", "b"]), ('c("a", "b")', ["a", "b"]), ("('a', 'b')", ["a", "b"])],
        *[('{"a b","c"}', ["a b", "c"]), ("[]", []), ('["Geb\\u00fchr"]', ["Gebühr"])],
        *[('{"choices": ["a", "b"]}', ["a", "b"]), ("{'choices': ['a']}", ["a"])],
        *[('[{"taxonomy": [["A", "b"], ["C"]]}]', ["A::b", "C"]), ('[{"rating": 4}]', ["4"])],
        *[
            ("[{'id': 7, 'name': 'a'}]", ["a"]),
            ('{"a": 1.0, "b": 0.0}', ["a"]),
            ("(old)", ["(old)"]),
        ],
    ],
)
def test_labels_read_alike_from_any_format(read, value, labels):
    record = {"text": "x", "label": value}
    for content in (lines([record]), workbook([[*record], [*record.values()]]), parquet([record])):
        assert read(content) == [("1", ["x"], [labels])]


def test_nested_fields_and_named_objects(read):
    issue = {"key": "S-1", "fields": {"summary": "x", "components": [{"name": "a"}, {"name": "b"}]}}
    columns = Columns(["summary"], ["fields.components"])
    assert read(json.dumps({"issues": [issue]}), columns) == [("S-1", ["x"], [["a", "b"]])]


def test_parquet_as_pandas_and_spark_write_it(tmp_path):
    nanoseconds = pyarrow.array([1_770_131_100_000_000_789], pyarrow.timestamp("ns"))
    table = pyarrow.table(
        {
            "fields": pyarrow.StructArray.from_arrays([["x"], nanoseconds], ["summary", "created"]),
            "score": pyarrow.array([0.1], pyarrow.float32()),
            "team": pyarrow.array(
                [[("name", "a")]], pyarrow.map_(pyarrow.string(), pyarrow.string())
            ),
            "waited": pyarrow.array([1], pyarrow.duration("ns")),
            "Ticket reference": ["T-1"],
        }
    )
    pyarrow.parquet.write_table(table, path := tmp_path / "a.parquet")
    (row,) = read_rows(path, Columns(["summary"], ["score", "team"], time="created"))
    assert row[:4] == ("T-1", ["x"], [["0.1"], ["a"]], datetime(2026, 2, 3, 15, 5, tzinfo=UTC))


def test_a_stray_control_character_does_not_change_the_encoding(read):
    assert read("text,label\n\x1b[31mfailed\0,a\n") == [("1", ["\x1b[31mfailed\0"], [["a"]])]


def test_an_id_that_pandas_wrote_as_a_decimal(read):
    rows = read("id,text,label\n1001.0,x,2.0\n1.5.0,y,b\n")
    assert rows == [("1001", ["x"], [["2.0"]]), ("1.5.0", ["y"], [["b"]])]


def test_one_custom_field_is_a_column(read):
    fields = [{"id": 1, "value": "gold"}, {"id": 2, "name": "Topic", "value": ["a", "b"]}]
    ticket = {"id": 7, "text": "x", "custom_fields": fields, "fields": fields}
    for name in ("2", "custom_fields.2", "Topic"):
        rows = read(json.dumps({"tickets": [ticket]}), Columns(["text"], [name]))
        assert rows == [("7", ["x"], [["a", "b"]])]


def test_a_field_may_first_appear_late(read):
    rows = read(lines([{"text": "x"}] * 2500 + [{"text": "y", "label": "a"}]))
    assert rows[-1] == ("2501", ["y"], [["a"]])


def test_json_that_python_and_javascript_write(read):
    assert read('{"text": "cut \\ud83d", "label": NaN}\n') == [("1", ["cut ?"], [[]])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('text,label\n"a\nb",x\nc, d,x\n', "line 4: expected 2 cells, found 3"),
        ("text,label\na,x\nb\nc,x\n", "line 3: expected 2 cells, found 1"),
        ('text,label\na,x\n"b,x\nc,x\n', "line 3: a quoted cell is not closed"),
        ('{"text": "a", "label": "x"}\n\n{"text": \n', "line 3, column 9: not valid JSON"),
        ('{"text": "a", "label": "x"}\n[1]\n', "line 2: not a JSON object"),
        ('[{"text": "a", "label": "x"}, 1]', "record 2: not a JSON object"),
        ("[" * 100_000, "too deep"),
        (
            b"text,label\n" + "é,x\n".encode() * 50_000 + b"\xe9,x\n",
            "line 50002: not utf-8",
        ),
        ("Tickets\nBody;Queue\na;x\n", "no column 'text'; its columns are 'Body', 'Queue'"),
        ('{"a": {"text": 1}, "b": {"text": 2}, "label": 3}', "name one of 'a.text', 'b.text'"),
        ("", "has no rows"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a text, Excel or Parquet file"),
        (FORMATS["xlsx"][:200], "cannot be read as a spreadsheet"),
        (FORMATS["parquet"][:200], "cannot be read as Parquet"),
        (gzip.compress(FORMATS["csv"])[:-12], "Cannot read"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_a_broken_file_says_why(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["empty.csv", "empty.jsonl", "empty.json"])
def test_an_empty_file_has_no_rows(tmp_path, name):
    (tmp_path / name).write_text("\n")
    with pytest.raises(UserError, match="has no rows"):
        list(read_rows(tmp_path / name, COLUMNS))


def test_a_missing_file_or_extra_is_named(read, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="No such file"):
        next(read_rows(tmp_path / "absent.csv", COLUMNS))
    monkeypatch.delitem(sys.modules, "trainer.data.readers.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UserError, match=r"streamlabel\[parquet\]"):
        read(FORMATS["parquet"])


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-02-03 15:05"],
        ["2026-02-03T16:05:00+01:00"],
        ["03/Feb/26 3:05 PM"],
        ["Tue, 3 Feb 2026 15:05:00 GMT"],
        ["03.02.2026 15:05"],
        ["2026/02/03 15:05"],
        ["03/02/2026 15:05", "13/02/2026 15:05"],
        ["2/3/26 3:05 PM", "2/13/26 3:05 PM"],
        ["1770131100"],
        ["1770131100000"],
        ["46056.628472222"],
        ["03/févr./26 3:05 PM", "10/janv./26 9:30 AM"],
        ["mardi 3 février 2026 à 15h05"],
        ["mar. 3 févr. 2026 15:05"],
        ["Dienstag, 3. Februar 2026 um 15:05 Uhr"],
        ["03/Feb/26 15:05", "01/Mrz/26 9:00", "01/Mär/26 9:00", "01/Okt/26 9:00"],
        ["3 de febrero de 2026, 3:05 p. m."],
        ["03/fev/26 3:05 PM", "01/out/26 9:00 AM"],
        ["03/фев/26 3:05 PM"],
        ["3 февраля 2026 г., 15:05"],
        ["3 lutego 2026 15:05"],
        ["03/Şub/26 3:05 ÖS"],
        ["2026年2月3日 15:05"],
        ["03/二月/26 3:05 下午"],
        ["03/2月/26 3:05 午後"],
        ["2026년 2월 3일 오후 3:05"],
        ["2026. 2. 3. 오후 3:05"],
    ],
    ids=str,
)
def test_times_in_any_spelling(tmp_path, cells):
    (path := tmp_path / "a.csv").write_text(delimited([["text", "at"], *(["x", c] for c in cells)]))
    first, *_ = read_rows(path, Columns(["text"], time="at"))
    assert first.time == datetime(2026, 2, 3, 15, 5, tzinfo=UTC)


def test_a_month_that_two_languages_read_differently_is_not_guessed(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,at\nx,03/lip/26\n")  # July in Polish, or June
    with pytest.raises(UserError, match="line 2: '03/lip/26' in 'at' is not a date"):
        list(read_rows(path, Columns(["text"], time="at")))
