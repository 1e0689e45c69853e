import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

from tests.flows.editor.lsp.client import CURSOR, applied
from tests.flows.language.folder import HEAD

FLOW = f"""{HEAD.replace("effects: [", "effects: [clock, ")}
## Step: sort
> bill is prose here
```route
$.note == "😀 bill" -> bill
else -> note
```

## Step: note
next: "bill"
```assign
count = 1
total = 2
```

## Step: bill
endpoint: "{{{{ ctx.API }}}}/bill/{{{{ assigns.total }}}}"
into: receipt

## Step: stamp
```include
stamp
```

## Step: wrap
with: {{ given: "{{{{ assigns.receipt }}}} {{{{ assigns.at }}}}" }}
```call_flow
sub
```

## Subflow: sub
### Step: first
next: note
### Step: note
log: "{{{{ assigns.given }}}}"

## Fault: explain
when: error.step == "bill" or 'bill' != error.step or error.step in ["sort", "bill"] or $.a == "bill"
log: bill

## Test: billing
answers: {{ bill: timeout }}
expect_sent:
  "bill": []
"""


def marked(place, text=FLOW):
    assert text.count(place.replace(CURSOR, "")) == 1
    return text.replace(place.replace(CURSOR, ""), place)


@pytest.mark.parametrize(
    ("place", "target"),
    [
        ("-> bi‸ll", "Step: ‸bill"),
        ("next: ‸note", "### Step: ‸note"),
        ("{ bi‸ll: timeout", "Step: ‸bill"),
        ("call_flow\nsub‸", "Subflow: ‸sub"),
        ("ctx.A‸PI", "[‸API]"),
        ("assigns.to‸tal", "‸total = 2"),
        ("assigns.rec‸eipt", "into: ‸receipt"),
        ("assigns.a‸t", "include\n‸stamp"),
        ("assigns.giv‸en", "{ ‸given:"),
    ],
)
def test_it_goes_to_the_definition(editor, place, target):
    [location] = editor.ask(types.TEXT_DOCUMENT_DEFINITION, marked(place))
    start = types.Range(location.range.start, location.range.start)
    assert (location.uri, applied(FLOW, [types.TextEdit(start, CURSOR)])) == (editor.uri(), marked(target))


def test_it_goes_to_a_library(editor):
    [location] = editor.ask(types.TEXT_DOCUMENT_DEFINITION, marked("include\nst‸amp"))
    assert location.uri == editor.uri("stamp")


def test_the_outline_nests_the_steps_of_a_subflow(editor):
    editor.write(FLOW)
    params = types.DocumentSymbolParams(types.TextDocumentIdentifier(editor.uri()))
    symbols = editor.request(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, params)
    assert [each.name for each in symbols] == ["sort", "note", "bill", "stamp", "wrap", "sub", "explain", "billing"]
    assert [each.name for each in symbols[5].children] == ["first", "note"]


def renamed(editor, text, name):
    edit = editor.ask(types.TEXT_DOCUMENT_RENAME, text, new_name=name)
    return applied(text.replace(CURSOR, ""), edit.changes[editor.uri()])


@pytest.mark.parametrize("place", ["Step: bi‸ll", 'next: "b‸ill"', "{ bi‸ll: timeout"])
def test_a_rename_changes_what_names_the_step_and_nothing_else(editor, place):
    expected = FLOW
    for old in ("-> bill", 'next: "bill"', "Step: bill", 'step == "bill"', "'bill'", '"bill"]', "{ bill:", '"bill":'):
        expected = expected.replace(old, old.replace("bill", "send it"))
    assert renamed(editor, marked(place).replace("\n", "\r\n"), "send it") == expected.replace("\n", "\r\n")
    assert editor.write(expected) == []


def test_a_rename_stays_in_its_sequence(editor):
    expected = FLOW.replace("next: note\n### Step: note", "next: tell\n### Step: tell")
    assert renamed(editor, marked("### Step: no‸te"), "tell") == expected


@pytest.mark.parametrize(
    ("place", "name", "reason"),
    [
        ("Step: bi‸ll", "sort", "already a step `sort`"),
        ("Step: bi‸ll", "end", "meaning of its own"),
        ("Step: bi‸ll", "a\nlog: b", "expected a name"),
        ("Step: bi‸ll", "first", "could mean either"),
        ("into: rec‸eipt", "x", "only a step can be renamed"),
    ],
)
def test_a_rename_is_refused_with_the_reason(editor, place, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        renamed(editor, marked(place), name)
