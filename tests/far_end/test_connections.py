import base64
import json
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.certificates import self_signed
from tests.far_end.accounts import Provider, add_connection, calling, form_of
from tests.far_end.catalog import add_connector
from tests.far_end.receiver import Answer, Receiver

SECRET = "Zq8/k3+Lm9x&Vb7w"
BASIC = base64.b64encode(f"ana:{SECRET}".encode()).decode()
CLIENT = {"client_id": "farend", "client_secret": SECRET}
MANIFEST = """
manifest: 1
connector: depot
version: 1.0.0
auth: { type: bearer, scopes: [stock] }
connection:
  region: { type: string, required: true, in: host }
actions:
  count: { effects: read, idempotency: inherent }
"""
BINDING = """
binding: 1
connector: depot
kind: http
base_url: "https://{{ connection.region }}.depot.example"
actions:
  count: { method: GET, path: /count }
"""
COUNT = "flow: count\neffects: [connector]\n## Step: count\naction: depot.count\n"


def stored_bytes(installation):
    if installation.database:
        tables = installation.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        rows = (row for (table,) in tables for row in installation.sql(f"SELECT * FROM {table}"))
        return b"".join(cell if isinstance(cell, bytes) else str(cell).encode() for row in rows for cell in row)
    return b"".join(path.read_bytes() for path in installation.home.glob("farend.sqlite3*"))


@pytest.mark.parametrize(
    ("secrets", "settings", "header", "expected"),
    [
        ({"token": SECRET}, {}, "authorization", f"Bearer {SECRET}"),
        ({"username": "ana", "password": SECRET}, {}, "authorization", f"Basic {BASIC}"),
        ({"api_key": f" {SECRET}\r\n"}, {}, "x-api-key", SECRET),
        ({"api_key": SECRET}, {"key_name": "Authorization", "key_prefix": "Key"}, "authorization", f"Key {SECRET}"),
        ({"api_key": SECRET}, {"key_in": "cookie", "key_name": "sid"}, "cookie", f"sid={SECRET}"),
        ({"api_key": SECRET}, {"key_in": "query", "key_name": "k"}, None, f"/orders?k={quote(SECRET, safe='')}"),
    ],
)
def test_a_credential_reaches_the_far_end_and_nowhere_else(tenant, receiver, secrets, settings, header, expected):
    def echo(status):
        def answer(request):
            seen = {"target": request.target, "lines": [value for _, value in request.headers], "n": 7, "is": SECRET}
            return Answer(status, seen, {"X-Seen": SECRET})

        return answer

    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets=secrets, settings=settings)
    # Reversed, a credential would pass every mask: the flow must never have had it.
    tenant.publish(f"""{calling()}
        ## Fault: tell
        endpoint: "{{{{ ctx.RECEIVER }}}}/told"
        ```compose
        {{body: error.body, kind: error.kind, message: error.message, header: response.headers["x-seen"]}}
        ```
        """)
    receiver.answer(echo(200), echo(400), path="/orders")
    answers = [tenant.post("call", {"id": 1}) for _ in range(2)]

    assert [answer.status_code for answer in answers] == [502, 502]
    sent = receiver.seen("/orders")[0]
    assert (sent.header(header) if header else sent.target) == expected
    told = receiver.seen("/told")
    assert told[0].json()["body"]["n"] == told[1].json()["body"]["n"] == 7
    assert [request.json()["kind"] for request in told] == ["echo", "fatal"]
    installation = tenant.installation
    everything = [
        *(request.body + repr(request.headers).encode() for request in told),
        *(answer.content + json.dumps(tenant.show(answer)).encode() for answer in answers),
        installation.run("connection", "list", "--json").stdout.encode(),
        installation.processes[0].log.encode(),
        stored_bytes(installation),
    ]
    for spelling in (SECRET, BASIC, quote(SECRET, safe="")):
        assert [place for place, data in enumerate(everything) if spelling.encode() in data] == []


def test_a_short_password_does_not_spoil_the_data(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets={"username": "ana", "password": "test"})
    tenant.publish(calling())
    receiver.answer(Answer(body={"kind": "a test"}), lambda request: Answer(body=request.header("authorization")))
    assert tenant.post("call", {}).json() == {"kind": "a test"}
    assert tenant.post("call", {}).json()["kind"] == "echo"


