"""A client certificate that is refused under TLS 1.3 parks nothing, and the error names it."""

import asyncio
import getpass
import select
import shutil
import socket
import ssl
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import grpc
import pytest
import uvloop

from connectors.http.connection import Connection
from connectors.tls import tls_context
from connectors.wire import NeverSent
from tests.certificates import issued, self_signed
from tests.far_end.accounts import add_connection, calling
from tests.far_end.brokers.flows import acting
from tests.far_end.brokers.servers import Rabbit
from tests.far_end.importing.imported import Imported
from tests.far_end.installation import Process
from tests.far_end.nginx import Nginx, needs_nginx
from tests.far_end.notes_service import Notes, notes_connector
from tests.far_end.receiver import Answer
from tests.far_end.standard.test_smtp import HELLO, Mailbox, serving
from tests.support import free_port

MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
CAUSES = {"missing": "demands a client certificate", "stranger": "does not know its authority", "expired": "expired"}


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    folder, authority, server = tmp_path_factory.mktemp("pki"), issued("Clients"), self_signed("localhost")
    (folder / "server").write_text("".join(server))
    (folder / "clients").write_text(authority[0])
    pairs = {
        "missing": (),
        "stranger": issued("shop", issued("Others")),
        "expired": issued("shop", authority, expired=True),
        "good": issued("shop", authority),
    }
    secrets = {case: dict(zip(("client_cert", "client_key"), pair, strict=False)) for case, pair in pairs.items()}
    return SimpleNamespace(folder=folder, server=server, clients=authority[0], trust={"ca_cert": server[0]}, of=secrets)


def demanding(pki):
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=pki.clients)
    tls.load_cert_chain(pki.folder / "server")
    tls.minimum_version, tls.verify_mode = ssl.TLSVersion.TLSv1_3, ssl.CERT_REQUIRED
    return tls


@contextmanager
def front(tls, serve):
    """OpenSSL on plain sockets, where it sends its alerts and then closes with the request unread."""

    def shake_hands(caller):
        with caller, suppress(OSError), tls.wrap_socket(caller, server_side=True) as secured:
            serve(secured)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=shake_hands, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def relay_to(port):
    def relay(near):
        with socket.create_connection(("127.0.0.1", port)) as far:
            other = {near: far, far: near}
            while data := (source := select.select(other, [], [])[0][0]).recv(2**16):
                other[source].sendall(data)

    return relay


def check(tenant, body, causes=None, kind="retryable"):
    """Each case has a flow of its name."""
    for case in CAUSES:
        problem = tenant.post(case, body).json()
        assert problem["kind"] == kind and "client certificate (`client_cert`)" in problem["detail"], (case, problem)
        assert causes is None or causes[case] in problem["detail"]
    assert tenant.post("good", body).status_code == 200


def publish_http(tenant, pki, port, keys=""):
    url = f"https://localhost:{port}"
    for case, secrets in pki.of.items():
        add_connection(tenant, "http", case, "--base-url", url, settings=pki.trust, secrets=secrets)
    tenant.config("RECEIVER", url)
    tenant.publish(*(calling(case, keys, name=case) for case in pki.of))


@pytest.mark.parametrize("keys", ["", 'dedup_key: "{{ $.id }}"'])
def test_http(tenant, receiver, pki, keys):
    with front(demanding(pki), relay_to(receiver.port)) as port:
        publish_http(tenant, pki, port, keys)
        # The alert may come before the request is written, while it is, or after.
        for number, size in enumerate([0, 0, 0, 100_000, 900_000]):
            check(tenant, {"id": number, "padding": "x" * size}, CAUSES)
    assert ([body["id"] for body in receiver.bodies()], tenant.dead_letters()) == ([0, 1, 2, 3, 4], [])


