"""Installs the extension in code-server and uses it in Chromium: make test-vsix"""

import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.flows.editor.lsp.client import FAREND
from tests.support import eventually, free_port

FLOW = """\
---
flow: orders
tenant: acme
effects: [http_egress]
config: [SHOP]
---

## Step: sort
> Large orders go to the accounts desk.
```route
$.total > 1000 -> review
else -> send
```

## Step: review
log: "😀 order {{ uper($.id) }} is large"
next: send

## Step: send
endpoint: "{{ ctx.SHOP }}/orders/{{ $.id }}"
timeout: 5s
```compose
{ id: $.id, total: round($.total, 2), desk: "web" }
```

## Fault: explain
```ntd json
{ "problem": "{{ error.message }}" }
```
"""
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "extensions.autoUpdate": False,
    "remote.autoForwardPorts": False,
    "chat.disableAIFeatures": True,
    "workbench.startupEditor": "none",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "files.autoSave": "afterDelay",
    "files.autoSaveDelay": 100,
}
PATIENCE_MS = 40_000


@contextmanager
def code_server(program, vsix, home):
    """Gives its address. It has no marketplace, and keeps all its files in `home`."""
    farend = home / "farend"
    farend.write_text(f'#!/bin/sh\nexec {shlex.join(FAREND)} "$@"\n')
    farend.chmod(0o755)
    for scope, settings in {"User": SETTINGS, "Machine": {"farend.path": str(farend)}}.items():
        (home / "data" / scope).mkdir(parents=True)
        (home / "data" / scope / "settings.json").write_text(json.dumps(settings))
    path = f"{program.parent}{os.pathsep}{os.environ['PATH']}"
    env = {"HOME": str(home), "PATH": path, "EXTENSIONS_GALLERY": "{}"}
    command = [program, "--user-data-dir", home / "data", "--disable-telemetry", "--disable-update-check"]
    subprocess.run([*command, "--install-extension", vsix], env=env, check=True)

    port = free_port()
    options = ["--bind-addr", f"127.0.0.1:{port}", "--auth", "none", "--disable-proxy", "--disable-workspace-trust"]

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*command, *options], env=env, start_new_session=True, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(listening, PATIENCE_MS / 1000)
            yield f"http://127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def use(page, flow, shots):
    page.get_by_role("treeitem", name=flow.name).dblclick()
    squiggle = page.locator(".squiggly-error")
    expect(squiggle).to_have_count(1)
    page.keyboard.press("F8")
    expect(page.locator(".marker-widget")).to_contain_text("did you mean `upper`?")
    page.screenshot(path=shots / "diagnostic.png")
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Open Diagram").click()
    diagram = page.frame_locator("iframe.webview").frame_locator("#active-frame")
    review = diagram.locator('.fe-node[data-name="review"]')
    expect(review).to_contain_class("fe-broken")
    page.screenshot(path=shots / "diagram.png")

    # An edit of the text shows in the diagram.
    page.locator(".view-line", has_text="uper").click()
    page.keyboard.press("F8")
    page.keyboard.press("Escape")
    page.keyboard.press("Control+Delete")
    page.keyboard.type("upp")
    expect(page.locator(".suggest-widget")).to_contain_text("upper")
    page.screenshot(path=shots / "completion.png")
    page.keyboard.press("Tab")
    expect(squiggle).to_have_count(0)
    expect(review).not_to_contain_class("fe-broken")

    # An edit in the diagram changes the file, and nothing else in it.
    diagram.locator('.fe-node[data-name="send"]').click()
    diagram.get_by_label("timeout", exact=True).fill("9s")
    page.keyboard.press("Tab")
    eventually(lambda: flow.read_text() == FLOW.replace("uper", "upper").replace("5s", "9s"))
    page.screenshot(path=shots / "form.png")


def main(program, vsix, shots):
    shots.mkdir(exist_ok=True)
    expect.set_options(timeout=PATIENCE_MS)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        flow = Path(scratch, "flows", "orders.flow.md")
        flow.parent.mkdir()
        flow.write_text(FLOW)
        with code_server(program, vsix, Path(scratch)) as url, sync_playwright() as playwright:
            only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])
            page = browser.new_page(viewport={"width": 1800, "height": 950})
            page.set_default_timeout(PATIENCE_MS)
            try:
                page.goto(f"{url}/?folder={flow.parent}")
                use(page, flow, shots)
            finally:
                page.screenshot(path=shots / "last.png")
    print(f"The extension works in code-server. Screenshots are in {shots}.")


if __name__ == "__main__":
    main(*(Path(argument).absolute() for argument in sys.argv[1:]))
