import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas import SchemaError, compile_schema
from tests.support import ROOT


def xsd(content, attributes=""):
    return f'<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" {attributes}>\n{content}</xs:schema>'.encode()


def xml(text):
    return Body.of_bytes(text.encode(), "application/xml")


def failures(schema, body, coerce=False):
    with pytest.raises(SchemaError) as refusal:
        schema.check(body, coerce)
    return refusal.value.failures


FILES = {
    "s/box.xsd": xsd(
        """<xs:import namespace="urn:money" schemaLocation="common types/money.xsd"/>
        <xs:element name="box"><xs:complexType><xs:sequence>
          <xs:element name="code" type="xs:string" minOccurs="0"/>
          <xs:element name="total" type="m:amount" minOccurs="0"/>
          <xs:element name="n" type="xs:int" minOccurs="0" maxOccurs="unbounded"/>
          <xs:element ref="box" minOccurs="0"/>
        </xs:sequence><xs:attribute name="open" type="xs:boolean"/></xs:complexType></xs:element>""".replace(
            "common types", "common%20types"
        ),
        'xmlns:m="urn:money"',
    ),
    "s/common types/money.xsd": xsd('<xs:include schemaLocation="../amount.xsd"/>', 'targetNamespace="urn:money"'),
    "s/amount.xsd": xsd(
        """<xs:complexType name="amount"><xs:simpleContent><xs:extension base="xs:decimal">
        <xs:attribute name="currency"/></xs:extension></xs:simpleContent></xs:complexType>"""
    ),
}


@pytest.fixture(scope="module")
def box():
    return compile_schema("s/box.xsd", FILES.get)


@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("camt053.v2.minimal.xml", "camt.053.001.02.xsd"),
        ("camt053.v2.multi.statement.xml", "camt.053.001.02.xsd"),
        ("camt053.v8.xml", "camt.053.001.08.xsd"),
        ("camt054.v4.xml", "camt.054.001.04.xsd"),
    ],
)
def test_a_bank_statement_fits_and_a_damaged_one_is_refused_with_its_line(shared_data, sample, name):
    folder = shared_data / "iso20022"
    schema = compile_schema(name, lambda name: (folder / name).read_bytes())
    text = (folder / sample).read_text(encoding="utf-8")
    body = xml(text)
    assert schema.check(body) is body

    amount = re.search(r'<Amt Ccy="(\w+)">([\d.]+)<', text)
    assert f'{{"@Ccy":"{amount[1]}","#text":{amount[2]}}}'.encode() in schema.check(body, coerce=True).raw

    line = text.count("\n", 0, amount.start()) + 1
    [failure] = failures(schema, xml(text[: amount.start(2)] + "lots" + text[amount.end(2) :]))
    assert failure.startswith(f"line {line}: Element 'Amt': 'lots' is not a valid value")


def test_coerce_follows_the_types_across_files(box):
    body = xml('<box open="1"><code>00420</code><total currency="EUR">12.50</total><n>1</n><box/></box>')
    assert box.check(body, coerce=True).raw == (
        b'{"box":{"@open":true,"code":"00420","total":{"@currency":"EUR","#text":12.50},"n":[1],"box":{"n":[]}}}'
    )
    assert "leading zeros" in failures(box, xml("<box><n>007</n></box>"), coerce=True)[0]


def test_paths_are_checked_against_the_declarations(box):
    assert box.lacks(["box", "box", "total", "@currency"]) is None
    assert box.lacks(["box", "n", "*"]) is None
    assert "did you mean `total`?" in box.lacks(["box", "totl"])
    assert "only box" in box.lacks(["code"])


@pytest.mark.parametrize("count", [100, 100_000])
def test_failures_are_bounded_and_keep_their_lines(box, count):
    found = failures(box, xml("<box>\n" + "<n>x</n>\n" * count + "</box>"))
    assert [failure.split(":")[0] for failure in found] == [*(f"line {n}" for n in range(2, 52)), "there may be more"]


def test_one_failure_late_in_a_large_body_is_found(box):
    [failure] = failures(box, xml("<box>\n" + "<n>1</n>\n" * 20_000 + f"<n>{'x' * 9000}</n></box>"))
    assert failure == "line 20002: Element 'n': '…' is not a valid value of the atomic type 'xs:int'."


def test_a_wrong_namespace_is_shown(box):
    assert "{urn:other}box" in failures(box, xml('<box xmlns="urn:other"/>'))[0]
    assert "{urn:other}n" in failures(box, xml('<box><n xmlns="urn:other">1</n></box>'))[0]


