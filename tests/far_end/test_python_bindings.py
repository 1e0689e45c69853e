"""A binding in Python, installed under an entry point, that speaks a line protocol to a real socket."""

import os
import socketserver
import threading

import pytest

from tests.far_end.installation import clean_environment
from tests.support import eventually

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


def test_it_is_classified_by_its_manifest_and_pooled_for_each_tenant(new_installation, printer, tmp_path):
    files = {
        "printing/__init__.py": CODE,
        "printing/manifest.yaml": MANIFEST,
        "printing-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: printing\nVersion: 1.0\n",
        "printing-1.0.dist-info/entry_points.txt": "[farend.connectors]\nprinter=printing:Printer\nbad=absent:Bad\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    path = {"PYTHONPATH": os.pathsep.join([clean_environment()["PYTHONPATH"], str(tmp_path)])}
    installation = new_installation(**path)
    tenants = [installation.tenant(), installation.tenant()]
    for tenant in tenants:
        installation.run(
            "connection", "add", tenant.slug, "printer", "main", "--set", f"port={printer.server_address[1]}", real=True
        )
    installation.run("publish", *(tenant.write(FLOW) for tenant in tenants), real=True)
    problems = {
        row["name"]: row["problem"] for row in installation.run("connector", "list", "--json", real=True).rows()
    }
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