@pytest.mark.database
def test_credentials_stay_with_their_origin_and_are_asked_for_again(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, secrets={"token": SECRET})
    tenant.publish(calling())
    with Receiver() as other:
        tenant.config("RECEIVER", other.url)
        refused = tenant.post("call", {})
        assert (refused.status_code, other.connections) == (502, [])
        assert "entered for another" in refused.json()["detail"]

        moved = ("http", "main", "--base-url", other.url)
        assert "entered again: token" in add_connection(tenant, *moved, "--yes", check=False).stderr
        assert "live flows need" in add_connection(tenant, *moved, secrets={"token": "new"}, check=False).stderr
        add_connection(tenant, *moved, "--yes", secrets={"token": "the-second-token"})
        assert tenant.post("call", {}).status_code == 200
        assert other.only().header("authorization") == "Bearer the-second-token"
    assert receiver.requests == []


@pytest.mark.database
def test_a_manifest_decides_what_a_connection_takes(tenant, receiver):
    def complaint(*options, **given):
        return add_connection(tenant, "depot", "main", *options, check=False, **given).stderr

    add_connector(tenant, MANIFEST, BINDING)
    assert "did you mean `region`" in complaint(settings={"regoin": "eu"})
    assert "one part of a host name" in complaint(settings={"region": "elsewhere.example/"})
    assert "has no secret `password`" in complaint(secrets={"password": SECRET})
    assert SECRET not in complaint("--secret", SECRET)
    assert "no user name or password" in complaint("--base-url", "https://ana:pw@depot.example")
    assert tenant.installation.run("connection", "list", tenant.slug, "--json").rows() == []

    assert "`region` is missing" in complaint("--base-url", f"{receiver.url}/v2/")
    assert "unsupported" in tenant.publish(COUNT, check=False).stderr
    add_connection(tenant, "depot", "main", "--scope", "stock", "--from-file", "token=-", stdin=f"\ufeff{SECRET}\r\n")
    add_connection(tenant, "depot", "main", settings={"region": "eu"})
    tenant.publish(COUNT)
    assert tenant.post("count", {}).status_code == 200
    assert receiver.only("/v2/count").header("authorization") == f"Bearer {SECRET}"


def test_calls_wait_for_the_rate_limit_or_fail_unsent(tenant, receiver):
    add_connection(tenant, "http", "main", "--base-url", receiver.url, "--rate-limit", "2/s")
    add_connection(tenant, "http", "rare", "--base-url", receiver.url, "--rate-limit", "1/h")
    tenant.publish(calling(), calling("rare", path="/rare", name="rare"))
    assert [tenant.post("rare", {}).status_code for _ in range(2)] == [200, 502]
    receiver.only("/rare")
    began = time.time()
    assert [tenant.post("call", {}).status_code for _ in range(3)] == [200] * 3
    _, _, third = receiver.seen("/orders")
    assert third.time - began > 0.5


def test_a_client_certificate_is_shown_to_a_far_end_that_demands_one(tenant, receiver, tmp_path):
    certificate, private = tmp_path / "certificate", tmp_path / "key"
    for path, pem in zip((certificate, private), self_signed("localhost"), strict=True):
        path.write_text(pem)
    server = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    server.load_cert_chain(certificate, private)
    server.verify_mode = ssl.CERT_REQUIRED
    accept = receiver.get_request
    receiver.get_request = lambda: (server.wrap_socket(accept()[0], server_side=True), None)

    url = f"https://localhost:{receiver.port}"
    trusting = ("--base-url", url, "--from-file", f"ca_cert={certificate}")
    identity = ("--from-file", f"client_cert={certificate}", "--from-file", f"client_key={private}")
    add_connection(tenant, "http", "main", *trusting, *identity)
    add_connection(tenant, "http", "bare", *trusting)
    tenant.config("RECEIVER", url)
    tenant.publish(calling(), calling("bare", name="bare"))
    assert tenant.post("call", {"id": 1}).status_code == 200
    assert tenant.post("bare", {"id": 2}).status_code == 502
    assert receiver.only().json() == {"id": 1}


