"""Flows that start by the clock."""

import sys
import time
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

TICK = "compose {due: date_format(delivery.due), door: delivery.door}"
YEARLY = "0 0 1 1 *"


def instants(receiver, path):
    return [datetime.fromisoformat(body["due"]).timestamp() for body in receiver.bodies(path)]


def pass_a_tick(receiver):
    """Wait for a whole second of the `clock` flow."""
    receiver.wait_for(len(receiver.seen("/clock")) + 2, "/clock")


def lines(tenant, name):
    return f"tenant = '{tenant.slug}' AND flow = '{name}'"


def has_state(tenant, name):
    return tenant.installation.sql(f"SELECT 1 FROM flows_schedulestate WHERE {lines(tenant, name)}")


def as_if_down_for_years(tenant, name):
    tenant.installation.sql(f"UPDATE flows_schedulestate SET last_due = last_due - 1e8 WHERE {lines(tenant, name)}")


def test_three_schedulers_and_a_restart_give_one_delivery_for_each_instant(new_installation, receiver):
    site = new_installation()
    first, _ = site.start("run_scheduler"), site.start("run_scheduler")
    site.start("run_all")
    tenant = site.tenant(receiver)
    tenant.publish(flow("tick", call("tick", TICK), schedule="* * * * * *"))
    receiver.wait_for(1)
    first.kill()
    site.start("run_scheduler")
    receiver.wait_for(5)
    due = instants(receiver, "/tick")
    assert all(later - earlier >= 1 for earlier, later in pairwise(due))
    assert all(request.time >= instant for request, instant in zip(receiver.seen(), due, strict=False))
    assert receiver.bodies()[0]["door"] == "schedule"


def test_when_the_clocks_change_a_daily_job_runs_once_and_a_frequent_one_goes_on(new_installation, receiver, tmp_path):
    def set_clock(moment):
        (tmp_path / "next").write_text(str(moment))
        (tmp_path / "next").replace(tmp_path / "clock")

    # In Bucharest 03:30 does not exist on the first of these nights, and comes twice on the second.
    nights = [datetime(2027, month, day, tzinfo=UTC).timestamp() for month, day in ((3, 28), (10, 31))]
    quarters = [night + 900 * number for night in nights for number in range(8)]
    site = new_installation(CLOCK_FILE=tmp_path / "clock")
    tenant = site.tenant(receiver)
    crons = {"daily": "30 3 * * *", "often": "*/15 * * * *"}
    tenant.publish(*(flow(name, call(name, TICK), schedule=crons[name], timezone="Europe/Bucharest") for name in crons))
    set_clock(quarters[0] - 1)
    site.start(program=[sys.executable, "-m", "tests.far_end.set_clock"])
    eventually(lambda: has_state(tenant, "daily") and has_state(tenant, "often"))

    for count, moment in enumerate(quarters, 1):
        set_clock(moment)
        receiver.wait_for(count, "/often")
        eventually(lambda: not site.sql("SELECT 1 FROM flows_message"))

    assert instants(receiver, "/often") == quarters
    # The second run makes up for the summer, which the clock has skipped.
    assert instants(receiver, "/daily") == [nights[0] + 3600, nights[1] - 86400 + 1800, nights[1] + 1800]


def test_a_schedule_follows_its_publications(installation, tenant, receiver):
    entries = [{"cron": "every 1s", "assigns": {"site": site}} for site in ("north", "south")]
    clock = flow("clock", call("clock", TICK), schedule="every 1s")
    one = call("one", "compose {site: assigns.site, due: date_format(delivery.due)}")
    tenant.publish(clock, flow("job", one, schedule=entries))
    eventually(lambda: {body["site"] for body in receiver.bodies("/one")} == {"north", "south"})
    tenant.publish(flow("job", call("two", TICK), schedule="every 1s"))
    replaced = time.time()
    receiver.wait_for(1, "/two")
    installation.run("unpublish", f"{tenant.slug}/job")
    withdrawn = time.time()
    pass_a_tick(receiver)
    assert max(instants(receiver, "/one")) < replaced
    assert max(instants(receiver, "/two")) < withdrawn


def test_a_run_that_is_going_or_waiting_to_retry_is_not_overlapped(tenant, receiver):
    receiver.answer(Answer(hold=True), 200, path="/slow")
    receiver.answer(Answer(503, headers={"Retry-After": "60"}), path="/failing")
    tenant.publish(*(flow(name, call(name, TICK), schedule="every 1s") for name in ("clock", "slow", "failing")))
    receiver.wait_for(1, "/slow")
    tenant.publish(flow("failing", call("failing", TICK), schedule="* * * * * *"))
    pass_a_tick(receiver)
    receiver.only("/slow")
    released = time.time()
    receiver.release()
    receiver.wait_for(2, "/slow")
    assert instants(receiver, "/slow")[1] >= int(released)
    receiver.only("/failing")


def test_a_pause_is_made_up_for_by_one_run_and_a_withdrawal_by_none(installation, tenant, receiver):
    paused, withdrawn = (flow(name, call(name, TICK), schedule=YEARLY) for name in ("paused", "withdrawn"))
    tenant.publish(paused, withdrawn, flow("clock", call("clock", TICK), schedule="every 1s"))
    eventually(lambda: has_state(tenant, "paused") and has_state(tenant, "withdrawn"))
    installation.run("unpublish", f"{tenant.slug}/withdrawn")
    installation.run("tenant", "disable", tenant.slug)
    installation.settle()
    eventually(lambda: not has_state(tenant, "withdrawn"))
    as_if_down_for_years(tenant, "paused")
    assert receiver.seen("/paused") == []

    installation.run("tenant", "enable", tenant.slug)
    tenant.publish(withdrawn)
    pass_a_tick(receiver)
    assert receiver.only("/paused").json()["due"] == f"{time.gmtime().tm_year}-01-01T00:00:00Z"
    assert receiver.seen("/withdrawn") == []
