"""Far-end health holds in every binding."""

from contextlib import ExitStack

import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.brokers.flows import acting
from tests.far_end.databases import Database
from tests.far_end.importing.imported import Imported
from tests.far_end.notes_service import Notes, notes_connector
from tests.far_end.proxy import Proxy
from tests.far_end.receiver import Answer
from tests.far_end.standard.test_smtp import HELLO, Mailbox, serving
from tests.far_end.test_far_end_health import QUEUE, attempts, left, state
from tests.support import eventually, free_port

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:aiosmtpd")
TEXT = "{{ $.text }}"
WSDL = """
<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:n="urn:notes" targetNamespace="urn:notes">
<types><x:schema targetNamespace="urn:notes"><x:element name="Add"><x:complexType><x:sequence>
  <x:element name="text" type="x:string"/></x:sequence></x:complexType></x:element></x:schema></types>
<message name="Note"><part name="body" element="n:Add"/></message>
<portType name="Notes"><operation name="Add"><input message="n:Note"/></operation></portType>
<binding name="Soap" type="n:Notes"><s:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Add"><s:operation soapAction="Add"/><input><s:body use="literal"/></input></operation></binding>
<service name="Notes"><port name="Soap" binding="n:Soap"><s:address location="http://127.0.0.1/ws"/></port></service>
</definitions>
"""


def mail_settings(port):
    return {"host": "127.0.0.1", "port": port, "tls": "none", "from": "shop@example.org"}


def mailed(mailbox):
    return [each.content.split()[-1].decode() for each in mailbox.envelopes]


def test_a_backlog_waits_and_arrives_once_in_every_binding(tenant, receiver, rabbit, mosquitto, sftp):
    mailbox, notes, queue = Mailbox(), Notes(), rabbit.queue()
    databases = [Database("postgresql"), Database("mariadb")]
    if absences := [each.absence for each in databases if each.absence]:
        pytest.skip(absences[0])
    with ExitStack() as stack:
        servers = {"amqp": rabbit.port, "mqtt": mosquitto.port, "sftp": sftp.port, "soap": receiver.port}
        servers |= {"smtp": stack.enter_context(serving(mailbox)), "grpc": stack.enter_context(notes.serving())}
        servers |= {each.engine: stack.enter_context(each).port for each in databases}
        ports = {name: free_port() for name in servers}
        for name, server in (("amqp", rabbit), ("mqtt", mosquitto), ("sftp", sftp)):
            server.connect(tenant, port=ports[name])
        add_connection(tenant, "smtp", "main", settings=mail_settings(ports["smtp"]))
        grpc = notes_connector(tenant).connect(f"http://127.0.0.1:{ports['grpc']}", name="main")
        soap = Imported(tenant, tenant.write(files={"notes.wsdl": WSDL}) / "notes.wsdl")
        soap.connect(f"http://127.0.0.1:{ports['soap']}/ws", name="main")
        receiver.answer(Answer(202, b""))
        writes = {
            "amqp": ("amqp.publish", {"routing_key": queue, "body": TEXT}),
            "mqtt": ("mqtt.publish", {"topic": f"{mosquitto.topic}/out", "body": TEXT}),
            "sftp": ("sftp.put", {"path": "{text}", "params": {"text": TEXT}, "body": "a"}),
            "smtp": ("smtp.send", HELLO | {"text": TEXT}),
            "grpc": (f"{grpc.name}.Add", {"text": TEXT}),
            "soap": (f"{soap.name}.Add", {"text": TEXT}),
        }
        for each in databases:
            each.run("CREATE TABLE notes (note varchar(9))")
            add_connection(tenant, "sql", each.engine, *each.options(port=ports[each.engine]))
            insert = {"statement": "INSERT INTO notes VALUES (:text)", "parameters": {"text": TEXT}}
            writes[each.engine] = ("sql.execute", insert, each.engine)
        tenant.publish(*(acting(name, *write, **QUEUE) for name, write in writes.items()))

        texts = [f"n{number:02}" for number in range(10)]
        for text in texts:
            assert {tenant.post(name, {"text": text}).status_code for name in writes} == {202}
        eventually(lambda: state(tenant).split() == ["down"] * len(writes))
        for name in writes:
            stack.enter_context(Proxy(servers[name], ports[name]))
        eventually(lambda: not left(tenant) and state(tenant) == "up" and len(mosquitto.seen) >= len(texts))

        arrived = {
            "amqp": [each.body.decode() for each in rabbit.take(queue)],
            "mqtt": [each.payload.decode() for each in mosquitto.seen],
            "sftp": sftp.names(""),
            "smtp": mailed(mailbox),
            "grpc": notes.seen,
            "soap": [request.body.partition(b"<text>")[2][:3].decode() for request in receiver.seen()],
        } | {each.engine: [note for (note,) in each.run("SELECT note FROM notes")] for each in databases}
    assert {name: sorted(each) for name, each in arrived.items()} == dict.fromkeys(writes, texts)
    assert sum(row["outcome"] == "failed" for row in attempts(tenant)) < len(writes) * len(texts)


def test_messages_follow_a_connection_that_has_moved(tenant):
    add_connection(tenant, "smtp", "main", settings=mail_settings(free_port()))
    tenant.publish(acting("mail", "smtp.send", HELLO | {"text": TEXT}, **QUEUE))
    for text in "abcdef":
        tenant.post("mail", {"text": text})
    eventually(lambda: state(tenant) == "down")
    with serving(mailbox := Mailbox()) as port:
        add_connection(tenant, "smtp", "main", "--yes", settings={"port": port})
        eventually(lambda: not left(tenant))
    assert sorted(mailed(mailbox)) == list("abcdef")


def test_a_proxy_that_accepts_and_hangs_up_does_not_pass_for_its_server(tenant):
    with Proxy(free_port()) as proxy:
        add_connection(tenant, "smtp", "main", settings=mail_settings(proxy.port))
        tenant.publish(acting("mail", "smtp.send", HELLO, **QUEUE))
        for number in range(5):
            tenant.post("mail", {"n": number})
        eventually(lambda: state(tenant) != "up")
        seen = proxy.accepted
        eventually(lambda: proxy.accepted >= seen + 3, what="three more connections")
        assert state(tenant) == "down"
