import pytest
from lsprotocol import types

from flows.editor.lsp.analysis import Analysis
from flows.editor.lsp.completion import complete, hover
from flows.editor.lsp.navigation import definitions, outline
from flows.editor.lsp.project import Project
from tests.flows.editor.lsp.client import CURSOR, applied
from tests.flows.language.folder import HEAD
from tests.support import ROOT

ABOVE = f'{HEAD}## Step: note\nsnapshot: start\n```assign\ntotal = 1\n"to send" = 2\n```\n'
BELOW = "## Step: last one\ninto: late\nendpoint: x\n## Subflow: sub\n### Step: inner\nlog: x\n"
BOOK = "action: parcels.book\n"


def step(text):
    return f"{ABOVE}## Step: typing\n{text}\n{BELOW}"


def scene(text):
    return f"{ABOVE}{BELOW}## Test: t\n{text}"


def offered(editor, marked):
    return {item.label: item for item in editor.ask(types.TEXT_DOCUMENT_COMPLETION, marked)}


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        (step("on_error: ‸"), ["halt_flow", "halt_branch", "continue"]),
        (step("next: ‸"), ["last one", "end"]),
        (step("restore: ‸"), ["start"]),
        (step("```route\n$.a == '->' -> la‸"), ["last one", "end"]),
        (step('```validate\n$.a | "a | b" | ‸\n```'), ["syntactic", "semantic"]),
        (step("```ntd ‸"), ["json", "xml", "text"]),
        (step('endpoint: "{{ ctx.‸'), ["API"]),
        (step('log: "😀 {{ assigns.‸ }}"'), ["to send", "total"]),
        (step("when: assigns.to‸"), ["to send", "total"]),
        (step("```assign\nmine = 1\nnext = assigns.‸\n```"), ["mine", "to send", "total"]),
        (step("```ntd\n{% if response.‸"), ["status", "headers"]),
        (step("```compose\n{a: tax.‸"), ["gross"]),
        (step("```foreach\nover: $\n‸\n```"), ["do", "as", "concurrency"]),
        (step(f"{BOOK}with:\n  service: ‸"), ["slow", "fast"]),
        (scene("answers: { ‸"), ["last one"]),
        (scene("answers:\n  last one:\n    - { status: 503 }\n    - ‸"), ["status", "headers", "body"]),
        (step("```compose\n'ctx.‸"), []),
        (step("> prose ‸"), []),
        (step("# a comment ‸"), []),
        (step("log: plain ‸"), []),
        (step("```compose\n$\n```‸"), []),
    ],
)
def test_it_offers_exactly_what_fits(editor, marked, expected):
    assert list(offered(editor, marked)) == expected


@pytest.mark.parametrize(
    ("marked", "present", "absent"),
    [
        ("flow: main\nten‸", "tenant", "flow"),
        ("‸", "flow", "endpoint"),
        ("effects: [clock, ‸", "http_egress", "flow"),
        ("effects:\n  - ht‸", "http_egress", "flow"),
        (step("log: x\nendp‸"), "endpoint", "log"),
        (step("headers: { a: b\n‸"), "endpoint", "flow"),
        (step("retry: { ‸"), "attempts", "endpoint"),
        (step("retry:\n  attempts: 2\n  ‸"), "backoff", "attempts"),
        (step("```‸"), "compose", "js"),
        (step("```compose\n{a: up‸"), "upper", "item"),
        (step("action: par‸"), "parcels.book", "tax.gross"),
        (step(f'{BOOK}with: {{ address: "{{{{ $.a }}}}, b", ‸'), "door_code", "reference"),
        (step("```call_flow\n‸\n```"), "sub", "main"),
        (step("```include\n‸"), "shared-checks", "sub"),
        (step("```split\nbranches: [plain, ‸"), "sub", "note"),
        (step(f"{BOOK}into: booking\n## Step: read\nwhen: assigns.booking.‸"), "id", "address"),
        (step("```foreach\nover: $\ndo: each\nas: line\n```\n## Subflow: each\n### Step: a\nwhen: ‸"), "line", "item"),
        (scene("exp‸"), "expect_status", "endpoint"),
    ],
)
def test_it_follows_a_half_typed_file(editor, marked, present, absent):
    labels = offered(editor, marked)
    assert present in labels and absent not in labels


@pytest.mark.parametrize(
    ("typed", "label", "completed"),
    [
        ("endp‸", "endpoint", "endpoint: "),
        ("endp‸: x", "endpoint", "endpoint: x"),
        ("next: last o‸", "last one", "next: last one"),
        ("action: parcels.b‸", "parcels.book", "action: parcels.book"),
        ('log: "😀 {{ assigns.to‸ }}"', "total", 'log: "😀 {{ assigns.total }}"'),
        ("when: assigns.to‸", "to send", 'when: assigns["to send"]'),
        ("log: x\n## Su‸", "Subflow", "log: x\n## Subflow: "),
    ],
)
def test_a_choice_replaces_what_was_typed(editor, typed, label, completed):
    edit = offered(editor, step(typed))[label].text_edit
    assert applied(step(typed).replace(CURSOR, ""), [edit]) == step(completed)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time‸out: 3s", "How long the call may take."),
        ("```comp‸ose\n$\n```", "One expression, whose value is the result."),
        ("when: $.a-‸len($.b) > 1", "`len("),
        ("action: par‸cels.book", "Takes `reference`, `address`"),
        (f"{BOOK}with: {{ serv‸ice: slow }}", "One of `slow`, `fast`. Default `slow`."),
        ("when: assigns.to‸tal > 1", "Written by `note`."),
    ],
)
def test_hover_explains(editor, text, expected):
    assert expected in editor.ask(types.TEXT_DOCUMENT_HOVER, step(text)).contents.value


def test_every_request_is_answered_while_a_flow_is_typed():
    path = ROOT / "examples" / "book-parcel" / "book-parcel.flow.md"
    text, project, offers = path.read_text(), Project([], {}), 0
    for end in range(0, len(text), 11):
        analysis = Analysis(path, text[:end], project)
        items = complete(analysis, end)
        assert all(item.text_edit.range.start.line == text.count("\n", 0, end) for item in items)
        assert len(outline(analysis)) == len(analysis.document.sections)
        hover(analysis, end // 2)
        definitions(analysis, path.as_uri(), end // 2)
        offers += bool(items)
    assert offers > 30


def test_a_space_brings_up_names_but_not_every_function(editor):
    context = types.CompletionContext(types.CompletionTriggerKind.TriggerCharacter, " ")
    assert editor.ask(types.TEXT_DOCUMENT_COMPLETION, step("next: ‸"), context=context)
    assert not editor.ask(types.TEXT_DOCUMENT_COMPLETION, step("when: $.a > ‸"), context=context)
