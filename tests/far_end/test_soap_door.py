"""The SOAP door, with envelopes written by hand."""

import gzip
import json
import socket

import pytest

from tests.far_end.browser import PASSWORD, admin_page, operator_of
from tests.far_end.folders import Directory
from tests.far_end.receiver import BUSY, Answer
from tests.far_end.soap_calls import NAMESPACES, TYPES, address, call, envelope, fault_of, payload_of
from tests.support import eventually

RELAY = """
flow: relay
soap: true
effects: [http_egress]
config: [RECEIVER]

## Step: send
endpoint: "{{ ctx.RECEIVER }}/service"
"""
ALERT = """
## Fault: alert
endpoint: "{{ ctx.RECEIVER }}/alerts"
into: alerted
"""
WSSE = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd"
CLIENT_FAULT = "<e:Fault><faultcode>e:Client.Stock</faultcode><faultstring>No such article</faultstring></e:Fault>"


def relay(keys="", name="relay"):
    return RELAY.replace("soap: true", f"soap: true\n{keys}").replace("relay", name)


def with_token(password, body="<ping>ş</ping>", version="1.1"):
    token = f"<UsernameToken><Username>partner</Username><Password>{password}</Password></UsernameToken>"
    return envelope(body, version, f'<Security xmlns="{WSSE}">{token}</Security><trace>t1</trace>')


def soap_answer(body, version="1.1", status=200):
    return Answer(status, envelope(body, version).encode(), {"Content-Type": TYPES[version]})


def looks(response):
    return response.status_code, [pair for pair in response.headers.raw if pair[0].lower() != b"date"], response.content


def test_an_untouched_envelope_passes_byte_for_byte_both_ways_and_needs_no_action(tenant, receiver):
    tenant.publish(RELAY)
    cases = [
        ("1.1", "text/xml; charset=ISO-8859-2", {"SOAPAction": '"urn:ping"'}),
        ("1.2", 'application/soap+xml; charset=ISO-8859-2; action="urn:ping"', {}),
        ("1.2", "application/soap+xml; charset=ISO-8859-2", {}),
    ]
    for version, content_type, headers in cases:
        sent = ("<!-- c -->\r\n" + envelope("<ping  a='1'>ş&#65;<![CDATA[<]]></ping>", version)).encode("iso-8859-2")
        receiver.answer(reply := soap_answer("<pong  b='2' />", version))

        response = call(tenant, "relay", sent, version, {"Content-Type": content_type, **headers})

        assert (receiver.seen()[-1].body, receiver.seen()[-1].header("content-type")) == (sent, content_type)
        assert (response.status_code, response.content) == (200, reply.body)


@pytest.mark.parametrize("version", TYPES)
def test_an_answer_is_put_in_an_envelope_of_the_requests_version(tenant, receiver, version):
    tenant.publish(RELAY)
    other = "1.2" if version == "1.1" else "1.1"
    receiver.answer(
        Answer(201, {"unit price": "a<b", "tags": [1, 2]}),
        Answer(200, b'<?xml version="1.0" encoding="ISO-8859-2"?><pong>\xba</pong>', {"Content-Type": "text/xml"}),
        soap_answer("<pong>moved</pong>", other),
        Answer(200, "plain"),
        Answer(204),
    )

    responses = [call(tenant, "relay", envelope("<ping/>", version), version) for _ in range(5)]

    assert [response.status_code for response in responses] == [200] * 5
    composed, plain_xml, moved, text, empty = [payload_of(response, version) for response in responses]
    namespace = f"{{urn:farend:{tenant.slug}:relay}}"
    fields = [(child.tag.removeprefix(namespace), child.text) for child in composed[0]]
    assert fields == [("unit_x0020_price", "a<b"), ("tags", "1"), ("tags", "2")]
    assert {element.tag for element in (composed, plain_xml, text, empty)} == {f"{namespace}relayResponse"}
    assert plain_xml.findtext(f"{namespace}result/pong") == "ş"
    assert [element.findtext(f"{namespace}result") for element in (text, empty)] == ["plain", ""]
    assert (moved.tag, moved.text) == ("pong", "moved")


def test_paths_start_in_the_body_while_xpath_and_xslt_see_the_envelope_also_after_a_retry(tenant, receiver):
    steps = """
        flow: views
        soap: true
        mode: queue
        effects: [http_egress]
        config: [RECEIVER]
        dedup_key: "{{ $.order.id }}"

        ## Step: root
        into: root
        ```xslt
        <xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform">
          <xsl:output method="text"/>
          <xsl:template match="/"><xsl:value-of select="local-name(*)"/></xsl:template>
        </xsl:stylesheet>
        ```

        ## Step: send
        endpoint: "{{ ctx.RECEIVER }}/views"
        ```compose
        { id: $.order.id, trace: xpath($, "string(/*/*/trace)"), root: assigns.root }
        ```
    """
    tenant.publish(steps)
    receiver.answer(400, 200)
    message = envelope("<order><id>007</id></order>", header="<trace>t1</trace>")

    accepted = call(tenant, "views", message)
    assert (accepted.status_code, accepted.content) == (202, b"")
    run = tenant.installation.run
    [dead] = eventually(lambda: run("dead_letters", "list", "--tenant", tenant.slug, "--json").rows())
    run("dead_letters", "retry", dead["id"])

    assert [request.json() for request in receiver.wait_for(2)] == [
        {"id": "007", "trace": "t1", "root": "Envelope"}
    ] * 2
    again = call(tenant, "views", message)
    assert (again.status_code, again.headers["Location"]) == (202, accepted.headers["Location"])


