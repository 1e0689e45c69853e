"""The protocol: which request goes to which function, and when files are checked."""

import asyncio
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cattrs import Converter
from lsprotocol import converters, types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer
from pygls.protocol import JsonRPCRequestMessage, LanguageServerProtocol, lsp_method
from pygls.uris import to_fs_path

from flows.checking.sources import from_text
from flows.editor.api import answer
from flows.editor.lsp.analysis import Analysis
from flows.editor.lsp.completion import complete, hover
from flows.editor.lsp.navigation import definitions, outline
from flows.editor.lsp.project import Project
from flows.editor.lsp.rename import rename, step_at
from flows.editor.splices import Json, Refusal

DIAGRAM = "farend/diagram"
# Seconds. The first is just long enough for keystrokes that have piled up to be read, and checked as one.
CHANGED_DELAY, OTHERS_DELAY = 0.003, 0.3

_TRIGGERS = [".", "`", " "]
_WARM_UP = 'flow: a\ntenant: a\neffects: [clock]\n## Step: a\nwhen: $.a > 1\nlog: "{{ upper($.a) }}"\n'


class _Protocol(LanguageServerProtocol):
    @lsp_method(types.INITIALIZE)
    def lsp_initialize(self, params: types.InitializeParams) -> Generator[Any, Any, types.InitializeResult]:
        params.capabilities.general = None  # or pygls would agree to columns in other units than UTF-16
        return (yield from super().lsp_initialize(params))


def _converter() -> Converter:
    """That of pygls would turn a diagram's request into named tuples."""
    converter = converters.get_converter()
    converter.register_structure_hook(JsonRPCRequestMessage, lambda message, cls: cls(**message))
    return converter


@contextmanager
def _refusal_as_error() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise JsonRpcException(str(refusal), code=types.LSPErrorCodes.RequestFailed) from None


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts, because pygls applies a partial change by Python's idea of a line, in which U+2028 ends one.
        super().__init__(
            name="farend",
            version="",
            text_document_sync_kind=types.TextDocumentSyncKind.Full,
            protocol_cls=_Protocol,
            converter_factory=_converter,
        )
        self.buffers: dict[Path, str] = {}
        self.project = Project([], self.buffers)
        self.analyses: dict[str, Analysis] = {}
        self.timers: dict[str, asyncio.TimerHandle] = {}

        self._on(types.INITIALIZE, self.on_initialize)
        self._on(types.TEXT_DOCUMENT_DID_OPEN, self.on_text)
        self._on(types.TEXT_DOCUMENT_DID_CHANGE, self.on_text)
        self._on(types.TEXT_DOCUMENT_DID_CLOSE, self.on_close)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self.on_files_changed)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self.on_files_changed)
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, self.on_files_changed)
        self._on(types.TEXT_DOCUMENT_COMPLETION, self.on_completion, types.CompletionOptions(_TRIGGERS))
        self._on(types.TEXT_DOCUMENT_HOVER, lambda params: hover(*self._at(params)))
        self._on(types.TEXT_DOCUMENT_DEFINITION, self.on_definition)
        self._on(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, lambda params: outline(self._analysis(params.text_document.uri)))
        self._on(types.TEXT_DOCUMENT_PREPARE_RENAME, self.on_prepare_rename)
        self._on(types.TEXT_DOCUMENT_RENAME, self.on_rename)
        self._on(DIAGRAM, self.on_diagram)

    def _on(self, method: str, handler: Callable[[Any], Any], options: Any = None) -> None:
        # pygls marks a handler with attributes, which a bound method cannot take.
        self.feature(method, options)(lambda params: handler(params))

    def on_initialize(self, params: types.InitializeParams) -> None:
        self.on_files_changed(params)
        Analysis(Path("warm-up"), _WARM_UP, self.project)  # builds the grammar before the first file is opened

    def on_text(self, params: types.DidOpenTextDocumentParams | types.DidChangeTextDocumentParams) -> None:
        uri = params.text_document.uri
        self.buffers[self._path(uri)] = self.workspace.get_text_document(uri).source
        self._check_all()
        self._check_after(CHANGED_DELAY, uri)

    def on_close(self, params: types.DidCloseTextDocumentParams) -> None:
        uri = params.text_document.uri
        self.buffers.pop(self._path(uri), None)
        if timer := self.timers.pop(uri, None):
            timer.cancel()
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, []))
        self._check_all()

    def on_files_changed(self, params: object) -> None:
        roots = [folder.uri for folder in self.workspace.folders.values()] or [self.workspace.root_uri or ""]
        self.project = Project((Path(path) for uri in roots if (path := to_fs_path(uri))), self.buffers)
        self._check_all()

    def on_completion(self, params: types.CompletionParams) -> list[types.CompletionItem]:
        items = complete(*self._at(params))
        # A short list of names that pops up unasked is a help. Every function, or every key, is in the way.
        if params.context and params.context.trigger_character in (" ", "`"):
            long_lists = (types.CompletionItemKind.Function, types.CompletionItemKind.Property)
            return [] if any(item.kind in long_lists for item in items) else items
        return items

    def on_definition(self, params: types.DefinitionParams) -> list[types.Location]:
        analysis, offset = self._at(params)
        return definitions(analysis, params.text_document.uri, offset)

    def on_prepare_rename(self, params: types.PrepareRenameParams) -> types.PrepareRenamePlaceholder:
        analysis, offset = self._at(params)
        with _refusal_as_error():
            draft, where = step_at(analysis, offset)
        return types.PrepareRenamePlaceholder(analysis.range(where), draft.step.name)

    def on_rename(self, params: types.RenameParams) -> types.WorkspaceEdit:
        analysis, offset = self._at(params)
        with _refusal_as_error():
            splices = rename(analysis, offset, params.new_name)
        edits = [types.TextEdit(analysis.range(splice), splice.text) for splice in splices]
        return types.WorkspaceEdit({params.text_document.uri: edits})

    def on_diagram(self, params: Json) -> Json:
        """The text comes with the request, so that the edits fit it whatever else is under way."""
        workspace = self.project.workspace(from_text(self._path(params["uri"]), params["text"]))
        return answer(params["text"], workspace, params["request"])

    def _path(self, uri: str) -> Path:
        return Path(self.workspace.get_text_document(uri).path).absolute()

    def _at(self, params: Any) -> tuple[Analysis, int]:
        analysis = self._analysis(params.text_document.uri)
        return analysis, analysis.offset(params.position)

    def _analysis(self, uri: str) -> Analysis:
        if uri not in self.analyses:
            self.analyses[uri] = Analysis(self._path(uri), self.workspace.get_text_document(uri).source, self.project)
        return self.analyses[uri]

    def _check_all(self) -> None:
        """Any open flow may include or call what has changed."""
        self.analyses.clear()
        for document in self.workspace.text_documents.values():
            self._check_after(OTHERS_DELAY, document.uri)

    def _check_after(self, delay: float, uri: str) -> None:
        if timer := self.timers.get(uri):
            timer.cancel()
        self.timers[uri] = asyncio.get_running_loop().call_later(delay, self._check, uri)

    def _check(self, uri: str) -> None:
        version = self.workspace.get_text_document(uri).version
        diagnostics = self._analysis(uri).diagnostics()
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics, version))
