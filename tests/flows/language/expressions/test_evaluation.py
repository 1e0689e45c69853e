import cProfile
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.language.expressions import limits
from flows.language.expressions.compiled import Context
from flows.language.expressions.compiler import compile_filter
from flows.language.expressions.errors import ExpressionError
from flows.language.token import Response
from flows.message import json
from tests.flows.language.scene import as_json, evaluate, token_for

ORDER = json.decode(
    """{"id": 9007199254740993, "name": "Ana", "x-y": 1, "in": 2, "price": 12.50, "tiny": 0.0000001, "big": 1e3,
    "yes": true, "code": "7", "nothing": null, "huge": 1e4000,
    "items": [{"sku": "a", "tags": ["x", "y"]}, {"sku": "b", "tags": []}, {"tags": ["z"]}]}"""
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{id: $.id, p: $.price, t: $.tiny, b: $.big,}", '{"id":9007199254740993,"p":12.50,"t":0.0000001,"b":1e3}'),
        ('[$["x-y"], $.in, $.items[-1].tags[0], $.items[1 - 1].sku, $["na" + "me"]]', '[1,2,"z","a","Ana"]'),
        ("[$.no.such.key.at.all, $.items[9].sku, $.name[0], $.items.sku, $[$.nothing]]", "[null,null,null,null,null]"),
        ("[$.name.__class__, $.items.append, headers._pairs, assigns.keys]", "[null,null,null,null]"),
        ("$.items[*].sku", '["a","b",null]'),
        ("$.items[*].tags[*]", '["x","y","z"]'),
        ("$.missing[*][$.name]", "[]"),
        ("{in: 1, 'a b': 2, [$.name]: 3}", '{"in":1,"a b":2,"Ana":3}'),
        (r'"a\n\"\u0103\ud83d\ude00\d"', r'"a\n\"ă😀\\d"'),
        ("[1 + 2 * 3, (1 + 2) * 3, 10 - 2 - 3, 2 * -3, -7 % 3, -7.5 % 2]", "[7,9,5,-6,-1,-1.5]"),
        ("[0.1 + 0.2 == 0.3, $.price * 2, $.price + 0, $.id + 1]", "[true,25.00,12.50,9007199254740994]"),
        ("[$.tiny * $.tiny, $.big * 2, 100 / 0.5, 0.0 * -1]", "[0.00000000000001,2000,200,0.0]"),
        ("[6 / 3, 1 / 8, 2 / 3]", "[2,0.125,0.6666666666666666666666666666666667]"),
        ("['a' + $.name, [1] + [2]]", '["aAna",[1,2]]'),
        ("[$.nothing ?? $.missing ?? 0, false ?? true, '' ?? 'x', $.missing ?? 0 > 5]", '[0,false,"",false]'),
        ("[not true or true, not $.id == 1, true or $.name, false and $.name]", "[true,true,true,false]"),
        ("$.id < 0 ? 'low' : $.yes ? 'yes' : 'no'", '"yes"'),
        ("[$.name == null, $.items != null, null == $.missing, $.missing == 1]", "[false,true,true,false]"),
        ("[1.0 == 1, {a: [1], b: 2} == {b: 2, a: [1.0]}, [true] == [1]]", "[true,true,false]"),
        (
            "['n' in $.name, 'id' in $, 2 in [1, 2.0], 'a' in [1, 'a'], 1 not in $.missing]",
            "[true,true,true,true,true]",
        ),
        ("map([1, 2], x => map([10, 20], (y, i) => x + y + i))", "[[11,22],[12,23]]"),
        ("map([1], x => [map([5], x => x), x])", "[[[5],1]]"),
    ],
)
def test_gives(text, expected):
    assert as_json(text, ORDER) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 < 2 and $.code == 7", "`$.code == 7`: cannot compare text with a number; convert the text with number()"),
        ("$.code in [7, 8]", "number()"),
        ("$.yes == 1", "cannot compare a boolean with a number"),
        ("$.yes + 1", "cannot add a boolean and a number"),
        ("$.code * 2", "number()"),
        ("$.missing > 0", "??"),
        ("$.name + $.missing", "??"),
        ("$.items < $.items", "have an order"),
        ("$.name ? 1 : 2", "`$.name`: expected true or false, found text"),
        ("not $.missing", "?? false"),
        ("$.id / ($.in - 2)", "divide by zero"),
        ("$.id % 0.0", "divide by zero"),
        ("$.huge * $.huge", "4,300 digits"),
        ("$.huge / 3 / $.tiny + 1e-4000", "4,300 digits"),
        ("$.name[*]", "expected a list, found text"),
        ("$[$.in]", "string()"),
        ("$.items[$.code]", "number()"),
    ],
)
def test_nothing_is_converted_silently(text, words):
    with pytest.raises(ExpressionError) as raised:
        evaluate(text, ORDER)
    assert words in str(raised.value)


