"""The admin in a real browser, judged by what the far end gets."""

import re
import subprocess

from playwright.sync_api import expect

from tests.far_end.browser import PASSWORD, admin_page, operator_of
from tests.far_end.flow_text import call, flow
from tests.far_end.installation import Tenant
from tests.far_end.receiver import Answer
from tests.support import eventually

ORDERS = """---
flow: orders
tenant: acme
effects: [http_egress]
mode: queue
dedup_key: "{{ $.id }}"
---

## Step: send
endpoint: RECEIVER/orders
```compose
{ order: $.id, name: upper($.name) }
```
"""


def click(page, name, role="button"):
    page.get_by_role(role, name=name, exact=True).first.click()


def go(page, name):
    page.locator("#nav-sidebar-apps").get_by_role("link", name=name).click()


def send_test_message(page, body):
    click(page, "Send a test message", "link")
    page.get_by_label("Body").fill(body)
    click(page, "Send")


def test_a_new_user_goes_from_an_empty_installation_to_a_rollback(new_installation, receiver):
    installation = new_installation()
    installation.start("qcluster")
    script = f"User.objects.create_superuser('admin', password={PASSWORD!r})"
    installation.run("shell", "-c", f"from django.contrib.auth.models import User; {script}")
    server = installation.start("run_all")
    source = ORDERS.replace("RECEIVER", receiver.url)
    with admin_page(server.url, PASSWORD) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        go(page, "Tenants")
        page.locator("a[href$='/tenant/add/']").first.click()
        page.locator("#id_slug").fill("acme")
        page.get_by_text("Add another host or network").click()
        page.locator("#id_egress_rules-0-target").fill("127.0.0.1")
        click(page, "Save")
        go(page, "Keys")
        page.locator("a[href$='/key/add/']").first.click()
        page.locator("#id_tenant").select_option(label="acme")
        click(page, "Save")
        acme = Tenant(installation, "acme", page.locator("#new-key").text_content())

        go(page, "Flows")
        click(page, "Publish one here", "link")
        page.get_by_label("Flow").fill(source.replace("upper", "uper"))
        click(page, "Publish")
        expect(page.locator("tr[data-line='12']")).to_contain_text("`upper`")
        page.get_by_label("Flow").fill(source)
        page.get_by_label("Body").fill('{"id": "d", "name": "dry"}')
        click(page, "Dry run")
        expect(page.locator("#trial #sent-1")).to_have_text('{"order":"d","name":"DRY"}')
        click(page, "Publish")
        installation.settle()

        line = page.locator("#curl").text_content().replace("'{}'", """'{"id":"<b>1</b>","name":"Ioana"}'""")
        subprocess.run(
            f"{line} -sf --noproxy '*'", shell=True, check=True, env=installation.env | {"FAREND_KEY": acme.key}
        )
        flow_page = page.url
        eventually(lambda: acme.journal("--outcome", "delivered"))
        go(page, "Journal")
        page.get_by_label("Id or key").fill("<b>1</b>")
        click(page, "Search")
        page.locator("tr", has_text="delivered").get_by_role("link").first.click()
        assert page.locator("#sent-1").text_content() == receiver.only().body.decode()

        # More dead letters than one batch, so that the background cluster has to finish the retry.
        receiver.answer(Answer(422))
        for number in range(104):
            acme.post("orders", {"id": number, "name": "Radu"})
        eventually(lambda: len(acme.dead_letters()) == 104)
        receiver.forget()
        go(page, "Dead letters")
        click(page, "Show", "link")
        page.locator("tbody a").first.click()
        click(page, "Its last delivery", "link")
        expect(page.locator("tr.fe-marked")).to_contain_text("## Step: send")
        click(page, "Decide what becomes of it", "link")
        click(page, "Retry")
        assert receiver.wait_for(1)[0].json() == {"order": 0, "name": "RADU"}
        go(page, "Dead letters")
        click(page, "Retry all")
        expect(page.get_by_text("103 of 103 queued again")).to_be_visible(timeout=30_000)
        assert sorted(request.json()["order"] for request in receiver.wait_for(104)) == list(range(104))

        go(page, "Flows")
        click(page, "orders", "link")
        click(page, "Edit and publish", "link")
        page.get_by_label("Flow").fill(source.replace("upper", "lower"))
        click(page, "Compare")
        expect(page.locator("#trial .fe-added").first).to_have_text('"radu"')
        click(page, "Publish")
        receiver.forget()
        send_test_message(page, '{"id": "new", "name": "Ana"}')
        receiver.wait_for(1)
        page.goto(flow_page)
        click(page, "Roll back to v1")
        send_test_message(page, '{"id": "old", "name": "Ana"}')
        assert [request.json()["name"] for request in receiver.wait_for(2)] == ["ana", "ANA"]


def test_a_parked_write_shows_what_was_sent_and_both_choices_hold_at_the_far_end(tenant, receiver):
    user = operator_of(tenant)
    tenant.publish(
        flow("pay", call("charge", "compose {pay: $.id}"), call("ship", "compose 1"), dedup_key="{{ $.id }}")
    )
    receiver.answer(Answer(reset=True), Answer(reset=True), Answer(), path="/charge")
    assert [tenant.post("pay", {"id": number}).status_code for number in (1, 2)] == [504, 504]
    with admin_page(tenant.installation.url, PASSWORD, user) as page:
        page.on("dialog", lambda dialog: dialog.accept())
        for number, choice in ((1, "It arrived"), (2, "Send it again")):
            go(page, "Dead letters")
            click(page, "Decide", "link")
            page.locator("tbody a").first.click()
            expect(page.locator("#sent-")).to_have_text(f'{{"pay":{number}}}')
            click(page, choice)
            page.wait_for_url(re.compile("key="))
            receiver.wait_for(number, "/ship")
    assert receiver.bodies("/charge") == [{"pay": 1}, {"pay": 2}, {"pay": 2}]


def test_a_lost_reply_is_asked_for_and_reaches_the_next_step(tenant, receiver):
    tenant.publish(flow("pay", call("charge"), call("ship"), mode="queue"))
    receiver.answer(Answer(reset=True), path="/charge")
    accepted = tenant.post("pay", {"id": 1})
    tenant.ended(accepted)
    with admin_page(tenant.installation.url, PASSWORD, operator_of(tenant)) as page:
        go(page, "Dead letters")
        click(page, "Decide", "link")
        page.locator("tbody a").first.click()
        expect(page.get_by_role("button", name="Send it again")).to_be_visible()
        letter = page.url
        click(page, "It arrived")
        page.wait_for_url(re.compile("key="))
        tenant.ended(accepted)
        page.goto(letter)
        expect(page.get_by_role("heading", name="the flow needs its reply")).to_be_visible()
        expect(page.get_by_role("button", name="Send it again")).to_have_count(0)
        page.get_by_label("Body").fill('{"receipt": "é"')
        click(page, "It arrived, with this reply")
        expect(page.get_by_text("the reply cannot be read as application/json")).to_be_visible()
        expect(page.get_by_label("Body")).to_have_value('{"receipt": "é"')
        page.get_by_label("Body").fill('{"receipt": "é"}')
        click(page, "It arrived, with this reply")
        receiver.wait_for(1, "/ship")
    assert (len(receiver.seen("/charge")), receiver.bodies("/ship")) == (1, [{"receipt": "é"}])
