"""Old rows go, under traffic, and unfinished work stays."""

import pytest

from tests.far_end.callers import together
from tests.far_end.flow_text import call, flow
from tests.far_end.receiver import Answer
from tests.support import eventually

pytestmark = pytest.mark.database

SWEEP = "from flows.delivery.retention import sweep; sweep()"
# The cluster reads its schedule twice a minute. This reads it now, and the cluster does the rest.
READ_SCHEDULE = "from django_q.scheduler import scheduler; scheduler()"


def keep_nothing(tenant):
    tenant.installation.sql(f"UPDATE tenants_tenant SET retention_days = 0 WHERE slug = '{tenant.slug}'")


def journal_bytes(site):
    if site.database:
        # In service, autovacuum does this.
        site.sql("VACUUM (TRUNCATE false) flows_delivery")
        return site.sql("SELECT pg_total_relation_size('flows_delivery')")[0][0]
    return site.sql("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]


def test_up_prunes_what_is_old_and_finished_and_the_database_levels_off(new_installation, receiver):
    site = new_installation()
    site.start("up")
    tenant, neighbour = site.tenant(receiver), site.tenant(receiver)
    neighbour.publish(flow("plain", call("plain")))
    tenant.publish(
        flow("plain", call("plain")),
        flow("keyed", call("keyed"), dedup_key="{{ $.id }}"),
        flow("brief", call("first", into="a"), call("dead"), dedup_key="{{ $.id }}", dedup_window="1ms"),
        *(flow(name, call(name), mode="queue") for name in ("dead", "waiting")),
    )
    receiver.answer(400, path="/dead")
    receiver.answer(Answer(503, headers={"Retry-After": "3600"}), path="/waiting")
    for name in ("plain", "keyed", "brief", "waiting"):
        tenant.post(name, {"id": 1})
    dead = tenant.post("dead", {"id": 2})
    tenant.ended(dead)
    neighbour.post("plain", {})

    keep_nothing(tenant)
    site.run("shell", "--command", READ_SCHEDULE)
    eventually(lambda: {row["flow"] for row in tenant.journal()} == {"dead", "waiting"}, timeout=90)
    assert sorted(site.sql("SELECT flow FROM flows_message")) == [("dead",), ("keyed",), ("waiting",)]
    assert site.sql("SELECT 1 FROM flows_effect WHERE message NOT IN (SELECT id FROM flows_message)") == []
    assert len(neighbour.journal()) == 1
    assert tenant.post("keyed", {"id": 1}).headers["Idempotent-Replayed"] == "true"
    receiver.answer(200, path="/dead")
    site.run("dead_letters", "retry", dead.json()["id"])
    assert tenant.ended(dead)["outcome"] == "delivered"

    def traffic():
        return {tenant.post("plain", {"numbers": [*range(3000)]}).status_code for _ in range(30)}

    sizes = [journal_bytes(site)]
    assert traffic() == {200}
    sizes.append(journal_bytes(site))
    for _ in range(6):
        assert together(traffic, lambda: site.run("shell", "--command", SWEEP))[0] == {200}
        sizes.append(journal_bytes(site))
    assert sizes[-1] - sizes[0] < 4 * (sizes[1] - sizes[0])
