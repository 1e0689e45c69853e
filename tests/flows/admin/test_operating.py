"""The pages that an operator works from, without a server."""

import csv
import io
import shlex
import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django_q.models import OrmQ
from lxml import html

from flows.admin.timeline import timeline
from flows.delivery import bulk
from flows.delivery.ids import correlation_digest, new_id
from flows.delivery.queue.causes import cause_in
from flows.delivery.recording.record import ErrorRecord, Notes, Part
from flows.journal import export
from flows.models import BulkJob, Correlation, Flow, Message
from tenants.audit import AuditEntry
from tenants.models import ConfigValue, Member, Tenant
from tests.flows.journal.rows import add_row
from tests.flows.publishing.flow_texts import flow

pytestmark = pytest.mark.database

PUBLISH = "/admin/flows/flow/add/"
JOURNAL = "/admin/flows/delivery/"
DEAD = "/admin/flows/deadletter/"
CORRELATIONS = "/admin/flows/correlation/"


@pytest.fixture(autouse=True)
def acme(db):
    return Tenant.objects.create(slug="acme")


def page_of(response):
    assert response.status_code == 200
    return html.fromstring(response.text).find_class("fe-page")[0]


def publish(client, text, **fields):
    """Gives the address of the flow's page."""
    answer = client.post(PUBLISH, {"text": text, **fields})
    assert answer.status_code == 302, page_of(answer).text_content()
    return answer.url


def form_of(page, label):
    """Where the button posts to, and what."""
    button = page.xpath("//button[normalize-space()=$label]", label=label)[0]
    [form] = page.xpath("//form[@id=$id]", id=button.get("form", "")) or button.xpath("ancestor::form")
    return button.get("formaction", form.action), {**dict(form.form_values()), button.get("name"): button.get("value")}


def press(client, page, label):
    return client.post(*form_of(page, label), follow=True)


def add_letter(reason="send: the far end answered 422", state="dead", **columns):
    usual = {"tenant": "acme", "flow": "a", "lane": "acme/a", "mode": "queue", "epoch": 1, "attempts": 1, "accepted": 1}
    usual |= {"given_up": 1, "cause": cause_in(reason)}
    return Message.objects.create(id=new_id(), state=state, reason=reason, **usual | columns)


def add_correlation(key, deadline, shown=None):
    opener = add_row(correlation_key=shown or key).id
    columns = {"tenant": "acme", "flow": "a", "version_id": 1, "state": "open", "message": opener, "opener": opener}
    return Correlation.objects.create(key=correlation_digest("acme", key), deadline=deadline, **columns)


def states():
    return list(Message.objects.order_by("seq").values_list("state", flat=True))


def test_the_export_streams_every_match_and_a_formula_stays_text(admin_client, monkeypatch):
    monkeypatch.setattr(export, "PAGE", 2)
    keys = ["=1+1", "@SUM(A1)", "a;=1+1;", 'Ștefan, "Jr"\nline', "-7"]
    for second, key in enumerate(reversed(keys)):
        add_row(second, dedup_key=key, outcome="failed")
    add_row(9)
    answer = admin_client.get(f"{JOURNAL}export/?outcome=failed")
    rows = list(csv.DictReader(io.StringIO(b"".join(answer.streaming_content).decode("utf-8-sig"), newline="")))
    assert [row["dedup_key"] for row in rows] == ["'=1+1", "'@SUM(A1)", "a;'=1+1;", *keys[3:]]
    assert (rows[0]["status"], rows[0]["started"][:19]) == ("200", "1970-01-01T00:00:04")


def test_a_time_window_narrows_the_journal_and_a_wrong_one_exports_nothing(admin_client):
    for day in range(4):
        add_row(day * 86400 + 5, dedup_key=f"day-{day}")
    page = page_of(admin_client.get(f"{JOURNAL}?since=1970-01-02&until=1970-01-04"))
    assert page.xpath("//td[starts-with(., 'day-')]/text()") == ["day-2", "day-1"]
    assert "such as 2h" in admin_client.get(f"{JOURNAL}export/?until=soon").text


