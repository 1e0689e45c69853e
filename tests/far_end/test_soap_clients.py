"""SOAP clients that know only what our WSDL tells them."""

import json
import re
import shutil
import subprocess
from datetime import date
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import pytest
import zeep
from lxml import etree
from zeep import xsd
from zeep.wsse.username import UsernameToken

from tests.far_end.receiver import Answer
from tests.far_end.soap_calls import NAMESPACES, address
from tests.support import ROOT

NODE_CLIENT = Path(__file__).with_name("node")
PORTS = {"1.1": "Soap", "1.2": "Soap12"}

LOOSE = """
flow: say-hello
soap: true
auth: wsse

## Step: greet
```compose
{ greeting: "Hello, " + ($.say_hello.name ?? $.say_hello) }
```
"""

TYPED = """
flow: orders
soap: { operation: Place, namespace: "urn:example:orders" }
auth: wsse
effects: [http_egress]
config: [RECEIVER]
schema:
  type: object
  required: [id, lines]
  properties:
    id: { type: string }
    due: { type: string, format: date }
    lines:
      type: array
      items: { type: object, properties: { sku: { type: string }, qty: { type: integer, minimum: 1 } } }
response_schema:
  type: object
  properties:
    id: { type: string }
    total: { type: number }
    open: { type: boolean }
    skus: { type: array, items: { type: string } }
    note: { type: [string, "null"] }

## Step: send
endpoint: "{{ ctx.RECEIVER }}/orders"
into: sent
```compose
{ id: $.id, due: $.Place.due, qty: sum(map($.lines, line => integer(line.qty))) }
```

## Step: answer
```compose
{ skus: $.lines[*].sku, note: null, open: true, total: 12.50, id: $.id }
```
"""
ORDER = {"id": "00420", "due": "2027-03-04", "lines": [{"sku": "A&B", "qty": 2}, {"sku": "ş", "qty": 3}]}

BY_XSD = """
flow: quotes
soap: true
auth: wsse
schema: xsd/quotes.xsd
response_schema: xsd/quotes.xsd

## Step: answer
```compose
{ price: { "#text": 9.90, "@currency": $.Ask.currency }, sku: $.Ask.sku }
```
"""
XSD_FILES = {
    "xsd/quotes.xsd": """<schema xmlns="http://www.w3.org/2001/XMLSchema"
        xmlns:m="urn:money" targetNamespace="urn:quotes">
      <import namespace="urn:money" schemaLocation="../money.xsd"/>
      <element name="Ask"><complexType><sequence>
        <element name="sku" type="string"/><element name="currency" type="m:Currency"/>
      </sequence></complexType></element>
      <element name="Quote"><complexType><sequence>
        <element name="sku" type="string"/><element ref="m:price"/>
      </sequence></complexType></element>
    </schema>""",
    "money.xsd": """<schema xmlns="http://www.w3.org/2001/XMLSchema" xmlns:m="urn:money" targetNamespace="urn:money">
      <simpleType name="Currency"><restriction base="string"><length value="3"/></restriction></simpleType>
      <element name="price"><complexType><simpleContent>
        <extension base="decimal"><attribute name="currency" type="m:Currency"/></extension>
      </simpleContent></complexType></element>
    </schema>""",
}


class OnlyThisServer(zeep.Transport):
    """The sample WSDLs name real services, which a test must never reach."""

    def __init__(self, site):
        super().__init__()
        self.site = site
        self.session.trust_env = False

    def load(self, url):
        assert url.startswith(self.site), url
        return super().load(url)

    def post(self, address, message, headers):
        assert address.startswith(self.site), address
        return super().post(address, message, headers)


@pytest.fixture
def client_of(tenant):
    transport = OnlyThisServer(f"{tenant.installation.url}/")
    token = UsernameToken("partner", tenant.key)
    with transport.session:
        yield lambda flow: zeep.Client(f"{address(tenant, flow)}?wsdl", wsse=token, transport=transport)


def operation_of(client, name, version):
    return client.bind(f"{name}Service", name + PORTS[version])[name]


@pytest.mark.parametrize("version", PORTS)
def test_zeep_calls_untyped_and_typed_flows(tenant, receiver, client_of, version):
    tenant.publish(LOOSE, TYPED, BY_XSD, files=XSD_FILES)

    say_hello = operation_of(client_of("say-hello"), "say_hello", version)
    person = xsd.ComplexType(xsd.Sequence([xsd.Element("name", xsd.String())]), qname=etree.QName("Person"))
    for anything in ("Ioana", xsd.AnyObject(person, person(name="Ioana"))):
        assert [greeting.text for greeting in say_hello(anything)] == ["Hello, Ioana"]

    place = operation_of(client_of("orders"), "Place", version)
    answer = zeep.helpers.serialize_object(place(**ORDER | {"due": date(2027, 3, 4)}), dict)
    assert answer == {"id": "00420", "total": Decimal("12.50"), "open": True, "skus": ["A&B", "ş"], "note": None}
    with pytest.raises(zeep.exceptions.Fault, match=r"lines\[0\].qty") as raised:
        place(id="7", lines=[{"qty": 0}])
    assert raised.value.code == {"1.1": "soap:Client", "1.2": "soap:Sender"}[version]
    assert receiver.only().json() == {"id": "00420", "due": "2027-03-04", "qty": 5}

    ask = operation_of(client_of("quotes"), "Ask", version)
    quote = ask(sku="A1", currency="RON")
    assert (quote.sku, quote.price._value_1, quote.price.currency) == ("A1", Decimal("9.90"), "RON")
    with pytest.raises(zeep.exceptions.Fault, match="currency"):
        ask(sku="A1", currency="lei noi")

    received = [tenant.show(row["id"])["received"]["body"] for row in tenant.journal("--flow", "say-hello")]
    assert [NAMESPACES[version] in body for body in received] == [True, True]


