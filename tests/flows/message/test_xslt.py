import asyncio
import datetime
import sys
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.message.body import Body
from flows.message.errors import MessageError, StylesheetError, TransformError
from flows.message.xslt import compile_stylesheet

PREFIXES = (
    'xmlns:xsl="http://www.w3.org/1999/XSL/Transform" xmlns:exsl="http://exslt.org/common" '
    'xmlns:dyn="http://exslt.org/dynamic" xmlns:str="http://exslt.org/strings" xmlns:my="urn:mine" '
    'xmlns:func="http://exslt.org/functions" xmlns:date="http://exslt.org/dates-and-times" '
    'xmlns:re="http://exslt.org/regular-expressions" xmlns:xs="http://www.w3.org/2001/XMLSchema" '
    'xmlns:fn="http://www.w3.org/2005/xpath-functions" extension-element-prefixes="func" '
    'exclude-result-prefixes="exsl dyn str my date re xs fn"'
)
TEXT = '<xsl:output method="text"/>'
both_engines = pytest.mark.parametrize("version", ["1.0", "3.0"])


def sheet(body, top=TEXT, version="1.0"):
    """`top` is on line 2, and `body` on line 3."""
    template = f'<xsl:template match="/">{body}</xsl:template>' if body else ""
    return f'<xsl:stylesheet version="{version}" {PREFIXES}>\n{top}\n{template}</xsl:stylesheet>'.encode()


def value_of(expression):
    return f'<xsl:value-of select="{expression}"/>'


def transform(source, body="<a>é</a>", files=None, name="", **params):
    body = Body.of_bytes(body.encode(), "application/xml") if isinstance(body, str) else body
    return asyncio.run(compile_stylesheet(source, (files or {}).get, name).transform(body, params, 30, 1 << 20))


def refusal(source, files=None):
    with pytest.raises(StylesheetError) as caught:
        compile_stylesheet(source, (files or {}).get)
    return f"{caught.value.line}: {caught.value}"


@pytest.fixture
def without_saxon(monkeypatch):
    monkeypatch.setitem(sys.modules, "saxonche", None)


def test_the_recommendation_s_examples_match_byte_for_byte(shared_data, without_saxon):
    cases = sorted((shared_data / "xslt").glob("*.xsl"))
    assert len(cases) == 23
    for case in cases:
        body = Body.of_bytes(case.with_suffix(".xml").read_bytes(), "application/xml")
        assert transform(case.read_bytes(), body).raw == case.with_suffix(".out").read_bytes(), case.name


def test_a_bank_s_stylesheets_run(shared_data, without_saxon):
    folder = shared_data / "iso20022"
    body = Body.of_bytes((folder / "camt054.v4.xml").read_bytes(), "text/xml")
    table = transform((folder / "esr.xslt").read_bytes(), body, delim=";")
    assert table.content_type == "text/plain; charset=iso-8859-1"
    assert '";"' in table.value
    assert transform((folder / "esr_filemaker.xslt").read_bytes(), body).value.child("FMPXMLRESULT")


def test_xpath_2_in_a_1_0_sheet_is_refused_by_name_without_the_extra(shared_data, without_saxon):
    told = refusal((shared_data / "einvoice/ubl2ir.xslt").read_bytes())
    assert told.startswith("17: the function exists() is XSLT 2.0 or later, which needs the `saxon` extra")


