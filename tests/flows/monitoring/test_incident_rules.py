"""When trouble becomes an incident and when it ends, on a clock that the test moves."""

import shutil
import time
from types import SimpleNamespace

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from msgspec import msgpack

from flows.delivery.health.outage import Outage, Probe, Use
from flows.delivery.runtime.snapshot import refreshed
from flows.delivery.store.session import writing
from flows.models import FarEnd, Flow, Incident
from flows.monitoring import rollups
from flows.monitoring.backlog import Backlog
from flows.monitoring.incidents import disk, failing_flows, far_ends, queues, table
from tenants.crypto import seal
from tenants.models import Member, Tenant
from tests.flows.journal.rows import add_row
from tests.flows.publishing.flow_texts import flow, save

pytestmark = pytest.mark.database
GIB = 2**30


class Site:
    """One tenant with the flow `a`. `story` has the kind of each incident that has opened, and whether it has ended."""

    def __init__(self):
        self.now, self.snapshot, self.flows = time.time(), refreshed(None), failing_flows.FailingFlows()
        self.backlog = Backlog()

    def changes(self):
        look = table.Look(self.snapshot)
        return [
            *look.changes(far_ends.KIND, far_ends.findings(look)),
            *look.changes(failing_flows.KIND, self.flows.findings(look)),
            *look.changes(queues.KIND, queues.findings(look, {"acme/a": self.backlog})),
            *disk.changes(look),
        ]

    def save(self, changes):
        with writing() as session:
            return table.save(session, changes)

    def wait(self, seconds, each=lambda: None, step=30):
        for _ in range(max(1, seconds // step)):
            self.now += min(step, seconds)
            each()
            self.save(self.changes())

    def far_end(self, state):
        outage = Outage()
        outage.shut(Use("a", "work", Probe(), "", True), self.now, partly=False)
        fields = {"state": state, "since": self.now, "outage": None if state == "up" else seal(msgpack.encode(outage))}
        FarEnd.objects.update_or_create(tenant="acme", name="https://far.example", defaults=fields)

    def call(self, outcome="failed", status=502, **columns):
        self.now += 0.01
        add_row(self.now, outcome=outcome, status=status, **columns)
        with writing() as session:
            rollups.add(session, {("acme", "a", outcome): [0.01]})

    def drain(self):
        self.backlog.queued -= 1

    @property
    def story(self):
        rows = Incident.objects.exclude(opened=None).order_by("opened")
        return [row.kind + " ended" * bool(row.ended) for row in rows]


@pytest.fixture
def site(db, tmp_path, monkeypatch):
    Tenant.objects.create(slug="acme")
    call_command("publish", save(tmp_path, flow("a")))
    site = Site()
    site.size, site.free = 100 * GIB, 50 * GIB
    monkeypatch.setattr(table, "Session", lambda: site)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(used=site.size - site.free, free=site.free))
    return site


def test_an_outage_is_an_incident_after_five_minutes_even_if_it_has_just_ended(site):
    for seconds, story in ((29, []), (31, ["far_end ended"])):
        site.far_end("down")
        site.wait(270)
        site.now += seconds
        site.far_end("up")
        site.wait(90)
        assert site.story == story
    assert Incident.objects.count() == 1


def test_pausing_its_flows_is_not_a_far_ends_recovery(site):
    site.far_end("down")
    site.wait(300, step=300)
    for paused, story in ((True, ["far_end"]), (False, ["far_end ended"])):
        Flow.objects.update(paused=paused)
        site.snapshot = refreshed(None)
        site.far_end("up")
        site.wait(60)
        assert site.story == story


def test_an_outage_writes_nothing_while_it_lasts(site):
    site.far_end("down")
    site.backlog = Backlog(50_000, site.now)
    site.wait(330)
    site.now += 5
    assert (site.story, site.changes()) == (["far_end"], [])


def test_of_two_nodes_only_one_moves_an_incident_on_however_late_the_other_is(site):
    site.far_end("down")
    site.now += 300
    first, second, slow = (site.changes() for _ in range(3))
    assert (len(site.save(first)), site.save(second)) == (1, [])
    site.far_end("up")
    site.now += 1
    clearing = site.changes()
    site.wait(60)
    assert (site.save(slow), site.save(clearing), site.story) == ([], [], ["far_end ended"])
    assert Incident.objects.count() == 1


def test_a_cause_that_comes_and_goes_becomes_one_long_incident(site):
    for _ in range(12):
        site.free = GIB
        site.wait(30)
        site.free = 50 * GIB
        site.wait(120)
    assert site.story == ["disk ended", "disk ended", "disk"]
    site.wait(240)
    assert site.story == ["disk ended"] * 3


def test_a_moment_of_health_does_not_restart_the_five_minutes(site):
    for _ in range(2):
        site.far_end("up")
        site.wait(5)
        site.far_end("down")
        site.wait(180)
    assert site.story == ["far_end"]


@pytest.mark.parametrize(
    ("size", "free", "is_full"), [(50, 4, True), (50, 6, False), (900, 9, True), (900, 11, False), (1, 0.3, True)]
)
def test_a_disk_is_nearly_full_by_share_and_by_bytes(site, size, free, is_full):
    site.size, site.free = size * GIB, free * GIB
    site.wait(1)
    site.free *= 1.3
    site.wait(60)
    assert site.story == ["disk"] * is_full


def test_another_machines_disk_is_left_to_it_for_an_hour(site):
    Incident.objects.create(id="1", kind="disk", subject="other", since=site.now, opened=site.now, changed=site.now)
    site.wait(3000, step=1000)
    assert site.story == ["disk"]
    site.wait(2000, step=1000)
    assert site.story == ["disk ended"]


def test_an_old_queue_is_an_incident_until_it_has_caught_up(site):
    site.backlog = Backlog(10, site.now)
    site.wait(870)
    assert site.story == []
    site.wait(60)
    site.far_end("down")
    site.wait(120)
    assert site.story == ["queue"]
    site.backlog = Backlog(10, site.now)
    site.wait(60)
    assert site.story == ["queue ended"]


@pytest.mark.parametrize("cause", ["outage", "short outage", "pause"])
def test_a_queue_that_was_held_up_is_no_incident_until_it_stops_draining(site, cause):
    def hold(is_held):
        if cause == "pause":
            Flow.objects.update(paused=is_held)
            site.snapshot = refreshed(None)
        else:
            site.far_end("down" if is_held else "up")

    site.backlog = Backlog(50_000, site.now)
    hold(True)
    site.wait(200 if cause == "short outage" else 2000, step=200)
    hold(False)
    site.wait(2000, site.drain, step=200)
    assert site.story == ["far_end ended"] * (cause == "outage")
    site.wait(1000, step=200)
    assert site.story[-1] == "queue"


def test_short_outages_do_not_excuse_a_queue_for_ever(site):
    site.backlog = Backlog(10, site.now)
    for _ in range(5):
        site.far_end("down")
        site.wait(200, step=100)
        site.far_end("up")
        site.wait(60)
    assert site.story == ["queue"]


def test_dead_letters_that_are_retried_are_not_an_old_queue(site):
    site.backlog = Backlog(1000, site.now - 86400)
    site.wait(120, site.drain)
    assert site.story == []


@pytest.mark.parametrize(
    "call",
    [{"outcome": "rejected", "status": 400}, {"status": 409}, {"door": "schedule"}],
    ids=["bad", "busy", "queued"],
)
def test_only_failures_of_the_flow_for_a_caller_count(site, call):
    site.wait(480, lambda: site.call(**call))
    assert site.story == []


def test_a_sync_flow_must_go_on_failing_and_recovers_only_with_a_success(site):
    site.wait(90, site.call)
    site.wait(600, step=300)
    assert site.story == []
    site.wait(1, site.call)
    for _ in range(60):
        site.call("rejected", 400)
    site.wait(60)
    assert site.story == ["flow"]
    site.call("delivered", 200)
    site.wait(60)
    assert site.story == ["flow ended"]


def test_a_busy_flow_is_failing_although_some_calls_succeed(site):
    site.wait(360, lambda: [site.call(*each) for each in [(), (), ("delivered", 200)] * 4], step=60)
    assert site.story == ["flow"]


def test_an_outage_explains_the_failures_of_its_sync_flow_also_afterwards(site):
    site.wait(360, site.call, step=120)
    site.far_end("down")
    site.wait(600, site.call, step=120)
    site.far_end("up")
    site.wait(600, step=120)
    assert site.story == ["far_end ended"]


def test_a_flow_that_cannot_run_is_one_incident_with_its_queue(site):
    del site.snapshot.flows["acme/a"]
    site.snapshot.broken["acme/a"] = "the config value SHOP is not set"
    site.backlog = Backlog(10, site.now)
    site.wait(1200, step=200)
    assert Incident.objects.exclude(opened=None).get().reason == "a cannot run: the config value SHOP is not set"


def test_the_dashboard_shows_a_tenants_incidents_to_its_members_and_the_disk_to_all(site, client):
    Tenant.objects.filter(slug="acme").update(alert_flow="a")
    Tenant.objects.create(slug="other")
    site.far_end("down")
    site.free = GIB
    site.wait(330)
    for tenant in Tenant.objects.all():
        user = User.objects.create(username=tenant.slug, is_staff=True)
        Member.objects.create(tenant=tenant, user=user, role="viewer")
        client.force_login(user)
        text = client.get("/admin/").text
        assert (text.count("is nearly full"), text.count("far.example is down")) == (1, tenant.slug == "acme")
