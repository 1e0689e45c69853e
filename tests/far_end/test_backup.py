"""backup, restore and rotate_key, judged by what a restored or rotated installation delivers."""

import json
import os
import threading
import zipfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from tests.far_end.receiver import Answer
from tests.support import eventually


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
    assert backup.stat().st_mode & 0o777 == 0o600
    keys = defaultdict(set)
    for request in receiver.seen("/orders"):
        keys[request.json()["n"]].add(request.header("Idempotency-Key"))
    receiver.release()
    receiver.forget()

    shop.installation = new = new_installation(migrated=False, FAREND_LEASE=1)
    assert "Held as dead letters: 3." in new.run("restore", backup).stdout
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
    assert not receiver.seen("/charges")

    # The first charge was on the wire at the backup, which its ledger knows.
    new.run("dead_letters", "retry", "--reason", "restored from a backup")
    assert shop.post("charges", {"n": 3}).status_code == 202
    drained(new)
    assert sorted(body["n"] for body in receiver.bodies("/charges")) == [1, 2, 3]
    assert [letter["state"] for letter in shop.dead_letters()] == ["parked"]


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
    assert f"Queued for {shop.slug}/charges" in new.run("restore", earlier).stdout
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
    receiver.answer(503, 200, path="/ship")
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