@pytest.mark.database
def test_client_credentials_give_a_token_that_is_kept_until_it_is_rejected(tenant, receiver):
    provider = Provider(receiver)
    settings = {"token_url": f"{receiver.url}/token", "client_auth": "post"}
    options = ("--base-url", receiver.url, "--scope", "a", "--scope", "b")
    add_connection(tenant, "http", "main", *options, secrets=CLIENT, settings=settings)
    tenant.publish(calling())
    assert [tenant.post("call", {}).json() for _ in range(2)] == [{"ok": True}] * 2
    assert form_of(receiver.only("/token")) == {"grant_type": "client_credentials", "scope": "a b", **CLIENT}

    provider.access, provider.lifetime = "revoked", 0.001
    assert [tenant.post("call", {}).status_code for _ in range(2)] == [200, 200]
    tokens = [request.header("authorization")[-1] for request in receiver.seen("/orders")]
    assert tokens == ["1", "1", "1", "2", "3"]
    assert b"access-token-" not in stored_bytes(tenant.installation)


def test_a_connection_may_do_without_the_consent_that_its_binding_offers(tenant, receiver):
    Provider(receiver)
    urls = f"auth: {{ token_url: {receiver.url}/token, authorize_url: {receiver.url}/authorize }}"
    add_connector(tenant, MANIFEST.replace("bearer", "oauth2"), BINDING + urls)
    options, settings = ("--base-url", receiver.url, "--scope", "stock"), {"region": "eu", "authorize_url": ""}
    add_connection(tenant, "depot", "main", *options, secrets=CLIENT, settings=settings)
    tenant.publish(COUNT)
    assert tenant.post("count", {}).status_code == 200
    assert receiver.only("/count").header("authorization") == "Bearer access-token-1"


@pytest.mark.database
def test_a_token_request_obeys_the_egress_rules_and_its_failure_is_shown(tenant, receiver):
    Provider(receiver)
    secrets, base = {**CLIENT, "refresh_token": "spent-long-ago"}, ("--base-url", receiver.url)
    add_connection(tenant, "http", "main", *base, secrets=secrets, settings={"token_url": f"{receiver.url}/token"})
    tenant.publish(calling())
    detail = tenant.post("call", {}).json()["detail"]
    assert "400 with `invalid_grant`" in detail and "spent-long-ago" not in detail
    assert "invalid_grant" in tenant.installation.run("connection", "list", tenant.slug).stdout

    tenant.installation.run("tenant", "disallow", tenant.slug, "127.0.0.1")
    add_connection(tenant, "http", "main", "--yes", secrets={"refresh_token": "refresh-token-0"})
    assert "farend tenant allow" in tenant.post("call", {}).json()["detail"]
    assert [request.path for request in receiver.requests] == ["/token"]


@pytest.mark.database
def test_two_processes_spend_a_refresh_token_once_and_outlive_a_broken_connection(new_installation, receiver):
    installation = new_installation()
    sound, broken = installation.tenant(receiver), installation.tenant(receiver)
    Provider(receiver, delay=0.3)
    secrets, base = {**CLIENT, "token": "run-out", "refresh_token": "refresh-token-0"}, ("--base-url", receiver.url)
    add_connection(sound, "http", "main", *base, secrets=secrets, settings={"token_url": f"{receiver.url}/token"})
    add_connection(broken, "http", "torn", *base, secrets={"token": SECRET})
    sound.publish(calling())
    broken.publish(calling("torn"))
    installation.sql("UPDATE connectors_connection SET sealed = substr(sealed, 1, 30) WHERE name = 'torn'")
    servers = [installation.start("run_web") for _ in range(2)]

    with ThreadPoolExecutor(12) as pool:
        statuses = pool.map(lambda n: sound.post("call", {"n": n}, server=servers[n % 2]).status_code, range(12))
    assert list(statuses) == [200] * 12
    refresh = receiver.only("/token")
    assert form_of(refresh) == {"grant_type": "refresh_token", "refresh_token": "refresh-token-0"}
    assert base64.b64decode(refresh.header("authorization")[6:]).decode() == f"farend:{quote(SECRET, safe='')}"
    let_in = [each for each in receiver.seen("/orders") if each.header("authorization") == "Bearer access-token-1"]
    assert sorted(request.json()["n"] for request in let_in) == list(range(12))

    refused = broken.post("call", {})
    assert refused.status_code == 503 and "`torn` to `http` cannot be used" in refused.json()["detail"]
    add_connection(broken, "http", "torn", "--yes", secrets={"token": "access-token-1"})
    assert broken.post("call", {}).status_code == 200
    assert "need" in installation.refused("connection", "remove", broken.slug, "http", "torn")
    installation.run("connection", "remove", broken.slug, "http", "torn", "--yes")
    installation.settle()
    assert "removed" in broken.post("call", {}).json()["detail"]
