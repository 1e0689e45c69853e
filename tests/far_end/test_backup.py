"""backup, restore and rotate_key, judged by what a restored or rotated installation delivers."""

import json
import os
import re
import threading
import zipfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest

from tests.far_end import test_triggers as depot
from tests.far_end.flow_text import call, flow, step
from tests.far_end.folders import Directory
from tests.far_end.receiver import BUSY, Answer, Receiver
from tests.support import eventually, free_port

pytestmark = pytest.mark.database

QUEUED, FINISHED = "Queued, to be delivered", "Finished during the backup, and not sent again"
HELD = "Held, since they may have been sent"
INCOMPLETE = "Held, since they finished but their forks, correlations, values or files may be missing"


def queued(name, idempotency, keys=""):
    return f"""
        flow: {name}
        mode: queue
        queue_backoff: 100ms
        effects: [http_egress]
        config: [RECEIVER, TOKEN]
        {keys}

        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}/{name}?token={{{{ ctx.TOKEN }}}}"
        idempotency: {idempotency}
    """


def shop_of(site, receiver, *flows):
    shop = site.tenant(receiver)
    shop.config("TOKEN", "open-sesame", secret=True)
    shop.publish(*flows)
    return shop


def drained(site):
    eventually(lambda: site.sql("SELECT count(*) FROM flows_message WHERE due IS NOT NULL") == [(0,)])


def test_a_backup_under_load_restores_into_a_fresh_home_and_is_delivered(new_installation, receiver, tmp_path):
    old, backup = new_installation(FAREND_LEASE=1), tmp_path / "backup"
    shop = shop_of(old, receiver, queued("orders", "keyed"), queued("charges", "none", "queue_concurrency: 1"))
    report = old.home / "files" / shop.slug / "outbox" / os.fsdecode(b"r\xe9port.csv")
    report.parent.mkdir(parents=True)
    report.write_text("a,b")
    os.utime(report, (1e9, 1e9))
    (report.parent / "link").symlink_to(old.home / "keys.json")
    receiver.answer(503, path="/orders")
    receiver.answer(Answer(hold=True), path="/charges")
    server = old.start()
    for number in range(3):
        shop.post("charges", {"n": number})
    receiver.wait_for(1, "/charges")
    accepted, stop = [], threading.Event()

    def keep_sending():
        while not stop.is_set():
            assert shop.post("orders", {"n": len(accepted)}).status_code == 202
            accepted.append(len(accepted))

    with ThreadPoolExecutor() as threads:
        sender = threads.submit(keep_sending)
        try:
            eventually(lambda: len(accepted) >= 20)
            before = len(accepted)
            assert "holds the installation's keys" in old.run("backup", backup).stdout
        finally:
            stop.set()
        sender.result()
    server.kill()
    receiver.wait_until_quiet()
    assert backup.stat().st_mode & 0o777 == 0o600
    keys = defaultdict(set)
    for request in receiver.seen("/orders"):
        keys[request.json()["n"]].add(request.header("Idempotency-Key"))
    receiver.forget()

    shop.installation = new = new_installation(migrated=False, FAREND_LEASE=1)
    assert f"{HELD}: 1\n" in new.run("restore", backup, "--send-waiting").stdout
    [copy] = (new.home / "files" / shop.slug / "outbox").iterdir()
    assert (copy.name, copy.read_text(), copy.stat().st_mtime) == (report.name, "a,b", 1e9)
    assert (new.home / "keys.json").stat().st_mode & 0o777 == 0o600
    for query in ("SELECT created FROM flows_flowversion ORDER BY id", "SELECT flows, digest FROM tenants_key"):
        assert new.sql(query) == old.sql(query)
    [(receipts,)] = new.sql("SELECT count(*) FROM flows_delivery WHERE flow = 'orders' AND outcome = 'queued'")
    new.start()
    drained(new)
    assert receipts >= before
    assert sorted(body["n"] for body in receiver.bodies("/orders")) == list(range(receipts))
    for request in receiver.seen("/orders"):
        assert request.target.endswith("open-sesame")
        assert keys[request.json()["n"]] <= {request.header("Idempotency-Key")}
    assert receiver.bodies("/charges") == [{"n": 1}, {"n": 2}]

    # The first charge was on the wire at the backup.
    new.run("dead_letters", "retry", "--outcome", "unknown", "--reason", "restored from a backup")
    drained(new)
    assert numbers(receiver, "/charges") == [1, 2, 0]
    assert not shop.dead_letters()


