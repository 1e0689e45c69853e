"""Connectors imported from WSDLs. zeep, which shares no code with the binding, says what a request should be."""

import hashlib
import json
from base64 import b64decode
from decimal import Decimal

import pytest
import zeep
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding
from lxml import etree

from tests.certificates import self_signed
from tests.far_end.importing.imported import Imported
from tests.far_end.receiver import Answer

SOAP_11, SOAP_12 = "http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope"
VAT = {"countryCode": "RO", "vatNumber": "00420"}
VAT_ANSWER = """<checkVatResponse xmlns="urn:ec.europa.eu:taxud:vies:services:checkVat:types">
<vatNumber>00420</vatNumber><requestDate>2027-01-02+01:00</requestDate><valid>1</valid></checkVatResponse>"""
USER = {"simulate": True, "mandant": "A&B", "racfUser": "u", "caller": None, "realUser": "ş", "module": "PA8526"}
HEADERS = {"Authentication": {"username": "ana", "password": "pa55word"}, "Token": {"value": "<t>"}}

# The file, the operation, its SOAPAction, the input, the answer's Body, and the result.
SERVICES = [
    (
        "vies.wsdl", "checkVat", "", VAT,
        VAT_ANSWER, {"vatNumber": "00420", "requestDate": "2027-01-02+01:00", "valid": True},
    ),
    (
        "afip-logincms.wsdl", "loginCms", "", {"in0": "a<b"},
        "<loginCmsResponse><loginCmsReturn>ticket</loginCmsReturn></loginCmsResponse>", {"loginCmsReturn": "ticket"},
    ),
    (
        "taxcloud.wsdl", "GetTICGroups", "http://taxcloud.net/GetTICGroups",
        {"apiKey": "k3y-value", "apiLoginID": "id"},
        "<GetTICGroupsResponse><GetTICGroupsResult><TICGroups><TICGroup><GroupID>7</GroupID></TICGroup>"
        "</TICGroups></GetTICGroupsResult></GetTICGroupsResponse>",
        {"GetTICGroupsResult": {"TICGroups": {"TICGroup": [{"GroupID": 7}]}}},
    ),
    (
        "cybersource/CyberSourceTransaction_1.26.wsdl", "runTransaction", "runTransaction",
        {"item": [{"unitPrice": "12.50", "@id": 0}, {"unitPrice": "1", "@id": 1}], "merchantID": "m"},
        "<replyMessage><reasonCode>0100</reasonCode></replyMessage>",
        {"reasonCode": 100, "deniedPartiesMatch": [], "invalidField": [], "missingField": []},
    ),
    (
        "soap_header.wsdl", "GetLastTradePrice", "http://example.com/GetLastTradePrice",
        {"tickerSymbol": "X", "soap_headers": HEADERS},
        "<TradePrice><price>0.12345678901234567890</price></TradePrice>",
        {"price": Decimal("0.12345678901234567890"), "soap_headers": {}},
    ),
    (
        "cics-rpc-literal.wsdl", "ptsLiesListe", "", {"user": USER},
        "<ptsLiesListeResponse><ROPtsLiesListe><returncode>00</returncode></ROPtsLiesListe></ptsLiesListeResponse>",
        {"ROPtsLiesListe": {"returncode": "00"}},
    ),
    (
        "recursive-import/hello_world_recursive.wsdl", "greetMe", "", {"requestType": "Ana"},
        "<greetMeResponse><responseType>Hello</responseType></greetMeResponse>", {"responseType": "Hello"},
    ),
]  # fmt: skip


def envelope(body, status=200, namespace=SOAP_11):
    return Answer(
        status, f'<e:Envelope xmlns:e="{namespace}"><e:Body>{body}</e:Body></e:Envelope>', {"Content-Type": "text/xml"}
    )


def outline(element):
    return element.tag, dict(element.attrib), element.text or "", [outline(child) for child in element]


def by_zeep(wsdl, operation, message):
    def spelled(value):
        if isinstance(value, dict):
            return {name.removeprefix("@"): spelled(each) for name, each in value.items()}
        return list(map(spelled, value)) if isinstance(value, list) else value

    arguments = spelled(message)
    if headers := arguments.pop("soap_headers", None):
        arguments["_soapheaders"] = {"header": headers["Authentication"], "token": headers["Token"]}
    with zeep.Client(str(wsdl)) as client:
        root = client.create_message(client.service, operation, **arguments)
    # Where an rpc body names no namespace, zeep uses none, and Farend uses the WSDL's own.
    for wrapper in root.findall(f"{{*}}Body/{operation}"):
        wrapper.tag = etree.QName(etree.parse(wsdl).getroot().get("targetNamespace"), operation)
    return root


