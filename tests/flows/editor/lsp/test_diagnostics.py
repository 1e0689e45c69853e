import subprocess
from collections import defaultdict

from lsprotocol import types

from tests.flows.editor.lsp.client import FAREND, applied, environment, units
from tests.flows.language.broken_flows import BROKEN_FLOWS
from tests.flows.language.folder import HEAD, library


def messages(diagnostics):
    return [each.message for each in diagnostics]


def test_every_broken_flow_gets_what_lint_prints(editor):
    texts = {f"broken-{number}": broken.text for number, broken in enumerate(BROKEN_FLOWS)}
    paths = [editor.folder / f"{name}.md" for name in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        path.write_bytes(text.encode())
    lint = subprocess.run(
        [*FAREND, "lint", *paths], env=environment(editor.folder), capture_output=True, encoding="utf-8"
    )
    printed = defaultdict(list)
    for line in lint.stderr.split("\n")[:-2]:
        name, row, column, message = line.removeprefix(f"{editor.folder}/").split(":", 3)
        # They are all called `main`, which is wrong only when they are given together.
        if "give each flow a name of its own" not in message:
            name = name.removesuffix(".md")
            before = texts[name].split("\n")[int(row) - 1][: int(column) - 1]
            printed[name].append((int(row) - 1, units(before), message[1:]))

    for name, text in texts.items():
        labels = {types.DiagnosticSeverity.Error: "", types.DiagnosticSeverity.Warning: "warning: "}
        shown = [
            (each.range.start.line, each.range.start.character, labels[each.severity] + each.message)
            for each in editor.write(text)
        ]
        assert shown and shown == printed[name], text


def test_columns_count_utf16_whatever_comes_before(editor):
    text = '\ufeffflow: Main\ntenant: acme\n## Step: a\n> 😀\u2028\nlog: "ș😀 {{ uper($.a) }}"\n'.replace("\n", "\r\n")
    marks = [types.TextEdit(each.range, "_") for each in editor.write(text)]
    assert applied(text, marks) == text.replace("Main", "_").replace("uper", "_")
    assert editor.capabilities.position_encoding == "utf-16"


def test_mending_or_closing_a_file_clears_its_diagnostics(editor):
    assert editor.write(f"{HEAD}## Step: a\nlogg: x")
    assert editor.write(f"{HEAD}## Step: a\nlog: x") == []
    assert editor.write(f"{HEAD}## Step: a\nlogg: x")
    editor.close()
    assert editor.diagnostics(lambda params: params.version is None) == []


def test_an_unsaved_change_to_a_library_reaches_the_flow_that_includes_it(editor):
    assert editor.write(f"{HEAD}## Step: a\n```include\nshared-checks\n```") == []
    editor.write(library("shared-checks", "## Step: a\nnext: nowhere"), "shared-checks")
    [message] = messages(editor.diagnostics(lambda params: params.uri == editor.uri()))
    editor.close("shared-checks")
    assert message.startswith("the library `shared-checks` has errors")
    assert editor.diagnostics(lambda params: params.uri == editor.uri()) == []


def test_a_library_is_found_once_it_is_saved_in_another_folder_of_the_workspace(editor):
    [message] = messages(editor.write(f"{HEAD}## Step: a\n```include\nlate\n```"))
    assert message.startswith("there is no library `late`")
    path = editor.folder / "schemas" / "any name.flow.md"
    path.write_text(library("late", "## Step: a\nlog: x"))
    created = types.FileEvent(path.as_uri(), types.FileChangeType.Created)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([created]))
    assert editor.diagnostics(lambda params: params.uri == editor.uri()) == []


def test_the_diagram_gets_its_graph_and_edits_through_the_server(editor):
    text = f"{HEAD}\n## Step: a\n```include\nshared-checks\n```\n\n## Step: b\nlog: x\n"
    move = {"op": "move", "step": {"sequence": "main", "index": 1, "name": "b"}, "to": 0}
    answer = editor.request("farend/diagram", {"uri": editor.uri(), "text": text, "request": {"edit": move}})
    assert (answer.refusal, answer.findings) == (None, [])
    assert [node.name for node in answer.graph.sequences.main.nodes] == ["b", "a"]
    moved = applied(text, [types.TextEdit(edit.range, edit.newText) for edit in answer.edits])
    assert moved.index("Step: b") < moved.index("Step: a")
