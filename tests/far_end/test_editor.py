import pytest
from playwright.sync_api import expect

from tests.far_end.browser import admin_page
from tests.far_end.receiver import Answer

FLOW = """
---
flow: orders
effects: [http_egress]
config: [RECEIVER]
schema: order.json
---

## Step: double
> Two for one.
```compose
merge($, {qty: $.qty * 2})
```

## Step: extra
```compose
merge($, {qty: $.qty + 1})
```

## Step: sort
```route
$.qty > 100 -> refuse
else -> ship
```

## Step: refuse
fail: too many

## Step: ship
```call_flow
shipping
```

## Fault: note
log: "{{ error.message }}"

## Subflow: shipping
### Step: send
endpoint: "{{ ctx.RECEIVER }}/old"  # the warehouse
"""


def drag(page, name, above):
    source, target = (page.locator(f'.fe-node[data-name="{each}"]').bounding_box() for each in (name, above))
    page.mouse.move(source["x"] + 60, source["y"] + 15)
    page.mouse.down()
    page.mouse.move(target["x"] + 60, target["y"] + 5, steps=2)
    page.mouse.up()


def test_a_flow_is_edited_as_a_diagram_and_the_far_end_sees_the_change(tenant, receiver):
    installation = tenant.installation
    tenant.publish(FLOW, files={"order.json": '{"required": ["qty"]}'})
    person = ("--noinput", "--username", tenant.slug, "--email", "")
    installation.run("createsuperuser", *person, env={"DJANGO_SUPERUSER_PASSWORD": "a long passphrase"})

    with admin_page(
        installation.url, "a long passphrase", tenant.slug, viewport={"width": 1600, "height": 1100}
    ) as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{installation.url}/admin/flows/flow/?q=orders")
        page.locator("tr", has_text=tenant.slug).get_by_role("link", name="orders").click()
        page.get_by_role("link", name="Open in the editor").click()
        text, names = page.get_by_label("Text of the flow"), page.get_by_label("Main sequence").locator(".fe-node b")
        expect(page.locator(".fe-guard")).to_have_text(["$.qty > 100", "else"])
        expect(page.get_by_label("Fault sequence").locator(".fe-node b")).to_have_text(["note"])

        drag(page, "ship", above="sort")
        expect(page.get_by_text("a jump only goes forward")).to_be_visible()
        drag(page, "extra", above="double")
        expect(names).to_have_text(["extra", "double", "sort", "refuse", "ship"])
        expect(text.locator(".fe-heading").first).to_have_text("## Step: extra")
        names.first.click()
        page.keyboard.press("Alt+ArrowDown")
        expect(names.nth(1)).to_have_text("extra")
        page.keyboard.press("Alt+ArrowUp")
        expect(names.first).to_have_text("extra")

        page.get_by_role("button", name="Open shipping").click()
        page.locator('.fe-node[data-name="send"]').click()
        page.get_by_label("endpoint", exact=True).fill("{{ ctx.RECEIVER }}/new")
        page.keyboard.press("Enter")
        expect(text).to_contain_text('endpoint: "{{ ctx.RECEIVER }}/new"  # the warehouse')

        page.get_by_role("button", name="Add step").click()
        page.get_by_label("Search", exact=True).last.fill("compose")
        page.get_by_role("button", name="compose", exact=True).click()
        expect(page.locator(".fe-node.fe-broken")).to_have_attribute("data-name", "compose")
        page.get_by_label("body", exact=True).fill("{shipped: true}")
        page.keyboard.press("Tab")
        expect(page.locator(".fe-node.fe-broken")).to_have_count(0)

        text.press("Control+End")
        page.keyboard.insert_text("## Fault: late\nlgo: x")
        expect(page.locator("#editor-findings")).to_contain_text("lgo is not a key")
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#editor-findings")).to_be_empty()

        page.get_by_role("button", name="Publish", exact=True).click()
        expect(page.get_by_text(f"Published {tenant.slug}/orders v2")).to_be_visible()
        installation.settle()
        assert tenant.post("orders", {"qty": 3}).json() == {"shipped": True}
        assert receiver.only("/new").body == b'{"qty":8}'
        assert tenant.post("orders", {}).status_code == 400

        receiver.answer(Answer(500))
        failed = tenant.show(tenant.post("orders", {"qty": 3}))
        page.goto(f"{installation.url}/admin/flows/delivery/{failed['id']}/change/")
        expect(page.locator('.fe-node[data-state="ok"] b')).to_have_text(["extra", "double", "sort", "note"])
        expect(page.locator(".fe-guard.fe-taken")).to_have_text("else")
        page.get_by_role("button", name="Open shipping").click()
        expect(page.locator('.fe-node[data-state="failed"] b')).to_have_text("send")
        assert all(url.startswith((installation.url, "data:")) for url in asked)


@pytest.mark.parametrize("place", ["editor", "form"])
def test_a_canary_is_ended_only_after_a_question(tenant, place):
    installation, slug = tenant.installation, tenant.slug
    hello = "flow: hello\n## Step: greet\n```compose\n1\n```\n"
    tenant.publish(hello)
    tenant.publish(hello.replace("1", "2"), arguments=["--canary", 20])
    person = ("--noinput", "--username", tenant.slug, "--email", "")
    installation.run("createsuperuser", *person, env={"DJANGO_SUPERUSER_PASSWORD": "a long passphrase"})
    ours = f"SELECT live_id, canary_id FROM flows_flow, tenants_tenant t WHERE t.id = tenant_id AND slug = '{slug}'"
    [(live, canary)] = installation.sql(ours)
    address = f"flowversion/{canary}/edit/" if place == "editor" else f"flow/add/?from={canary}"
    with admin_page(installation.url, "a long passphrase", tenant.slug) as page:
        page.goto(f"{installation.url}/admin/flows/{address}")
        page.get_by_role("button", name="Publish", exact=True).click()
        expect(page.get_by_role("alert").filter(has_text=slug)).to_contain_text("is a canary for 20% of the traffic")
        assert installation.sql(ours) == [(live, canary)]
        page.get_by_role("button", name="Publish anyway").click()
        expect(page.get_by_text(f"Published {slug}/hello v3")).to_be_visible()
    installation.settle()
    assert (tenant.post("hello", {}).json(), installation.sql(ours)[0][1]) == (2, None)