@pytest.fixture
def vies(tenant, shared_data):
    return lambda *options, **more: Imported(tenant, shared_data / "wsdl/vies.wsdl", *options, **more)


@pytest.mark.parametrize("service", SERVICES, ids=lambda service: service[1])
def test_a_request_is_what_the_wsdl_asks_for(tenant, receiver, shared_data, service):
    file, operation, action, message, answer, result = service
    receiver.answer(envelope(answer))
    response = Imported(tenant, shared_data / "wsdl" / file).connect(f"{receiver.url}/ws").call(operation, message)
    assert json.loads(response.content, parse_float=Decimal) == result
    journalled = json.dumps(tenant.show(response))
    assert "pa55word" not in journalled and "k3y-value" not in journalled

    request = receiver.only()
    assert (request.method, request.target, request.header("soapaction")) == ("POST", "/ws", f'"{action}"')
    assert request.header("content-type") == "text/xml; charset=utf-8"
    assert outline(etree.fromstring(request.body)) == outline(by_zeep(shared_data / "wsdl" / file, operation, message))


def test_an_encoded_service_is_refused_by_name(installation, shared_data, tmp_path):
    spec = shared_data / "wsdl/tradetracker.wsdl"
    assert "rpc/encoded" in installation.refused("connector", "import", spec, "--name", "t", "--out", tmp_path / "t")
    assert not (tmp_path / "t").exists()


def test_soap_12_has_its_action_in_the_content_type(tenant, receiver, shared_data):
    receiver.answer(envelope("<GetTICGroupsResponse/>", namespace=SOAP_12))
    tax = Imported(tenant, shared_data / "wsdl/taxcloud.wsdl", "--port", "TaxCloudSoap12").connect(receiver.url)
    assert tax.call("GetTICGroups", {"apiLoginID": "id"}).json() == {}

    request = receiver.only()
    assert (
        request.header("content-type")
        == 'application/soap+xml; charset=utf-8; action="http://taxcloud.net/GetTICGroups"'
    )
    assert request.header("soapaction") is None
    assert etree.fromstring(request.body).tag == f"{{{SOAP_12}}}Envelope"


def test_a_value_that_the_xsd_forbids_is_not_sent(tenant, receiver, shared_data):
    cics = Imported(tenant, shared_data / "wsdl/cics-rpc-literal.wsdl").connect(receiver.url)
    response = cics.call("ptsLiesListe", {"user": USER | {"mandant": "too long"}})
    assert response.is_error and "'mandant'" in response.text and "maxLength" in response.text
    assert not receiver.seen()


def test_faults_are_classed_by_the_manifest_and_reach_the_handler(tenant, receiver, vies):
    retry = "      Server.Busy: { class: retryable }\n    retry: { attempts: 2, initial: 1ms }\n    idempotency: none"
    service = vies(edit=[("manifest.yaml", "    idempotency: none", retry)]).connect(receiver.url)
    handler = "\n## Fault: quote\n```compose\n{ kind: error.kind, fault: error.fault }\n```\n"
    tenant.publish(service.flow("checkVat", *VAT, then=handler))

    def call(*answers):
        receiver.forget()
        receiver.answer(*answers)
        return tenant.post("call", VAT), len(receiver.seen())

    def fault(code, status=500):
        return envelope(f"<e:Fault><faultcode>e:{code}</faultcode><faultstring>No.</faultstring></e:Fault>", status)

    for status in (500, 200):
        response, sent = call(fault("Client.Login", status))
        assert (response.json(), sent) == ({"kind": "fatal", "fault": {"code": "Client.Login", "reason": "No."}}, 1)
    response, sent = call(fault("Server.Busy"), envelope(VAT_ANSWER))
    assert (response.json()["valid"], sent) == (True, 2)
    response, sent = call(fault("Server"))
    assert (tenant.show(response)["outcome"], sent) == ("unknown", 1)
    for wrong in (Answer(body="<html>Sign in</html>"), envelope("<other/>")):
        response, sent = call(wrong)
        assert "valid" not in response.json() and sent == 1


