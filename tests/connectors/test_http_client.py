"""The client against a server that says exactly the bytes that a test gives it."""

import asyncio
import gzip
import ssl
from datetime import UTC, datetime, timedelta
from time import monotonic

import pytest
import uvloop
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from connectors.http.client import Client
from connectors.http.connection import Connection
from connectors.wire import AnswerLost, AnswerUnusable, NeverSent, NotAllowed, WireError
from tenants.egress import EgressRules
from tenants.gate import TenantView

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE, CUT = object(), object()
CEILING = 1000


def tenant(*allowed):
    return TenantView(1, "acme", True, 30, EgressRules("acme", allowed), {}, (), {})


class Wire:
    """Answers each request with the next script: pieces of bytes, written apart, CLOSE, or CUT below TLS."""

    def __init__(self, *scripts, tls=None, origin="http://127.0.0.1"):
        self.scripts, self.tls, self.origin = list(scripts), tls, origin
        self.heads, self.writers = [], []
        self.tenant = tenant("127.0.0.1")

    def call(self, *methods, **options):
        """Make the calls in turn with one client. Gives a Reply or a WireError for each."""
        return uvloop.run(self._call(methods or ["GET"], **options))

    async def _call(self, methods, path="/", headers=(), seconds=10, trust=None, calm=False):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self.tls)
        url = f"{self.origin}:{server.sockets[0].getsockname()[1]}{path}"
        client, results = Client(), []
        for method in methods:
            try:
                deadline = monotonic() + seconds
                results.append(await client.send(self.tenant, method, url, headers, None, deadline, CEILING, trust))
            except WireError as error:
                results.append(error)
            if calm:
                await self._calm()
        server.close()
        for writer in self.writers:
            writer.transport.abort()
        await asyncio.sleep(0.01)
        return results

    async def _calm(self):
        """Counts turns of the loop, since on a busy machine any length of time can pass in one."""
        for _ in range(20):
            await asyncio.sleep(0.002)

    async def _serve(self, reader, writer):
        self.writers.append(writer)
        try:
            while True:
                self.heads.append(await reader.readuntil(b"\r\n\r\n"))
                for piece in self.scripts.pop(0):
                    if piece is CLOSE:
                        writer.close()
                        return
                    if piece is CUT:
                        writer.transport.abort()
                        return
                    writer.write(piece)
                    await asyncio.sleep(0.001)
        except (OSError, EOFError, RuntimeError):
            writer.close()