def test_a_body_that_is_not_xml_is_refused(box):
    assert failures(box, Body.of_value({"box": 1})) == ["an XSD needs an XML message, and this one is json"]
    assert failures(box, xml("")) == ["the message is empty"]


def test_an_object_written_as_xml_is_checked_as_written(box):
    assert "'x' is not a valid value" in failures(box, Body.of_value({"box": {"n": "x"}}, "application/xml"))[0]


def test_threads_do_not_see_each_other_s_failures(box):
    def first_failure(number):
        return failures(box, xml(f"<box><n>x{number}</n>{'<n>1</n>' * 2000}</box>"))[0]

    with ThreadPoolExecutor(4) as threads:
        assert all(f"'x{n}'" in failure for n, failure in enumerate(threads.map(first_failure, range(20))))


OVERLAP = """
import threading
from types import SimpleNamespace
from lxml import etree
from flows.message.stored_files import address_of, stored_parser

began, may_end, pieces = threading.Event(), threading.Event(), [b"", b"<a/>"]
slow = SimpleNamespace(read=lambda _: (began.set(), may_end.wait(), pieces.pop() if pieces else b"")[2])
(other := threading.Thread(target=etree.parse, args=[slow])).start()
began.wait()
schema = b'<schema xmlns="http://www.w3.org/2001/XMLSchema">%s</schema>'
parser = stored_parser(lambda name: (may_end.set(), other.join(), print(name), schema % b"")[3])
links = b'<include schemaLocation="b.xsd"/><include schemaLocation="c.xsd"/>'
etree.XMLSchema(etree.fromstring(schema % links, parser, base_url=address_of("a.xsd")))
"""


def test_a_parse_that_ends_in_another_thread_does_not_take_a_schema_s_files_away():
    loaded = subprocess.run([sys.executable, "-c", OVERLAP], cwd=ROOT, capture_output=True, text=True)
    assert loaded.stdout.split() == ["b.xsd", "c.xsd"], loaded.stderr


@pytest.mark.parametrize("link", ["xs:include", 'xs:import namespace="urn:a"'])
def test_only_stored_files_can_be_brought_in(tmp_path, link):
    real = tmp_path / "real.xsd"
    real.write_bytes(xsd(""))
    for location, told in ((real.as_uri(), "outside"), (real, "outside"), ("real.xsd", "no file real.xsd")):
        with pytest.raises(MessageError, match=f"a.xsd, line 2: .*{told}"):
            compile_schema("a.xsd", {"a.xsd": xsd(f'<{link} schemaLocation="{location}"/>')}.get)


@pytest.mark.parametrize(
    ("content", "told"),
    [
        (xsd('<xs:element name="a" type="nope"/>'), "a.xsd, line 2: .*nope"),
        (b"<a>", "a.xsd is not valid XML"),
        (b"<a/>", "a.xsd is not an XML Schema"),
    ],
)
def test_a_faulty_xsd_is_refused_when_compiled(content, told):
    with pytest.raises(MessageError, match=told):
        compile_schema("a.xsd", {"a.xsd": content}.get)


def test_coerce_follows_an_xsi_type():
    def extension(name, base, element):
        content = f'<xs:extension base="{base}"><xs:sequence>{element}</xs:sequence></xs:extension>'
        return f'<xs:complexType name="{name}"><xs:complexContent>{content}</xs:complexContent></xs:complexType>'

    types = (
        '<xs:element name="paid" type="payment"/><xs:complexType name="payment"/>'
        + extension("card", "payment", '<xs:element name="sum" type="xs:decimal"/>')
        + extension("credit", "card", '<xs:element name="month" type="xs:int" maxOccurs="12"/>')
    )
    instance = "http://www.w3.org/2001/XMLSchema-instance"
    paid = f'<paid xmlns:i="{instance}" i:type="credit"><sum>8.50</sum><month>3</month></paid>'
    converted = compile_schema("a.xsd", {"a.xsd": xsd(types)}.get).check(xml(paid), True)
    assert converted.raw == b'{"paid":{"sum":8.50,"month":[3]}}'


def test_coerce_refuses_to_lose_one_of_two_attributes_with_one_local_name():
    schema = compile_schema("a.xsd", {"a.xsd": xsd('<xs:element name="a"/>')}.get)
    (failure,) = failures(schema, xml('<a xmlns:p="urn:p" p:id="1" id="2"/>'), coerce=True)
    assert failure == "line 1: <a> has two attributes named id, and one would be lost"


def test_a_malformed_address_is_refused_like_any_other():
    with pytest.raises(MessageError, match="outside the flow's folder"):
        compile_schema("a.xsd", {"a.xsd": xsd('<xs:include schemaLocation="http://[x"/>')}.get)
