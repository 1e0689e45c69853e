"""The LSP client of pygls, talking to `farend lsp` over standard input and output."""

import asyncio
import os
import sys
from contextlib import contextmanager
from itertools import count

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from tests.support import ROOT

FAREND = [sys.executable, str(ROOT / "manage.py")]
CURSOR = "‸"


def environment(folder):
    """Its home does not exist."""
    inherited = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    return inherited | {"FAREND_HOME": str(folder / "no-home")}


def units(text):
    return len(text.encode("utf-16-le")) // 2


def applied(text, edits):
    """As an editor would, with LF or CRLF."""
    lines = [line.encode("utf-16-le") for line in text.replace("\n", "\n\0").split("\0")]

    def index(position):
        return sum(map(len, lines[: position.line])) + 2 * position.character

    whole = b"".join(lines)
    for edit in sorted(edits, key=lambda edit: index(edit.range.start), reverse=True):
        whole = whole[: index(edit.range.start)] + edit.new_text.encode("utf-16-le") + whole[index(edit.range.end) :]
    return whole.decode("utf-16-le")


class Editor:
    def __init__(self, folder, runner):
        self.folder = folder
        self.runner = runner
        self.client = LanguageClient("tests", "1")
        self.published = asyncio.Queue()
        self.versions = count(1)
        self.open_uris = set()
        self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: self.published.put_nowait(params))

    def wait(self, call, *arguments):
        async def within_time():
            async with asyncio.timeout(60):
                return await call(*arguments)

        return self.runner.run(within_time())

    def uri(self, name="main"):
        return (self.folder / f"{name}.flow.md").as_uri()

    def write(self, text, name="main"):
        """Opens the file or changes it, without saving, and gives its diagnostics."""
        uri, version = self.uri(name), next(self.versions)
        if uri in self.open_uris:
            document = types.VersionedTextDocumentIdentifier(version=version, uri=uri)
            change = types.TextDocumentContentChangeWholeDocument(text)
            self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))
        else:
            self.open_uris.add(uri)
            item = types.TextDocumentItem(uri, "farend", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return self.diagnostics(lambda params: params.version == version)

    def diagnostics(self, wanted):
        """The next that are `wanted`."""
        while not wanted(params := self.wait(self.published.get)):
            pass
        return list(params.diagnostics)

    def close(self, name="main"):
        self.open_uris.remove(self.uri(name))
        document = types.TextDocumentIdentifier(self.uri(name))
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))

    def request(self, method, params):
        return self.wait(self.client.protocol.send_request_async, method, params)

    def ask(self, method, marked, **more):
        """Writes the text, and asks about the place of its ‸."""
        self.write(marked.replace(CURSOR, ""))
        above = marked.partition(CURSOR)[0].split("\n")
        position = types.Position(len(above) - 1, units(above[-1]))
        params = types.METHOD_TO_TYPES[method][2]
        return self.request(
            method, params(text_document=types.TextDocumentIdentifier(self.uri()), position=position, **more)
        )


@contextmanager
def editing(folder):
    with asyncio.Runner() as runner:
        editor = Editor(folder, runner)
        client = editor.client
        runner.run(client.start_io(*FAREND, "lsp", env=environment(folder), cwd=folder))
        try:
            # As Neovim does, it would rather count in bytes.
            general = types.GeneralClientCapabilities(position_encodings=["utf-8", "utf-16"])
            folders = [types.WorkspaceFolder(folder.as_uri(), folder.name)]
            start = types.InitializeParams(types.ClientCapabilities(general=general), workspace_folders=folders)
            editor.capabilities = editor.request(types.INITIALIZE, start).capabilities
            client.initialized(types.InitializedParams())
            yield editor
            editor.request(types.SHUTDOWN, None)
        finally:
            client.exit(None)
            editor.wait(client.stop)
        assert client._server.returncode == 0
