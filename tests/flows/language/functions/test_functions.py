from uuid import UUID

import pytest

from flows.language.expressions import limits
from flows.language.expressions.compiled import Context
from flows.language.expressions.errors import ExpressionError
from flows.language.functions.table import FUNCTIONS
from tests.flows.language.scene import as_json, evaluate

BUCHAREST = Context(timezone="Europe/Bucharest")


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_the_documented_example_gives_its_result(function):
    assert f"{function.name}(" in function.example
    assert as_json(function.example) == as_json(function.result)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[upper($.no), number($.no), date($.no), starts_with($.no, 'a'), len($.no)]", "[null,null,null,false,0]"),
        ("[round(2.5), round(-2.5), round(2.5, 0, 'half_even'), round(12, 2), round(1250, -2)]", "[3,-3,2,12.00,1300]"),
        (
            "[round(-0.001, 2), number('1e3'), number(' -7 '), number('.5'), number('1e-7')]",
            "[0.00,1000,-7,0.5,0.0000001]",
        ),
        ("abs(-1234567890123456789012345678901234567890.5)", "1234567890123456789012345678901234567890.5"),
        ("[sum([]), min([]), max(['a', 'b']), all([]), any([])]", '[0,null,"b",true,false]'),
        ("unique([1, 1.0, true, '1', {a: 1}, {a: 1}])", '[1,true,"1",{"a":1}]'),
        ("sort_by([{n: null}, {n: 2, a: 1}, {n: 2}], x => x.n, 'desc')", '[{"n":2,"a":1},{"n":2},{"n":null}]'),
        ("[split('', ','), substring('abcd', -2), merge([{a: 1}, null], {b: 2})]", '[[],"cd",{"a":1,"b":2}]'),
        ("csv([{a: '=1+1', b: '-5', c: null}], {columns: ['b', 'a', 'c']})", '"b,a,c\\r\\n-5,\'=1+1,\\r\\n"'),
        (
            "[base64(from_base64('_w')), sha256('', 'base64')]",
            '["/w==","47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU="]',
        ),
    ],
)
def test_gives(text, expected):
    assert as_json(text) == expected


@pytest.mark.parametrize(
    ("text", "message", "words"),
    [
        ("number($)", "1,5", "decimal comma"),
        ("number($)", "NaN", "not a number"),
        ("number($)", "1_000", "not a number"),
        ("number($)", "1e999999999", "4,300 digits"),
        ("number($)", True, "found a boolean"),
        ("integer($)", "1.5", "round()"),
        ("upper($)", 5, "`$`: expected text, found a number; convert it with string()"),
        ("sum($)", [1, None], "found null"),
        ("join($, ',')", ["a", None], "null cannot be written"),
        ("max($)", [1, "2"], "cannot compare"),
        ("parse_json($)", "{", "`parse_json($)`: not valid JSON"),
        ("from_base64($)", "a*b", "not base64"),
        ("date($)", "03/04/2027", "date_parse()"),
        ("date_add($, 1, 'hour')", "2027-01-01", "needs an instant"),
        ("date_add($, 9000, 'years')", "2027-01-01", "years 1 to 9999"),
        ("as_of([], $.missing)", {}, "found null"),
    ],
)
def test_refuses(text, message, words):
    with pytest.raises(ExpressionError) as raised:
        evaluate(text, message)
    assert words in str(raised.value)