def test_xpath_2_in_a_1_0_sheet_runs_with_the_extra(shared_data):
    body = Body.of_bytes((shared_data / "einvoice/ubl-tc434-example1.xml").read_bytes(), "application/xml")
    invoice = transform((shared_data / "einvoice/ubl2ir.xslt").read_bytes(), body).value.child("invoice")
    assert invoice.child("invoice-issue-date").scalar() == "2015-01-09"


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (sheet("x", version="2.0"), '1: version="2.0"'),
        (sheet('<xsl:for-each-group select="*" group-by="."/>'), "3: xsl:for-each-group"),
        (sheet('<xsl:value-of select="*" separator=","/>'), "3: the attribute separator of xsl:value-of"),
        (sheet('<b c="{upper-case(.)}"/>'), "3: the function upper-case()"),
        (sheet(value_of("xs:date(.)")), "3: the function xs:date()"),
        (sheet(value_of("if (a) then 1 else 2")), "3: `if … then … else`"),
        (sheet(value_of("for $x in * return $x")), "3: `for $x`"),
        (sheet(value_of("a eq 1")), "3: the operator `eq`"),
        (sheet(value_of("a || b")), "3: `||`"),
        (sheet(value_of("*:a")), "3: `*:`"),
    ],
)
def test_later_constructs_are_named_without_the_extra(without_saxon, source, told):
    assert refusal(source).startswith(f"{told} is XSLT 2.0 or later")


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("count(to | if | for/eq | child::is) * 2 div (1)", "0"),
        ("'document(x) and exists(y)'", "document(x) and exists(y)"),
        ("count(str:tokenize('a b'))", "2"),
        ("re:replace('aXb', 'x', 'i', '-')", "a-b"),
        ("my:twice(4)", "8"),
        ("document('')/*/my:rate[@to = '{doc()}']", "4.97"),
    ],
)
def test_ordinary_1_0_is_not_mistaken_for_anything_else(without_saxon, expression, result):
    top = (
        TEXT + '<my:rate to="{doc()}">4.97</my:rate>'
        '<func:function name="my:twice"><xsl:param name="n"/><func:result select="2 * $n"/></func:function>'
    )
    assert transform(sheet(value_of(expression), top)).value == result


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (value_of("nope(1)"), "nope()"),
        (value_of("my:nope(1)"), "my:nope()"),
        (value_of("$nope"), "$nope"),
        ('<b><xsl:variable name="inner" select="1"/></b>' + value_of("$inner"), "$inner"),
        (value_of("translate(a[concat(b, c) = ','], 'b')"), "translate()"),
        (value_of("id('a')"), "use xsl:key"),
        (value_of("nope:a"), "nope:a"),
        (value_of("1 +"), ""),
        ('<xsl:call-template name="nope"/>', "nope"),
        ("<xsl:valueof/>", "xsl:valueof"),
        ("<b>", "not well-formed"),
        (value_of("document('other.xml')"), "document() is not supported"),
        (value_of("document(@href)"), "document() is not supported"),
        ("<b c=\"{{x}}{doc('a')}\"/>", "doc() is not supported"),
        (value_of("fn:unparsed-text (: why :) ('a')"), "fn:unparsed-text() is not supported"),
        (value_of("environment-variable#1"), "environment-variable() is not supported"),
        ('<b xsl:expand-text="yes">{transform(map{})}</b>', "transform() is not supported"),
        (value_of("dyn:evaluate('1')"), "dyn:evaluate() is not supported"),
        ('<exsl:document href="out"/>', "exsl:document is not supported"),
        ('<xsl:result-document href="out"/>', "xsl:result-document is not supported"),
        ('<xsl:evaluate xpath="."/>', "xsl:evaluate is not supported"),
        ('<xsl:value-of _select="1"/>', "_select"),
        ('<my:run xsl:extension-element-prefixes="my"/>', "my:run is not supported"),
    ],
)
@both_engines
def test_a_mistake_or_an_unsupported_construct_is_refused_with_its_line(version, body, told):
    found = refusal(sheet(body, version=version))
    assert found.startswith("3: ")
    assert told in found


def test_xsl_document_cannot_write_a_file(tmp_path):
    assert refusal(sheet(f'<xsl:document href="{tmp_path}/out">x</xsl:document>')).startswith("3: ")
    assert not list(tmp_path.iterdir())


@both_engines
def test_stored_files_can_be_included_and_imported(version):
    files = {
        "x/lib/a.xsl": sheet("imported", '<xsl:include href="../b%20c.xsl"/>', version),
        "x/b c.xsl": sheet("", TEXT + '<xsl:param name="p" select="1"/>', version),
    }
    source = sheet("<xsl:apply-imports/>" + value_of("$p"), '<xsl:import href="lib/a.xsl"/>', version)
    result = transform(source, files=files, name="x/main.xsl", p="!")
    assert (result.value, result.content_type) == ("imported!", "text/plain; charset=utf-8")
    assert compile_stylesheet(source, files.get, "x/main.xsl").params == {"p"}


@both_engines
def test_a_mistake_in_an_included_file_is_placed_in_it(version):
    files = {"a.xsl": sheet("\n\n" + value_of("1 +"), version=version)}
    assert refusal(sheet("", '<xsl:include href="a.xsl"/>', version), files).startswith("2: a.xsl, line 5: ")


def test_nothing_else_can_be_included(tmp_path):
    real = tmp_path / "real.xsl"
    real.write_bytes(sheet("x"))
    for href in (real.as_uri(), real, "../real.xsl"):
        assert "outside the flow's folder" in refusal(sheet("", f'<xsl:import href="{href}"/>'))
    loop = sheet("", '<xsl:include href="a.xsl"/>')
    assert "there is no file a.xsl" in refusal(loop)
    assert "a.xsl includes itself" in refusal(loop, {"a.xsl": loop})
    assert refusal(sheet("", f'<xsl:include xml:base="{real.as_uri()}" href="real.xsl"/>'), {"real.xsl": sheet("y")})