def test_a_filtered_message_gets_the_empty_202_that_soap_clients_expect(tenant):
    tenant.publish("flow: sieve\nsoap: true\n## Step: keep\n```condition\n$.ping != null\n```\n")
    response = call(tenant, "sieve", envelope("<other/>"))
    assert (response.status_code, response.content, tenant.show(response)["outcome"]) == (202, b"", "filtered")


def test_errors_are_faults_of_the_requests_version_and_have_a_journal_row(tenant, receiver):
    tenant.publish(RELAY)
    receiver.answer(BUSY)
    cases = [
        ("1.1", "<e:Envelope", 500, "Client", "not valid XML"),
        ("1.2", "<order/>", 400, "Sender", "expected a SOAP envelope"),
        ("1.2", "", 400, "Sender", "not valid XML"),
        ("1.1", "<!DOCTYPE e>" + envelope("<a/>"), 500, "Client", "DOCTYPE"),
        ("1.1", envelope("<a/>").replace(NAMESPACES["1.1"], "urn:other"), 500, "VersionMismatch", "namespace"),
        ("1.1", envelope("<a/>"), 500, "Server", "503"),
        ("1.2", envelope("<a/>", "1.2"), 500, "Receiver", "503"),
    ]
    for version, content, status, code, cause in cases:
        response = call(tenant, "relay", content, version)
        found, reason = fault_of(response, version)
        assert (response.status_code, found) == (status, code)
        assert cause in reason
    assert sorted(row["outcome"] for row in tenant.journal()) == ["failed"] * 2 + ["rejected"] * 5
    assert len(receiver.seen()) == 2


@pytest.mark.parametrize("status", [500, 200])
def test_a_fault_from_a_far_end_is_fatal_and_its_code_and_reason_reach_the_fault_sequence(tenant, receiver, status):
    handler = ALERT + "```compose\n{ kind: error.kind, fault: error.fault, said: error.body.Fault.faultstring }\n```\n"
    tenant.publish(relay("mode: queue") + "idempotency: keyed\nretry: { attempts: 3 }\n" + handler)
    receiver.answer(soap_answer(CLIENT_FAULT, status=status), path="/service")

    call(tenant, "relay", envelope("<ping/>"))

    [alert] = receiver.wait_for(1, "/alerts")
    fault = {"code": "Client.Stock", "reason": "No such article"}
    assert alert.json() == {"kind": "fatal", "fault": fault, "said": "No such article"}
    assert len(receiver.seen("/service")) == 1


def test_a_200_is_a_result_if_it_only_mentions_a_fault_or_the_step_accepts_it(tenant, receiver):
    tenant.publish(RELAY, relay(name="lenient") + "accept: [200]\n")
    wide = Answer(200, envelope(CLIENT_FAULT).encode("utf-16"), {"Content-Type": "text/xml; charset=utf-16"})
    receiver.answer(soap_answer("<meter><Fault>3</Fault></meter>"), wide, soap_answer(CLIENT_FAULT))
    assert [tenant.post(flow, {}).status_code for flow in ("relay", "relay", "lenient")] == [200, 502, 200]


def test_a_fault_sequence_can_answer_with_the_far_ends_own_fault(tenant, receiver):
    tenant.publish(RELAY + "\n## Fault: pass-on\n```compose\nerror.body\n```\n")
    receiver.answer(soap_answer(CLIENT_FAULT, status=500))

    old, new = (call(tenant, "relay", envelope("<ping/>", version), version) for version in TYPES)

    assert (old.status_code, *fault_of(old)) == (500, "Client.Stock", "No such article")
    assert (new.status_code, *fault_of(new, "1.2")) == (400, "Sender", "No such article")


def test_a_stranger_gets_the_same_plain_401_at_every_address(tenant, receiver):
    no_soap = RELAY.replace("soap: true", "auth: public").replace("relay", "plain")
    tenant.publish(RELAY, relay("auth: wsse\nmax_size: 1KiB\nrate_limit: 1/h", "tokens"), no_soap)
    bodies = [envelope("<ping/>"), with_token("wrong"), with_token("wrong", "<a/>" * 30_000), "<broken"]

    responses = [call(tenant, flow, body, key=None) for flow in ("relay", "tokens", "plain", "none") for body in bodies]
    responses.append(call(tenant, "relay", with_token(tenant.key), key=None))

    assert all(looks(response) == looks(responses[0]) for response in responses)
    assert (responses[0].status_code, responses[0].json()["kind"]) == (401, "unauthorized")
    assert call(tenant, "plain", bodies[0]).status_code == 404
    outsider = with_token(tenant.installation.tenant().key)
    tenant.installation.settle()
    assert {call(tenant, flow, outsider, key=None).status_code for flow in ("relay", "tokens", "none")} == {403}
    assert receiver.seen() == []
    assert call(tenant, "tokens", with_token(tenant.key), key=None).status_code == 200


