"""A real browser on the admin."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def admin_page(url, password, user="admin", **page_options):
    """A page that is logged in. Any error in its console fails the test."""
    with sync_playwright() as playwright:
        # Without a Chromium on PATH this is the one from `playwright install chromium`.
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(**page_options)
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: message.type == "error" and errors.append((message.text, message.location)))
        page.goto(f"{url}/admin/")
        page.get_by_label("Username").fill(user)
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Log in").click()
        page.wait_for_url(f"{url}/admin/")
        yield page
        browser.close()
    assert errors == []
