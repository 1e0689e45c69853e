"""Today's code takes over the release's unfinished work. `make/history.py` tells how each message came to be.

The far end answered {"said": "then"} to the release and answers {"said": "now"} here. So a body that says "then" was
made from a stored reply.
"""

import errno
import sys
import time
from base64 import b64encode
from collections import Counter

import pytest

from tests.far_end.installation import Tenant
from tests.far_end.receiver import Answer, Receiver
from tests.released.outside import MADE_AT, PORT
from tests.support import eventually

pytestmark = pytest.mark.database

# If this run is killed, the alarm ends its server, which would otherwise go on calling the port of later runs.
MORTAL = [sys.executable, "-c", "import signal, sys, farend.cli; signal.alarm(180); sys.exit(farend.cli.main())"]
# The cluster reads its schedule only twice a minute, and would then count through every minute since it was made.
READ_SCHEDULE = """
from django.utils.timezone import now
from django_q.scheduler import Schedule, scheduler
Schedule.objects.update(next_run=now())
scheduler()
"""
DAY = 86400


@pytest.fixture
def far_end(site):
    """Tests that run side by side, in this run or another, take turns at the one port."""

    def listen():
        try:
            return Receiver(PORT)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise

    with eventually(listen, 300, f"port {PORT} to be free") as receiver:
        receiver.answer(Answer(body={"said": "now"}))
        yield receiver
        for process in site.processes:
            process.kill()


def test_the_far_end_gets_what_it_is_owed_once(site, far_end, expected, way):
    notes = expected["notes"]
    acme = Tenant(site, "acme", notes["keys"]["acme"])
    keep_what_was_to_last_ten_years(site)
    far_end.answer(Answer(body=[{"id": "m-2"}, {"id": "m-3"}]), path="/moves")
    site.run("shell", "--no-imports", "--command", READ_SCHEDULE)
    site.start("qcluster")
    site.start(program=MORTAL)

    the_stored_jobs_run(site, expected[way]["listings"]["journal"])
    the_queue_drains(site, far_end, notes, way)
    duplicates_get_what_was_stored(acme, far_end, notes)
    failed_messages_go_on_when_they_are_sent_again(acme, far_end)
    a_person_decides_the_dead_letters(acme, far_end, notes["messages"])
    stored_state_serves_new_messages(acme, far_end, notes)

    states = site.sql("SELECT DISTINCT flow, state FROM flows_message WHERE state != 'done' ORDER BY flow")
    assert states == [("prices", "dead"), ("quotes", "open"), ("refunds", "open")]


def keep_what_was_to_last_ten_years(site):
    """No duration in a flow can be longer, and these tests must outlive it."""
    far, later = MADE_AT.timestamp() + 3600 * DAY, time.time() + DAY
    for table, column in (("message", "expires"), ("storedvalue", "expires"), ("correlation", "deadline")):
        site.sql(f"UPDATE flows_{table} SET {column} = {later} WHERE {column} > {far}")


def sent(site, far_end, *wanted):
    """Waits until the queue rests. Since the last call, the far end has seen exactly these lines, in any order."""
    busy = "SELECT 1 FROM flows_message JOIN tenants_tenant ON slug = tenant WHERE enabled AND due IS NOT NULL"
    unalerted = "SELECT 1 FROM flows_message WHERE tenant = 'acme' AND given_up > coalesce(alerted, 0)"
    try:
        far_end.wait_for(len(wanted))
        eventually(lambda: not site.sql(f"{busy} UNION {unalerted}"), what="the queue to rest")
    finally:
        requests = far_end.seen()
        assert Counter(f"{each.target} {each.body.decode()}".strip() for each in requests) == Counter(wanted)
    del far_end.requests[: len(requests)]
    return requests


def shipped(name, paid):
    to = ',"to":["north","fast","7"]' if name.startswith("o-") else ""
    return f'/ship {{"id":"{name}","paid":"{paid}"{to}}}'