def test_steps_are_drawn_in_order_with_inner_ones_under_their_loop():
    steps = [("check", 1), ("each[0]/send", 1), ("each[1]/send", 1), ("each", 2), ("fault/tell", 1)]
    bars = timeline({"calls": [{"place": "each[1]/send"}], "steps": [{"place": p, "ms": ms} for p, ms in steps]})
    assert [(bar["place"], bar["start"], bar["width"], bar["call"]) for bar in bars] == [
        ("check", 0, 25, None),
        ("each", 25, 50, None),
        ("each[0]/send", 25, 25, None),
        ("each[1]/send", 25, 25, 1),
        ("fault/tell", 75, 25, None),
    ]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("in/a-01.csv: check: no meter M7", "in/a-02.csv: check: no meter M81", True),
        ("send: found 'abc'; it can't be", "send: found 'x y'; it can't be", True),
        ("send: the far end answered 422", "send: the far end answered 503", False),
        ("bill-1: the far end answered 422", "bill-2: the far end answered 422", False),
        ("check: no name", "check: no address", False),
    ],
)
def test_a_cause_leaves_out_only_what_is_particular_to_a_message(one, other, same):
    assert (cause_in(one) == cause_in(other)) == same


def test_a_bulk_retry_takes_only_the_cause_and_the_letters_that_were_seen(admin_client):
    for reason in ("check: no meter <b>M7</b>", "check: no meter <b>M8</b>", "send: the far end answered 422"):
        add_letter(reason)
    page = page_of(admin_client.get(DEAD))
    assert ([count.text for count in page.find_class("fe-count")], page.xpath(".//b")) == (["2", "1"], [])
    add_letter("check: no meter <b>M9</b>", given_up=time.time() + 1)
    assert "2 of 2 queued again" in press(admin_client, page, "Retry all").text
    assert states() == ["waiting", "waiting", "dead", "dead"]


def test_a_long_job_goes_on_in_the_background_and_skips_a_letter_that_has_been_parked_since(admin_client, monkeypatch):
    monkeypatch.setattr(bulk, "BATCH", 2)
    letters = [add_letter() for _ in range(5)]
    progress = press(admin_client, page_of(admin_client.get(DEAD)), "Retry all")
    assert "2 of 5 queued again" in progress.text
    Message.objects.filter(id=letters[3].id).update(state="parked", epoch=3)
    job = BulkJob.objects.get()
    assert OrmQ.objects.get().task["args"] == (job.pk,)
    bulk.run(job.pk)
    bulk.run(job.pk)
    assert states() == ["waiting", "waiting", "waiting", "parked", "waiting"]
    assert "4 of 5 queued again" in admin_client.get(progress.redirect_chain[-1][0]).text
    assert set(AuditEntry.objects.filter(action__contains="retried").values_list("actor", flat=True)) == {"admin"}


def test_parked_writes_are_never_sent_again_in_bulk(admin_client):
    add_letter()
    address, fields = form_of(page_of(admin_client.get(DEAD)), "Retry all")
    Message.objects.update(state="parked")
    assert admin_client.post(address.replace("state=dead", "state=parked"), fields).status_code == 400
    assert "Retry all" not in admin_client.get(DEAD).text
    assert states() == ["parked"]


def test_a_decision_from_an_old_page_changes_nothing(admin_client):
    page = page_of(admin_client.get(f"{DEAD}{add_letter().pk}/change/"))
    Message.objects.update(state="parked", epoch=3)
    assert "Nothing was changed" in press(admin_client, page, "Retry").text
    assert states() == ["parked"]


