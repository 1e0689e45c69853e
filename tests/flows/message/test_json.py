import json as standard
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.message import json, xml
from flows.message.errors import MessageError
from flows.message.values import number_text
from tests.flows.message.message_values import json_scalars, trees_of


@pytest.mark.parametrize(
    "number",
    ["9007199254740993", "1" * 4300, "12.50", "0.12345678901234567891", "0.0000001", "-0.0", "-0", "1e3", "-1.0E+28"],
    ids=lambda number: number[:24],
)
def test_a_number_leaves_as_it_arrived(number):
    document = f'{{"n":{number},"text":"1E-7 -0"}}'.encode()
    value = json.decode(document)
    assert value["n"] == Decimal(number)
    assert json.encode(value) == document
    assert number_text(value["n"]) == number


@given(st.from_regex(r"-?(0|[1-9][0-9]{0,30})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True))
def test_every_spelling_of_a_number_is_kept(number):
    assert json.encode(json.decode(number)).decode() == number


def test_a_computed_number_has_no_exponent():
    assert json.encode([json.decode("1e3") * 2, Decimal("0.001") ** 3]) == b"[2000,0.000000001]"


@given(trees_of(json_scalars))
def test_a_value_reads_back_the_same(value):
    raw = json.encode(value)
    assert json.decode(raw) == value == standard.loads(raw, parse_float=Decimal)


def test_every_valid_document_reads_as_the_standard_library_reads_it(shared_data):
    paths = [*shared_data.glob("json-valid/*.json"), *shared_data.glob("webhooks/**/*.json")]
    assert len(paths) > 95
    for path in paths:
        value = json.decode(path.read_bytes(), last_key_wins="duplicated_key" in path.name)
        assert value == standard.loads(path.read_bytes(), parse_float=Decimal), path.name
        assert json.decode(json.encode(value)) == value


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_is_understood(codec):
    assert json.decode('{"a":"é"}'.encode(codec)) == {"a": "é"}


@pytest.mark.parametrize(
    "raw",
    [
        '{"a":1,"a":2}',
        '{"a":1,"a":"1"}',
        '{"a":1,"a":true}',
        '{"a":{"x":1},"a":{"x":2}}',
        '[{"b":"10:30"},{"c":{"a":{"x":1},"b":1e3,"a":null}}]',
        r'{"a":1,"\u0061":2}',
        r'{"a":1,"a":"\u003a"}',
        r'{"a":-0,"a":"\u003A"}',
    ],
)
def test_a_repeated_key_is_refused(raw):
    with pytest.raises(MessageError, match="the key 'a' twice"):
        json.decode(raw)


def test_a_key_that_is_repeated_with_the_same_value_loses_nothing():
    assert json.decode('{"a":{"x":[1]},"b":2,"a":{"x":[1]}}') == {"a": {"x": [1]}, "b": 2}


def test_colons_in_text_are_no_repeated_keys():
    raw = r'{"a":{"a":"\u003a:"},"b":[{"a":"\\u003a"},{"a":"\"a\":1"}]}'
    assert json.decode(raw) == standard.loads(raw)


def test_brackets_in_text_and_side_by_side_are_not_depth():
    value = [["[" * 200, '\\"{' * 200, "\\"], *[[[]]] * 200]
    for _ in range(125):
        value = [value]
    assert json.decode(json.encode(value)) == value


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"[" * 129 + b"]" * 129, "more than 128 levels"),
        (b"[" * 100_000, "more than 128 levels"),
        (b"1" * 4301, "more than 4300 digits"),
        (b"0." + b"1" * 4301, "more than 4300 digits"),
        (b"1e4301", "exponent"),
        (b"1e" + b"9" * 30, "exponent"),
        (b'{"a":\n  NaN}', "line 2, column 3: unexpected 'NaN}'; JSON has no such number"),
        (b"// note\n{}", "no comments"),
        (b"[1,]", "trailing comma"),
        (b'{"a":', "ends too soon"),
        (b"{}{}", "more follows"),
        (b'"\\ud800"', "half of a character"),
        (b'"caf\xe9"', "0xE9 on line 1 is not utf-8"),
    ],
    ids=lambda each: str(each)[:24],
)
def test_a_refusal_names_its_cause(raw, cause):
    with pytest.raises(MessageError, match=cause):
        json.decode(raw)


def test_dates_and_bytes_are_written_as_text():
    value = [date(2027, 3, 4), datetime(2027, 3, 4, 5, 6, tzinfo=UTC), b"hi"]
    assert json.encode(value) == b'["2027-03-04","2027-03-04T05:06:00Z","aGk="]'


def test_xml_text_stays_text():
    root = xml.parse(b"<m><code>00420</code><lot>1e3</lot></m>").child("m")
    assert json.encode([root.child(name) for name in ("code", "lot", "absent")]) == b'["00420","1e3",null]'
    with pytest.raises(MessageError, match="<m> holds elements"):
        json.encode({"m": root})