def test_http_with_a_server_that_asks_for_it_after_the_request(tenant, pki):
    tls, taken = demanding(pki), []
    tls.post_handshake_auth = True

    def shown(caller):
        with suppress(ValueError):
            return caller.getpeercert()

    def serve(caller):
        request = caller.recv(2**16)
        caller.verify_client_post_handshake()
        caller.do_handshake()
        caller.settimeout(0.01)
        while not shown(caller):
            with suppress(TimeoutError):
                if not caller.recv(1):
                    return
        taken.append(request.partition(b"\r\n\r\n")[2])
        caller.sendall(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    with front(tls, serve) as port:
        publish_http(tenant, pki, port)
        check(tenant, {"id": 1}, CAUSES)
    assert taken == [b'{"id":1}']


def test_a_server_that_takes_the_certificate_and_then_hangs_up_leaves_doubt(tenant, pki):
    with front(demanding(pki), lambda caller: caller.recv(2**16)) as port:
        publish_http(tenant, pki, port)
        assert tenant.post("good", {}).json()["kind"] == "unknown"


def verifying(pki, protocol, location):
    files = f"ssl_certificate {pki.folder}/server; ssl_certificate_key {pki.folder}/server;"
    clients = f"ssl_client_certificate {pki.folder}/clients; ssl_verify_client on; ssl_protocols TLSv1.3;"
    return f"listen PORT ssl {protocol}; {files} {clients} location / {{ {location}; }}"


@needs_nginx
def test_http_behind_nginx(tenant, receiver, pki):
    nginx = Nginx(tenant.installation, verifying(pki, "", "proxy_pass http://BACKEND"), receiver.port)
    publish_http(tenant, pki, nginx.port)
    check(tenant, {"id": 1}, kind="fatal")
    nginx.process.kill()
    assert receiver.bodies() == [{"id": 1}]


def publish_imported(tenant, pki, port, importer, action, *fields):
    bare, certified = importer(), importer("--auth", "mtls")
    flows = []
    for case, secrets in pki.of.items():
        connector = certified if secrets else bare
        url = f"https://localhost:{port}"
        add_connection(tenant, connector.name, case, "--base-url", url, settings=pki.trust, secrets=secrets)
        flows.append(connector.flow(action, *fields, flow=case, then=f"connection: {case}\n"))
    tenant.publish(*flows)


@pytest.mark.parametrize("server", ["openssl", "grpc", pytest.param("nginx", marks=needs_nginx)])
def test_grpc(tenant, pki, server):
    notes, tls = Notes(), demanding(pki)
    tls.set_alpn_protocols(["h2"])
    with ExitStack() as stack:
        if server == "grpc":
            pair = pki.server[1].encode(), pki.server[0].encode()
            port = stack.enter_context(notes.serving(grpc.ssl_server_credentials([pair], pki.clients.encode(), True)))
        elif server == "openssl":
            port = stack.enter_context(front(tls, relay_to(stack.enter_context(notes.serving()))))
        else:
            settings = verifying(pki, "http2", "grpc_pass BACKEND")
            nginx = Nginx(tenant.installation, settings, stack.enter_context(notes.serving()))
            stack.callback(nginx.process.kill)
            port = nginx.port
        publish_imported(tenant, pki, port, partial(notes_connector, tenant), "Add", "text")
        check(tenant, {"text": "a"}, CAUSES if server == "openssl" else None)
    assert notes.seen == ["a"]


WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:n="urn:notes" targetNamespace="urn:notes">
<message name="Note"><part name="text" type="xs:string"/></message>
<portType name="Notes"><operation name="Add"><input message="n:Note"/></operation></portType>
<binding name="Soap" type="n:Notes"><soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Add"><soap:operation soapAction="add"/><input><soap:body use="literal"/></input></operation>
</binding>
<service name="Notes"><port name="Soap" binding="n:Soap"><soap:address location="https://localhost/"/></port></service>
</definitions>"""


def test_soap(tenant, receiver, pki):
    receiver.answer(Answer(202, b""))
    wsdl = tenant.write(files={"notes.wsdl": WSDL}) / "notes.wsdl"
    with front(demanding(pki), relay_to(receiver.port)) as port:
        publish_imported(tenant, pki, port, partial(Imported, tenant, wsdl), "Add", "text")
        check(tenant, {"text": "a"}, CAUSES)
    assert b">a<" in receiver.only().body


def publish_standard(tenant, pki, action, arguments, settings, **secrets):
    for case, pair in pki.of.items():
        given = {"host": "localhost", **pki.trust, **settings}
        add_connection(tenant, action.partition(".")[0], case, settings=given, secrets=pair | secrets)
    tenant.publish(*(acting(case, action, arguments, case) for case in pki.of))


@pytest.mark.parametrize("tls", ["starttls", "implicit"])
def test_smtp(tenant, pki, tls):
    mailbox = Mailbox()
    with ExitStack() as stack:
        if tls == "starttls":
            port = stack.enter_context(serving(mailbox, tls_context=demanding(pki)))
        else:
            port = stack.enter_context(front(demanding(pki), relay_to(stack.enter_context(serving(mailbox)))))
        publish_standard(tenant, pki, "smtp.send", HELLO, {"port": port, "tls": tls, "from": "shop@example.org"})
        check(tenant, {}, CAUSES if tls == "implicit" else None)
    assert len(mailbox.envelopes) == 1


def test_amqp(tenant, pki):
    with Rabbit() as rabbit, front(demanding(pki), relay_to(rabbit.port)) as port:
        arguments = {"routing_key": (queue := rabbit.queue()), "body": "a"}
        publish_standard(tenant, pki, "amqp.publish", arguments, {"port": port, "user": "guest"}, password="guest")
        check(tenant, {})
        assert [message.body for message in rabbit.take(queue)] == [b"a"]


@pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed")
def test_mqtt(tenant, pki, tmp_path):
    port, files = free_port(), {"cafile": "clients", "certfile": "server", "keyfile": "server"}
    lines = [f"user {getpass.getuser()}", "allow_anonymous true", f"listener {port} 127.0.0.1"]
    lines += ["require_certificate true", "log_type all", *(f"{key} {pki.folder / files[key]}" for key in files)]
    (tmp_path / "conf").write_text("\n".join(lines) + "\n")
    broker = Process([MOSQUITTO, "-c", tmp_path / "conf"], {}, tmp_path / "log", None)
    try:
        broker.wait_for("running")
        publish_standard(tenant, pki, "mqtt.publish", {"topic": "a", "body": "a"}, {"port": port})
        check(tenant, {})
        assert broker.log.count("Received PUBLISH") == 1
    finally:
        broker.kill()


def test_a_key_that_is_not_the_certificates_is_refused_when_it_is_entered(tenant, pki):
    secrets = pki.of["good"] | {"client_key": pki.of["expired"]["client_key"]}
    refused = add_connection(tenant, "mqtt", "main", settings={"host": "localhost"}, secrets=secrets, check=False)
    assert "belongs to `client_key`" in refused.stderr


def test_the_alert_is_read_although_the_write_that_crossed_it_has_failed(pki):
    async def call(port):
        loop, tls = asyncio.get_running_loop(), tls_context(pki.server[0], None, None)
        sock = socket.create_connection(("127.0.0.1", port))
        with sock.dup() as watched:
            _, connection = await loop.create_connection(
                lambda: Connection(None), sock=sock, ssl=tls, server_hostname="localhost"
            )
            poller = select.poll()
            poller.register(watched, select.POLLHUP)
            # The server refuses and resets between the loop's last look at the socket and the write.
            loop.call_soon(lambda: (judge.set(), poller.poll(20_000)))
            await connection.exchange(b"POST / HTTP/1.1\r\n\r\n", None, 1000, False)

    def serve():
        with listener.accept()[0] as caller, suppress(OSError):
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            tls = demanding(pki).wrap_bio(incoming, outgoing, server_side=True)
            for is_last in (False, True):
                assert not is_last or judge.wait(20)
                incoming.write(caller.recv(2**16))
                with suppress(ssl.SSLError):
                    tls.do_handshake()
                caller.sendall(outgoing.read())

    judge = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        with pytest.raises(NeverSent, match="demands a client certificate"):
            uvloop.run(call(listener.getsockname()[1]))