def numbers(receiver, path=None):
    return [body["n"] for body in receiver.bodies(path)]


def restored(shop, new_installation, backup, *options):
    """Move the shop to a restored installation and let its queue drain. Gives the counts that `restore` printed."""
    shop.installation = new = new_installation(migrated=False, FAREND_LEASE=2)
    lines = new.run("restore", backup, *options).stdout.splitlines()[1:]
    new.start()
    drained(new)
    return {label: int(count) for label, _, count in (line.rpartition(": ") for line in lines) if label}


@contextmanager
def after_the_snapshot(site, backup):
    """The block runs once a backup has its snapshot, which is when it begins to write."""
    with ThreadPoolExecutor() as threads:
        taking = threads.submit(site.run, "backup", backup)
        eventually(lambda: any(draft.stat().st_size for draft in backup.parent.glob(f".{backup.name}-*")))
        yield
        taking.result()


def test_a_backlog_behind_a_slow_receiver_is_delivered_but_for_what_was_in_flight(new_installation, receiver, tmp_path):
    old, backup, accepted, stop = new_installation(), tmp_path / "backup", [], threading.Event()
    shop = shop_of(old, receiver, queued("charges", "none", "queue_concurrency: 4"))
    receiver.answer(Answer(delay=0.25))
    server = old.start()

    def keep_sending():
        while len(accepted) < 100 or not stop.wait(0.02):
            accepted.append(shop.post("charges", {"n": len(accepted)}, server=server).headers["Farend-Delivery-Id"])

    with ThreadPoolExecutor() as threads:
        sender = threads.submit(keep_sending)
        try:
            eventually(lambda: len(accepted) - len(receiver.seen()) >= 80)
            before = len(accepted)
            old.run("backup", backup)
            server.kill()
        finally:
            stop.set()
        assert isinstance(sender.exception(), httpx.TransportError | None)
    receiver.wait_until_quiet()
    first = numbers(receiver)
    receiver.forget()

    counts = restored(shop, new_installation, backup, "--send-waiting")
    second, held = numbers(receiver), {accepted.index(letter["id"]) for letter in shop.dead_letters()}
    assert len(held) == counts.get(HELD, 0) <= 4
    assert len(second) == len(set(second)) == counts[QUEUED] >= 10
    assert counts[FINISHED] >= 10
    assert {*first, *second, *held} >= set(range(before))
    assert not held & set(second)
    # Only what the old installation began after the backup's last look can arrive twice.
    twice = set(first) & set(second)
    print(f"{before} accepted, {counts}, {len(twice)} twice")
    begun = set(range(before)) - set(second)
    assert all(number > max(begun) for number in twice)


