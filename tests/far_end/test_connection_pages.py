import base64
import hashlib
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from tests.far_end.accounts import Provider, form_of
from tests.far_end.browser import admin_page
from tests.far_end.catalog import add_connector
from tests.far_end.receiver import Answer

SECRET = "the-clients-own-secret"
MANIFEST = """
manifest: 1
connector: shop
version: 1.0.0
auth: { type: oauth2, scopes: [orders.read] }
connection:
  region: { type: string, required: true, prompt: Data region, description: "<b>Two</b> letters.", in: host }
triggers:
  placed: { kind: poll, scopes: [events] }
"""
BINDING = """
binding: 1
connector: shop
kind: http
base_url: "https://{{ connection.region }}.shop.example"
auth: { token_url: "RECEIVER/token", authorize_url: "RECEIVER/authorize?prompt=consent" }
triggers:
  placed: { path: /orders }
"""
FLOW = "flow: placed\ntrigger: shop.placed\n## Step: note\nlog: seen"


@pytest.mark.database
def test_a_person_adds_a_connection_and_connects_it(tenant, receiver):
    installation, asked = tenant.installation, []

    def consent(request):
        asked.append(query := dict(parse_qsl(urlsplit(request.target).query)))
        state = query["state"] if len(asked) > 1 else "of-another-browser"
        return Answer(302, headers={"Location": f"{query['redirect_uri']}?code=the-code&state={state}"})

    Provider(receiver)
    receiver.answer(consent, path="/authorize")
    add_connector(tenant, MANIFEST, BINDING.replace("RECEIVER", receiver.url))
    person = ("--noinput", "--username", tenant.slug, "--email", "")
    installation.run("createsuperuser", *person, env={"DJANGO_SUPERUSER_PASSWORD": "a long passphrase"})

    with admin_page(installation.url, "a long passphrase", tenant.slug) as page:
        save, connect = (page.get_by_role("button", name=name, exact=True) for name in ("Save", "Connect"))
        page.goto(f"{installation.url}/admin/connectors/connection/add/")
        page.select_option("[name=tenant]", tenant.slug)
        page.select_option("[name=connector]", "shop")
        page.get_by_role("button", name="Next").click()
        expect(page.get_by_text("<b>Two</b> letters.")).to_be_visible()
        page.fill("[name=name]", "main")
        page.get_by_label("Data region").fill("eu.elsewhere")
        page.get_by_label("Client secret", exact=True).fill(SECRET)
        save.click()
        expect(page.get_by_text("one part of a host name")).to_be_visible()
        assert SECRET not in page.content()

        entries = {"Client id": "farend", "Client secret": SECRET, "Base URL": receiver.url}
        for label, text in entries.items():
            page.get_by_label(label, exact=True).fill(text)
        page.get_by_label("Data region").fill("eu")
        save.click()
        expect(page.get_by_text("Nobody has pressed Connect")).to_be_visible()
        assert "Connect" in tenant.publish(FLOW, check=False).stderr
        address = page.url

        connect.click()
        expect(page.get_by_text("not the one that was awaited")).to_be_visible()
        assert receiver.seen("/token") == []
        page.goto(address)
        connect.click()
        expect(page.get_by_text("Connected.")).to_be_visible()
        exchange = form_of(receiver.only("/token"))
        challenge = base64.urlsafe_b64encode(hashlib.sha256(exchange["code_verifier"].encode()).digest())
        assert (asked[1]["code_challenge"] + "=", asked[1]["scope"]) == (challenge.decode(), "orders.read events")
        assert (exchange["code"], exchange["redirect_uri"]) == ("the-code", asked[1]["redirect_uri"])

        tenant.publish(FLOW)
        assert receiver.wait_for(1, "/orders")[0].header("authorization") == "Bearer access-token-1"
        page.reload()
        assert SECRET not in page.content() and "-token-1" not in page.content()
        page.get_by_label("Rate limit").fill("50/s")
        page.get_by_label("Change it for these live flows: placed").check()
        with page.expect_navigation():
            save.click()
        [row] = installation.run("connection", "list", tenant.slug, "--json").rows()
        assert (row["rate_limit"], row["problem"], row["secrets"]) == ("50/s", None, ["client_id", "client_secret"])

        page.get_by_role("link", name="Remove this connection").click()
        expect(page.get_by_role("alert")).to_contain_text("placed")
        page.get_by_role("button", name="Remove it").click()
        page.goto(f"{installation.url}/admin/connectors/triggerstate/")
        expect(page.locator("section", has_text=f"{tenant.slug}/placed")).to_contain_text("it was removed")
