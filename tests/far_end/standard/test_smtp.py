"""The smtp connector, against aiosmtpd."""

import asyncio
import email
import email.policy
import ssl
from base64 import b64encode
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from tests.certificates import self_signed
from tests.far_end.accounts import add_connection
from tests.far_end.proxy import Proxy
from tests.support import free_port

# aiosmtpd warns of its own use of `login_data`.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:aiosmtpd")
KEYS = ("from", "to", "cc", "bcc", "subject", "text", "html", "headers")
GIVEN = ", ".join(f'{key}: "{{{{ $.{key} }}}}"' for key in KEYS)
HELLO = {"to": "ann@example.org", "subject": "Hello", "text": "Hello"}


def flow(name, connection, given=GIVEN):
    step = f"## Step: send\naction: smtp.send\nconnection: {connection}\nwith: {{ {given} }}"
    return f"flow: {name}\neffects: [connector]\n{step}"


class Mailbox:
    def __init__(self):
        self.envelopes = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if refusal := {"full@example.org": "452 Mailbox full", "gone@example.org": "550 No such user"}.get(address):
            return refusal
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 Queued as 7"

    def only(self):
        [envelope] = self.envelopes
        return envelope, email.message_from_bytes(envelope.content, policy=email.policy.default)


class Server(Controller):
    """It hangs up on its callers when it stops, which aiosmtpd leaves undone."""

    sessions = ()

    def factory(self):
        self.sessions += (super().factory(),)
        return self.sessions[-1]

    def stop(self):
        async def hang_up():
            for session in self.sessions:
                if session.transport:
                    session.transport.abort()
            await asyncio.sleep(0.01)

        asyncio.run_coroutine_threadsafe(hang_up(), self.loop).result()
        super().stop()


@contextmanager
def serving(mailbox, **options):
    server = Server(mailbox, "127.0.0.1", free_port(), server_hostname="mail.test", **options)
    server.start()
    try:
        yield server.port
    finally:
        server.stop()


@pytest.fixture(scope="module")
def _office(installation):
    tenant, mailbox = installation.tenant(), Mailbox()
    with serving(mailbox) as port, Proxy(port) as proxy:
        settings = {"host": "127.0.0.1", "port": proxy.port, "tls": "none", "from": "Shop <shop@example.org>"}
        add_connection(tenant, "smtp", "main", settings=settings)
        files = '[{ name: "{{ $.name }}", content: "{{ from_base64($.data) }}" }, { name: a.csv, content: "é;1" }]'
        page = 'to: ann@example.org, subject: Hi, html: "<p>{{ $.name }}</p>"'
        attach = flow("attach", "main", f"{GIVEN}, attachments: {files}")
        tenant.publish(flow("mail", "main"), attach, flow("page", "main", page))
        yield SimpleNamespace(tenant=tenant, post=tenant.post, mailbox=mailbox, proxy=proxy)


@pytest.fixture
def office(_office):
    _office.mailbox.envelopes.clear()
    return _office


def test_a_mail_arrives_whole(office):
    data, name = bytes(range(256)), 'Rechnung "März" für Müller & Söhne.pdf'
    given = {"to": ["Müller, Jörg <j@straße.example>", "ann@example.org"], "bcc": "hidden@example.org"}
    given |= {"subject": "Grüße 🚚", "text": "Żółć\n.\nend\n", "html": "<p>Żółć</p>\n", "headers": {"X-Order": 7}}
    answer = office.post("attach", given | {"name": name, "data": b64encode(data).decode()})

    envelope, mail = office.mailbox.only()
    assert answer.json() == {"message_id": mail["Message-ID"], "reply": "Queued as 7"}
    assert envelope.mail_from == "shop@example.org"
    assert envelope.rcpt_tos == ["j@xn--strae-oqa.example", "ann@example.org", "hidden@example.org"]
    assert b"hidden" not in envelope.content and envelope.content.isascii()
    assert [each.display_name for each in mail["To"].addresses] == ["Müller, Jörg", ""]
    assert (mail["Subject"], mail["X-Order"], mail["MIME-Version"]) == ("Grüße 🚚", "7", "1.0")
    assert mail.get_body(["plain"]).get_content().splitlines() == ["Żółć", ".", "end"]
    assert mail.get_body(["html"]).get_content().strip() == "<p>Żółć</p>"
    files = [(each.get_filename(), each.get_content_type(), each.get_content()) for each in mail.iter_attachments()]
    assert files == [(name, "application/pdf", data), ("a.csv", "text/csv", "é;1")]