def label(name, parcel, confirmed):
    return (
        f'/label {{"id":"{name}","parcel":"{parcel}","error":"stumble","confirmed":"{confirmed}",'
        '"xml":["nut","<item>nut</item>","large"],"from":["north","7","night"]}'
    )


def parked(flow):
    return f'/alert {{"id":"{flow}","parked":true}}'


def the_stored_jobs_run(site, journal):
    """The schedule of the sweep, and the rest of a bulk retry. Each names a function by its path."""
    failures = "SELECT func FROM django_q_task WHERE NOT success"
    eventually(lambda: site.sql(failures) or not site.sql("SELECT 1 FROM django_q_ormq"), 60, "the jobs to end")
    assert site.sql(failures) == []
    assert site.sql("SELECT position, changed FROM flows_bulkjob") == [(101, 101)]
    left = dict(site.sql(f"SELECT id, tenant FROM flows_delivery WHERE started < {MADE_AT.timestamp() + DAY}"))
    assert left.keys() >= journal.keys()
    # This tenant keeps its journal for a day. The last letter keeps its two rows if the sweep met it unfinished.
    assert Counter(left.values())["brief"] in (0, 2)


def the_queue_drains(site, far_end, notes, way):
    stock = site.home / "files/acme/stock"
    eventually(lambda: (stock / "done/half.csv").exists() and (stock / "../inbox/done/tuesday.csv").exists())
    requests = sent(
        site,
        far_end,
        *(shipped(name, "then") for name in ("o-waiting", "o-moved")),
        parked("orders"),
        "/price?id=o-blocked",
        '/charge {"id":"o-blocked","price":"now","rate":0.19}',
        shipped("o-blocked", "now"),
        shipped("c-given", "by a person then"),
        '/bill {"id":"b-anew"}',
        shipped("b-anew", "now"),
        '/late {"id":"k-overdue","price":9.90}',
        '/late {"id":"k-due","price":9.90}',
        '/confirm {"id":"k-replied","price":9.90}',
        label("k-replied", "crate", "now"),
        label("k-settled", "box", "then"),
        label("k-settled", "tube", "then"),
        "/moves?after=m-2&site=north",
        '/eu/note {"id":"m-2","vat":19.00}',
        '/eu/note {"id":"m-3","vat":19.00}',
        '/row {"id":"f-waiting","price":"2.20","file":"monday.csv","row":3}',
        '/row {"id":"f-new","price":"4.40","file":"tuesday.csv","row":3}',
        '/stock {"id":"s-taken","count":"4"}',
        '/report {"id":"full","month":"01"}',
        '/report {"id":"full","month":"03"}',
        '/letter {"id":100}',
        parked("charges"),
        parked("payments"),
    )
    killed = notes["messages"]["o-killed"]
    if way == "restore":
        # A restore holds a message that was running, if its flow has a write that is unsafe to repeat.
        site.run("dead_letters", "retry", killed)
        sent(site, far_end, parked("orders"))
    # Its keyed write has been in doubt for longer than a far end keeps a key.
    [(reason,)] = site.sql(f"SELECT reason FROM flows_message WHERE id = '{killed}'")
    assert "idempotency_window" in reason
    site.run("dead_letters", "retry", killed)
    requests += sent(site, far_end, shipped("o-killed", "then"))

    ships = {each.json()["id"]: each for each in requests if each.path == "/ship"}
    for name, headers in notes["shipped"].items():
        assert {header: ships[name].header(header) for header in headers} == headers
    [price] = (each for each in requests if each.path == "/price")
    assert requests.index(ships["o-waiting"]) < requests.index(price)
    assert ships["o-blocked"].header("Authorization") == f"Basic {b64encode(b'farend:a-password-of-the-erp').decode()}"
    depot = {each.header("Authorization") for each in requests if each.path in ("/moves", "/eu/note")}
    assert depot == {"Bearer a-token-of-the-depot"}