def test_correlations_page_by_deadline_and_a_masked_key_is_found_but_not_shown(admin_client):
    for number in range(52):
        add_correlation(f"ship:{number}", deadline=1000.1 + number // 3)
    add_correlation("ship:secret", 5000, shown="ship:***")
    first = page_of(admin_client.get(CORRELATIONS))
    second = page_of(admin_client.get(CORRELATIONS + first.xpath("string(//a[.='More']/@href)")))
    assert [cell.text_content() for cell in second.xpath("//td[1]")] == ["ship:50", "ship:51", "not shown"]
    assert len(page_of(admin_client.get(f"{CORRELATIONS}?key=ship:secret")).xpath("//tbody/tr")) == 1


def test_a_second_click_does_not_roll_back_twice(admin_client):
    for number in (1, 2, 3):
        address = publish(admin_client, flow("a", f"compose\n{number}"))
    page = page_of(admin_client.get(address))
    press(admin_client, page, "Roll back to v2")
    assert "Nothing was changed" in press(admin_client, page, "Roll back to v2").text
    assert Flow.objects.get().live.number == 2


def test_a_canary_is_published_shown_promoted_and_unpublished(admin_client):
    publish(admin_client, flow("a", "compose\n1"))
    address = publish(admin_client, flow("a", "compose\n2"), canary=20)
    add_row(time.time() + 1, version=2, outcome="failed")
    page = page_of(admin_client.get(address))
    assert page.xpath("(//tr[.//span='canary'])[1]/td[position() < 5]/text()")[1:] == ["20%", "1", "1 (100%)"]
    changes = page_of(admin_client.get(page.xpath("string(//a[.='What it changes']/@href)")))
    assert [changes.xpath(f"string(//tr[@class='fe-{kind}']/td)") for kind in ("removed", "added")] == ["1", "2"]
    promoted = press(admin_client, page, "Promote v2")
    assert Flow.objects.get().live.number == 2
    press(admin_client, page_of(promoted), "Unpublish")
    assert Flow.objects.get().live is None


def test_run_now_queues_one_run_and_no_second_while_it_is_going(admin_client):
    page = page_of(admin_client.get(publish(admin_client, flow("a", front='schedule: "30 2 * * *"'))))
    assert page.text_content().count("02:30:00") == 3
    press(admin_client, page, "Run now")
    assert "still going" in press(admin_client, page, "Run now").text
    assert states() == ["waiting"]


def test_a_broken_flow_says_why_it_cannot_run(admin_client, acme):
    value = ConfigValue(tenant=acme, name="URL")
    value.write("x", secret=False)
    value.save()
    address = publish(admin_client, flow("a", front="config: [URL]"))
    value.delete()
    assert "the config value URL is not set" in admin_client.get(address).text


def test_the_curl_line_keeps_a_test_message_as_one_argument(admin_client):
    test = """## Test: one\nparams: { id: "a b" }\nsend: { name: "O'Hara $(x)" }\nexpect_status: 200\n"""
    address = publish(admin_client, flow("a", front="path: /orders/{id}") + test)
    words = shlex.split(page_of(admin_client.get(address)).get_element_by_id("curl").text)
    assert (words[1], words[-1]) == ("http://testserver/in/acme/a/orders/a%20b", '{"name":"O\'Hara $(x)"}')


@pytest.mark.parametrize(
    ("fields", "said"),
    [({"headers": "no colon"}, "expected a header"), ({"target": "/7"}, "expected none"), ({"canary": 100}, "99")],
)
def test_a_dry_run_says_what_is_wrong_with_its_message(admin_client, fields, said):
    page = page_of(admin_client.post(PUBLISH, {"text": flow("a"), "trial": "dry_run", **fields}))
    assert said in page.get_element_by_id("trial").text_content()
    assert not Flow.objects.exists()


@pytest.mark.parametrize(("role", "allowed"), [("viewer", 0), ("operator", 3), ("publisher", 4)])
def test_each_button_needs_its_role_in_that_very_tenant(admin_client, client, django_user_model, acme, role, allowed):
    flow_page = page_of(admin_client.get(publish(admin_client, flow("a", front="schedule: every 1h"))))
    letter = add_letter("third")
    add_letter("second")
    forms = [form_of(page_of(admin_client.get(f"{DEAD}{letter.pk}/change/")), "Discard")]
    forms += [form_of(page_of(admin_client.get(DEAD)), "Discard all"), form_of(flow_page, "Run now")]
    forms.append(form_of(flow_page, "Unpublish"))
    user = django_user_model.objects.create_user("sam", is_staff=True)
    Member.objects.create(user=user, tenant=acme, role=role)
    Member.objects.create(user=user, tenant=Tenant.objects.create(slug="other"), role="owner")
    client.force_login(user)
    for form in forms:
        client.post(*form)
    reasons = set(Message.objects.values_list("reason", flat=True))
    done = ["third" not in reasons, "second" not in reasons, None in reasons, Flow.objects.get().live is None]
    assert done == [index < allowed for index in range(4)]


@pytest.mark.parametrize("member", [False, True])
def test_no_page_makes_more_queries_for_more_rows(admin_client, client, django_user_model, acme, member):
    user = django_user_model.objects.create_user("sam", is_staff=True, is_superuser=not member)
    Member.objects.create(user=user, tenant=acme, role="publisher")
    client.force_login(user)
    letter = add_letter(state="parked")
    root = add_row(message=letter.id)

    def grow(numbers):
        for number in numbers:
            publish(admin_client, flow(f"other-{number}"))
            address = publish(admin_client, flow("a", f"compose\n{number}"))
            add_letter(f"cause {'x' * number}", last_delivery=add_row(message=letter.id, parent=root.id).id)
            add_letter("again")
            add_correlation(f"key-{number}", number)
            BulkJob.objects.create(tenant="acme", flow="a", action="retry", created=1, messages=[], total=1)
        return [
            *(JOURNAL, f"{JOURNAL}{root.id}/change/", CORRELATIONS, "/admin/flows/flow/", address),
            *(DEAD, f"{DEAD}{letter.pk}/change/", f"{DEAD}cause/?tenant=acme&flow=a&state=dead&text=again"),
            f"/admin/flows/flowversion/{Flow.objects.get(name='a').live_id}/change/",
        ]

    def queries(address):
        with CaptureQueriesContext(connection) as made:
            assert client.get(address).status_code == 200
        return len(made)

    few = [queries(address) for address in grow(range(2))]
    assert [queries(address) for address in grow(range(2, 7))] == few


def test_dead_letters_are_found_without_reading_the_other_messages(admin_client):
    """Remembered dedup keys share their table, and there are millions of those."""
    flow_page, letter = publish(admin_client, flow("a")), add_letter("again")
    addresses = [DEAD, f"{DEAD}?tenant=acme&flow=a", f"{DEAD}cause/?tenant=acme&flow=a&state=dead&text=again&after=0"]
    with CaptureQueriesContext(connection) as made:
        for address in (*addresses, flow_page, f"{DEAD}{letter.pk}/change/"):
            admin_client.get(address)
    reads = [query["sql"] for query in made if 'FROM "flows_message"' in query["sql"]]
    assert len(reads) > len(addresses)
    if connection.vendor == "sqlite":  # PostgreSQL rightly ignores indexes on a table this small.
        for statement in reads:
            plan = str(connection.cursor().execute(f"EXPLAIN QUERY PLAN {statement}").fetchall())
            assert any(way in plan for way in ("INDEX dead_by_", "(id=?)", "(rowid=?)")), (statement, plan)


def test_a_failure_is_named_in_the_list_and_its_rule_is_marked_in_the_source(admin_client):
    publish(admin_client, flow("a", 'validate\n$.a | "no a" | semantic\n$.b | "no b" | semantic'))
    error = ErrorRecord("validation", "no b", "work", 3, ["no b"])
    row = add_row(outcome="rejected", status=422, notes=Notes(error), body=b'{"n":[%s1.50]}' % (b"1.50," * 30))
    assert "work: no b" in admin_client.get(JOURNAL).text
    page = page_of(admin_client.get(f"{JOURNAL}{row.id}/change/"))
    assert [line.text_content() for line in page.find_class("fe-marked")] == ['6$.b | "no b" | semantic']
    assert page.xpath("string(//details/pre)").startswith('{\n  "n": [\n    1.50,')


@pytest.mark.parametrize("value", ["%00", "9" * 30, "9" * 5000, "nan", "²", "-1", "9999-12-31"])
def test_a_mistyped_address_never_breaks_a_page(admin_client, value):
    publish(admin_client, flow("a"))
    version = f"/admin/flows/flowversion/{Flow.objects.get().live_id}/change/"
    addresses = [
        *(f"{JOURNAL}?{name}=" for name in ("key", "before", "until", "tenant")),
        *(f"{CORRELATIONS}?{name}=" for name in ("key", "deadline", "deadline=1&after")),
        *(f"{DEAD}cause/?{name}=" for name in ("after", "tenant")),
        *(f"{PUBLISH}?from=", f"{version}?against=", f"{JOURNAL}{add_row().id}/change/?download="),
    ]
    for address in (*(each + value for each in addresses), f"{DEAD}{value}/change/"):
        assert admin_client.get(address).status_code in (200, 400, 404), address


def test_a_delivery_that_cannot_become_a_test_says_why(admin_client):
    publish(admin_client, flow("a"))
    row = add_row(part=Part([], "application/json", b"{", size=99, digest="0" * 64))
    assert "cannot become a test" in admin_client.get(f"{JOURNAL}{row.id}/change/?download=test", follow=True).text


def test_typed_text_is_sent_in_the_charset_that_the_flow_reads(admin_client):
    text = flow("a", "compose\n{ name: $[0].name }", "format: csv\ncharset: windows-1252")
    assert "text/csv; charset=utf-8" in admin_client.get(publish(admin_client, text)).text
    fields = {"text": text, "trial": "dry_run", "body": "name\r\nMüller", "content_type": "text/csv"}
    assert '{"name":"Müller"}' in page_of(admin_client.post(PUBLISH, fields)).get_element_by_id("trial").text_content()
