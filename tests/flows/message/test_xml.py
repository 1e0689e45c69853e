from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.message import xml
from flows.message.body import Body
from flows.message.errors import MessageError

ORDER = xml.parse(
    b"""<o:order xmlns:o="urn:o" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" o:id="7">
    <o:line unit="kg"><qty>0.1</qty></o:line><line><qty>0.2</qty></line>
    <note>a<!-- aside -->b<![CDATA[<c>]]></note><empty/><unset xsi:nil="true"/><mixed>a<b>c</b></mixed>
    </o:order>"""
)
ROOT = ORDER.child("order")
xml_text = st.text(st.characters(min_codepoint=32, max_codepoint=0xD7FF) | st.sampled_from("\t\r\n<>&'\"]😀"))


def written(value):
    return Body.of_value(value, "text/xml").text.removeprefix('<?xml version="1.0" encoding="UTF-8"?>')


def texts(nodes):
    return [item.scalar() for item in nodes.items()]


def test_paths_go_by_local_name_and_flatten():
    assert texts(ROOT.child("line").child("qty")) == ["0.1", "0.2"]
    assert ROOT.child("@id").scalar() == "7"
    assert ROOT.child("line").child("@unit").scalar() == "kg"
    assert [ROOT.child("line").at(index).child("qty").scalar() for index in (0, -1, 2)] == ["0.1", "0.2", None]


@pytest.mark.parametrize("name", ["absent", "*", "", "{urn:o}line", "@", "a\0"])
def test_any_other_name_finds_nothing(name):
    assert len(ROOT.child(name).child("deeper")) == len(ROOT.child(name)) == len(ORDER.child(name)) == 0


@pytest.mark.parametrize("count", [0, 1, 2])
def test_one_child_is_a_run_like_any_other(count):
    assert texts(xml.parse(f"<box>{'<p>x</p>' * count}</box>").child("box").child("p")) == ["x"] * count


def test_the_text_of_one_node():
    assert [ROOT.child(name).scalar() for name in ("note", "empty", "unset")] == ["ab<c>", "", None]


def test_texts_are_never_run_together():
    with pytest.raises(MessageError, match=r"expected one <line>, found 2; add \[\*\]"):
        ROOT.child("line").scalar()
    with pytest.raises(MessageError, match=r"<mixed> holds elements.*\.b"):
        ROOT.child("mixed").scalar()


def test_xpath_gives_nodes_and_values():
    assert texts(ORDER.xpath("//p:line/qty | //@unit", {"p": "urn:o"})) == ["kg", "0.1"]
    assert [ORDER.xpath(query) for query in ("count(//qty)", "sum(//qty)", "string(mixed)", "1 > 2")] == [
        *(2, Decimal("0.3"), "ac", False)
    ]


@pytest.mark.parametrize("query", ["//[", "//p:line", "number(note)", "9007199254740993"])
def test_an_xpath_that_cannot_give_a_true_answer_is_an_error(query):
    with pytest.raises(MessageError, match="XPath"):
        ORDER.xpath(query)


def test_a_copied_node_takes_its_namespace_along():
    assert xml.parse(ROOT.child("line").at(0).serialized()).element.tag == "{urn:o}line"


@pytest.mark.parametrize(
    ("raw", "charset"),
    [
        (b'<?xml version="1.0" encoding="ISO-8859-2"?><a>\xba</a>', None),
        (b'<?xml version="1.0" encoding="UTF-8"?><a>\xba</a>', "iso-8859-2"),
        ('<?xml version="1.0" encoding="UTF-16"?><a>ş</a>'.encode("utf-16"), None),
        ('<?xml version="1.0" encoding="utf-16"?><a>ş</a>'.encode(), None),
        ('\ufeff\r\n<?xml version="1.0"?><a>ş</a>'.encode(), None),
        ('<!DOCTYPE a [<!ENTITY s "ş">]><a>&s;</a>'.encode(), None),
    ],
)
def test_documents_as_they_are_saved(raw, charset):
    assert xml.parse(raw, charset).child("a").scalar() == "ş"


def test_no_other_file_is_read(tmp_path):
    (tmp_path / "text").write_text("private")
    (tmp_path / "dtd").write_text('<!ENTITY e "private">')
    for doctype in (
        f'[<!ENTITY e SYSTEM "{tmp_path.as_uri()}/text">]',
        f'SYSTEM "{tmp_path.as_uri()}/dtd"',
        f'[<!ENTITY % p SYSTEM "{tmp_path.as_uri()}/dtd">%p;]',
    ):
        with pytest.raises(MessageError, match="never read"):
            xml.parse(f"<!DOCTYPE a {doctype}><a>&e;</a>")
    assert xml.parse(f'<!DOCTYPE a SYSTEM "{tmp_path.as_uri()}/text"><a>x</a>').child("a").scalar() == "x"


@pytest.mark.parametrize("padding", [0, 10_100_000])
def test_limits_hold_for_small_and_large_documents(padding):
    text = "x" * padding
    assert xml.parse(f"<a>{text}</a>").child("a").scalar() == text
    assert len(xml.parse("<a>" * 256 + text + "</a>" * 256)) == 1
    with pytest.raises(MessageError, match="more than 256 levels"):
        xml.parse("<a>" * 257 + text + "</a>" * 257)
    entities = "".join(f'<!ENTITY e{level} "{f"&e{level - 1};" * 10}">' for level in range(1, 8))
    with pytest.raises(MessageError, match="expand too far"):
        xml.parse(f'<!DOCTYPE a [<!ENTITY e0 "0123456789">{entities}]><a>&e7;{text}</a>')


@pytest.mark.parametrize(("raw", "cause"), [(b"\n<a>\n<b></a>", "line 3.*mismatch"), (b"<a>\xba</a>", "0xBA")])
def test_a_refusal_names_its_cause(raw, cause):
    with pytest.raises(MessageError, match=cause):
        xml.parse(raw)


def test_an_object_is_written_as_elements():
    lines = [{"@n": 1, "@skipped": None, "#text": Decimal("12.50")}, True]
    value = {"p:a": {"@xmlns:p": "urn:p", "line": lines, "none": None, "copy": xml.parse("<x><y/></x>")}}
    assert written(value) == (
        '<p:a xmlns:p="urn:p"><line n="1">12.50</line><line>true</line><none></none><copy><x><y/></x></copy></p:a>'
    )


@given(xml_text)
def test_written_text_reads_back_the_same(text):
    root = xml.parse(written({"a": {"@b": text, "c": text}})).child("a")
    assert root.child("@b").scalar() == root.child("c").scalar() == text


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": 1, "b": 2}, "one key"),
        ({"a": [1]}, "one root"),
        ({"a": {"b><c": 1}}, "cannot be the name"),
        ({"p:a": 1}, "prefix p"),
        ({"a": "\0"}, r"U\+0000"),
        ({"a": {"b": [[1]]}}, "cannot be a list"),
    ],
)
def test_what_xml_cannot_hold_is_refused(value, cause):
    with pytest.raises(MessageError, match=cause):
        written(value)
