import csv as standard
import io
import itertools
import json
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.message import tables
from flows.message.errors import MessageError
from flows.message.formats import csv
from flows.message.tables import CsvOptions

ROWS = [{"sku": "00420", "name": "Tea, green"}, {"sku": "B", "name": "Salt"}]


def test_the_public_cases(shared_data):
    paths = list(shared_data.glob("csv-spectrum/csvs/*.csv"))
    assert len(paths) == 11
    for path in paths:
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_bytes())
        assert csv.read(path.read_bytes().decode()) == expected, path.name


@pytest.mark.parametrize(
    "text",
    [
        'sku,name\n00420,"Tea, green"\nB,Salt',
        "\ufeffsku;name\r\n00420;Tea, green\r\nB;Salt\r\n",
        "sku\tname\r00420\tTea, green\rB\tSalt\r",
        "\n\n sku | name \n00420|Tea, green\n|\n \nB|Salt\n\n",
        'sku, name\n00420, "Tea, green"\nB, Salt',
        'sku, name\n00420,"Tea, green"\nB, Salt',
        "sep=;\nsku;name\n00420;Tea, green\nB;Salt",
        ";sku;name;;\n;00420;Tea, green;;\n;B;Salt",
    ],
)
def test_how_a_table_was_saved_makes_no_difference(text):
    assert csv.read(text) == ROWS


@pytest.mark.parametrize("title", ["", "Stock\n\n", "Stock, March;\nBy;Ana\n"])
@pytest.mark.parametrize("options", [CsvOptions(("sku", "name")), CsvOptions(optional_columns=("sku", "name", "x"))])
def test_known_columns_find_the_header(title, options):
    assert csv.read(f"{title}SKU;Name\n00420;Tea, green\nB;Salt", options) == ROWS


def test_one_column_may_hold_commas():
    assert csv.read("price\n1,5\n2,5", CsvOptions(("price",))) == [{"price": "1,5"}, {"price": "2,5"}]


def test_spaces_in_a_cell_are_kept():
    assert csv.read("a,b\n x , y ") == [{"a": " x ", "b": " y "}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n\n1,2,3", "row 4 has 3 cells, but the header in row 1 has 2"),
        ("a,b\n1", "row 2 has 1 cell,"),
        ("a,b;c\n1,5;2", "could be ',' or ';'"),
        ("Stock\na;b\n1;2", "title"),
        ("Stock,\na,b\n1,2", "title"),
        ("a,,c\n1,2,3", "column 2, which has no name"),
        ("a,a\n1,2", "2 columns named 'a'"),
        ('a,b\n1,"x\n2,y', "row 2: a quote is never closed"),
        ('a,b\n1,"x"y', "row 2: text follows a closing quote"),
    ],
)
def test_nothing_is_guessed(text, cause):
    with pytest.raises(MessageError, match=cause):
        csv.read(text)


def test_a_missing_column_is_named():
    with pytest.raises(MessageError, match="lacks 'qty'"):
        csv.read("sku,name\n1,2", CsvOptions(("sku", "qty")))


def test_rows_are_streamed():
    endless = itertools.chain(["a,b\n"], (f"{number},x\n" for number in itertools.count()))
    assert next(itertools.islice(csv.stream(endless), 1000, None)) == (1002, {"a": "1000", "b": "x"})


def test_workbook_rows_keep_their_types():
    rows = [["Stock", None], [None, None], ["Day", "QTY"], [date(2027, 3, 4), 0]]
    found = tables.records(enumerate(rows, 1), CsvOptions(("day", "qty")))
    assert list(found) == [(4, {"day": date(2027, 3, 4), "qty": 0})]


def test_quoting_reads_back():
    rows = [{'size "in"': "1;5", "note": "x\ny"}]
    assert csv.read(csv.write(rows, separator=";")) == rows


cells = st.text(st.sampled_from(',;|\t"\r\n a1é'), max_size=6).map(lambda text: f" {text}a") | st.just("1,5")


@given(st.lists(st.fixed_dictionaries({"a": cells, "b;c": cells}), min_size=1), st.sampled_from(csv.SEPARATORS))
def test_what_is_written_reads_back(rows, separator):
    text = csv.write(rows, separator=separator)
    assert csv.read(text) == rows == list(standard.DictReader(io.StringIO(text, newline=""), delimiter=separator))


def test_a_formula_stays_text_and_a_number_stays_a_number():
    values = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "-12.5", "+40", Decimal("-0.50"), None, True]
    lines = csv.write([{"=h": value} for value in values]).split("\r\n")
    assert lines == ["'=h", "'=1+1", "'+A1", "'-2+3", "'@SUM(A1)", "' =1", "-12.5", "+40", "-0.50", '""', "true", ""]


def test_every_key_becomes_a_column_unless_columns_are_given():
    assert csv.write([{"a": 1}, {"b": 2}]) == "a,b\r\n1,\r\n,2\r\n"
    assert csv.write([{"a": 1, "b": 2}], ["b"]) == "b\r\n2\r\n"
    with pytest.raises(MessageError, match="column 'a' cannot be a list"):
        csv.write([{"a": [1]}])