def test_the_npm_client_calls_untyped_and_typed_flows_in_both_versions(tenant, receiver):
    if not (shutil.which("node") and (NODE_CLIENT / "node_modules").is_dir()):
        pytest.skip("needs Node.js, and: npm install --prefix tests/far_end/node")
    tenant.publish(LOOSE, TYPED)
    cases = [
        ("say-hello", "say_hello", {"name": "Ioana"}),
        ("orders", "Place", ORDER),
        ("orders", "Place", {"lines": []}),
    ]
    calls = [
        {"wsdl": f"{address(tenant, flow)}?wsdl", "port": name + port, "operation": name, "message": message}
        for flow, name, message in cases
        for port in PORTS.values()
    ]

    command = [shutil.which("node"), NODE_CLIENT / "call.js", tenant.key, json.dumps(calls)]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, env={}, timeout=60).stdout)

    assert results[:2] == [{"result": {"greeting": "Hello, Ioana"}}] * 2
    for answer in results[2:4]:
        assert (answer["id"], answer["total"], answer["open"], answer["skus"]) == ("00420", 12.5, True, ["A&B", "ş"])
    assert (results[4]["fault"]["faultcode"], results[5]["fault"]["Code"]["Value"]) == ("soap:Client", "soap:Sender")
    assert [request.json() for request in receiver.seen()] == [{"id": "00420", "due": "2027-03-04", "qty": 5}] * 2


def own_flow(name, wsdl, answer):
    return f"flow: {name}\nsoap: {{ wsdl: {wsdl} }}\nauth: wsse\n\n## Step: answer\n```compose\n{answer}\n```\n"


def test_a_flow_stands_in_for_the_service_whose_wsdl_it_serves(tenant, client_of, shared_data):
    folder = shared_data / "wsdl"
    vat = '{ valid: true, requestDate: "2027-01-02", vatNumber: $.checkVat.vatNumber, countryCode: "RO" }'
    payment = '{ requestToken: "t", reasonCode: 100, decision: "ACCEPT", requestID: $.requestMessage.merchantID,'
    payment += ' merchantReferenceCode: "r" }'
    tenant.publish(
        own_flow("vat", "vies.wsdl", vat),
        own_flow("pay", "cybersource/CyberSourceTransaction_1.26.wsdl", payment),
        files={str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")},
    )

    checked = client_of("vat").service.checkVat(countryCode="RO", vatNumber="007")
    assert (checked.vatNumber, checked.requestDate, checked.valid) == ("007", date(2027, 1, 2), True)
    paid = client_of("pay").service.runTransaction(merchantID="m1")
    assert (paid.requestID, paid.reasonCode) == ("m1", 100)

    get = tenant.installation.client.get
    wsdl = ElementTree.fromstring(get(f"{address(tenant, 'pay')}?WSDL").content)
    assert [port.get("location") for port in wsdl.findall(".//{*}address")] == [address(tenant, "pay")]
    assert get(f"{address(tenant, 'pay')}?wsdl=vies.wsdl").status_code == 404


def test_a_queued_flow_is_a_one_way_operation(tenant, receiver, client_of):
    tenant.publish(TYPED.replace("auth:", "mode: queue\nauth:"))

    assert client_of("orders").service.Place(**ORDER) is None

    assert receiver.wait_for(1)[0].json() == {"id": "00420", "due": "2027-03-04", "qty": 5}
    assert not re.search("output", tenant.installation.client.get(f"{address(tenant, 'orders')}?wsdl").text)


def test_the_example_reserves_stock_once(tenant, receiver, client_of):
    tenant.config("ERP_URL", receiver.url)
    tenant.publish((ROOT / "examples" / "reserve-stock.flow.md").read_text())
    receiver.answer(Answer(201))
    client = client_of("reserve-stock")

    answers = [operation_of(client, "Reserve", version)(reference="R1", sku="00420", quantity=3) for version in PORTS]

    assert [(answer.reference, answer.reserved) for answer in answers] == [("R1", True)] * 2
    assert receiver.only().body == b'{"reference":"R1","sku":"00420","quantity":3}'
