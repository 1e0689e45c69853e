import os

import asyncssh

from tests.far_end.accounts import add_connection
from tests.far_end.brokers.flows import acting, failure, relaying
from tests.far_end.brokers.servers import PASSWORD, trigger_error
from tests.support import eventually

NAMED = {"path": "out/{name}", "params": {"name": "{{ $.name }}"}}


def test_files_are_put_whole_listed_read_and_moved(sftp, tenant):
    sftp.connect(tenant)
    put = NAMED | {"body": "{{ $.body }}"}
    tenant.publish(
        acting("put", "sftp.put", put),
        acting("replace", "sftp.put", put | {"overwrite": True, "create_folders": True}),
        acting("get", "sftp.get", NAMED, max_size="1MiB"),
        acting("list", "sftp.list", {"dir": "out", "pattern": "*.CSV"}),
        acting("move", "sftp.move", NAMED | {"to": "sent/{name}", "create_folders": True}),
    )

    def refused(flow, words, **body):
        status, detail = failure(tenant.post(flow, body))
        assert words in detail
        return status

    assert refused("put", "missing: out/a.csv", name="a.csv", body="x") == 502
    assert tenant.post("replace", {"name": "ă.csv", "body": "old"}).json() == {"path": "out/ă.csv"}
    assert tenant.post("replace", {"name": "ă.csv", "body": [{"n": 1, "who": "Ană"}]}).status_code == 200
    table = "n,who\r\n1,Ană\r\n"
    assert tenant.post("put", {"name": "ă.csv", "body": table}).status_code == 200
    assert refused("put", "exists: out/ă.csv", name="ă.csv", body="other") == 502
    assert refused("put", "must be one part of `path`", name="../a", body="x") == 500
    assert (sftp.root / "out/ă.csv").read_bytes() == table.encode()

    renamed = []
    sftp.before_rename = lambda old, new: renamed.append((old[:5], (sftp.root / old.decode()).stat().st_size))
    assert tenant.post("put", {"name": "big.txt", "body": "x" * 2**21}).status_code == 200
    assert renamed == [(b"out/.", 2**21)] and sftp.names("out") == ["big.txt", "ă.csv"]
    assert refused("get", "too_large", name="big.txt") == 502

    os.utime(sftp.root / "out/ă.csv", (0, 86400))
    listed = {"name": "ă.csv", "kind": "file", "size": 15, "modified": "1970-01-02T00:00:00Z"}
    assert tenant.post("list", {}).json() == [listed]
    got = tenant.post("get", {"name": "ă.csv"})
    assert (got.content, got.headers["content-type"]) == (table.encode(), "text/csv")
    assert tenant.post("move", {"name": "ă.csv"}).json() == {"path": "sent/ă.csv"}
    assert refused("get", "missing", name="ă.csv") == 502
    sftp.drop("out/ă.csv", b"new")
    assert refused("move", "exists", name="ă.csv") == 502
    assert (sftp.root / "sent/ă.csv").read_bytes() == table.encode()

    sftp.before_rename = lambda old, new: sftp.cut()
    assert refused("put", "may have taken effect", name="doubt.txt", body="x") == 504
    sftp.before_rename = lambda old, new: None
    assert tenant.post("put", {"name": "after.txt", "body": "x"}).status_code == 200
    sftp.run(sftp.hang_up)
    assert tenant.post("put", {"name": "idle.txt", "body": "x"}).status_code == 200


def test_only_the_pinned_server_and_the_connections_own_login_will_do(sftp, new_installation, tmp_path_factory):
    home, other = tmp_path_factory.mktemp("operator"), asyncssh.generate_private_key("ssh-ed25519")
    (home / ".ssh").mkdir()
    sftp.user_key.write_private_key(home / ".ssh/id_ed25519")
    (home / ".ssh/known_hosts").write_bytes(b"* " + sftp.host_key.export_public_key())
    (home / ".ssh/config").write_text("Ciphers none-such\n")
    installation = new_installation()
    tenant, fingerprint = installation.tenant(), sftp.host_key.get_fingerprint()
    sftp.connect(tenant, "key", {"private_key": sftp.user_key.export_private_key().decode()}, host_key=fingerprint)
    sftp.connect(tenant, "password", {"password": "not the password"})
    sftp.connect(tenant, "pin", host_key=other.export_public_key().decode())
    sftp.connect(tenant, "print", host_key=other.get_fingerprint())
    tenant.publish(*(acting(name, "sftp.list", {"dir": "."}, name) for name in ("key", "password", "pin", "print")))
    installation.start(env={"HOME": home})
    assert tenant.post("key", {}).json() == []
    assert "login: the server refused" in failure(tenant.post("password", {}))[1]
    for name in ("pin", "print"):
        assert f"the server's key is {fingerprint}, not" in failure(tenant.post(name, {}))[1]


