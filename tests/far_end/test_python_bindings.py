"""A binding in Python, installed under an entry point, that speaks a line protocol to a real socket."""

import os
import re
import socketserver
import threading
from textwrap import indent

import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.installation import clean_environment
from tests.support import ROOT, eventually

CODE = """
import asyncio
from contextlib import asynccontextmanager

from connectors.bindings.base import Binding
from connectors.wire import ActionFailed


@asynccontextmanager
async def open_line(context):
    port = context.connection.fields["port"]
    address, *_ = await context.addresses("127.0.0.1", port)
    reader, writer = await asyncio.open_connection(address, port)
    yield reader, writer
    writer.write(b"bye\\n")
    writer.close()


class Printer(Binding):
    async def perform(self, action, input, context):
        async with context.pooled(open_line) as (reader, writer):
            writer.write(f"{input['text']} {input['copies']}\\n".encode())
            answer = (await reader.readline()).decode().strip()
            if answer == "jam":
                raise ActionFailed("E42", "the paper is jammed")
        return {"job": int(answer)}
"""
MANIFEST = """
manifest: 1
connector: printer
version: 1.0.0
connection: { port: { type: integer, required: true } }
actions:
  print:
    input: { text: { type: string, required: true }, copies: { type: integer, default: 1 } }
    errors: { E4x: fatal }
"""
FLOW = 'flow: print\neffects: [connector]\n## Step: print\naction: printer.print\nwith: { text: "{{ $.text }}" }'


class Printer(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.sessions.append(lines := [])
        for line in self.rfile:
            lines.append(line.decode().strip())
            if line != b"bye\n":
                self.wfile.write({b"jam 1\n": b"jam\n", b"junk 1\n": b"?\n"}.get(line, b"7\n"))


@pytest.fixture
def printer():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Printer) as server:
        server.sessions, server.daemon_threads = [], True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def installed(tmp_path, code, manifest, entry_points):
    """The environment in which a package `plugin` with these files is installed."""
    files = {
        "plugin/__init__.py": code,
        "plugin/manifest.yaml": manifest,
        "plugin-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n",
        "plugin-1.0.dist-info/entry_points.txt": f"[farend.connectors]\n{entry_points}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return {"PYTHONPATH": os.pathsep.join([clean_environment()["PYTHONPATH"], str(tmp_path)])}


def test_it_is_classified_by_its_manifest_and_pooled_for_each_tenant(new_installation, printer, tmp_path):
    installation = new_installation(**installed(tmp_path, CODE, MANIFEST, "printer=plugin:Printer\nbad=absent:Bad"))
    tenants = [installation.tenant(), installation.tenant()]
    for tenant in tenants:
        installation.run(
            "connection", "add", tenant.slug, "printer", "main", "--set", f"port={printer.server_address[1]}"
        )
    installation.run("publish", *(tenant.write(FLOW) for tenant in tenants))
    problems = {row["name"]: row["problem"] for row in installation.run("connector", "list", "--json").rows()}
    assert problems["printer"] is None and "cannot be loaded" in problems["bad"]
    server = installation.start("run_all")

    first, second = tenants
    assert first.post("print", {"text": "a"}).json() == second.post("print", {"text": "b"}).json() == {"job": 7}
    jammed = first.post("print", {"text": "jam"})
    assert jammed.status_code == 502 and "E42: the paper is jammed" in jammed.text
    crashed = first.post("print", {"text": "junk"})
    assert crashed.status_code == 504 and "unexpected ValueError" in crashed.text
    assert server.stop() == 0
    eventually(lambda: printer.sessions == [["a 1", "jam 1", "junk 1", "bye"], ["b 1", "bye"]])


MAIL_MANIFEST = """
manifest: 1
connector: mail
version: 1.0.0
connection: { user: { type: string, default: ana } }
triggers:
  received: { kind: poll, input: { mailbox: { type: string, default: INBOX } } }
"""


def test_publication_refuses_a_second_flow_on_what_a_trigger_consumes(new_installation, receiver, tmp_path):
    [hook] = re.findall(r"(?s)```python\n(def consumes.*?)```", (ROOT / "docs/doors/triggers.md").read_text())
    code = f"from connectors.bindings.base import Binding, Consumed\nclass Mail(Binding):\n{indent(hook, '    ')}"
    installation = new_installation(**installed(tmp_path, code, MAIL_MANIFEST, "mail=plugin:Mail"))
    tenant = installation.tenant(receiver)
    for name, *settings in (["usual"], ["same", "--set", "user=ana"], ["other", "--set", "user=ben"]):
        installation.run("connection", "add", tenant.slug, "mail", name, *settings)

    def reading(name, connection, **given):
        keys = {"trigger": "mail.received", "connection": connection} | ({"with": given} if given else {})
        return tenant.write(flow(name, call("relay", idempotency="keyed"), **keys))

    apart = reading("first", "usual"), reading("archive", "usual", mailbox="Archive"), reading("ben", "other")
    installation.run("publish", *apart)
    refused = installation.run("publish", reading("second", "same", mailbox="INBOX"), check=False)
    assert "the flow `first` takes the mail in `INBOX` too; change `mailbox`" in refused.stderr
    assert "`archive`" not in refused.stderr and "`ben`" not in refused.stderr
