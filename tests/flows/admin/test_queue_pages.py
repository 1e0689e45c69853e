"""The Queue and Far ends pages, and deciding parked messages together."""

import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from flows.delivery.health import table
from flows.delivery.health.outage import Probe, Use
from flows.delivery.ledger.entries import Entry, load_entries, sealed
from flows.delivery.store.session import Session
from flows.models import Effect, Flow, Message
from flows.models.message import UNTIL_WOKEN
from tenants.models import ConfigValue, Tenant
from tests.flows.admin.test_operating import DEAD, JOURNAL, add_letter, page_of, press, publish, states
from tests.flows.journal.rows import add_row
from tests.flows.publishing.flow_texts import flow

pytestmark = pytest.mark.database
QUEUE, FAR_ENDS = "/admin/flows/queuedmessage/", "/admin/flows/farend/"
SHOP = "https://shop.example"


@pytest.fixture(autouse=True)
def flow_page(db, admin_client):
    Tenant.objects.create(slug="acme")
    return publish(admin_client, flow("a"))


def add_waiting(reason="send: the far end answered 503", **columns):
    return add_letter(reason, "waiting", **{"given_up": None, "due": time.time() + 3600} | columns)


def shut(name):
    use = Use("a", "send", Probe(), "", False)
    table.change(Session(), ("acme", name), lambda outage, now: outage.shut(use, now, False), f"{name} refused")


def test_cancelling_all_takes_what_matched_when_the_page_was_drawn(admin_client):
    add_waiting("answered 401"), add_waiting("answered 401"), add_waiting()
    page = page_of(admin_client.get(f"{QUEUE}?reason=401"))
    add_waiting("answered 401 later", accepted=time.time() + 1)
    assert "Cancelled: 2." in press(admin_client, page, "Cancel all that match").text
    assert [reason[-3:] for reason in Message.objects.order_by("seq").values_list("reason", flat=True)] == [
        "503",
        "ter",
    ]


def test_a_row_is_hurried_and_its_flow_paused_and_resumed(admin_client, flow_page):
    add_waiting(), add_waiting()
    page = page_of(press(admin_client, page_of(admin_client.get(QUEUE)), "Retry now"))
    assert [due == 1 for due in Message.objects.order_by("seq").values_list("due", flat=True)] == [True, False]
    assert "its flow is paused; attempt 1 failed" in press(admin_client, page, "Pause").text
    press(admin_client, page_of(admin_client.get(flow_page)), "Resume its queue")
    assert not Flow.objects.get().paused


@pytest.mark.parametrize(("is_down", "said"), [(True, "is down"), (False, "is back")])
def test_a_held_message_has_no_time_on_any_page(admin_client, is_down, said):
    held = add_waiting(due=UNTIL_WOKEN, awaits=SHOP)
    if is_down:
        shut(SHOP)
    for address in (QUEUE, f"{JOURNAL}{add_row(message=held.id).id}/change/"):
        text = page_of(admin_client.get(address)).text_content()
        assert f"{SHOP} {said}" in text and "is due" not in text


def test_an_address_that_is_a_secret_is_not_shown(admin_client):
    value = ConfigValue(tenant=Tenant.objects.get(), name="HOOK")
    value.write("https://k3y.example", secret=True)
    value.save()
    add_waiting(due=UNTIL_WOKEN, awaits="https://k3y.example")
    shut("https://k3y.example")
    for address in (QUEUE, FAR_ENDS):
        text = admin_client.get(address).text
        assert "down" in text and "k3y" not in text


def test_the_queue_is_read_without_passing_finished_messages(admin_client):
    add_waiting(awaits=SHOP), add_waiting(order_key=b"k"), add_letter(state="blocked", given_up=None, order_key=b"k")
    shut(SHOP)
    with CaptureQueriesContext(connection) as made:
        for address in (QUEUE, f"{QUEUE}?tenant=acme&flow=a&state=blocked", FAR_ENDS):
            page_of(admin_client.get(address))
    reads = [query["sql"] for query in made if 'FROM "flows_message"' in query["sql"]]
    assert reads
    for statement in reads if connection.vendor == "sqlite" else ():
        plan = [row[-1] for row in connection.cursor().execute(f"EXPLAIN QUERY PLAN {statement}")]
        assert not [line for line in plan if line.startswith("SCAN") and "INDEX message_by" not in line], statement


def add_parked(*places, **columns):
    letter = add_letter("send: reset", "parked", **columns)
    intents = [Entry("intent", place, idempotency="none") for place in places]
    Effect.objects.create(message=letter.id, entries=sealed(intents))
    return letter


def follow(page, text):
    [link] = page.xpath("//a[starts-with(normalize-space(), $text)]/@href", text=text)
    return link if link.startswith("/") else f"{DEAD}group/{link}"


def test_a_parked_group_is_decided_only_as_it_was_confirmed(admin_client):
    one, two = add_parked("send"), add_parked("a/send", "b/send")
    group = page_of(admin_client.get(follow(page_of(admin_client.get(DEAD)), "Decide")))
    add_parked("send", given_up=time.time() + 1)
    address = follow(group, "They all arrived")
    page = page_of(admin_client.get(address))
    assert "This takes 1 write of 1 message as arrived" in page.text_content()
    assert "tick the box" in admin_client.post(address, {"count": 1}).text
    address = follow(page, "give all their writes")
    assert "has changed" in admin_client.post(address, {"count": 1, "sure": "on"}).text
    assert states() == ["parked"] * 3

    assert "2 of 2 resolved" in admin_client.post(address, {"count": 2, "sure": "on"}, follow=True).text
    assert states() == ["waiting", "waiting", "parked"]
    assert [entry.kind for letter in (one, two) for entry in load_entries(letter.id).values()] == ["kept"] * 3
