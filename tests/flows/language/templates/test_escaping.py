"""Any text, put in any place, is read back as that text by a parser that is not ours."""

import json
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from flows.language.expressions.errors import ExpressionError
from tests.flows.language.scene import refusal, render

AWKWARD = st.sampled_from([*"\"'\\/<>&]%.?#+ \t\r\n", "]]>", "{{ 2 + 2 }}", "{% end %}", "%2e", "&amp;"])
TEXTS = st.lists(AWKWARD | st.text(max_size=3)).map("".join)
XML_TEXTS = st.lists(AWKWARD | st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), max_size=3)).map("".join)
BASE = {"BASE": "https://far.example/v1"}


@given(TEXTS)
def test_text(text):
    assert render("<{{ $ }}>", "text", text) == f"<{text}>"


@given(TEXTS)
def test_json(text):
    result = render('{"a": {{ $ }}, "b": "\\"{{ $ }}\\\\", "k{{ $ }}": {"c":{{ [$] }}}}', "json", text)
    assert json.loads(result) == {"a": text, "b": f'"{text}\\', f"k{text}": {"c": [text]}}


@given(XML_TEXTS)
@example("]]")
def test_xml(text):
    template = """<m a="{{ $ }}" b='{{ $ }}'><t>{{ $ }}></t><c><![CDATA[]]{{ $ }}{{ $ }}|{{ $ }}>]]></c></m>"""
    root = ElementTree.fromstring(render(template, "xml", text))
    assert [*root.attrib.values(), root[0].text, root[1].text] == [text, text, f"{text}>", f"]]{text}{text}|{text}>"]


@given(TEXTS.filter(lambda text: text not in ("", ".", "..")))
def test_url(text):
    address = urlsplit(render("{{ ctx.BASE }}/a/{{ $ }}?q={{ $ }}", "url", text, ctx=BASE))
    assert (address.netloc, address.fragment) == ("far.example", "")
    assert [unquote(segment) for segment in address.path.split("/")] == ["", "v1", "a", text]
    assert parse_qs(address.query) == {"q": [text]}


@given(TEXTS)
def test_a_header_or_file_name_is_the_text_or_an_error(text):
    for landing, forbidden in (("header", "\r\n\0"), ("file", "/\\\0\n")):
        try:
            assert render("x{{ $ }}", landing, text) == f"x{text}"
        except ExpressionError:
            assert not text.isprintable() or set(text) & set(forbidden)
        else:
            assert not set(text) & set(forbidden)


def test_an_address_is_encoded_once():
    address = render("{{ ctx.BASE }}/a%20b/{{ $ }}", "url", "A/B &c+ă#1", ctx=BASE)
    assert address == "https://far.example/v1/a%20b/A%2FB%20%26c%2B%C4%83%231"


@pytest.mark.parametrize("landing", ["path", "file"])
@pytest.mark.parametrize(
    ("template", "value"),
    [("{{ $ }}", ""), ("{{ $ }}", "."), ("{{ $ }}", ".."), (".{{ $ }}", "."), ("{{ $ }}{{ $ }}", ".")],
)
def test_a_value_cannot_name_another_path(landing, template, value):
    with pytest.raises(ExpressionError, match="empty"):
        render(f"a/{template}/b", landing, value)


@pytest.mark.parametrize(
    "template",
    [
        "{{ $.url }}",
        "https://{{ $.host }}/a",
        "https://a.example{{ $.x }}",
        "https://a.example:{{ $.port }}/",
        "{{ ctx.BASE }}{{ $.x }}",
        "{{ ctx.SCHEME }}://{{ headers.host }}/",
        "{{ ctx.BASE ?? $.url }}/a",
        "{{ ctx.BASE + $.x }}/a",
        "{{ ctx[$.name] }}/a",
        "{{ assigns.base }}/a",
        "https://a.example{% if $.a %}/{% end %}{{ $.x }}",
        "{% for ctx in $.a %}{{ ctx.BASE }}/{% end %}",
    ],
)
def test_the_message_cannot_choose_the_host(template):
    assert "host" in refusal(template, landing="url")[0]


@pytest.mark.parametrize("template", ["", "ftp://a.example/", "file:///etc/x", "a.example/x", "/x", "https:///{{ $ }}"])
def test_an_address_is_http(template):
    assert "`http://` or `https://`" in refusal(template, landing="url")[0]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ ctx.BASE }}/a/{{ $ }}", "https://far.example/v1/a/7"),
        ("{{(ctx.NONE ?? ctx.BASE)}}/a", "https://far.example/v1/a"),
        ("{{ ctx.BASE }}a", "https://far.example/v1/a"),
        ("{{ ctx.BASE }}", "https://far.example/v1/"),
    ],
)
def test_a_base_address_that_ends_in_a_slash_does_not_double_it(template, expected):
    assert render(template, "url", 7, ctx={"BASE": "https://far.example/v1/"}) == expected


@pytest.mark.parametrize("base", ["", "https://", "https:/", "https:", "ftp://a.example", "https://a.example\n"])
def test_a_broken_config_value_does_not_hand_the_host_to_the_message(base):
    with pytest.raises(ExpressionError, match="`http://` or `https://`"):
        render("{{ ctx.BASE }}/{{ $ }}", "url", "other.example", ctx={"BASE": base})


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("http://{{ ctx.HOST }}/{{ ctx.HOST }}", "http://a.example:81/a.example%3A81"),
        ("{{ ctx.BASE }}?empty={{ '' }}", "https://far.example/v1?empty="),
        ("{{ $ ? ctx.BASE : 'http://b.example' }}/{{ $ }}", "https://far.example/v1/true"),
        ("{% if $ %}http://a.example{% else %}{{ ctx.BASE }}{% end %}/{{ 1.50 }}", "http://a.example/1.50"),
    ],
)
def test_literals_and_config_choose_the_host(template, expected):
    assert render(template, "url", True, ctx={**BASE, "HOST": "a.example:81"}) == expected


def test_a_character_that_xml_cannot_hold_is_named():
    with pytest.raises(ExpressionError, match=r"`\$`: XML cannot hold the character U\+0001"):
        render("<a>{{ $ }}</a>", "xml", "\x01")


def test_a_copied_node_keeps_its_namespace_or_its_lack_of_one():
    source = '<r xmlns:p="urn:p"><p:a><b>&lt;</b></p:a><c/></r>'
    result = render(
        '<out xmlns="urn:out">{{ copy($.r.a) }}{{ copy($.r.c) }}{{ copy($.r.no) }}</out>', "xml", xml=source
    )
    assert [node.tag for node in ElementTree.fromstring(result).iter()] == ["{urn:out}out", "{urn:p}a", "b", "c"]
