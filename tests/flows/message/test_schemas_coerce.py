from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.message.body import Body, ReadOptions
from flows.message.schemas import SchemaError, compile_schema
from flows.message.tables import CsvOptions

DATE = {"type": "string", "format": "date"}
INSTANT = {"type": "string", "format": "date-time"}
ROW = {
    "type": "object",
    "required": ["sku", "qty"],
    "properties": {
        "sku": {"type": "string"},
        "qty": {"type": "integer"},
        "price": {"type": "number"},
        "due": DATE,
        "weight": {"type": ["number", "null"]},
    },
}
BOX = {
    "type": "object",
    "properties": {
        "id": {"type": "integer"},
        "code": {"type": "string"},
        "p": {"type": "array", "items": {"type": "number"}},
    },
}


def check(schema, text, content_type, coerce=True, **csv):
    body = Body.of_bytes(text.encode(), content_type, ReadOptions(csv=CsvOptions(**csv) if csv else None))
    return compile_schema(schema, {}.get).check(body, coerce)


def failures(*arguments, **options):
    with pytest.raises(SchemaError) as refusal:
        check(*arguments, **options)
    return refusal.value.failures


def cell(declared, text, **csv):
    schema = {
        "type": "array",
        "items": {"properties": {"v": {"type": declared} if isinstance(declared, str) else declared}},
    }
    return check(schema, f'k;v\n1;"{text}"\n', "text/csv", **csv).raw.decode().removeprefix('[{"k":"1","v":')[:-2]


@pytest.mark.parametrize(
    ("declared", "text", "csv", "written"),
    [
        ("string", "00420", {}, '"00420"'),
        ("integer", " -42 ", {}, "-42"),
        ("integer", "9007199254740993", {}, "9007199254740993"),
        ("integer", "5.00", {}, "5"),
        ("integer", "5.000", {"decimal": "."}, "5"),
        ("integer", "5.000", {"decimal": ","}, "5000"),
        ("number", "12.50", {}, "12.50"),
        ("number", "0.0000001", {}, "0.0000001"),
        ("number", "+.5", {}, "0.5"),
        ("number", "1e3", {}, "1000"),
        ("number", "12,50", {"decimal": ","}, "12.50"),
        ("number", "1.234.567,50", {"decimal": ","}, "1234567.50"),
        ("number", "1\u00a0234,5", {"decimal": ","}, "1234.5"),
        ("number", "1,234", {"decimal": ","}, "1.234"),
        ("number", "1,234", {"decimal": "."}, "1234"),
        ("number", "1,234.50", {}, "1234.50"),
        (DATE, "4 Mar 2027", {}, '"2027-03-04"'),
        ("boolean", "TRUE", {}, "true"),
        ("boolean", "0", {}, "false"),
        ({"enum": [1, 2]}, "2", {}, "2"),
        ({"type": ["string", "integer"]}, "7", {}, '"7"'),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "", {}, "null"),
        (DATE, "2027/3/4", {}, '"2027-03-04"'),
        (DATE, "03/04/2027", {"date": "DD/MM/YYYY"}, '"2027-04-03"'),
        (DATE, "3/4/2027", {"date": "%m/%d/%Y"}, '"2027-03-04"'),
        (DATE, "2027-03-04", {"date": "dd.MM.yyyy"}, '"2027-03-04"'),
        (INSTANT, "2027-03-04 10:00+02:00", {}, '"2027-03-04T10:00:00+02:00"'),
    ],
)
def test_text_becomes_the_declared_type(declared, text, csv, written):
    assert cell(declared, text, **csv) == written


@pytest.mark.parametrize(
    ("declared", "text", "csv", "told"),
    [
        ("integer", "00420", {}, "would lose its leading zeros"),
        ("number", "00420", {}, "would lose its leading zeros"),
        ("integer", "1.5", {}, "would lose its fraction"),
        ("integer", "+40721000000", {}, "would lose its +"),
        ("integer", "1.23457E+11", {}, "has an exponent"),
        ("number", "1,234", {}, "is ambiguous.*csv.decimal"),
        ("integer", "5.000", {}, "is ambiguous.*csv.decimal"),
        ("number", "12,5", {}, 'csv: {decimal: ","}'),
        ("number", "12.50", {"decimal": ","}, 'not a number with csv.decimal ","'),
        ("number", "12,50", {"decimal": "."}, 'not a number with csv.decimal "."'),
        ("number", "NaN", {}, "is not a number"),
        ("integer", "1_000", {}, "is not an integer"),
        ("integer", "9" * 5000, {}, "a text of 5,000 characters is longer"),
        ("boolean", "maybe", {}, "is not true or false"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "007", {}, "leading zeros"),
        (DATE, "03/04/2027", {}, "ambiguous.*csv.date"),
        (DATE, "03/25/2027", {"date": "DD/MM/YYYY"}, "not a date of the form DD/MM/YYYY"),
        (DATE, "2027-02-30", {}, 'is not a "date"'),
        (INSTANT, "2027-03-04 10:00:00", {}, "has no time zone"),
    ],
)
def test_what_would_be_lost_or_guessed_is_refused_with_its_cell(declared, text, csv, told):
    with pytest.raises(SchemaError, match=f'row 2, column "v": .*{told}'):
        cell(declared, text, **csv)


