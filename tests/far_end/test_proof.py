"""Flow tests, dry runs and comparisons: what they tell, and that the receiver sees none of it."""

import json
from xml.etree import ElementTree

import pytest

from tests.far_end.browser import admin_page
from tests.far_end.flow_text import call, fault, flow, step, subflow
from tests.far_end.receiver import BUSY, Answer
from tests.support import ROOT, eventually


def with_test(field):
    test = "## Test: the bill\nsend: { id: 7, kwh: 12.50 }\nexpect_sent: { bill: { body: { meter: 7, kwh: 12.50 } } }\n"
    return flow("tested", call("bill", f"compose {{ {field}: $.id, kwh: $.kwh }}"), test)


def billing(owner="owner", mask=("email",)):
    body = f"{{ {owner}: $.name, contact: upper($.email), ref: uuid(), at: date_format(now()), shop: params.shop }}"
    return flow(
        "billing",
        step("check", 'validate $.name != null | "a name is required" | syntactic'),
        step("last", kv_get="last/{{ $.id }}", into="last"),
        call("bill", f"compose {body}", idempotency="keyed", retry={"attempts": 2, "initial": "1ms"}, into="bill"),
        step("note", "fork tell", kv_put="last/{{ $.id }}", kv_value="{{ (assigns.last ?? 0) + 1 }}"),
        step("answer", "compose { seen: assigns.last, bill: assigns.bill, page: query.page }"),
        fault(step("explain", "compose { problem: error.message }")),
        subflow("tell", call("told", "compose { seen: assigns.last, id: $.id }", method="PUT")),
        effects=["http_egress", "kv_read", "kv_write"],
        path="/{shop}",
        dedup_key="{{ $.key }}",
        mask=list(mask),
    )


def file_of(tenant, text):
    [path] = tenant.write(text).iterdir()
    return path


def order(number):
    return {"key": f"k{number}", "id": number % 5, "name": f"Ana {number}", "email": f"ana{number}@mail.example"}


def test_a_flow_whose_test_fails_is_refused_with_a_diff_and_the_live_version_stays(tenant, receiver):
    site, broken = tenant.installation, file_of(tenant, with_test("metre"))
    tenant.publish(with_test("meter"))
    diff = "`bill` body $.meter: expected 7, found it as $.metre"
    assert f"{broken}:12:1: test `the bill`: {diff}" in site.refused("publish", broken)

    report = site.folder / "junit.xml"
    verified = site.run("verify", broken, "--junit", report, check=False)
    assert verified.status == 1 and diff in verified.stdout
    assert ElementTree.parse(report).findtext("testsuite/testcase[@name='the bill']/failure") == diff

    password = {"DJANGO_SUPERUSER_PASSWORD": "a long test password"}
    site.run("createsuperuser", "--noinput", "--username", "admin", "--email", "admin@farend.example", env=password)
    with admin_page(site.url, *password.values()) as page:
        page.goto(f"{site.url}/admin/flows/flow/add/")
        page.fill("textarea[name=text]", broken.read_text())
        page.get_by_role("button", name="Publish", exact=True).click()
        assert diff in page.inner_text(".fe-finding")

    assert receiver.requests == []
    tenant.post("tested", {"id": 1, "kwh": 2})
    assert receiver.only().json() == {"meter": 1, "kwh": 2}


def test_every_example_has_tests_that_pass_without_an_installation(new_installation):
    passed = new_installation(migrated=False).run("verify", ROOT / "examples").stdout
    for example in (ROOT / "examples").rglob("*.flow.md"):
        assert f"ok    {example}:" in passed


