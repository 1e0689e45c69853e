"""SQLite on a small file system of the test's own, which messages or a neighbour fill."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import pytest

from tests.far_end.calls import DEDUP, POST, QUEUE, SYNC, calling, in_background
from tests.far_end.installation import Workshop
from tests.far_end.receiver import Answer
from tests.far_end.test_retention import SWEEP, keep_nothing
from tests.support import eventually

MIB = 2**20
# As the first release made its database.
CANNOT_SHRINK = (
    "from django.db import connection; connection.ensure_connection(); "
    "connection.connection.executescript('PRAGMA auto_vacuum = NONE; VACUUM')"
)


@pytest.fixture(scope="module")
def sqlite(tmp_path_factory):
    with Workshop(tmp_path_factory.mktemp("sqlite")) as workshop:
        yield workshop


@pytest.fixture
def site(sqlite):
    """An installation whose home is a file system of 32 MiB, so that its reserve is 8."""
    site = sqlite.installation()
    made = site.home.rename(site.folder / "made")
    site.home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", site.home], capture_output=True).returncode:
        pytest.skip("this user may not mount a tmpfs")
    try:
        shutil.copytree(made, site.home, dirs_exist_ok=True)
        yield site
    finally:
        site.close()
        print(*(process.log for process in site.processes))
        subprocess.run(["umount", "--lazy", site.home], check=True)


def post_large(tenant, flow="plain"):
    return tenant.post(flow, os.urandom(60_000), content_type="application/octet-stream")


def fill_with_messages(tenant, flow="plain"):
    """Gives how many were taken, and the first refusal."""
    for count in range(2000):
        if (answer := post_large(tenant, flow)).status_code >= 300:
            return count, answer
        time.sleep(0.01)  # Farend looks at the disk five times a second, and this one is tiny.
    raise AssertionError("the disk never filled")


def fill_to_the_last_byte(site):
    assert site.home.is_mount()
    with suppress(OSError), (site.home / "filler").open("ab", buffering=0) as filler:
        for _ in range(32 * MIB // 4096):
            filler.write(bytes(4096))


def database_bytes(site):
    return sum((site.home / name).stat().st_size for name in ("farend.sqlite3", "farend.sqlite3-wal"))


def is_ready(site):
    return site.client.get(f"{site.url}/readyz").status_code == 200


@pytest.mark.parametrize("is_released", [False, True], ids=["new", "released"])
def test_messages_are_refused_in_time_and_retention_brings_the_service_and_the_room_back(site, receiver, is_released):
    if is_released:
        site.run("shell", "--command", CANNOT_SHRINK)
    assert site.sql("PRAGMA auto_vacuum") == [(0 if is_released else 2,)]
    tenant = site.tenant(receiver)
    tenant.publish(calling("plain", SYNC, send=POST), calling("once", DEDUP, charge=POST, ship=POST))
    tenant.publish(calling("queued", QUEUE, charge=POST, ship=POST))
    receiver.answer(Answer(hold=True), path="/once/charge")
    receiver.answer(Answer(hold=True), path="/queued/charge")
    # With less, one checkpoint of SQLite's log could take all the room between two looks.
    node = site.start(env={"FAREND_DISK_RESERVE": "12MiB"})
    caller, accepted = in_background(tenant.post, "once", {"id": 1}), tenant.post("queued", {"id": 1})
    receiver.wait_for(2)

    taken, refusal = fill_with_messages(tenant)
    assert (refusal.status_code, refusal.json()["kind"], "Retry-After" in refusal.headers) == (503, "disk_full", True)
    assert not is_ready(site) and len(receiver.seen("/plain/send")) == taken
    receiver.release()
    assert caller.result().status_code == 200 and tenant.ended(accepted)["outcome"] == "delivered"
    assert 0 < node.log.index("will be refused") < node.log.index("disk is full")

    keep_nothing(tenant)
    eventually(lambda: is_ready(site) and database_bytes(site) < 4 * MIB)
    assert post_large(tenant).status_code == 200
    assert tenant.post("once", {"id": 1}).headers["Idempotent-Replayed"] == "true"
    assert node.stop() == 0 and "room again" in node.log and "unavailable" not in node.log
    assert site.sql("PRAGMA integrity_check") == [("ok",)]


def test_a_node_starts_and_prunes_on_a_disk_that_a_neighbour_has_filled(site, receiver):
    tenant = site.tenant(receiver)
    tenant.publish(calling("plain", SYNC, send=POST))
    first = site.start()
    assert {post_large(tenant).status_code for _ in range(160)} == {200}
    assert first.stop() == 0
    keep_nothing(tenant)
    fill_to_the_last_byte(site)

    node = site.start()
    assert post_large(tenant).status_code == 200 and "disk is full" in node.log

    eventually(lambda: database_bytes(site) < 4 * MIB)
    fill_to_the_last_byte(site)
    eventually(lambda: not is_ready(site))
    assert post_large(tenant).json()["kind"] == "disk_full"
    (site.home / "filler").unlink()
    eventually(lambda: is_ready(site))
    assert post_large(tenant).status_code == 200 and "Traceback" not in node.log


def test_a_backlog_that_fills_the_disk_is_still_delivered(site, receiver):
    tenant = site.tenant(receiver)
    tenant.publish(calling("queued", QUEUE, send=POST))
    keep_nothing(tenant)
    site.start("run_web")
    taken, refusal = fill_with_messages(tenant, "queued")
    assert refusal.json()["kind"] == "disk_full"

    site.start("run_worker")
    eventually(lambda: is_ready(site) and not site.sql("SELECT 1 FROM flows_message"), 60)
    assert len({request.body for request in receiver.seen()}) == len(receiver.seen()) == taken


def test_an_ordinary_sweep_gives_room_back(sqlite, receiver):
    site = sqlite.installation()
    tenant = site.tenant(receiver)
    tenant.publish(calling("plain", SYNC, send=POST))
    site.start()
    assert {post_large(tenant).status_code for _ in range(60)} == {200}
    before = database_bytes(site)
    keep_nothing(tenant)
    site.run("shell", "--command", SWEEP)
    assert database_bytes(site) < before / 3
