"""What a watcher finds after a crash, and what happens to a file while it is read."""

import asyncio
import os
from functools import partial

import pytest

from connectors.files.local import open_folder
from connectors.files.offers import Receipt, Watch
from connectors.files.watcher import Watcher
from flows.language.program import Files
from flows.message.body import DEFAULT_OPTIONS

TABLE = "n\n" + "".join(f"{number}\n" for number in range(600))


def watch(root, until, door=lambda items: Receipt(), **files):
    """Runs a watcher until a file exists, or its door gives None. Gives the items that were offered."""
    offered = []

    async def offer(_, items):
        offered.extend(items)
        receipt = door(items)
        if receipt is None:
            watcher.stopping.set()
        return receipt or Receipt()

    async def run():
        serving = asyncio.create_task(watcher.serve())
        async with asyncio.timeout(20):
            while not (root / until).exists() and not serving.done():
                await asyncio.sleep(0.01)
        watcher.stopping.set()
        await serving

    settings = Watch("acme", "orders", Files(".", settle=0, **files), DEFAULT_OPTIONS, 2**20)
    watcher = Watcher(settings, partial(open_folder, root), offer, 0.05)
    asyncio.run(run())
    return offered


def test_a_table_goes_on_from_the_last_row_that_was_taken_in(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE)
    before = watch(tmp_path, "done/a.csv", lambda items: None, by_row=True)
    after = watch(tmp_path, "done/a.csv", by_row=True)
    assert before and after
    assert [(item.id, item.row) for item in before + after] == [(before[0].id, row) for row in range(2, 602)]


def test_a_crash_between_a_marker_and_its_file_strands_neither(tmp_path):
    (tmp_path / "processing/orders.1").mkdir(parents=True)
    (tmp_path / "processing/orders.1/a.ok").touch()
    (tmp_path / "a.txt").write_text("whole")
    assert [item.body for item in watch(tmp_path, "done/a.txt", marker=".ok")] == [b"whole"]
    assert sorted(os.listdir(tmp_path / "done")) == ["a.ok", "a.txt"]


def test_an_interrupted_file_goes_before_a_new_one(tmp_path):
    (tmp_path / "a.txt").write_text("new")
    (tmp_path / "processing/orders.1").mkdir(parents=True)
    (tmp_path / "processing/orders.1/b.txt").write_text("interrupted")
    assert [item.body for item in watch(tmp_path, "done/a.txt")] == [b"interrupted", b"new"]


def test_a_file_that_changes_while_its_rows_go_is_not_called_done(tmp_path):
    def door(items):
        if items[0].row == 2:
            writer.write("600\n")
        return Receipt()

    with (tmp_path / "a.csv").open("w", buffering=1) as writer:
        writer.write(TABLE)
        watch(tmp_path, "failed/a.csv", door, by_row=True)
    note = (tmp_path / "failed/a.csv.error.txt").read_text()
    assert "changed while it was being read" in note and "had been queued" in note


def test_a_row_that_the_door_refuses_is_named_and_the_others_go(tmp_path):
    (tmp_path / "a.csv").write_text("n\n1\n2\n3\n")
    assert len(watch(tmp_path, "failed/a.csv", lambda items: Receipt({1: "It is parked."}), by_row=True)) == 3
    assert "Row 3: It is parked." in (tmp_path / "failed/a.csv.error.txt").read_text()


@pytest.mark.parametrize("name", [b"caf\xe9.json", ("é" * 124 + ".json").encode(), b"a\nb.json"])
def test_a_file_of_any_name_can_be_refused(tmp_path, name):
    (tmp_path / os.fsdecode(name)).write_text("{")
    (tmp_path / "z.txt").write_text("last")
    assert [item.file for item in watch(tmp_path, "done/z.txt")] == ["z.txt"]
    assert len(os.listdir(tmp_path / "failed")) == 2


def test_a_file_that_may_not_be_moved_holds_up_no_other(tmp_path, monkeypatch, caplog):
    rename = os.rename

    def guarded(name, *rest, **folders):
        if name == "a.txt":
            raise PermissionError(1, "Operation not permitted", name)
        rename(name, *rest, **folders)

    monkeypatch.setattr(os, "rename", guarded)
    for name in ("a.txt", "b.txt"):
        (tmp_path / name).write_text(name)
    assert [item.file for item in watch(tmp_path, "done/b.txt")] == ["b.txt"]
    assert "not permitted: 'a.txt'" in caplog.text