@both_engines
def test_entities_outside_a_document_are_never_read(tmp_path, version):
    (tmp_path / "secret").write_text("hush")
    doctype = f'<!DOCTYPE a [<!ENTITY inner "in"><!ENTITY outer SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    assert transform(doctype.encode() + sheet("&inner;", version=version)).value == "in"
    assert "outer" in refusal(doctype.encode() + sheet("&outer;", version=version))
    with pytest.raises(MessageError, match="never read"):
        transform(sheet(value_of("."), version=version), doctype + "<a>&outer;</a>")


def test_saxon_cannot_read_a_file_through_parsed_text(tmp_path):
    (tmp_path / "secret").write_text("hush")
    xml = f'<!DOCTYPE a [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]><a>&e;</a>'
    with pytest.raises(TransformError) as caught:
        transform(sheet(value_of("parse-xml($p)"), TEXT + '<xsl:param name="p"/>', "3.0"), p=xml)
    assert "hush" not in str(caught.value)


@both_engines
def test_any_text_in_a_parameter_stays_text(version):
    stylesheet = compile_stylesheet(sheet(value_of("$p"), TEXT + '<xsl:param name="p"/>', version), {}.get)

    @settings(max_examples=60)
    @given(st.text(st.sampled_from("'\"<&{}$()/*\n\ré😀 a1")))
    def check(text):
        result = asyncio.run(stylesheet.transform(Body.of_bytes(b"<a/>", "text/xml"), {"p": text}, 30, 1000))
        assert result.raw.decode() == text

    check()


@pytest.mark.parametrize(
    ("value", "expression", "result"),
    [
        (9007199254740993, "$p", "9007199254740993"),
        (Decimal("0.0000001"), "$p", "0.0000001"),
        (Decimal("1.25"), "$p * 2", "2.5"),
        (2, "a/b[$p]", "y"),
        (False, "not($p)", "true"),
        (None, "$p", "default"),
        (datetime.date(2027, 3, 4), "$p", "2027-03-04"),
    ],
)
@both_engines
def test_a_parameter_keeps_its_value(version, value, expression, result):
    source = sheet(value_of(expression), TEXT + '<xsl:param name="p">default</xsl:param>', version)
    assert transform(source, "<a><b>x</b><b>y</b></a>", p=value).value == result


def test_a_pasted_declaration_does_not_change_the_flow_s_text():
    declaration = b'<?xml version="1.0" encoding="ISO-8859-1"?>'
    assert transform(b"\n" + declaration + sheet("é")).value == "é"
    assert transform(declaration + sheet("é").decode().encode("latin-1"), name="a.xsl").value == "é"


def test_a_list_is_no_parameter():
    with pytest.raises(TransformError, match="the parameter p is a list"):
        transform(sheet("x"), p=[1])


@pytest.mark.parametrize(
    ("output", "root", "content_type"),
    [
        ("", "b", "application/xml"),
        ("", "html", "text/html; charset=utf-8"),
        ('method="xml" encoding="ISO-8859-2"', "b", "application/xml; charset=iso-8859-2"),
        ('encoding="US-ASCII"', "b", "application/xml; charset=us-ascii"),
        ('encoding="UTF-16"', "b", "application/xml; charset=utf-16"),
        ('method="text" encoding="windows-1250"', "b", "text/plain; charset=windows-1250"),
        ('media-type="application/soap+xml"', "b", "application/soap+xml"),
    ],
)
@both_engines
def test_the_result_is_labelled_as_xsl_output_says(version, output, root, content_type):
    body = Body.of_bytes("<a>ş</a>".encode("iso-8859-2"), "text/xml; charset=ISO-8859-2")
    result = transform(sheet(f"<{root}>{value_of('.')}</{root}>", f"<xsl:output {output}/>", version), body)
    assert result.content_type == content_type
    assert "ş" in (result.value.child("b").scalar() if result.format == "xml" else result.value)


@both_engines
def test_text_that_its_encoding_cannot_hold_is_an_error(version):
    with pytest.raises(TransformError, match="'€' cannot be written in ISO-8859-1"):
        transform(sheet("€", '<xsl:output method="text" encoding="ISO-8859-1"/>', version))


def test_xslt_3_groups_and_writes_json():
    body = """<xsl:map><xsl:for-each-group select="a/b" group-by="@k">
    <xsl:map-entry key="string(@k)" select="sum(current-group() ! xs:decimal(.))"/></xsl:for-each-group></xsl:map>"""
    result = transform(sheet(body, '<xsl:output method="json"/>', "3.0"), '<a><b k="x">0.1</b><b k="x">0.2</b></a>')
    assert (result.content_type, result.value) == ("application/json", {"x": Decimal("0.3")})


@both_engines
def test_a_terminating_message_is_the_error(version):
    with pytest.raises(TransformError, match="no total in é"):
        transform(sheet(f'<xsl:message terminate="yes">no total in {value_of(".")}</xsl:message>', version=version))