def test_a_queue_that_drains_during_the_backup_is_not_sent_again(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    keys = 'dedup_key: "{{ $.n }}"\n        queue_order_key: "{{ $.n % 2 }}"'
    forking = queued("forking", "none") + "\n        ## Step: on\n        ```fork\n        plain\n        ```"
    shop = shop_of(old, receiver, queued("plain", "none"), queued("ordered", "none", keys), forking)
    receiver.answer(Answer(hold=True))
    server = old.start()
    answers = [shop.post(name, {"n": number}) for number in range(4) for name in ("plain", "ordered")]
    shop.post("forking", {"n": 9})
    receiver.wait_for(7)
    with after_the_snapshot(old, backup):
        receiver.release()
    receiver.wait_for(10)
    server.kill()
    receiver.forget()

    assert restored(shop, new_installation, backup) == {FINISHED: 8, INCOMPLETE: 1}
    assert {shop.outcome(answer)["outcome"] for answer in answers} == {"delivered"}
    assert shop.post("ordered", {"n": 1}).headers["Idempotent-Replayed"] == "true"
    shop.ended(shop.post("ordered", {"n": 5}))
    assert numbers(receiver) == [5]

    [letter] = shop.dead_letters()
    assert "no write in doubt" in shop.installation.refused("dead_letters", "resolve", letter["id"])
    shop.installation.run("dead_letters", "retry", letter["id"])
    assert [request.path for request in receiver.wait_for(3)[1:]] == ["/forking", "/plain"]


def test_a_message_goes_on_from_where_it_was_when_the_backup_ended(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    book = queued("book", "none", 'queue_order_key: "{{ $.n > 0 }}"').replace("100ms", "3s")
    shop = shop_of(old, receiver, book + '\n        ## Step: ship\n        endpoint: "{{ ctx.RECEIVER }}/ship"')
    receiver.answer(lambda request: Answer(body=request.json(), hold=True), path="/book")
    receiver.answer(200, BUSY, path="/ship")
    server = old.start()
    for number in (1, 2, 3):
        shop.post("book", {"n": number})
    receiver.wait_for(1)
    with after_the_snapshot(old, backup):
        receiver.release()
    server.kill()
    assert numbers(receiver, "/book") == [1, 2]
    receiver.forget()
    receiver.answer(lambda request: Answer(body=request.json()))

    assert restored(shop, new_installation, backup, "--send-waiting") == {FINISHED: 1, QUEUED: 2}
    assert [(each.path, each.json()["n"]) for each in receiver.seen()] == [("/ship", 2), ("/book", 3), ("/ship", 3)]


@pytest.mark.parametrize("trouble", ["refuses", "answers 503"])
def test_what_a_receiver_that_was_down_never_took_is_all_delivered(new_installation, tmp_path, trouble):
    old, backup = new_installation(), tmp_path / "backup"
    with Receiver(free_port()) as down:
        shop = shop_of(old, down, queued("charges", "none"))
        down.answer(BUSY)
        if trouble == "refuses":
            down.close()
        server = old.start()
        for number in range(10):
            shop.post("charges", {"n": number})
        eventually(lambda: old.sql("SELECT 1 FROM flows_farend WHERE state != 'up'"))
        old.run("backup", backup)
        server.kill()

    with Receiver(down.port) as receiver:
        assert restored(shop, new_installation, backup, "--send-waiting") == {QUEUED: 10}
        assert sorted(numbers(receiver)) == list(range(10))


def test_hold_all_sends_nothing_unsafe_and_a_retry_keeps_the_order(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    shop = shop_of(
        old, receiver, queued("charges", "none", 'queue_order_key: "{{ $.n > 0 }}"'), queued("orders", "keyed")
    )
    receiver.answer(Answer(503, headers={"Retry-After": "2"}))
    server = old.start()
    for name, number in [("charges", 1), ("charges", 2), ("charges", 3), ("orders", 4)]:
        shop.post(name, {"n": number})
    old.run("backup", backup)
    server.kill()
    receiver.wait_until_quiet()
    receiver.forget()

    assert restored(shop, new_installation, backup, "--hold-all") == {HELD: 3, QUEUED: 1}
    assert numbers(receiver) == [4]
    receiver.answer(BUSY, 200)
    shop.installation.run("dead_letters", "retry", "--outcome", "unknown", "--reason", "restored from a backup")
    drained(shop.installation)
    assert numbers(receiver, "/charges") == [1, 1, 2, 3]


def test_a_waiting_message_is_judged_by_the_version_that_will_run_it(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    shop = old.tenant(receiver)
    shop.publish(flow("charges", call("charge", method="PUT"), mode="queue", queue_backoff="1h"))
    receiver.answer(429, 200)
    server = old.start()
    accepted = shop.post("charges", {"n": 1})
    eventually(lambda: shop.outcome(accepted)["reason"], what="the first attempt to fail")
    server.kill()
    shop.publish(flow("charges", call("charge"), mode="queue"))
    old.run("backup", backup)
    old.sql("UPDATE flows_message SET due = 0")
    old.start()
    assert receiver.wait_for(2)[1].method == "POST"
    shop.installation = new_installation(migrated=False)
    assert f"{HELD}: 1" in shop.installation.run("restore", backup).stdout
    assert [letter["state"] for letter in shop.dead_letters()] == ["parked"]
    warning = shop.installation.refused("dead_letters", "retry", "--state", "parked")
    assert "1 message that a restore held" in warning and "0 writes" not in warning


def test_by_default_nothing_that_was_sent_since_the_backup_is_sent_again(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    shop = old.tenant(receiver)
    depot.set_up(shop, receiver)
    waits = {"correlation_open": "{{ $.id }}", "correlation_deadline": "1s", "correlation_on_timeout": "late"}
    shop.publish(
        flow("charges", call("charge"), mode="queue"),
        flow("saves", step("save", file="out/a.json"), mode="queue", effects=["file_write"]),
        flow("filed", call("filed", idempotency="keyed"), files={"dir": "filed", "settle": "10ms"}),
        flow("harmless", call("harmless", method="PUT"), files={"dir": "harmless", "settle": "10ms"}),
        flow("idle", call("idle"), files={"dir": "idle"}, schedule="0 3 29 2 *"),
        flow("polled", call("polled"), trigger="depot.listed", every="1s"),
        flow("ticking", call("tick"), schedule="every 1s"),
        flow("waits", step("wait", **waits)),
        flow("late", call("late")),
    )
    receiver.answer(Answer(body=[{"event": 1, "id": "P"}]), path="/list")
    web = old.start("run_web")
    for number in range(20):
        shop.post("charges", {"n": number})
    shop.post("saves", {})
    shop.post("waits", {"id": 1})
    for name in ("filed", "harmless"):
        Directory.of(shop, name).drop("a.json", "{}")
    old.run("backup", backup)
    web.kill()
    server = old.start()
    for path, count in {"/charge": 20, "/filed": 1, "/harmless": 1, "/polled": 1, "/tick": 1, "/late": 1}.items():
        receiver.wait_for(count, path)
    server.kill()
    receiver.wait_until_quiet()
    receiver.requests.clear()

    shop.installation = new = new_installation(migrated=False)
    printed = new.run("restore", backup).stdout
    paused = ["filed", "late", "polled", "ticking"]
    assert f"{HELD}: 21\n" in printed and "farend queue resume" in printed
    assert re.findall(rf"Paused {shop.slug}/(\w+), because", printed) == paused
    new.start()
    waiting = "SELECT DISTINCT flow FROM flows_message WHERE state = 'waiting' ORDER BY flow"
    eventually(lambda: [name for (name,) in new.sql(waiting)] == paused)
    receiver.wait_for(1, "/harmless")
    shop.ended(shop.post("charges", {"n": 20}))
    assert sorted(each.path for each in receiver.seen() if each.path != "/list") == ["/charge", "/harmless"]


BULK_RETRY = """
from flows.delivery import bulk
from flows.delivery.queue.causes import Cause
from flows.models import Message
bulk.BATCH = 1
cause = Cause(*Message.objects.values_list("tenant", "flow", "state", "cause").first())
bulk.start("retry", cause, list(Message.objects.values_list("id", "epoch")), "ana")
"""


def test_a_bulk_retry_outlasts_a_rotation_and_is_stopped_by_a_restore(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    shop = shop_of(old, receiver, queued("charges", "none"))
    receiver.answer(400)
    server = old.start()
    for number in range(3):
        shop.ended(shop.post("charges", {"n": number}))
    server.stop()
    receiver.forget()
    old.run("shell", "--no-imports", "--command", BULK_RETRY)
    old.run("backup", backup)

    old.run("rotate_key")
    assert old.sql("SELECT count(*) FROM django_q_ormq") == [(1,)]
    old.start("qcluster")
    old.start("run_worker")
    assert sorted(request.json()["n"] for request in receiver.wait_for(3)) == [0, 1, 2]

    shop.installation = new = new_installation(migrated=False)
    assert "stay where they are: 2\n" in new.run("restore", backup).stdout
    new.start("qcluster")
    eventually(lambda: not new.sql("SELECT 1 FROM django_q_ormq"), what="the job to end")
    assert len(shop.dead_letters()) == 3


def without_app(backup, app):
    """The backup as a version that did not have this app's tables yet would have made it."""
    with zipfile.ZipFile(backup) as source, zipfile.ZipFile(backup.with_name("earlier"), "w") as earlier:
        manifest = json.loads(source.read("farend-backup.json"))
        manifest["migrations"] = [each for each in manifest["migrations"] if each[0] != app]
        manifest["tables"] = [each for each in manifest["tables"] if not each["model"].startswith(app)]
        for member in source.namelist():
            earlier.writestr(member, json.dumps(manifest) if member == "farend-backup.json" else source.read(member))
    return earlier.filename


def test_an_earlier_versions_idle_queue_moves_to_sqlite_and_is_delivered(new_installation, receiver, tmp_path):
    old, backup = new_installation(), tmp_path / "backup"
    shop = shop_of(old, receiver, queued("charges", "none"))
    old.start("run_web")
    shop.post("charges", {"n": 1})
    old.run("backup", backup)
    earlier = without_app(backup, "sessions")

    new = new_installation(migrated=False)
    new.env.pop("DATABASE_URL", None)
    assert f"{QUEUED}: 1\n" in new.run("restore", earlier, "--send-waiting").stdout
    new.run("clearsessions")  # It fails without its table.
    new.start("run_worker")
    assert receiver.wait_for(1)[0].json() == {"n": 1}


def test_a_wrong_file_or_a_used_home_is_refused_by_name(new_installation, tmp_path):
    old, fresh, backup = new_installation(), new_installation(migrated=False), tmp_path / "backup"
    old.run("backup", backup)
    whole = backup.read_bytes()
    assert "exists" in old.refused("backup", backup)
    (old.home / "files/acme").mkdir(parents=True)
    assert "among the tenants' folders" in old.refused("backup", old.home / "files/acme/backup")
    assert "has tables" in old.refused("restore", backup)

    wrong = {
        "cut": (whole[: len(whole) // 2], "damaged or cut short"),
        "flipped": (whole[:100] + bytes([whole[100] ^ 1]) + whole[101:], "damaged or cut short"),
        "text": (b"-- a dump\n", "not a file that `farend backup` made"),
    }
    for name, (content, _) in wrong.items():
        (tmp_path / name).write_bytes(content)
    with zipfile.ZipFile(backup) as source, zipfile.ZipFile(tmp_path / "later", "w") as later:
        for member in source.namelist():
            later.writestr(member, source.read(member).replace(b'"0001_initial"', b'"9999_future"'))
    for name, (_, cause) in (wrong | {"later": (b"", "a later Farend")}).items():
        error = old.refused("restore", tmp_path / name)
        assert cause in error and str(tmp_path / name) in error

    fresh.refused("restore", tmp_path / "flipped")
    assert not fresh.home.exists()


BOOK = """
    flow: book
    dedup_key: "{{ $.id }}"
    effects: [http_egress]
    config: [RECEIVER, TOKEN]

    ## Step: book
    endpoint: "{{ ctx.RECEIVER }}/book?token={{ ctx.TOKEN }}"
    correlation_open: "{{ $.id }}"
    correlation_state: "{{ $.id }}"
    correlation_deadline: 1h

    ## Step: ship
    endpoint: "{{ ctx.RECEIVER }}/ship"
"""


def test_a_rotation_that_is_cut_short_and_run_again_loses_nothing(new_installation, receiver):
    site = new_installation()
    shop = shop_of(site, receiver, BOOK, queued("orders", "keyed"))
    key_file = site.home / "keys.json"
    old_keys = key_file.read_text()
    server = site.start("run_web")
    assert shop.post("book", {"id": "a", "password": "hunter2hunter2"}).status_code == 200
    receiver.answer(BUSY, 200, path="/ship")
    assert shop.post("book", {"id": "b"}).status_code == 502
    assert shop.post("orders", {"n": 1}).status_code == 202
    eventually(lambda: site.sql("SELECT 1 FROM flows_heartbeat"))
    assert f":{server.pid} first" in site.refused("rotate_key")
    assert key_file.read_text() == old_keys
    server.stop()

    site.sql("ALTER TABLE flows_effect RENAME TO away")
    site.refused("rotate_key")
    site.sql("ALTER TABLE away RENAME TO flows_effect")
    newest, _ = json.loads(key_file.read_text())["sealing"]
    site.start()
    assert "neither key" not in site.run("rotate_key", real=True).stdout
    assert json.loads(key_file.read_text())["sealing"] == [newest]
    site.servers[0].stop()

    site.start()
    assert shop.post("book", {"id": "a"}).headers["Idempotent-Replayed"] == "true"
    assert shop.post("book", {"id": "b"}).status_code == 200
    receiver.wait_for(1, "/orders")
    assert Counter(request.path for request in receiver.seen()) == {"/book": 2, "/ship": 3, "/orders": 1}
    assert receiver.only("/orders").target.endswith("open-sesame")
    assert "decrypted" not in str(site.run("compare", shop.write(BOOK) / "book.flow.md", real=True))

    key_file.write_text(old_keys)
    assert "another key" in site.refused("tenant", "list", real=True)
