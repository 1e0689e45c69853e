"""What the sql connector tells a server before it is logged in. The servers here play that opening and no more."""

import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from tests.certificates import self_signed
from tests.far_end.accounts import add_connection

FLOW = (
    "flow: {0}\neffects: [connector]\n## Step: ask\naction: sql.query\nconnection: {0}\nwith: {{ statement: SELECT 1 }}"
)
GREETING = (
    b"\x0a10.11.0-MariaDB\0\1\0\0\0saltsalt\0"
    + struct.pack("<HBHHB10x", 0xFFFF, 45, 2, 0x0008, 21)
    + b"saltsaltsalt\0mysql_native_password\0"
)


@pytest.fixture(scope="module")
def identity(tmp_path_factory):
    certificate, key = self_signed("localhost")
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    path.write_text(certificate + key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(path)
    return certificate, tls


@contextmanager
def opening(engine, tls):
    """Gives a port, and the list of what callers said over TLS."""
    heard = []

    def play(caller, *_):
        with suppress(OSError):
            if engine == "postgresql":
                caller.recv(8)
                caller.sendall(b"S")
            else:
                caller.sendall(struct.pack("<I", len(GREETING)) + GREETING)
                caller.recv(36)
            with tls.wrap_socket(caller, server_side=True) as secure:
                heard.append(secure.recv(4096))
                if engine == "postgresql":
                    secure.sendall(b"R" + struct.pack(">II", 8, 3))  # asks for the password
                    heard.append(secure.recv(4096))

    with socketserver.TCPServer(("127.0.0.1", 0), play) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1], heard
        server.shutdown()


def settings(engine, port):
    return {"engine": engine, "host": "localhost", "port": port, "database": "shop", "user": "the-tenant"}


@pytest.mark.parametrize("engine", ["postgresql", "mariadb"])
def test_it_logs_in_only_where_the_certificate_fits_the_name(tenant, identity, engine):
    certificate, tls = identity
    with opening(engine, tls) as (port, heard):
        untrusted = settings(engine, port)
        trusted = untrusted | {"ca_cert": certificate}
        cases = {"untrusted": untrusted, "misnamed": trusted | {"host": "127.0.0.1"}, "trusted": trusted}
        for name, given in cases.items():
            add_connection(tenant, "sql", name, settings=given)
        tenant.publish(*map(FLOW.format, cases))
        for name in cases:
            assert "could not be reached, or refused the login" in tenant.post(name, {}).text
            assert (b"the-tenant" in b"".join(heard)) == (name == "trusted")


def test_nothing_of_the_operators_reaches_a_postgresql_server(new_installation, identity, tmp_path):
    certificate, tls = identity
    (tmp_path / ".pgpass").write_text("*:*:*:*:operators-file\n")
    (tmp_path / ".pgpass").chmod(0o600)
    site = new_installation()
    tenant = site.tenant()
    with opening("postgresql", tls) as (port, heard):
        add_connection(tenant, "sql", "main", settings=settings("postgresql", port) | {"ca_cert": certificate})
        tenant.publish(FLOW.format("main"))
        # Farend's own database does obey these, so they must do it no harm.
        options = "-c search_path=public,operators_schema"
        theirs = {"PGPASSWORD": "operators-own", "PGOPTIONS": options, "PGSSLMODE": "disable"}
        site.start("run_all", env=theirs | {"HOME": tmp_path})
        answer = tenant.post("main", {})
    assert "no password supplied" in tenant.show(answer)["calls"][0]["error"]
    assert b"the-tenant" in heard[0] and b"operators" not in b"".join(heard)
