import time

import pytest
from django.db import connection

from flows.journal.follow import Follower
from flows.journal.search import Search, read_since
from flows.models import Flow
from tenants.models import Tenant
from tests.flows.journal.rows import add_row

pytestmark = [pytest.mark.django_db, pytest.mark.database]


@pytest.fixture
def rows():
    for slug in ("acme", "other"):
        Flow.objects.create(tenant=Tenant.objects.create(slug=slug), name="a")
    return [
        add_row(1, dedup_key="k", outcome="failed"),
        add_row(2, tenant="other", dedup_key="k"),
        add_row(3, flow="b", correlation_key="k", dedup_key="k", swallowed=True),
        add_row(4, message="m"),
    ]


@pytest.mark.parametrize(
    ("search", "expected", "index"),
    [
        (Search(tenant="acme"), [4, 3, 1], "by_tenant"),
        (Search(flow="a"), [4, 2, 1], "by_flow"),
        (Search(tenant="acme", flow="a", outcome="delivered"), [4], "by_flow"),
        (Search(tenant="acme", flow="a", outcome="failed"), [1], "failures_by_flow"),
        (Search(tenants=["acme"], outcome="failed"), [1], "failures_by_tenant"),
        (Search(outcome="failed"), [1], "by_outcome"),
        (Search(tenant="acme", outcome="delivered", swallowed=True), [3], "swallowed"),
        (Search(key="k"), [3, 2, 1], "by_correlation_key"),
        (Search(tenant="acme", key="k", since=0.5), [3, 1], "by_dedup_key"),
        (Search(key="m"), [4], "by_message"),
        (Search(tenant="acme", since=3), [4, 3], "by_tenant"),
    ],
)
def test_a_search_gives_its_matches_newest_first_by_an_index(rows, search, expected, index):
    assert [row.started for row in search.newest(10)] == expected
    if connection.vendor == "sqlite":  # PostgreSQL rightly ignores indexes on a table this small.
        assert index in " ".join(query.order_by("-id").explain() for query in search.queries())


def test_pages_follow_each_other_without_a_gap(rows):
    first = Search().newest(3)
    assert first + Search(before=first[-1].id).newest(3) == rows[::-1]


def test_since_is_a_time_ago_or_a_moment():
    assert read_since("2h") == pytest.approx(time.time() - 7200, abs=60)
    assert read_since("1970-01-02") == read_since("1970-01-02T02:00+02:00") == 86400
    with pytest.raises(ValueError, match="such as 2h"):
        read_since("yesterday")


@pytest.mark.parametrize("duration", [0.01, 5, 59, 600, 3600])
def test_following_gives_a_row_once_however_long_its_delivery_took(duration):
    began = 100_000
    add_row(began - 1)
    follower = Follower(Search(), began)
    assert follower.new_rows(began + 1) == []
    row = add_row(began + 0.5 - duration, duration)
    assert [found for later in (2, 3, 20, 200, 400) for found in follower.new_rows(began + later)] == [row]
