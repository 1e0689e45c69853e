import contextlib
import json
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.language.expressions.compiled import Context
from flows.language.expressions.errors import ExpressionError, NullInText
from flows.language.templates.compiler import compile_template, guess_landing
from tests.flows.language.scene import evaluate, refusal, render, token_for


def test_a_lone_expression_keeps_its_type():
    assert render("{{ $ }}", "value", [Decimal("1.50")]) == [Decimal("1.50")]
    assert render("{{ $[0] }} {{ true }}", "value", [Decimal("1E-7")]) == "0.0000001 true"


def test_braces_in_an_expression_do_not_close_it():
    assert render("{{ '}}' }}{{ {a: {b: '{{'}}.a.b }}{% if 5 % 2 == 1 and '%}' != '' %}!{% end %}", "text") == "}}{{!"


def test_a_tag_alone_on_its_line_leaves_no_line():
    template = """\
{% for row in $ %}
  {% if row > 1 %}
{{ loop.index }}: many
  {% elif row == 1 %}
one {% for n in [7, 8] %}{{ n + row }}{% end %}
  {% else %}
none
  {% end %}
{% end %}
"""
    assert render(template, "text", [0, 1, 2]) == "none\none 89\n2: many\n"


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize(
    "template",
    [
        "[{% for x in $ %}{{ x }}{% if not loop.last %},{% end %}{% end %}]",
        "[{% for x in $ %}{% if not loop.first %},{% end %}{{ x }}{% end %}]",
        "[{% for x in $ %}{% if loop.index == 0 %}{{ x }}{% else %}, {{ x }}{% end %}{% end %}]",
    ],
)
def test_a_loop_writes_its_commas(template, count):
    assert json.loads(render(template, "json", list(range(count)))) == list(range(count))


def test_a_block_may_follow_a_brace():
    assert json.loads(render('{{% if $ %}"a": 1{% end %}}', "json", True)) == {"a": 1}


def test_a_result_that_its_blocks_left_malformed_is_an_error():
    with pytest.raises(ExpressionError, match="not valid JSON"):
        render('{"a": 1, {% if $ %}"b": 2{% end %}}', "json", False)


@pytest.mark.parametrize(
    ("template", "landing"), [("a{{ $.b }}", "text"), ('"{{ $.b }}"', "json"), ("<a>{{ $.b }}</a>", "xml")]
)
def test_null_is_never_an_empty_field(template, landing):
    with pytest.raises(NullInText, match=r'`\$\.b`: .*\?\? ""'):
        render(template, landing, {})


@pytest.mark.parametrize(
    "expression",
    ["now()", "$.a ?? now()", "$.a ? date() : ''", "date_add($.a, 1, 'day')", "first([now()])", "json({at: now()})"],
)
@pytest.mark.parametrize(("template", "landing"), [("at {{ %s }}", "value"), ('{"at": {{ %s }}}', "json")])
def test_a_raw_date_is_refused_before_any_message(expression, template, landing):
    assert "date_format()" in refusal(template % expression, landing=landing)[0]


def test_a_raw_date_from_an_assign_is_an_error_and_can_be_traced():
    assert [path.steps for path in compile_template("{{ assigns.t ?? '' }}", Context(), "text").written] == [("t",)]
    with pytest.raises(ExpressionError, match="date_format"):
        render("{{ assigns.t }}", "text", assigns={"t": evaluate("now()")})


