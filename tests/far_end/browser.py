"""A real browser on the admin."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

PASSWORD = "a long walk at night"
# The shell takes less processor time. With neither on PATH, Playwright uses the one from `playwright install chromium`.
CHROMIUM = shutil.which("chromium-headless-shell") or shutil.which("chromium")


def operator_of(tenant):
    user = f"operator-of-{tenant.slug}"
    script = (
        "from django.contrib.auth.models import User; from tenants.models import Member, Tenant; "
        f"user = User.objects.create_user({user!r}, password={PASSWORD!r}, is_staff=True); "
        f"Member.objects.create(user=user, tenant=Tenant.objects.get(slug={tenant.slug!r}), role='operator')"
    )
    tenant.installation.run("shell", "-c", script)
    return user


@contextmanager
def admin_page(url, password, user="admin", **page_options):
    """A page that is logged in. Any error in its console fails the test."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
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