def test_data_in_a_header_stays_text(office):
    subject, name = "Hi\r\nBcc: eve@example.org\r\n\r\nbody", "=?utf-8?q?x=0D=0ABcc:_eve?="
    assert office.post("mail", HELLO | {"subject": subject, "to": f"{name} <ann@example.org>"}).status_code == 200
    envelope, mail = office.mailbox.only()
    assert envelope.rcpt_tos == ["ann@example.org"] and "Bcc" not in mail
    assert mail["Subject"] == "Hi Bcc: eve@example.org body" and mail["To"].addresses[0].display_name == name


def test_data_in_a_page_stays_text(office):
    assert office.post("page", {"name": '<a href="x">&'}).status_code == 200
    assert office.mailbox.only()[1].get_content().strip() == "<p>&lt;a href=&quot;x&quot;&gt;&amp;</p>"


@pytest.mark.parametrize(
    "changed",
    [
        {"to": "ann@example.org, eve@example.org"},
        {"to": "Ann <ann@example.org>, Eve <eve@example.org>"},
        {"to": "ann@example.org>\r\nRCPT TO:<eve@example.org"},
        {"to": []},
        {"headers": {"Bcc": "eve@example.org"}},
        {"headers": {"X-A\n": "b"}},
    ],
)
def test_what_is_not_one_address_or_an_allowed_header_sends_nothing(office, changed):
    answer = office.post("mail", HELLO | changed)
    assert answer.status_code == 500 and "smtp.send" in answer.text and office.mailbox.envelopes == []


def failure_of(office, answer):
    return answer.status_code, office.tenant.show(answer)["calls"][-1]["failure"]


@pytest.mark.parametrize(("recipient", "failure"), [("full", "retryable"), ("gone", "fatal")])
def test_one_refused_recipient_stops_the_mail_for_all(office, recipient, failure):
    answer = office.post("mail", HELLO | {"cc": f"{recipient}@example.org"})
    assert failure_of(office, answer) == (502, failure) and f"{recipient}@example.org" in answer.text
    assert office.post("mail", HELLO | {"to": "bob@example.org"}).status_code == 200
    assert office.mailbox.only()[0].rcpt_tos == ["bob@example.org"]


def test_it_reconnects_and_tells_a_lost_answer_from_a_mail_that_never_left(office):
    office.proxy.cut_after(b"RCPT TO")
    assert failure_of(office, office.post("mail", HELLO)) == (502, "retryable")
    office.proxy.cut_after(b"\r\n.\r\n")
    assert failure_of(office, office.post("mail", HELLO)) == (504, "unknown")
    office.mailbox.only()
    before = office.proxy.accepted
    assert [office.post("mail", HELLO).status_code for _ in range(3)] == [200] * 3
    office.proxy.cut()
    assert office.post("mail", HELLO).status_code == 200 and office.proxy.accepted - before == 2


def test_a_password_goes_only_to_a_server_that_is_verified_and_allowed(office, tenant, tmp_path):
    certificate, key = self_signed("localhost")
    (tmp_path / "server.pem").write_text(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem")
    mailbox, logins = Mailbox(), []

    def check(server, session, envelope, mechanism, login):
        logins.append(login.password)
        return AuthResult(success=login.password == b"right", handled=False)

    with serving(mailbox, tls_context=tls, authenticator=check) as port, serving(mailbox, ssl_context=tls) as implicit:
        good = {"host": "localhost", "port": port, "user": "shop", "from": "shop@example.org", "ca_cert": certificate}
        cases = {
            "untrusted": good | {"ca_cert": ""},
            "misnamed": good | {"host": "127.0.0.1"},
            "plain": good | {"port": office.proxy.port},
            "wrong": good,
            "good": good,
            "implicit": good | {"tls": "implicit", "port": implicit, "user": ""},
        }
        for name, settings in cases.items():
            password = "wrong" if name == "wrong" else "right"
            settings = {key: value for key, value in settings.items() if value}
            add_connection(tenant, "smtp", name, settings=settings, secrets={"password": password})
        tenant.publish(*(flow(name, name) for name in cases))

        assert [tenant.post(name, HELLO).status_code for name in ("untrusted", "misnamed", "plain")] == [502] * 3
        assert logins == [] and office.mailbox.envelopes == []
        assert "535" in tenant.post("wrong", HELLO).text
        assert tenant.post("good", HELLO).status_code == tenant.post("implicit", HELLO).status_code == 200
        tenant.installation.run("tenant", "disallow", tenant.slug, "127.0.0.1")
        tenant.installation.settle()
        assert "farend tenant allow" in tenant.post("good", HELLO).text and len(mailbox.envelopes) == 2