@pytest.mark.parametrize(
    ("landing", "template", "words", "at"),
    [
        ("text", "a {{ $.b } c", "expected `}}`", "{{ $.b } c"),
        ("text", "é {{ $.b + }}", "expected a value", " }}"),
        ("text", "{{ 'a }} b", "not closed on its line", "'a }} b"),
        ("text", "{% if $.a %}{% for x in $.b %}{% end %}", "`{% if $.a %}` is still open", None),
        ("text", "{% if $.a %}{% endif %}", "did you mean `end`?", "{% endif %}"),
        ("text", "a{% end %}", "no block is open", "{% end %}"),
        ("text", "{% for x in $ %}{% else %}", "`{% for x in $ %}` is still open", "{% else %}"),
        ("text", "{% for $.a %}{% end %}", "for name in list", None),
        ("text", "{% if len($) %}{% end %}", "true or false", "len($) %}{% end %}"),
        ("text", "{% for x in $ %}{{ loop.lats }}{% end %}", "did you mean `last`?", "loop.lats }}{% end %}"),
        ("text", "{{ $.a[*] }}", "json() or join()", "$.a[*] }}"),
        ("json", '{"a": {{ $ }} "b": 1}', "expected `,` or `}`", '"b": 1}'),
        ("json", '{"a": 1,}', "expected a key", "}"),
        ("json", "{'a': 1}", "double quotes", "'a': 1}"),
        ("json", '{"a": "{{ $ }}}', 'a closing `"`', ""),
        ("json", '"\\{{ $ }}"', "unknown escape", '\\{{ $ }}"'),
        ("json", "[{% for x in $ %}{{ x }}{% end %}]", "loop.last", "{{ x }}{% end %}]"),
        ("json", "[{% for x in $ %}{{ x }},{% end %}]", "loop.last", "]"),
        ("json", "[{% if $ %}nope{% end %}]", "found `nope`", "nope{% end %}]"),
        ("json", '[{% if $ %}"{% end %}{{ $ }}]', "close in it what it opens", '{% if $ %}"{% end %}{{ $ }}]'),
        ("xml", "<a><b></a>", "expected `</b>`", "</a>"),
        ("xml", "<a>", "expected `</a>`", ""),
        ("xml", "<a/><b/>", "only one", "<b/>"),
        ("xml", "<a>R&D</a>", "&amp;", "&D</a>"),
        ("xml", "<a>\n<p:b/></a>", "prefix p", "/></a>"),
        ("xml", "<{{ $ }}/>", "names of elements", None),
        ("xml", "<a {{ $ }}/>", "in a tag", "{{ $ }}/>"),
        ("xml", "<a b={{ $ }}/>", 'name="value"', "b={{ $ }}/>"),
        ("xml", "<a><!-- {{ $ }} --></a>", "in a comment", "{{ $ }} --></a>"),
        ("xml", "<a>{{ $.b ? copy($) : '' }}</a>", "the whole", "copy($) : '' }}</a>"),
        ("xml", "<?xml version='1.0' encoding='latin1'?><a/>", "UTF-8", "latin1'?><a/>"),
        ("header", "a\nb", "line break", "\nb"),
        ("file", "../{{ $ }}", "tenant's folder", None),
        ("file", "/etc/{{ $ }}", "tenant's folder", None),
    ],
)
def test_a_mistake_is_explained_where_it_is(landing, template, words, at):
    message, rest = refusal(template, landing=landing)
    assert words in message
    assert rest == (template if at is None else at)


@pytest.mark.parametrize(
    ("text", "landing"),
    [
        ("\n <a/>", "xml"),
        ('{"a": 1}', "json"),
        ("[{{ $ }}]", "json"),
        ("{% if $ %}\n{}{% end %}", "json"),
        ("{{% if $ %}{% end %}}", "json"),
        ("{{ $.a }}", "text"),
        ("{% for x in $ %}{{ x }}{% end %}", "text"),
        ("", "text"),
    ],
)
def test_a_bare_template_is_known_by_its_first_character(text, landing):
    assert guess_landing(text) == landing


PIECES = st.sampled_from(
    [
        *"{}[],:\"'<>/& \n1",
        *["{{", "}}", "{%", "%}", "{{ $.t }}", "{{ $.l }}", "{% if $.b %}", "{% else %}", "{% end %}"],
        *["{% for x in $.l %}", "<a>", "</a>", "<a b='", "<![CDATA[", "]]>", "<!--", "-->", "http://", '"k":'],
    ]
)


@settings(max_examples=300)
@given(st.text() | st.lists(PIECES, max_size=12).map("".join))
def test_any_text_compiles_and_what_it_makes_is_well_formed(text):
    readers = {"json": json.loads, "xml": ElementTree.fromstring}
    for landing in ("value", "json", "xml", "url", "header", "file"):
        compiled = compile_template(text, Context(), landing)
        assert all(0 <= mistake.offset <= len(text) for mistake in compiled.mistakes)
        with contextlib.suppress(ExpressionError):
            result = compiled.evaluate(token_for({"t": '"]]><', "l": [1, 2], "b": False}))
            readers.get(landing, repr)(result)
