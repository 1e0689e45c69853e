import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.language.expressions.compiled import Context
from flows.language.expressions.compiler import compile_expression
from flows.language.expressions.errors import ExpressionError
from flows.language.functions.table import FUNCTIONS
from flows.message import json
from tests.flows.language.scene import refusal, token_for


@pytest.mark.parametrize(
    ("text", "words", "at"),
    [
        ("", "found the end, expected a value", ""),
        ("$.a = 1", "write `==`", "= 1"),
        ("$.a && $.b", "write `and`", "&& $.b"),
        ("$.a || $.b", "write `or`", "|| $.b"),
        ("!$.a", "write `not`", "!$.a"),
        ("$.a == “x”", "straight quotes", "“x”"),
        ("$.a == 'x", "not closed", "'x"),
        ("$.a +", "found the end, expected a value after `+`", ""),
        ("upper($.a", "found the end, expected `)`", ""),
        ("{a: 1\n b: 2}", "found `b`, expected `,` or `}`", "b: 2}"),
        ("{a-b: 1}", "goes in quotes", "-b: 1}"),
        ("$.a ? 1", "expected `:`", ""),
        ("$.a.0", "an item as `[0]`", "0"),
        ("$.Line.@unit", '["@name"]', "@unit"),
        ("{{ $.a }}", "leave the double braces out", "{ $.a }}"),
        ("1 < $.a < 3", "join comparisons with `and`", "< 3"),
        ("007", "cannot begin with 0", "007"),
        ("1e999999999 + 1", "4,300 digits", "1e999999999 + 1"),
        ("{a: 1, 'a': 2}", "repeated", "'a': 2}"),
        ("1 + asigns.a", "did you mean `assigns`?", "asigns.a"),
        ("price", "`$.price`", "price"),
        ("headers.x-site", '["x-site"]', "site"),
        ("True", "did you mean `true`?", "True"),
        ("uper($.a)", "did you mean `upper`?", "uper($.a)"),
        ("length($.a)", "did you mean `len`?", "length($.a)"),
        ("$.a.upper()", "write `upper(text)`", "$.a.upper()"),
        ("round()", "found 0 arguments, expected `round(number, places?, mode?)`", "round()"),
        ("upper($.a, 1)", "found 2 arguments", "upper($.a, 1)"),
        ("map($.a, $.b)", "expected `x => …`", "$.b)"),
        ("[x => x]", "only be the argument", "x => x]"),
        ("[map($.a, x => x), x]", "unknown name `x`", "x]"),
        ("matches($.a, '(?=x)')", "no look-around", "'(?=x)')"),
        ("xpath($, '//[')", "not valid XPath", "'//[')"),
        ("date_format(now(), 'yyyy-MM-dd')", "%d.%m.%Y", "'yyyy-MM-dd')"),
        ("date_format(now(), null, 'Europe/Nowhere')", "no time zone", "'Europe/Nowhere')"),
        ("date_add(now(), 1, 'fortnight')", "expected a unit", "'fortnight')"),
        ("date('2027-02-30')", "no such day", "'2027-02-30')"),
        ("pad_left($.a, 1000000000)", "width", "1000000000)"),
        ("csv($, {seperator: ';'})", "did you mean `separator`?", "{seperator: ';'})"),
        ("error.mesage", "did you mean `message`?", "error.mesage"),
        ("response.body", "it has status, headers", "response.body"),
        ("response.status == '404'", "number()", "response.status == '404'"),
        ("ctx.LIMIT > 5", "number()", "ctx.LIMIT > 5"),
        ("len($.a) in ['1']", "cannot compare", "len($.a) in ['1']"),
        ("'n' + 1", "string()", "1"),
        ("'at ' + now()", "date_format()", "now()"),
        ("string(date())", "date_format()", "date())"),
        ("now() > date()", "date()", "now() > date()"),
        ("filter($.a, x => len(x))", "expected a boolean", "len(x))"),
    ],
)
def test_a_mistake_is_explained_where_it_is(text, words, at):
    message, rest = refusal(text)
    assert words in message
    assert rest == at


@pytest.mark.parametrize("text", ["len($.a)", "'yes'", "ctx.ENABLED", "$.a ? 1 : 0", "null"])
def test_a_guard_must_be_able_to_be_a_boolean(text):
    assert "expected true or false" in refusal(text, "boolean")[0]


def test_what_an_expression_uses_is_listed_with_its_place():
    compiled = compile_expression("[$.a[0].b[*].c, ctx.K, assigns['to send'], random()]", Context())
    assert [(path.root, path.steps, path.start, path.end) for path in compiled.paths] == [
        ("$", ("a", 0, "b"), 1, 14),
        ("ctx", ("K",), 16, 21),
        ("assigns", ("to send",), 23, 41),
    ]
    assert compiled.effects == {"random": 43}
    assert compile_expression("[now(), uuid()]", Context()).effects == {}


@pytest.mark.parametrize(
    "text", ["(" * 5000 + "1" + ")" * 5000, "-" * 5000 + "1", "abs(" * 500 + "1" + ")" * 500, "1 + " * 60_000], ids=len
)
def test_too_deep_or_too_long_is_refused(text):
    message, _ = refusal(text)
    assert "nested more than 64" in message or "longer than the limit" in message


ATOMS = st.sampled_from(
    [
        *["$", "$.t", "$.n", "$.l", "$.o", "$.no", "$.l[*]", "x", "headers", "null", "true", "0", "1", "-2.50"],
        *["1e4000", "''", "'a'", "'2027-01-31'", "'0001-01-01T00:00:00Z'", "'day'", "'hours'", "'%Y'", "now()"],
        *["date()", "parse_xml('<a><b>1</b><b/></a>').a.b", "from_base64('/w==')"],
    ]
)
OPERATORS = st.sampled_from(["+", "-", "*", "/", "%", "==", "!=", "<", "in", "and", "or", "??"])
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, OPERATORS, inner),
        st.builds("{}[{}]".format, inner, inner),
        st.builds("[{0}, {{a: {1}}}]".format, inner, inner),
        st.builds("{}({}, x => {})".format, st.sampled_from(list(FUNCTIONS)), inner, inner),
        st.builds("{}({})".format, st.sampled_from(list(FUNCTIONS)), st.lists(inner, max_size=3).map(", ".join)),
    ),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.text() | st.lists(ATOMS | OPERATORS | st.sampled_from("()[]{}.,:?\"'\\")).map("".join) | EXPRESSIONS)
def test_any_text_compiles_and_then_fails_only_with_an_expression_error(text):
    compiled = compile_expression(text, Context())
    assert all(0 <= mistake.offset <= len(text) for mistake in compiled.mistakes)
    with contextlib.suppress(ExpressionError):
        compiled.evaluate(token_for(json.decode('{"t": "7", "n": 1.5, "l": [1, "a", null, [2], {}], "o": {"a": 1}}')))
