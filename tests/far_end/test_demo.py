import re
import shlex
import subprocess

import pytest
from playwright.sync_api import expect

from tests.far_end.browser import admin_page


def start_demo(installation, port=None):
    up = installation.start("up", "--demo", port=port)
    return up, shlex.split(up.wait_for(r"(?m)^ +(curl .*)\n")[1])


def run(curl):
    return subprocess.run([*curl, "--silent", "--fail", "--noproxy", "*"], capture_output=True, check=True).stdout


@pytest.fixture
def demo(new_installation):
    installation = new_installation(migrated=False)
    return installation, *start_demo(installation)


def test_the_printed_line_reaches_the_receiver_and_the_journal_page_shows_the_body_it_saw(demo):
    _, up, curl = demo
    assert run(curl) == b'{"ok":true}'
    seen = up.wait_for(r"receiver: POST /billing/meters/M7 (.*)\n")[1]
    assert seen == '{"meter":"M7","kwh":12.50,"owner":"IOANA"}'

    with admin_page(up.url, re.search(r"Password: +(\S+)", up.log)[1]) as page:
        page.get_by_role("link", name="Journal").first.click()
        page.get_by_label("Id or key").fill("a1")
        page.get_by_role("button", name="Search").click()
        page.locator("tbody a").first.click()
        assert page.locator("#sent-1").text_content() == seen

        page.get_by_role("link", name="demo/readings v1").click()
        page.get_by_role("link", name="Edit as a new version").click()
        source = page.get_by_label("Flow").input_value()
        page.get_by_label("Flow").fill(source.replace("upper(", "lowr("))
        page.get_by_role("button", name="Publish").click()
        expect(page.locator("tr", has_text="lowr($.customer.name)")).to_contain_text("`lower`")
        page.get_by_label("Flow").fill(source.replace("upper(", "lower(").replace("IOANA", "ioana"))
        page.get_by_role("button", name="Publish").click()
        expect(page.get_by_text("v2 is live")).to_be_visible()


@pytest.mark.database
def test_a_restart_prints_the_same_line_and_keeps_what_a_person_changed(demo):
    installation, up, curl = demo
    installation.run("unpublish", "demo/shop-orders")
    installation.run("config", "set", "demo", "ERP_URL", "https://erp.example")
    assert up.stop() == 0

    up, again = start_demo(installation, up.port)
    assert again == curl
    assert run(curl) == b'{"ok":true}'
    assert [row["live"] for row in installation.run("versions", "demo/shop-orders", "--json").rows()] == [False]
    assert "https://erp.example" in installation.run("config", "list").stdout
