import time

import pytest
from django.db import IntegrityError, connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from flows.delivery.retention import sweep
from flows.delivery.store.session import Session, writing
from flows.delivery.store.sql import JournalRow
from flows.delivery.store.tally import TALLY
from flows.models import Heartbeat, RefusalCount, Rollup
from flows.models.monitoring import BOUNDS, DAY, FOREVER
from flows.monitoring import rollups
from flows.monitoring.metrics import exposition
from tenants.models import Tenant

pytestmark = pytest.mark.database


@given(st.lists(st.floats(0.0001, 60), min_size=1))
def test_the_estimated_median_is_in_the_bucket_of_the_true_one(durations):
    traffic = rollups.Traffic()
    for bucket in rollups._buckets(durations):
        traffic.add("delivered", *bucket)
    median = sorted(durations)[(len(durations) - 1) // 2]
    low, high = max(b for b in (0, *BOUNDS) if b < median), min(b for b in BOUNDS if b >= median)
    assert low <= traffic.quantile(0.5) <= high * 1.000001


def test_a_transaction_that_fails_counts_nothing(db):
    row = JournalRow("id", "acme", "a", 1, "http", "delivered", 200, 1.0, 0.5, False, None, None, None, None, b"")
    TALLY.take()
    with pytest.raises(IntegrityError), writing() as session:
        session.journal([row])
        session.journal([row])
    with writing() as session:
        session.journal([row])
    assert TALLY.take() == {("acme", "a", "delivered"): [0.5]}


def test_pruning_lowers_no_counter(db):
    session = Session()
    session.now -= 40 * DAY
    rollups.add(session, {("acme", "a", "delivered"): [0.002, 0.3]})
    for hour in (session.now, session.now + DAY, time.time()):
        RefusalCount.objects.create(hour=hour, tenant="acme", flow="a", door="http", reason="rate", count=2)
    before = exposition()
    sweep()
    assert exposition() == before and b'reason="rate",tenant="acme"} 6.0' in before
    assert ({row.span for row in Rollup.objects.all()}, RefusalCount.objects.count()) == ({FOREVER}, 2)


def test_the_dashboard_says_what_to_do_next_and_never_reads_the_journal(admin_client):
    assert "Create the first tenant" in admin_client.get("/admin/").text
    for slug, count in (("acme", 1200), ("other", 34)):
        Tenant.objects.create(slug=slug)
        assert slug == "other" or "No flow is live yet" in admin_client.get("/admin/").text
        rollups.add(Session(), {(slug, "a", "delivered"): [0.002] * count})
    Heartbeat.objects.create(process="gone", role="worker", seen=time.time() - 600)
    with CaptureQueriesContext(connection) as queries:
        for period in ("hour", "day", "month"):
            text = admin_client.get("/admin/", {"period": period}).text
            assert "<b>1,234</b>" in text and "silent for 10 min" in text
        assert "<b>34</b>" in admin_client.get("/admin/", {"tenant": "other"}).text
    assert not any("flows_delivery" in query["sql"] for query in queries)