@pytest.mark.parametrize("text", ["replace($, 'a', $)", "join(split($, 'a'), $)"])
def test_a_text_cannot_be_multiplied_without_bound(text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT", 1000)
    with pytest.raises(ExpressionError, match="longer than the limit"):
        evaluate(text, "a" * 100)


def test_a_bad_pattern_from_the_message_is_not_logged(capfd):
    with pytest.raises(ExpressionError, match="not a valid pattern"):
        evaluate("matches('a', $)", "(unclosed")
    assert capfd.readouterr().err == ""


def test_a_retry_gets_the_same_uuids_and_another_message_or_step_does_not():
    first, second = evaluate("[uuid(), uuid()]", place="a")
    assert evaluate("[uuid(), uuid()]", place="a") == [first, second]
    assert len({first, second, evaluate("uuid()", place="b"), evaluate("uuid()", place="a", seed="other")}) == 4
    assert UUID(first).version == 4


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("now()", "2027-01-31T22:30:00Z"),
        ("date()", "2027-02-01"),
        ("date_trunc(now(), 'month')", "2027-01-31T22:00:00Z"),
        ("date_trunc(date(), 'week')", "2027-02-01"),
        ("date_trunc('2027-10-31T01:30:00Z', 'hour')", "2027-10-31T01:00:00Z"),
        ("date_add('2028-02-29', 1, 'year')", "2029-02-28"),
        ("date_add('2027-03-27T10:00:00Z', 1, 'day')", "2027-03-28T09:00:00Z"),
        ("date_add('2027-03-27T10:00:00Z', 24, 'hours')", "2027-03-28T10:00:00Z"),
        ("date_parse('2027-07-01 12:00')", "2027-07-01T09:00:00Z"),
        ("date_parse('01.07.2027 12:00', '%d.%m.%Y %H:%M', 'UTC')", "2027-07-01T12:00:00Z"),
        ("date_parse(1801434600.25, '%s')", "2027-01-31T22:30:00.250Z"),
        ("max(now(), '2027-02-01T00:00:00+02:00')", "2027-01-31T22:30:00Z"),
    ],
)
def test_dates_follow_the_zone_of_the_flow(text, expected):
    assert evaluate(f"date_format({text})", context=BUCHAREST) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("date_format(now(), null, 'Europe/Bucharest')", "2027-02-01T00:30:00+02:00"),
        ("date_format(now(), '%s %:z %%', 'Asia/Kolkata')", "1801434600 +05:30 %"),
        ("date_diff('2027-02-28', '2027-01-31', 'months')", 1),
        ("date_diff('2000-06-02', '2027-06-01', 'years')", -26),
        ("date_diff('2027-03-28T09:00:00Z', '2027-03-27T10:00:00Z')", 1),
        ("date_diff('2027-03-28T09:00:00Z', '2027-03-27T10:00:00Z', 'hours')", 23),
        ("now() == '2027-02-01T00:30:00+02:00' and date() > '2027-01-31'", True),
    ],
)
def test_dates_are_written_and_compared(text, expected):
    assert evaluate(text, context=BUCHAREST) == expected


SALARY = [
    {"valid_from": "2028-01-01", "value": None},
    {"valid_from": "2027-02-01", "value": 300},
    {"valid_from": "2026-05-01", "value": 50, "id": "bonus"},
    {"valid_from": None, "value": 100},
]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", 300),
        (", '2027-01-31'", 100),
        (", '1900-01-01'", 100),
        (", '2028-01-01'", None),
        (", null, 'bonus'", 50),
        (", '2026-04-30', 'bonus'", None),
        (", null, 'other'", None),
    ],
)
def test_as_of_reads_the_value_in_force(arguments, expected):
    assert evaluate(f"as_of(${arguments})", SALARY, context=BUCHAREST) == expected


def test_as_of_does_not_pick_among_parallel_timelines():
    cars = [{"valid_from": None, "value": "van", "id": 1}, {"valid_from": None, "value": "bus", "id": 2}]
    with pytest.raises(ExpressionError, match="name one by its id"):
        evaluate("as_of($)", cars)
    with pytest.raises(ExpressionError, match="cannot compare"):
        evaluate("as_of($, null, '1')", cars)


def test_dated_put_keeps_the_newest_first_and_replaces_the_same_day_and_id():
    person = {"name": "Ana", "salary": SALARY}
    text = "dated_put(dated_put($, 'salary', 350, date('2027-02-01')), 'salary', 200, '2026-05-01').salary[*].value"
    assert evaluate(text, person) == [None, 350, 200, 50, 100]
    assert len(person["salary"]) == 4
