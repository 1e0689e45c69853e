"""A file whose write a crash left in doubt reaches its reader once."""

import sys

import pytest

from tests.far_end.flow_text import call, flow, step
from tests.far_end.folders import Directory
from tests.support import eventually

DYING = [sys.executable, "-m", "tests.far_end.dying_writer"]


@pytest.mark.parametrize(
    ("keys", "collected", "parks"),
    [({}, True, True), ({}, False, False), ({"idempotency": "inherent"}, True, False)],
    ids=["collected", "still there", "safe to repeat"],
)
def test_a_crash_does_not_write_a_file_twice(new_installation, receiver, keys, collected, parks):
    site = new_installation(FAREND_LEASE=1)
    tenant = site.tenant(receiver)
    steps = step("save", file="out/{{ $.id }}.json", **keys), call("told", method="PUT")
    tenant.publish(flow("export", *steps, effects=["file_write", "http_egress"], mode="queue"))
    site.start("run_web")
    tenant.post("export", {"id": 7})
    site.start("run_worker", program=DYING, wait=False).wait()
    out = Directory.of(tenant, "out")
    assert out.names() == ["7.json"]
    if collected:
        (out.path / "7.json").unlink()

    site.start("run_worker")
    if parks:
        [letter] = eventually(tenant.dead_letters)
        assert letter["state"] == "parked" and "its reader may have collected it" in letter["reason"]
        assert not receiver.seen()
        site.run("dead_letters", "resolve", letter["id"])
    assert [each.json() for each in receiver.wait_for(1)] == [{"id": 7}]
    assert out.names() == ([] if parks else ["7.json"])