def test_two_polls_may_not_wait_for_the_same_files(sftp, tenant):
    def poll(name, connection="one", **given):
        return relaying(name, "sftp.poll", given, connection=connection)

    account = {"host": "127.0.0.1", "port": sftp.port, "host_key": "SHA256:" + "A" * 43, "user": "acme"}
    for name, user in (("one", "acme"), ("twin", "acme"), ("other", "bolt")):
        add_connection(tenant, "sftp", name, settings=account | {"user": user}, secrets={"password": "unused"})
    first = poll("first", dir="in", pattern="*.csv")
    assert "the flow `second` takes" in tenant.publish(first, poll("second", dir="in"), check=False).stderr
    tenant.publish(first)
    for rival in (poll("second", dir="./in/", pattern=["*.xml", "a*"]), poll("second", "twin", dir="in")):
        assert "the flow `first` takes such files from `in`" in tenant.publish(rival, check=False).stderr
    tenant.publish(poll("a", dir="in", pattern="*.xml"), poll("b", dir="out"), poll("c", "other", dir="in"))
    tenant.publish(poll("first", dir="in", pattern="*.txt"))


def test_a_poll_takes_files_as_the_file_door_does(sftp, tenant, receiver):
    sftp.connect(tenant)
    source = {"x-source": "{{ delivery.file }} {{ delivery.row }}"}
    rows = {"dir": "tables", "each": "row", "settle": "100ms"}
    tenant.publish(
        relaying("rows", "sftp.poll", rows, source, every="200ms", queue_order_key="all"),
        relaying("whole", "sftp.poll", {"dir": "/in", "pattern": "*.xml", "marker": ".ok"}, every="200ms"),
    )
    trigger_error(tenant, "rows", "missing: tables")
    for name in ("a.xml", "a.ok", "unmarked.xml"):
        sftp.drop(f"in/{name}", b"<a >1</a>")
    sftp.drop("tables/b.csv.part", b"n\n0\n")
    sftp.drop("tables/ragged.csv", b"n,m\n1,2\n1,2,3\n")
    sftp.drop("tables/a.csv", "\ufeffn;who\r\n1;Ană\r\n2;Bo\r\n".encode())
    # The connection is lost just when the messages are on disk, and the file is yet to be put away.
    cuts = [sftp.cut]

    def cut_before_done(old, new):
        if b"tables/done" in new and cuts:
            cuts.pop()()
            raise PermissionError

    sftp.before_rename = cut_before_done
    eventually(lambda: sftp.names("tables/done") == ["a.csv"] and len(sftp.names("tables/failed")) == 2)
    eventually(lambda: sftp.names("in/done") == ["a.ok", "a.xml"])
    assert "row 3" in (sftp.root / "tables/failed/ragged.csv.error.txt").read_text()
    assert sftp.names("in") == ["unmarked.xml"] and sftp.names("tables") == ["b.csv.part"] and not cuts

    sftp.drop("tables/a.csv", b"n,who\n1,Ana\n")
    seen = [(request.json()["who"], request.header("x-source")) for request in receiver.wait_for(3, "/rows")]
    assert seen == [("Ană", "a.csv 2"), ("Bo", "a.csv 3"), ("Ana", "a.csv 2")]
    assert [request.body for request in receiver.wait_for(1, "/whole")] == [b"<a >1</a>"]


def test_a_file_that_outlasts_its_message_in_processing_is_not_taken_again(sftp, tenant, receiver):
    def refuse_done(old, new):
        if b"in/done" in new:
            raise PermissionError

    sftp.connect(tenant)
    sftp.before_rename = refuse_done
    sftp.drop("in/a.json", b"1")
    tenant.publish(relaying("whole", "sftp.poll", {"dir": "in", "settle": "10ms"}, every="200ms"))
    eventually(lambda: tenant.journal("--outcome", "delivered"))
    # As the sweep does, after a week.
    tenant.installation.sql(f"DELETE FROM flows_message WHERE tenant = '{tenant.slug}'")
    sftp.before_rename = lambda old, new: None
    eventually(lambda: sftp.names("in/done") == ["a.json"])
    assert len(tenant.journal("--outcome", "queued")) == len(receiver.seen()) == 1


def test_a_file_that_holds_the_password_is_read_as_it_is(sftp, tenant):
    sftp.connect(tenant)
    sftp.drop("out/a.txt", f"Main {PASSWORD}, Leith".encode())
    tenant.publish(acting("get", "sftp.get", NAMED))
    assert tenant.post("get", {"name": "a.txt"}).text == f"Main {PASSWORD}, Leith"