def test_a_strangers_long_body_is_refused_before_it_has_all_come(tenant):
    tenant.publish(relay("auth: wsse"))
    head = f"POST /soap/{tenant.slug}/relay HTTP/1.1\r\nHost: x\r\nContent-Length: 5000000\r\n\r\n"
    with socket.create_connection(("127.0.0.1", tenant.installation.servers[-1].port), 10) as connection:
        connection.sendall(head.encode() + b"<a>" * 23_000)
        assert connection.recv(12) == b"HTTP/1.1 401"


def test_the_key_in_a_token_reaches_neither_the_far_end_nor_the_journal(tenant, receiver):
    tenant.publish(relay("auth: wsse") + ALERT)
    message, long = with_token(tenant.key), with_token(tenant.key, "<ping>ş</ping>" * 20_000)
    responses = [
        call(tenant, "relay", message, key=None),
        call(tenant, "relay", message),
        call(tenant, "relay", long, key=None),
        call(tenant, "relay", gzip.compress(long.encode()), key=None, headers={"Content-Encoding": "gzip"}),
        call(tenant, "relay", message.encode("utf-16"), key=None, headers={"Content-Type": "text/xml; charset=utf-16"}),
        call(tenant, "relay", message[:-5], key=None),
    ]

    assert [response.status_code for response in responses] == [200] * 5 + [500]
    assert receiver.seen()[0].body.decode() == envelope("<ping>ş</ping>", header="<trace>t1</trace>")
    assert [request.body.decode().count("ş") for request in receiver.seen()] == [1, 1, 20_000, 20_000, 1, 0]
    assert not any(tenant.key.encode() in request.body for request in receiver.seen())
    assert tenant.key not in json.dumps([tenant.show(response) for response in responses])


def test_the_http_door_takes_the_token_out_too(tenant, receiver):
    tenant.publish(relay("auth: wsse") + ALERT)
    message = with_token(tenant.key)
    responses = [
        tenant.post("relay", message, content_type="text/xml"),
        tenant.post("relay", message.encode("utf-16"), content_type="text/xml; charset=utf-16"),
        tenant.post("relay", message[:-5], content_type="text/xml"),
        tenant.post("relay", {"id": 7}),
    ]

    assert [response.status_code for response in responses] == [200, 200, 400, 200]
    stripped = envelope("<ping>ş</ping>", header="<trace>t1</trace>")
    assert [request.body.decode() for request in receiver.seen()] == [stripped, stripped, "", '{"id":7}']


def test_the_file_door_takes_the_token_out_too(tenant, receiver):
    tenant.publish(relay("auth: wsse\nfiles: {dir: in, settle: 10ms}") + ALERT)
    inbox, message = Directory.of(tenant, "in"), with_token(tenant.key)
    inbox.drop("order.xml", message)
    inbox.drop("wide.xml", message.encode("utf-16"))
    inbox.drop("cut.txt", message[:-5])

    stripped = envelope("<ping>ş</ping>", header="<trace>t1</trace>")
    assert {request.body.decode("utf-8", "replace") for request in receiver.wait_for(2)} == {stripped}
    assert "XML" in inbox.note("cut.txt") and tenant.key not in inbox.note("cut.txt")
    eventually(lambda: len(tenant.journal("--outcome", "delivered")) == 2)
    assert tenant.key not in json.dumps([tenant.show(row["id"]) for row in tenant.journal()])
    assert len(receiver.seen()) == 2


def test_a_test_message_from_the_admin_loses_its_token_too(tenant, receiver):
    tenant.publish(relay("auth: wsse"))
    with admin_page(tenant.installation.url, PASSWORD, operator_of(tenant)) as page:
        page.goto(f"{tenant.installation.url}/admin/flows/flow/")
        page.locator("tbody a").first.click()
        page.get_by_role("link", name="Send a test message").click()
        page.get_by_label("Body").fill(with_token(tenant.key))
        page.get_by_role("button", name="Send", exact=True).click()
        [request] = receiver.wait_for(1)
    assert request.body.decode() == envelope("<ping>ş</ping>", header="<trace>t1</trace>")


def test_a_trigger_which_cannot_refuse_a_token_is_not_published_with_wsse(tenant):
    refusal = tenant.publish(relay("auth: wsse\ntrigger: sftp.poll\nwith: {dir: in}"), check=False)
    assert "`auth: wsse` cannot go with `trigger`" in refusal.stderr


def test_the_wsdl_of_a_disabled_tenant_is_that_of_an_unknown_one(tenant):
    tenant.publish(RELAY)
    get, url = tenant.installation.client.get, f"{address(tenant, 'relay')}?wsdl"
    assert get(url).status_code == 200

    tenant.installation.run("tenant", "disable", tenant.slug)
    tenant.installation.settle()

    assert get(url).status_code == 404
    assert looks(get(url)) == looks(get(url.replace(tenant.slug, "nobody")))