@pytest.mark.parametrize("form", ["text", "digest"])
def test_a_username_token_is_on_the_wire_only(tenant, receiver, vies, form):
    receiver.answer(envelope(VAT_ANSWER))
    service = vies("--auth", "username_token", edit=[("binding.yaml", "token: text", f"token: {form}")])
    response = service.connect(receiver.url, "--secret", "username=ana", "--secret", "password=s3cr<et&").call(
        "checkVat", VAT
    )

    token = etree.fromstring(receiver.only().body).find("{*}Header/{*}Security/{*}UsernameToken")
    password = token.find("{*}Password")
    assert token.findtext("{*}Username") == "ana" and password.get("Type").endswith(f"#Password{form.title()}")
    if form == "text":
        assert password.text == "s3cr<et&"
    else:
        hashed = b64decode(token.findtext("{*}Nonce")) + token.findtext("{*}Created").encode() + b"s3cr<et&"
        assert b64decode(password.text) == hashlib.sha1(hashed).digest()
    assert receiver.only().header("authorization") is None
    assert response.is_success and "s3cr" not in json.dumps(tenant.show(response))


def test_an_answer_that_repeats_the_password_is_withheld(tenant, receiver, vies):
    receiver.answer(envelope(f"{VAT_ANSWER}<!-- s3cr&lt;et&amp; -->"))
    service = vies("--auth", "username_token")
    service.connect(receiver.url, "--secret", "username=ana", "--secret", "password=s3cr<et&")
    response = service.call("checkVat", VAT)
    assert response.json()["kind"] == "echo" and "s3cr" not in response.text + json.dumps(tenant.show(response))
    receiver.only()


def signing_secrets():
    certificate, key = self_signed("signer")
    return "--secret", f"signing_certificate={certificate}", "--secret", f"signing_key={key}"


def test_a_signature_covers_the_body_and_the_timestamp_with_sha_256(receiver, vies):
    def canonical(element):
        return etree.tostring(element, method="c14n", exclusive=True)

    receiver.answer(envelope(VAT_ANSWER))
    secrets = signing_secrets()
    assert vies("--auth", "signature").connect(receiver.url, *secrets).call("checkVat", VAT).is_success

    root = etree.fromstring(receiver.only().body)
    by_id = {f"#{value}": node for node in root.iter() for name, value in node.items() if name.endswith("}Id")}
    signature = root.find("{*}Header/{*}Security/{*}Signature")
    info, covered = signature.find("{*}SignedInfo"), []
    for reference in info.iterfind("{*}Reference"):
        covered.append(by_id[reference.get("URI")])
        assert reference.find("{*}DigestMethod").get("Algorithm") == "http://www.w3.org/2001/04/xmlenc#sha256"
        assert b64decode(reference.findtext("{*}DigestValue")) == hashlib.sha256(canonical(covered[-1])).digest()
    assert covered == [root.find("{*}Body"), root.find("{*}Header/{*}Security/{*}Timestamp")]
    token = by_id[signature.find("{*}KeyInfo/{*}SecurityTokenReference/{*}Reference").get("URI")]
    certificate = x509.load_der_x509_certificate(b64decode(token.text))
    assert certificate == x509.load_pem_x509_certificate(secrets[1].encode().partition(b"=")[2])
    assert info.find("{*}SignatureMethod").get("Algorithm").endswith("#rsa-sha256")
    value = b64decode(signature.findtext("{*}SignatureValue"))
    certificate.public_key().verify(value, canonical(info), padding.PKCS1v15(), hashes.SHA256())


def test_signing_without_the_extra_is_refused_at_publication(tenant, receiver, vies, tmp_path):
    service = vies("--auth", "signature").connect(receiver.url, *signing_secrets())
    (tmp_path / "xmlsec.py").write_text("raise ModuleNotFoundError('xmlsec')")
    site, flows = tenant.installation, tenant.write(service.flow("checkVat", *VAT))
    refusal = site.refused("publish", flows, env={"PYTHONPATH": f"{tmp_path}:{site.env['PYTHONPATH']}"})
    assert "pip install 'farend[xmlsec]'" in refusal


@pytest.mark.parametrize("version", ["1.1", "1.2"])
def test_soap_version_replaces_the_ports(tenant, receiver, shared_data, version):
    edit = [("binding.yaml", "\nactions:", f'\nsoap_version: "{version}"\nactions:')]
    taxes = Imported(tenant, shared_data / "wsdl/taxcloud.wsdl", edit=edit).connect(receiver.url)
    _, operation, action, message, answer, result = SERVICES[2]
    namespace = SOAP_12 if version == "1.2" else SOAP_11
    receiver.answer(envelope(answer, namespace=namespace))
    assert taxes.call(operation, message).json() == result

    request = receiver.only()
    assert etree.fromstring(request.body).tag == f"{{{namespace}}}Envelope"
    assert (request.header("content-type"), request.header("soapaction")) == {
        "1.1": ("text/xml; charset=utf-8", f'"{action}"'),
        "1.2": (f'application/soap+xml; charset=utf-8; action="{action}"', None),
    }[version]