def duplicates_get_what_was_stored(acme, far_end, notes):
    answer = acme.post("quotes", {"id": "q-masked"})
    assert (answer.status_code, answer.content) == (201, b'{"said":"then"}')
    headers = ("Idempotent-Replayed", "Content-Type", "Location", "Farend-Delivery-Id")
    wanted = ["true", "application/json", "/quotes/25.00", notes["messages"]["q-masked"]]
    assert [answer.headers[name] for name in headers] == wanted
    assert acme.post("payments", {"id": "p-ended"}).json() == {"said": "then"}
    for name in ("o-done", "o-ended"):
        answer = acme.post("orders/north", {"id": name, "customer": "one"}, method="PUT")
        assert (answer.json()["id"], acme.outcome(answer)["outcome"]) == (notes["messages"][name], "delivered")
    assert acme.post("payments", {"id": "p-changed"}).json()["kind"] == "parked"
    sent(acme.installation, far_end)


def failed_messages_go_on_when_they_are_sent_again(acme, far_end):
    far_end.answer(400, path="/reserve")
    assert acme.post("payments", {"id": "p-open"}).status_code == 200
    assert acme.post("refunds", {"id": "r-forked"}).status_code == 502
    # Its write was made by a step that the live version lacks.
    renamed = acme.post("bills", {"id": "b-open"})
    assert renamed.json()["kind"] == "changed"
    sent(acme.installation, far_end, shipped("p-open", "then"), '/reserve {"id":"r-forked"}', parked("bills"))
    acme.installation.run("dead_letters", "discard", renamed.headers["Farend-Delivery-Id"])


def a_person_decides_the_dead_letters(acme, far_end, ids):
    site, lost = acme.installation, ("c-resolve", "c-asked", "c-killed", "p-killed")
    for name in lost:
        site.run("dead_letters", "resolve", ids[name], "--reply", "-", stdin='{"said":"by a person now"}')
    site.run("dead_letters", "resolve", ids["p-changed"], ids["b-renamed"])
    site.run("dead_letters", "retry", ids["c-retry"], ids["c-dead"])
    site.run("dead_letters", "discard", ids["c-discard"])
    # A row whose key could not be read fails in the same way again.
    site.run("dead_letters", "retry", "--flow", "prices")
    sent(
        site,
        far_end,
        *(shipped(name, "by a person now") for name in lost),
        *(shipped(name, "then") for name in ("p-changed", "b-renamed", "c-dead")),
        '/charge {"id":"c-retry"}',
        shipped("c-retry", "now"),
        '/alert {"id":"prices","parked":false}',
    )
    [letter] = acme.dead_letters()
    assert letter["reason"].startswith("monday.csv, row 4: the message's dedup_key is null or empty")


def stored_state_serves_new_messages(acme, far_end, notes):
    site = acme.installation
    assert acme.post("recall", {}).text == (
        '[null,[null,true,7,"Șerban"],[12345678901234567890123,12.50,1.5e3],"/wA=","2025-03-31","2025-03-30T10:30:00Z"]'
    )
    assert {name: acme.post("greetings", {"id": name}).json()["version"] for name in notes["canary"]} == notes["canary"]

    far_end.answer(Answer(body={"access_token": "access-token-2", "token_type": "Bearer"}), path="/token")
    acme.post("contacts", {"id": "oauth"})
    acme.post("quotes", {"id": "q-new"})
    acme.post("arrivals/north", {"id": "k-open", "parcels": []})
    site.run("tenant", "enable", "paused")
    requests = sent(
        site,
        far_end,
        "/token grant_type=refresh_token&refresh_token=refresh-token-1",
        '/contact {"id":"oauth"}',
        '/quote {"id":"q-new"}',
        '/confirm {"id":"k-open","price":9.90}',
        '/paused {"id":"n-1","name":"Müller"}',
    )
    headers = {each.path: dict(each.headers) for each in requests}
    assert headers["/token"]["authorization"] == f"Basic {b64encode(b'farend:a-client-secret').decode()}"
    assert headers["/contact"]["authorization"] == "Bearer access-token-2"
    assert headers["/quote"]["x-api-key"] == "a-secret-of-the-config"
    assert headers["/quote"]["x-site"] == "from-the-environment"