@pytest.mark.parametrize(
    "script",
    [
        [HELLO],
        [bytes([byte]) for byte in HELLO],
        [CHUNKED, b"2;ext=1\r\nhe\r\n", b"3\r\nllo\r\n0\r\nX-Hint: trailer\r\n\r\n"],
        [b"HTTP/1.0 200 OK\r\n\r\nhe", b"llo", CLOSE],
        [OK + b"Connection: close\r\nContent-Length: 5\r\n\r\nhello"],
        [b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nX-Hint: early\r\n\r\n" + HELLO],
        [b"HTTP/1.1 200\r\ncontent-length:5 \r\nX-Name: \xe9\r\n\r\nhello"],
        [OK + b"Content-Encoding: GZIP\r\n\r\n" + gzip.compress(b"he") + gzip.compress(b"llo"), CLOSE],
    ],
    ids=["sized", "dribbled", "chunked", "until-closed", "last", "interim", "loose", "gzip"],
)
def test_every_framing_gives_the_body_and_leaves_the_next_call_clean(script):
    first, second = Wire(script, [OK + b"Content-Length: 4\r\n\r\nnext"]).call("GET", "GET")
    assert (first.status, first.body, second.body) == (200, b"hello", b"next")
    assert first.header("x-hint") is first.header("content-encoding") is None


def test_an_answer_with_no_body_is_not_waited_for():
    sized = OK + b"Content-Length: 5000\r\n\r\n"
    wire = Wire([sized], [b"HTTP/1.1 204 No Content\r\n\r\n"], [sized.replace(b"200", b"304")], [HELLO])
    replies = wire.call("HEAD", "DELETE", "GET", "GET")
    assert [(reply.status, reply.body) for reply in replies] == [(200, b""), (204, b""), (304, b""), (200, b"hello")]
    assert replies[0].header("content-length") == "5000"


def test_a_connection_is_used_again_unless_it_was_closed_or_spoke_unasked():
    stray = OK + b"Content-Length: 5\r\n\r\nstray"
    wire = Wire([HELLO], [HELLO, CLOSE], [HELLO + stray], [HELLO, stray], [HELLO])
    assert [reply.body for reply in wire.call(*["POST"] * 5, calm=True)] == [b"hello"] * 5
    assert (len(wire.heads), len(wire.writers)) == (5, 4)


def test_a_kept_connection_that_closes_before_the_request_leaves_is_replaced(monkeypatch):
    exchange, used = Connection.exchange, set()

    def closing_when_used_again(connection, *arguments):
        if connection in used:
            connection.transport.close()
        used.add(connection)
        return exchange(connection, *arguments)

    monkeypatch.setattr(Connection, "exchange", closing_when_used_again)
    wire = Wire([HELLO], [HELLO])
    assert [reply.body for reply in wire.call("POST", "POST")] == [b"hello"] * 2
    assert (len(wire.heads), len(wire.writers)) == (2, 2)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([CLOSE], "closed the connection"),
        ([HELLO[:-1], CLOSE], "closed the connection"),
        ([CHUNKED + b"2\r\nhe\r\n", CLOSE], "closed the connection"),
        ([OK + b"X-Half", CLOSE], "closed the connection"),
        ([b"220 mail ready\r\n"], "not HTTP"),
        ([CHUNKED + b"zz\r\n"], "not HTTP"),
        ([OK + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"], "not HTTP"),
        ([b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: other\r\n\r\n"], "not HTTP"),
        ([OK + b"X-Pad: " + b"x" * 600_000], "too many headers"),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" * 20_000], "too many headers"),
    ],
    ids=range(10),
)
def test_a_broken_answer_is_lost_and_the_request_is_not_sent_again(script, cause):
    wire = Wire(script, [HELLO])
    [error] = wire.call("POST")
    assert (type(error), len(wire.heads)) == (AnswerLost, 1)
    assert cause in str(error)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([OK + b"Content-Length: 1001\r\n\r\n"], "ceiling"),
        ([CHUNKED + b"3e9\r\n" + bytes(1001)], "ceiling"),
        ([OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(bytes(500_000)), CLOSE], "ceiling"),
        ([OK + b"Content-Encoding: gzip\r\n\r\nplain", CLOSE], "damaged"),
        ([OK + b"Content-Encoding: br\r\n\r\nplain", CLOSE], "other than gzip"),
    ],
    ids=range(5),
)
def test_an_unusable_body_is_refused_without_waiting_for_the_rest(script, cause):
    [error] = Wire(script).call(seconds=2)
    assert (type(error), error.status) == (AnswerUnusable, 200)
    assert cause in str(error)


def test_a_late_answer_is_not_taken_for_that_of_the_next_call():
    wire = Wire([HELLO[:-2]], [HELLO])
    late, reply = wire.call("GET", "GET", seconds=0.3)
    assert (type(late), late.timed_out, reply.body, len(wire.writers)) == (AnswerLost, True, b"hello", 2)


def test_the_head_is_written_once_and_as_given():
    wire = Wire([HELLO])
    wire.call("POST", path="/a%20b/ă c?q=%2F#part", headers=[("Accept", "text/csv")])
    first, *lines = wire.heads[0].decode().splitlines()
    assert first == "POST /a%20b/%C4%83%20c?q=%2F HTTP/1.1"
    assert [line for line in lines if line.startswith(("Accept:", "Content-"))] == [
        "Accept: text/csv",
        "Content-Length: 0",
    ]


@pytest.mark.parametrize("header", [("Host", "other"), ("content-length", "0"), ("X-A", "b\r\nX-B: c"), ("X A", "b")])
def test_a_header_that_would_change_the_framing_is_refused(header):
    wire = Wire()
    assert ([type(error) for error in wire.call(headers=[header])], wire.writers) == ([NotAllowed], [])


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_not_dialled_without_a_rule_however_it_is_spelled(host):
    wire = Wire(origin=f"http://{host}")
    wire.tenant = tenant()
    [error] = wire.call()
    assert (type(error), wire.writers) == (NotAllowed, [])
    assert "farend tenant allow acme" in str(error)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a self-signed certificate for localhost, and its key."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=test"),
        datetime.now(UTC),
    )
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    signed = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), False).sign(
        key, hashes.SHA256()
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "localhost.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    return path


@pytest.fixture
def serving(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    return context


@pytest.fixture
def trust(certificate):
    return ssl.create_default_context(cafile=certificate)


def test_calls_go_over_tls_to_a_far_end_that_is_trusted(serving, trust):
    wire = Wire([HELLO], [OK + b"\r\nhello", CLOSE], tls=serving, origin="https://localhost")
    assert [reply.body for reply in wire.call("GET", "GET", trust=trust)] == [b"hello", b"hello"]
    assert len(wire.writers) == 1


def test_an_answer_whose_end_tls_does_not_vouch_for_keeps_its_status_and_names_the_cause(serving, trust):
    wire = Wire([b"HTTP/1.0 422 No\r\n\r\nhel", CUT], tls=serving, origin="https://localhost")
    [error] = wire.call("POST", trust=trust)
    assert (type(error), error.status) == (AnswerUnusable, 422)
    assert "close_notify" in str(error)


def test_nothing_is_sent_to_a_stranger_or_under_the_wrong_name(serving, trust):
    for origin, trusted in (("https://localhost", None), ("https://127.0.0.1", trust)):
        wire = Wire(tls=serving, origin=origin)
        [error] = wire.call("POST", trust=trusted)
        assert (type(error), wire.heads) == (NeverSent, [])
        assert "certificate" in str(error)


def test_a_handshake_that_never_ends_has_sent_nothing():
    [error] = Wire([], origin="https://127.0.0.1").call("POST", seconds=0.1)
    assert type(error) is NeverSent and "timed out" in str(error)