@settings(max_examples=100)
@given(st.integers(-(10**40), 10**40), st.integers(0, 12))
def test_a_number_keeps_every_digit_in_either_spelling(digits, places):
    number = Decimal(f"{digits}e-{places}")
    assert cell("number", f"{number:f}") == f"{number:f}"
    assert cell("number", f"{number:,f}".translate(str.maketrans(",.", ".,")), decimal=",") == f"{number:f}"


@pytest.mark.parametrize("schema", [ROW, {"type": "array", "items": ROW}])
@pytest.mark.parametrize("text", ["sku,qty\nA,2\n", "SKU ; Qty\r\n\r\nA;2\r\n", "Stock list\n\nSku,QTY\nA,2\n"])
def test_a_table_is_read_by_the_schema_s_columns(schema, text):
    assert compile_schema(schema, {}.get).columns == ("sku", "qty", "price", "due", "weight")
    assert check(schema, text, "text/csv").value == [{"sku": "A", "qty": 2}]


def test_rows_are_numbered_as_a_spreadsheet_shows_them():
    assert failures(ROW, "Stock list,\nsku,qty\nA,x\n\nB,\n", "text/csv") == [
        'row 3, column "qty": "x" is not an integer',
        'row 5, column "qty": it is empty',
    ]


def test_an_empty_file_is_not_an_empty_table():
    assert failures(ROW, "", "text/csv") == ["the message is empty"]
    assert check(ROW, "sku,qty\n", "text/csv").value == []


def test_an_empty_cell_is_null_or_absent_unless_it_is_text():
    value = check(ROW, "sku,qty,price,due,weight\n,1,,,\n", "text/csv").value
    assert value == [{"sku": "", "qty": 1, "weight": None}]


def test_without_coerce_text_stays_text_and_the_failure_says_so():
    assert failures(ROW, "sku,qty\nA,2\n", "text/csv", coerce=False) == [
        'row 2, column "qty": it is text, not of type "integer"; `coerce: true` converts text'
    ]


@pytest.mark.parametrize(("form", "value"), [("p=1", {"p": [1]}), ("p=1&p=2&id=3", {"p": [1, 2], "id": 3})])
def test_a_form_field_declared_a_list_is_one_even_alone(form, value):
    assert check(BOX, form, "application/x-www-form-urlencoded").value == value


def test_json_text_is_converted_and_the_rest_is_kept_as_spelled():
    body = check(BOX, '{"id":"7","code":420,"p":[1.50,"2.50"],"other":"8"}', "application/json")
    assert body.raw == b'{"id":7,"code":"420","p":[1.50,2.50],"other":"8"}'


def test_text_that_another_branch_accepts_is_not_refused():
    schema = {"anyOf": [{"required": ["n"], "properties": {"v": {"type": "integer"}}}, {"required": ["s"]}]}
    assert check(schema, '{"s":1,"v":"abc"}', "application/json").value == {"s": 1, "v": "abc"}


@pytest.mark.parametrize("count", [0, 1, 2])
def test_xml_children_declared_a_list_are_one_whatever_their_number(count):
    xml = f'<box xmlns="urn:x" id="3">\n <code>00420</code> <!-- c -->{"<p>1.50</p>" * count}</box>'
    expected = {"id": 3, "code": "00420", "p": [Decimal("1.50")] * count}
    assert check(BOX, xml, "text/xml").value == expected
    assert check({"properties": {"box": BOX}}, xml, "text/xml").value == {"box": expected}


def test_xml_is_checked_but_stays_xml_without_coerce():
    xml = '<box><code kind="a">1</code></box>'
    assert check(BOX, xml, "text/xml", coerce=False).raw == xml.encode()
    assert failures(BOX, "<box><code/><code/></box>", "text/xml", coerce=False) == [
        '$.code: it is not of type "string"'
    ]


def test_an_attribute_is_never_dropped():
    xml = '<m><total currency="EUR">12.50</total></m>'
    [failure] = failures({"properties": {"total": {"type": "number"}}}, xml, "text/xml")
    assert failure.startswith('$.total: it would lose its attribute "currency"')
    schema = {"properties": {"total": {"properties": {"#text": {"type": "number"}}}}}
    assert check(schema, xml, "text/xml").raw == b'{"total":{"@currency":"EUR","#text":12.50}}'


def test_nodes_in_a_composed_object_are_converted():
    root = Body.of_bytes(b"<m><id>4</id><p>1</p><p>2</p></m>", "text/xml").value.child("m")
    body = Body.of_value({"id": root.child("id"), "p": root.child("p")})
    assert compile_schema(BOX, {}.get).check(body, coerce=True).value == {"id": 4, "p": [1, 2]}