@pytest.mark.database
def test_compare_finds_nothing_in_the_same_file_and_names_a_renamed_field(tenant, receiver):
    site = tenant.installation
    tenant.publish(billing())
    receiver.answer(Answer(reset=True), 201, BUSY, BUSY, 400, Answer(reset=True), Answer(reset=True), 200, path="/bill")
    statuses = [tenant.post(f"billing/north?page={number}", order(number)).status_code for number in range(100)]
    assert statuses == [200, 502, 502, 502] + [200] * 96
    later = [order(0), order(1), {"key": "nameless"}]
    assert [tenant.post("billing/south", each).status_code for each in later] == [200, 200, 400]
    eventually(lambda: len(tenant.journal("--outcome", "delivered", "--limit", 500)) == 2 * 98)
    receiver.forget()

    same = site.run("compare", file_of(tenant, billing()), "--last", 1000).stdout
    assert "Skipped 1 delivery: it was a duplicate" in same
    assert f"Compared 200 deliveries of {tenant.slug}/billing: no difference." in same

    renamed = site.run("compare", file_of(tenant, billing(owner="holder")), "--last", 1000, "--json", check=False)
    [group] = json.loads(renamed.stdout)["groups"]
    assert (renamed.status, group["where"], group["kind"]) == (1, "bill", "field renamed")
    assert (group["field"], group["count"]) == ("$.owner to $.holder", 101)

    nosy = billing(mask=()).replace("upper($.email)", "$.email").replace("id: $.id }", "id: $.id, to: $.email }")
    leaks = site.run("compare", file_of(tenant, nosy), check=False).stdout
    assert "bill: field changed: $.contact" in leaks and "told: field added: $.to" in leaks
    assert "mail.example" not in leaks.lower()
    assert receiver.requests == []


def test_compare_tells_of_calls_that_come_and_go_and_of_what_it_skipped(tenant):
    before = flow("route", call("first"), call("second"))
    tenant.publish(before, flow("quiet", call("first"), log_level="minimal"))
    tenant.post("route", {"n": 1})
    tenant.post("quiet", {"n": 1})
    after = flow("route", call("renamed", endpoint="{{ ctx.RECEIVER }}/first"), call("third"))
    found = json.loads(tenant.installation.run("compare", file_of(tenant, after), "--json", check=False).stdout)
    assert [(group["where"], group["kind"]) for group in found["groups"]] == [
        ("third", "new call"),
        ("second", "call no longer made"),
        ("the answer", "header changed"),
        ("the answer", "type changed"),
    ]
    assert found["guessed"] == 1
    nothing = tenant.installation.run("compare", file_of(tenant, flow("quiet", call("first")))).stdout
    assert "Skipped 1 delivery: its log_level was minimal.\nNothing was compared" in nothing


@pytest.mark.parametrize("answers", [(Answer(reset=True), Answer(201, "billed\x7f\u2028\n")), (400,)])
def test_a_delivery_printed_as_a_test_is_masked_and_passes_until_the_flow_changes(tenant, receiver, answers):
    site = tenant.installation
    tenant.publish(billing())
    receiver.answer(*answers, path="/bill")
    answer = tenant.post("billing/north?page=1&page=2", order(3) | {"name": 'A "#": {{ x }}\n', "password": "hunter22"})
    section = site.run("journal", "show", answer.headers["Farend-Delivery-Id"], "--as-test").stdout
    assert "mail.example" not in section and "hunter22" not in section
    assert f"expect_status: {answer.status_code}" in section
    assert "1 test passed" in site.run("verify", file_of(tenant, f"{billing()}\n{section}")).stdout
    assert "$.holder" in site.run("verify", file_of(tenant, f"{billing('holder')}\n{section}"), check=False).stdout


@pytest.mark.database
def test_a_dry_run_sends_and_stores_nothing_but_may_read(tenant, receiver):
    site = tenant.installation
    steps = (
        call("price", method="GET", into="price"),
        call("bill", "compose { price: assigns.price.each, password: $.password }"),
        step("note", kv_put="last", kv_value="{{ 1 }}"),
    )
    path = file_of(tenant, flow("dry", *steps, effects=["http_egress", "kv_write"], log_level="minimal"))
    message = '{"password":"hunter22"}'
    printed = site.run("dry_run", path, "--body", "-", stdin=message).stdout
    assert f"bill, would be sent: POST {receiver.url}/bill" in printed
    assert '{"price":null,"password":"***"}' in printed and "would be sent: STORE last" in printed
    assert receiver.requests == []

    receiver.answer(Answer(body={"each": 4}))
    printed = site.run("dry_run", path, "--body", "-", "--live-reads", stdin=message).stdout
    assert '{"price":4,"password":"***"}' in printed and "hunter22" not in printed
    assert (receiver.only().method, tenant.journal()) == ("GET", [])
    assert site.sql(f"SELECT count(*) FROM flows_storedvalue WHERE tenant = '{tenant.slug}'") == [(0,)]


