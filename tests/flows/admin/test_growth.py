"""What a page or a job asks of the database does not grow with the rows that it has no use for."""

import time
from functools import partial

import pytest
from django.db import connection

from flows.delivery import retention
from flows.delivery.ids import first_id_at
from flows.models import Correlation, Delivery, Flow, Message
from flows.monitoring.alerts import unalerted
from tenants.models import Key, Tenant

pytestmark = pytest.mark.database

BUSY = {"tenant": "busy", "flow": "a"}
DAY = 86400


@pytest.fixture(autouse=True)
def tenants(db):
    for slug in ("busy", "quiet"):
        tenant = Tenant.objects.create(slug=slug)
        Flow.objects.bulk_create(Flow(tenant=tenant, name=name) for name in "ab")


def add_traffic(numbers, age):
    """For each number a dead letter with its journal row, a finished delivery, and an open correlation."""
    began = time.time() - age
    ids = [f"{first_id_at(began + number)}{number:017x}" for number in numbers]
    row = BUSY | {"version": 1, "door": "http", "status": 502, "started": began, "duration": 0, "outcome": "failed"}
    Delivery.objects.bulk_create(Delivery(id=f"{each}0", message=each, **row) for each in ids)
    Delivery.objects.bulk_create(Delivery(id=f"{each}1", **row) for each in ids)
    letter = BUSY | {"state": "dead", "epoch": 1, "attempts": 1, "accepted": 1, "given_up": 1, "alerted": 1}
    Message.objects.bulk_create(Message(id=each, lane="busy/a", cause="no", **letter) for each in ids)
    waiting = BUSY | {"version_id": 1, "state": "open"}
    Correlation.objects.bulk_create(
        Correlation(key=each.encode(), deadline=int(each[-9:], 16), **waiting) for each in ids
    )


def work_of(action):
    """How many instructions SQLite runs for it."""
    steps = []
    connection.connection.set_progress_handler(lambda: steps.append(1), 1)
    try:
        action()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(steps)


def assert_flat(actions):
    add_traffic(range(200), DAY)
    for action in actions.values():
        action()
    if connection.vendor != "sqlite":  # PostgreSQL counts nothing, and rightly scans tables this small.
        return
    few = {name: work_of(action) for name, action in actions.items()}
    add_traffic(range(200, 2000), DAY)
    assert [name for name, action in actions.items() if work_of(action) >= 2 * few[name]] == []


PAGES = [
    "/admin/flows/deadletter/?tenant=quiet",
    "/admin/flows/deadletter/?tenant=busy&flow=b",
    "/admin/flows/deadletter/cause/?tenant=busy&flow=a&state=dead&text=no",
    "/admin/flows/delivery/?tenant=quiet&outcome=failed",
    "/admin/flows/delivery/?flow=b&outcome=failed",
    "/admin/flows/correlation/",
    "/admin/flows/correlation/?tenant=quiet",
    "/api/v1/tenants/busy/dead-letters",
    "/api/v1/tenants/busy/dead-letters?flow=a",
    "/api/v1/tenants/busy/dead-letters?flow=b",
    "/api/v1/tenants/quiet/dead-letters",
    "/api/v1/tenants/busy/correlations",
    "/api/v1/tenants/busy/correlations?state=open",
    "/api/v1/tenants/busy/correlations?state=overdue",
    "/api/v1/tenants/quiet/correlations",
]


def test_a_page_reads_only_what_it_shows(admin_client):
    tokens = {}
    for tenant in Tenant.objects.all():
        key = Key(tenant=tenant, can=["read"])
        tokens[tenant.slug] = key.generate()
        key.save()

    def ask(address):
        headers = {"Authorization": f"Bearer {tokens['quiet' if 'quiet' in address else 'busy']}"}
        assert admin_client.get(address, headers=headers).status_code == 200, address

    assert_flat({address: partial(ask, address) for address in PAGES})


def test_looking_for_new_dead_letters_passes_none_that_were_told():
    assert_flat({"unalerted": lambda: list(unalerted("busy", 0)[:100])})


def test_a_sweep_with_nothing_to_prune_passes_no_rows():
    assert_flat({"sweep": retention.sweep})


def test_a_sweep_passes_the_rows_of_dead_letters_once(monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 20)
    add_traffic(range(100), 40 * DAY)
    if connection.vendor == "sqlite":
        few = work_of(retention.sweep)
        add_traffic(range(100, 1000), 40 * DAY)
        assert work_of(retention.sweep) < 12 * few
    else:
        retention.sweep()
    assert Delivery.objects.count() == Delivery.objects.exclude(message=None).count() == Message.objects.count() > 0