def test_an_error_quotes_no_value():
    with pytest.raises(ExpressionError) as raised:
        evaluate("number(ctx.KEY)", ctx={"KEY": "hunter2"})
    assert "hunter2" not in str(raised.value)


NUMBERS = st.integers() | st.decimals(-(10**40), 10**40, places=25)


@given(NUMBERS, NUMBERS)
def test_sums_and_products_are_exact_and_have_no_exponent(a, b):
    text = as_json("[$[0] + $[1], $[0] - $[1], $[0] * $[1]]", [a, b])
    x, y = Fraction(a), Fraction(b)
    assert [Fraction(result) for result in json.decode(text)] == [x + y, x - y, x * y]
    assert "e" not in text.lower()


def test_a_long_chain_is_not_a_deep_one():
    assert evaluate(" + ".join(["1"] * 5000)) == 5000
    assert evaluate(" or ".join(f"$ == {n}" for n in range(2000)), 1999) is True


def test_loops_within_loops_stop_at_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VISITS", 500)
    assert len(evaluate("map($, a => map($, b => 1))", [0] * 20)) == 20
    with pytest.raises(ExpressionError, match="more than 500 items"):
        evaluate("map($, a => map($, b => 1))", [0] * 30)


def test_headers_ignore_case_and_stay_apart_from_the_query():
    scene = {"headers": [("X-Site", "north")], "query": "X-Site=south"}
    text = "[headers['x-SITE'], query['X-Site'], 'X-SITE' in headers, omit(headers, 'X-Site')]"
    assert evaluate(text, **scene) == ["north", "south", True, {}]


def test_every_repeat_of_a_header_or_query_field_can_be_read():
    response = Response(200, [("link", "<a>"), ("link", "<b>"), ("etag", "1")])
    text = "[response.headers.Link, response.headers.Link[*], response.headers.etag[*], response.headers.no[*]]"
    assert evaluate(text, response=response) == ["<a>, <b>", ["<a>", "<b>"], ["1"], []]
    assert evaluate("[query.a, query.a[*], query.b[*]]", query="a=1&a=2&b=") == [["1", "2"], ["1", "2"], [""]]
    assert evaluate("response.status") is None


def test_a_query_that_is_not_utf8_is_not_guessed_at():
    with pytest.raises(ExpressionError, match="not UTF-8"):
        evaluate("query.a", query="a=%BA")


def test_the_assigns_as_a_value_do_not_change_with_later_steps():
    assigns = {"a": 1}
    value = evaluate("{all: assigns}", assigns=assigns)
    assigns["b"] = 2
    assert value == {"all": {"a": 1}}


def test_the_message_is_parsed_only_if_it_is_read():
    assert evaluate("ctx.A", ctx={"A": "a"}, body=token_for(xml="<broken").body) == "a"


def test_a_filter_is_called_by_its_full_name():
    context = Context(locals=["item"], filters={"tax.vat": compile_filter("(net, rate) => round(net * rate, 2)")})
    assert evaluate("tax.vat(item, 0.19)", context=context, locals={"item": 10}) == Decimal("1.90")


@pytest.mark.parametrize("text", ["x => $.a", "x => now()", "x => date()", "x => ctx.A", "1", "x => "])
def test_a_filter_sees_only_its_arguments(text):
    assert len(compile_filter(text).mistakes) == 1


@pytest.mark.parametrize("known", [["a", "c"], [1, 3], [1, None], [1, Decimal("2.0")], ["a", 1], [True], [], "abc"])
@pytest.mark.parametrize("value", ["a", "b", 1, 2, Decimal("1.0"), True, None])
def test_a_search_that_a_loop_repeats_answers_as_a_single_one(known, value):
    def outcome(text):
        try:
            return evaluate(text, {"known": known, "value": value, "values": [None, None, value]})
        except ExpressionError as error:
            return str(error).rpartition("`: ")[2]

    assert outcome("map($.values, x => x in $.known)[2]") == outcome("$.value in $.known")


def test_a_search_in_a_loop_follows_the_list_that_it_is_given():
    message = [{"tags": tags} for tags in (["a", "b"], ["b"], ["a"])]
    text = "map($, x => map(['b', 'b', 'a'], y => y in x.tags and y not in ['c']))"
    assert evaluate(text, message) == [[True, True, True], [True, True, False], [False, False, True]]


@pytest.mark.parametrize("use", ["x in $.a.k", "first($.a.k)", "last($.a.k)"])
def test_a_loop_does_not_go_through_all_the_siblings_for_each(use):
    def calls(count):
        with cProfile.Profile() as profile:
            evaluate(f"map($.a.k, x => {use})", xml=f"<a>{''.join(f'<k>{n}</k>' for n in range(count))}</a>")
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(500) < 11 * calls(50)