def repeats_faithfully(tenant, folder):
    """Every delivery that ran compares as the same, and passes as a test. Gives how many there were."""
    site, count = tenant.installation, 0
    for path in folder.glob("*.flow.md"):
        rows = [row for row in tenant.journal("--flow", path.name.split(".")[0]) if row["outcome"] != "queued"]
        found = json.loads(site.run("compare", path, "--json").stdout)
        assert (found["compared"], found["skipped"]) == (len(rows), {})
        sections = [site.run("journal", "show", row["id"], "--as-test").stdout for row in rows]
        assert "The real delivery" not in "".join(sections)
        path.write_text("\n".join([path.read_text(), *sections]))
        count += len(rows)
    site.run("verify", folder)
    return count


@pytest.mark.database
def test_correlations_xml_loops_and_queued_retries_are_repeated_faithfully(tenant, receiver):
    for name in ("CARRIER", "SHOP", "ALERT", "LEDGER"):
        tenant.installation.run("config", "set", tenant.slug, f"{name}_URL", f"{receiver.url}/{name}")
    examples = [*ROOT.glob("examples/ship-order/*.md"), ROOT / "examples/bank-statement/bank-statement.flow.md"]
    statement = (ROOT / "examples/bank-statement/statement.xml").read_bytes()
    retried = flow(
        "retried", call("take", method="PUT"), fault(call("alarm", method="PUT")), mode="queue", queue_backoff="1ms"
    )
    flows, files = [retried, *(path.read_text() for path in examples)], {"statement.xml": statement}
    tenant.publish(*flows, files=files)
    tenant.post("ship-order", {"order": "S1", "address": "Leith"})
    tenant.post("ship-confirmed", {"reference": "S1", "tracking": "T9"})
    receiver.answer(201, 503, 422, path="/LEDGER/entries")
    for _ in range(2):
        tenant.post("bank-statement", statement, content_type="application/xml")
    receiver.answer(503, 400, path="/take")
    tenant.ended(tenant.post("retried", {"n": 1}))
    assert repeats_faithfully(tenant, tenant.write(*flows, files=files)) == 6


def test_an_action_is_compared_and_dry_run_through_its_connection_with_sensitive_fields_masked(tenant, receiver):
    site, example = tenant.installation, ROOT / "examples/book-parcel"
    site.run(
        "connector", "add", example / "manifest.yaml", "--binding", example / "binding.yaml", "--tenant", tenant.slug
    )
    site.run(
        "connection", "add", tenant.slug, "parcels", "main", "--secret", "token=t0ken-9", "--base-url", receiver.url
    )
    text, files = (
        (example / "book-parcel.flow.md").read_text(),
        {path.name: path.read_bytes() for path in example.glob("*.yaml")},
    )
    tenant.publish(text)
    receiver.answer(Answer(body={"id": "P1"}), Answer(body={"data": {"id": "P1", "state": "booked"}}))
    message = {"order": "A-1", "ship_to": "Leith", "gate": "gate-4711"}
    answer = tenant.post("book-parcel", message)
    assert answer.json() == {"parcel": "P1", "state": "booked"}
    receiver.forget()

    changed = file_of(tenant, text.replace('"{{ $.ship_to }}", door_code: "{{ $.gate }}"', '"{{ $.gate }}"'))
    printed = [
        site.run("compare", changed, check=False).stdout,
        site.run("journal", "show", answer.headers["Farend-Delivery-Id"], "--as-test").stdout,
        site.run("dry_run", file_of(tenant, text), "--body", "-", stdin=json.dumps(message), check=False).stdout,
    ]
    assert "book: field removed: $.door_code" in printed[0] and f"POST {receiver.url}/v1/parcels" in printed[2]
    assert "gate-4711" not in str(printed) and "t0ken-9" not in str(printed)
    assert repeats_faithfully(tenant, tenant.write(text, files=files)) == 1
    assert receiver.requests == []
