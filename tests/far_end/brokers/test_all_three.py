"""What AMQP, MQTT and SFTP promise alike."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from tests.certificates import self_signed
from tests.far_end.brokers.flows import acting, failure, relaying
from tests.far_end.brokers.servers import TlsFront
from tests.support import eventually

COUNT = 100


@contextmanager
def no_commits(installation):
    if installation.database:
        import psycopg

        with psycopg.connect(installation.env["DATABASE_URL"]) as database:
            database.execute("LOCK TABLE flows_message")
            yield
    else:
        with closing(sqlite3.connect(installation.home / "farend.sqlite3", timeout=20)) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


@pytest.mark.database
def test_kill_9_loses_no_message_and_repeats_none(rabbit, mosquitto, sftp, new_installation, receiver):
    installation = new_installation(FAREND_LEASE=2)
    tenant, queue = installation.tenant(receiver), rabbit.queue()
    for server in (rabbit, mosquitto, sftp):
        server.connect(tenant)
    topic = {"topic": f"{mosquitto.topic}/in", "client_id": mosquitto.session("in")}
    tenant.publish(
        relaying("amqp", "amqp.subscribe", {"queue": queue}),
        relaying("mqtt", "mqtt.subscribe", topic, dedup_key="{{ $.n }}"),
        relaying("sftp", "sftp.poll", {"dir": "in", "each": "row", "settle": "1ms"}, every="200ms"),
    )
    bodies = [json.dumps({"n": n}).encode() for n in range(COUNT)]

    def send(part):
        mosquitto.send("in", *bodies[part])
        rabbit.send(queue, *bodies[part])
        sftp.drop(f"in/{part.start}.jsonl", b"\n".join(bodies[part]))

    def stored(flow):
        return installation.sql(f"SELECT count(*) FROM flows_message WHERE flow = '{flow}'")[0][0]

    process = installation.start("run_triggers")
    send(slice(0, 1))
    eventually(lambda: stored("amqp") and stored("mqtt") and sftp.names("in/done"))
    # Killed while it holds messages that are not on disk.
    with no_commits(installation):
        send(slice(1, COUNT))
        eventually(lambda: not rabbit.state(queue).message_count)
        process.kill()
    assert stored("amqp") == stored("mqtt") == 1

    def kill_before_done(old, new):
        if b"/done/" in new:
            process.kill()
            raise PermissionError

    # Killed when they are on disk, and their source has not been told.
    process = installation.start("run_triggers")
    sftp.before_rename = kill_before_done
    eventually(lambda: not process.running)
    sftp.before_rename = lambda old, new: None
    assert stored("sftp") == COUNT and sftp.names("in/done") == ["0.jsonl"]

    process = installation.start("run_all")
    receiver.wait_for(3 * COUNT, timeout=60)
    eventually(lambda: len(sftp.names("in/done")) == 2)
    assert process.stop() == 0 and "Traceback" not in process.log
    for flow in ("amqp", "mqtt", "sftp"):
        assert sorted(body["n"] for body in receiver.bodies(f"/{flow}")) == list(range(COUNT))
        assert stored(flow) == COUNT
    assert rabbit.take(queue) == []


def test_tls_is_verified_against_the_host_name(rabbit, mosquitto, tenant, tmp_path):
    certificate, key = self_signed("localhost")
    (tmp_path / "both.pem").write_text(certificate + key)
    queue = rabbit.queue()
    cases = {
        "good": {"host": "localhost", "ca_cert": certificate},
        "misnamed": {"host": "127.0.0.1", "ca_cert": certificate},
        "untrusted": {"host": "localhost"},
    }
    for name, server, arguments in [
        ("amqp", rabbit, {"routing_key": queue}),
        ("mqtt", mosquitto, {"topic": f"{mosquitto.topic}/out"}),
    ]:
        with TlsFront(server.port, tmp_path / "both.pem") as front:
            for case, settings in cases.items():
                server.connect(tenant, case, port=front.port, tls="verify", **settings)
            tenant.publish(*(acting(case, f"{name}.publish", arguments | {"body": case}, case) for case in cases))
            assert tenant.post("good", {}).status_code == 200
            for case in ("misnamed", "untrusted"):
                status, detail = failure(tenant.post(case, {}))
                assert status == 502 and "no TLS connection" in detail
    assert [each.body for each in rabbit.take(queue)] == [b"good"]
    assert [each.payload for each in eventually(lambda: mosquitto.seen)] == [b"good"]


def test_the_tenants_egress_rules_hold(rabbit, mosquitto, sftp, tenant):
    for server in (rabbit, mosquitto, sftp):
        server.connect(tenant, port=sftp.port)
    tenant.installation.run("tenant", "disallow", tenant.slug, "127.0.0.1")
    tenant.publish(
        acting("amqp", "amqp.publish", {"routing_key": "a", "body": 1}),
        acting("mqtt", "mqtt.publish", {"topic": "a", "body": 1}),
        acting("sftp", "sftp.list", {"dir": "."}),
    )
    for flow in ("amqp", "mqtt", "sftp"):
        assert "farend tenant allow" in failure(tenant.post(flow, {}))[1]
    assert not sftp.connections


def test_a_message_can_give_a_body_but_no_whole_address(rabbit, mosquitto, sftp, tenant):
    for server in (rabbit, mosquitto, sftp):
        server.connect(tenant)
    queue, raw = rabbit.queue(), bytes(range(256))
    cases = [
        ("amqp", "publish", "routing_key", queue),
        ("mqtt", "publish", "topic", f"{mosquitto.topic}/out"),
        ("sftp", "put", "path", "a.bin"),
    ]
    loose = [acting(name, f"{name}.{action}", {key: "{{ $.to }}", "body": 1}) for name, action, key, _ in cases]
    assert tenant.publish(*loose, check=False).stderr.count("cannot be a template") == 3
    tenant.publish(
        *(
            acting(name, f"{name}.{action}", {key: to, "body": "{{ $ }}"}, format="bytes")
            for name, action, key, to in cases
        )
    )
    for name, *_ in cases:
        assert tenant.post(name, raw).status_code == 200
    assert rabbit.take(queue)[0].body == eventually(lambda: mosquitto.seen)[0].payload == raw
    assert (sftp.root / "a.bin").read_bytes() == raw