def test_a_message_that_is_not_xml_is_named():
    with pytest.raises(MessageError, match="this one is json"):
        transform(sheet("x"), Body.of_value({}))
    with pytest.raises(MessageError, match="not valid XML at line 2"):
        transform(sheet("x"), "<a>\n</b>")


@pytest.mark.parametrize(
    ("expression", "effects"),
    [("date:date-time()", {"clock": 3}), ("current-date()", {"clock": 3}), ("date:year('2027')", {})],
)
def test_reading_the_time_is_an_effect(expression, effects):
    assert compile_stylesheet(sheet(value_of(expression)), {}.get).effects == effects


AMOUNTS = "<a><x>30000000.00</x><y>1234567890.25</y><y>1</y><z>0.001</z><div>4006381333931</div><t>3e+09</t></a>"
SHOW = '<xsl:template name="show"><xsl:param name="v"/><xsl:value-of select="$v"/></xsl:template>'
CENTS = '<func:function name="my:cents"><xsl:param name="n"/><func:result select="$n * 100"/></func:function>'


def shown(expression):
    return f'<xsl:call-template name="show"><xsl:with-param name="v" select="{expression}"/></xsl:call-template>'


@pytest.mark.parametrize(
    ("body", "text"),
    [
        (value_of("a/x * 100"), "3000000000"),
        (value_of("-(a/x*100)"), "-3000000000"),
        (value_of("sum(a/y)"), "1234567891.25"),
        (value_of("a/z div 1000"), "0.000001"),
        (value_of("number(a/div)"), "4006381333931"),
        (value_of("a/div div 1"), "4006381333931"),
        (value_of("number('9007199254740991')"), "9007199254740991"),
        (value_of("concat(round(a/x * 100), '*', 0.1 + 0.2, ' ', 1 div 0, ' ', a/t)"), "3000000000*0.3 Infinity 3e+09"),
        (value_of("string-length(a/*[1] * 100)"), "10"),
        (value_of("a/x * 100 > 1"), "true"),
        (value_of("my:cents(a/x)"), "3000000000"),
        ('<xsl:variable name="all" select="a/x * 100"/><xsl:copy-of select="$all"/>', "3000000000"),
        (shown("0") + '<xsl:variable name="v">a<b>c</b>d</xsl:variable>' + value_of("$v"), "0acd"),
        (shown("a/x * 100") + shown("a/t"), "30000000003e+09"),
    ],
)
def test_a_large_or_tiny_number_is_written_without_an_exponent(body, text):
    assert transform(sheet(body, TEXT + SHOW + CENTS), AMOUNTS).raw.decode() == text


def test_a_number_in_an_attribute_of_an_included_file_has_no_exponent_either():
    files = {"b.xsl": sheet("""<r n="{a/x * 100}" t="{{1+1}} {'}'}"><xsl:copy-of select="a/t"/></r>""", "")}
    result = transform(sheet("", '<xsl:include href="b.xsl"/>'), AMOUNTS, files)
    assert result.raw.splitlines()[1] == b'<r n="3000000000" t="{1+1} }"><t>3e+09</t></r>'


@pytest.mark.parametrize(
    ("body", "top", "message"),
    [
        ("<r/>", '<xsl:output encoding="cp437"/>', "2: xsl:output names the unknown encoding cp437"),
        ("x", '<xsl:output method="text" encoding="hex"/>', "2: xsl:output names the unknown encoding hex"),
        ("x", '<xsl:output method="text" media-type="text/csv; charset=cp1252"/>', "its media-type says cp1252"),
        ("x", '<xsl:output method="csv"/>', "2: xsl:output has no method csv"),
        (value_of("key('skus', 1)"), '<xsl:key name="sku" match="a" use="."/>', "3: no key is named skus"),
        ('<r xsl:use-attribute-sets="money"/>', "", "3: no attribute set is named money"),
    ],
)
def test_what_libxslt_would_get_wrong_without_a_word_is_refused(body, top, message):
    assert message in refusal(sheet(body, top))


def test_a_parameter_from_a_missing_element_leaves_the_default():
    missing = Body.of_bytes(b"<a/>", "application/xml").value.child("b")
    source = sheet(value_of("$p"), TEXT + """<xsl:param name="p" select="'usual'"/>""")
    assert transform(source, p=missing).raw == b"usual"


@both_engines
def test_a_byte_order_mark_is_for_text_and_is_no_charset(version):
    result = transform(sheet("é", '<xsl:output method="text" encoding="utf-8-sig"/>', version))
    assert (result.content_type, result.raw) == ("text/plain; charset=utf-8", "\ufeffé".encode())
    assert "encoding utf-8-sig" in refusal(sheet("<r/>", '<xsl:output encoding="utf-8-sig"/>', version))
