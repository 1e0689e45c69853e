"""How long an editor waits for the diagnostics of a flow of 200 steps, beside `farend lint` on the same file."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.installation import FAREND
from benchmarks.processes import InvalidRun
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

HEAD = "flow: long\ntenant: bench\neffects: [http_egress]\nconfig: [API]\n"
# No two expressions are the same, so none is found in a cache when the file is opened.
FOUR_STEPS = """
## Step: check-N
```validate
$.lines[N].qty > 0 | "a quantity is positive" | semantic
```

## Step: note-N
```assign
totalN = $.lines[N].qty * $.lines[N].price
```

## Step: send-N
endpoint: "{{ ctx.API }}/lines/N/{{ $.id }}"
into: sentN
```compose
{ sku: upper($.lines[N].sku), total: assigns.totalN }
```

## Step: tell-N
when: assigns.totalN > 100
log: "line N became {{ assigns.sentN.id }}"
"""
FLOW = HEAD + "".join(FOUR_STEPS.replace("N", str(number)) for number in range(50))


class Editor:
    def __init__(self, server: subprocess.Popen[bytes], path: Path) -> None:
        assert server.stdin and server.stdout
        self.input, self.output = server.stdin, server.stdout
        self.uri = path.as_uri()
        self.versions = count(1)

    def send(self, method: str, params: Any, **id: int) -> None:
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}).encode()
        self.input.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        self.input.flush()

    def receive(self) -> Any:
        headers = dict(line.split(b":") for line in iter(lambda: self.output.readline().strip(), b""))
        return json.loads(self.output.read(int(headers[b"Content-Length"])))

    def mistype(self) -> Sample:
        """Sends the flow with a new mistake in its last line, and waits to be told of it."""
        version = next(self.versions)
        text, document = f"{FLOW}typo{version}: x\n", {"uri": self.uri, "version": version}
        started = time.perf_counter()
        if version == 1:
            self.send("textDocument/didOpen", {"textDocument": document | {"languageId": "farend", "text": text}})
        else:
            self.send("textDocument/didChange", {"textDocument": document, "contentChanges": [{"text": text}]})
        diagnostics = self.receive()["params"]["diagnostics"]
        waited = time.perf_counter() - started
        if [f"`typo{version}`" in each["message"] for each in diagnostics] != [True]:
            raise InvalidRun(f"The server found {diagnostics}.")
        return Sample(waited * 1000, " ms")


@contextmanager
def started_editor(path: Path) -> Iterator[Editor]:
    with subprocess.Popen([*FAREND, "lsp"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        editor = Editor(server, path)
        editor.send("initialize", {"capabilities": {}, "rootUri": path.parent.as_uri()}, id=1)
        editor.receive()
        yield editor
        editor.send("shutdown", None, id=2)
        editor.receive()
        editor.send("exit", None)


def run(rig: Rig) -> Iterator[Row]:
    path = rig.scratch / "long.flow.md"
    path.write_text(FLOW)

    def linted() -> Sample:
        started = time.perf_counter()
        subprocess.run([*FAREND, "lint", str(path)], check=True, stdout=subprocess.DEVNULL)
        return Sample((time.perf_counter() - started) * 1000, " ms")

    def opened() -> Sample:
        with started_editor(path) as editor:
            return editor.mistype()

    goal = "under 100 ms"
    yield Row("Diagnostics of 200 steps, first file opened", "`farend lint`", goal, rig.alternate(opened, linted))
    with started_editor(path) as editor:
        yield Row("Diagnostics of 200 steps, on change", "`farend lint`", goal, rig.alternate(editor.mistype, linted))
