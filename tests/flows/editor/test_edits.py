from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.language.document import parse_document
from tests.flows.editor.editing import ask, edited, place, refusal
from tests.flows.language.broken_flows import BROKEN_FLOWS
from tests.flows.language.folder import HEAD
from tests.flows.language.sound_flows import EXAMPLES

GAPS = st.sampled_from(["\n", "\n\n", "\n\n\n", "\n  \n", "\n\n# about the next one 🙂\n"])
BODIES = st.sampled_from(
    [
        "log: LOG",
        "> Prose, with  spaces.  \nlog:   LOG   # why\n# timeout: 5s",
        "log: LOG\n```compose\n{a: '🙂'}\n\n```",
        "when: $.a == 'é'\nlog: LOG\nresponse_headers:\n  # inside\n  A: b\n\n  C: d",
        "log: LOG\n~~~ntd text\n## Step: only text\n~~~",
        "log: LOG\nkv_put: |\n  a\n  # text",
    ]
)
OTHERS = st.sampled_from(["", "", "", "\n\n## Test: NAME\nsend: {}\nexpect_status: 200", "\n## Fault: NAME\nlog: x"])
TYPED = st.text("ab :#'\"{}[],\\\n-|>*&!%🙂", min_size=1, max_size=10).map(str.strip).filter(bool)


@dataclass
class File:
    """Each step is the text from the end of what is above it to its own end. `others` follow the steps."""

    head: str
    steps: list
    others: list
    tail: str
    line_break: str
    sequence: str

    def text(self, steps=None):
        parts = (step + other for step, other in zip(steps or self.steps, self.others, strict=True))
        return (self.head + "".join(parts) + self.tail).replace("\n", self.line_break)

    def having(self, index, step):
        return self.text([*self.steps[:index], step, *self.steps[index + 1 :]])

    def place(self, index):
        return {"sequence": self.sequence, "index": index, "name": f"s{index}"}


@st.composite
def files(draw):
    """A file, and the indexes of two of its steps."""
    count, nested = draw(st.integers(2, 5)), draw(st.booleans())
    head = draw(st.sampled_from(["", "\ufeff"])) + draw(st.sampled_from([HEAD.strip(), f"---\n{HEAD}---"]))
    head += "\n## Step: call\n```call_flow\nsub\n```\n## Subflow: sub\n> What it is for." * nested
    steps = [f"{draw(GAPS)}##{'#' * nested} Step: s{number}\n{draw(BODIES)}" for number in range(count)]
    others = ["" if nested else draw(OTHERS).replace("NAME", f"o{number}") for number in range(count)]
    ends = draw(st.sampled_from(["", "\n", "\n\n"])), draw(st.sampled_from(["\n", "\r\n"]))
    indexes = st.integers(0, count - 1)
    return File(head, steps, others, *ends, "subflow:sub" if nested else "main"), draw(indexes), draw(indexes)


@settings(max_examples=80)
@given(files())
def test_a_move_takes_the_steps_own_lines_and_moving_back_gives_the_original(case):
    file, index, to = case
    order = file.steps.copy()
    order.insert(to, order.pop(index))
    moved = edited(file.text(), "move", file.place(index), to=to)
    assert moved == file.text(order)
    assert edited(moved, "move", file.place(index) | {"index": to}, to=index) == file.text()


@settings(max_examples=40)
@given(files())
def test_deleting_and_adding_touch_only_the_step(case):
    file, index, _ = case
    assert edited(file.text(), "delete", file.place(index)) == file.having(index, "")
    new = file.place(index + 1) | {"name": "new"}
    added = edited(file.text(), "add", new, lines="log: hello")
    heading = "## Step" if file.sequence == "main" else "### Step"
    assert added == file.having(index, f"{file.steps[index]}\n\n{heading}: new\nlog: hello")
    assert edited(added, "delete", new) == file.text()


@settings(max_examples=150)
@given(files(), TYPED)
def test_any_text_becomes_the_value_of_its_key_and_nothing_else_changes(case, typed):
    file, index, _ = case
    after = edited(file.text(), "key", file.place(index), key="log", value=typed)
    before, behind = file.having(index, file.steps[index].replace("LOG", "\0")).split("\0")
    assert after.startswith(before.rstrip(" ")) and after.endswith(behind)
    assert after.count("\n") == file.text().count("\n")
    [step] = [step for step in parse_document(after).steps() if step.name.text == f"s{index}"]
    assert step.entries["log"].value.text == typed


@settings(max_examples=80)
@given(files(), TYPED, st.sampled_from(["into", "with", "fail"]))
def test_adding_a_key_and_removing_it_gives_the_original(case, typed, key):
    file, index, _ = case
    added = edited(file.text(), "key", file.place(index), key=key, value=typed)
    assert key in dict(ask(added)["graph"]["sequences"][file.sequence]["nodes"][index]["form"]["values"])
    assert edited(added, "key", file.place(index), key=key, value="") == file.text()


@settings(max_examples=60)
@given(files(), st.lists(st.sampled_from(["```", "~~~~", "## Step: x", "", "  a", "> b"]), max_size=4).map("\n".join))
def test_any_body_stays_inside_its_block(case, body):
    file, index, _ = case
    after = edited(file.text(), "block", file.place(index), tag="ntd text", body=body)
    form = ask(after)["graph"]["sequences"][file.sequence]["nodes"][index]["form"]
    assert form["block"] == {"tag": "ntd text", "body": body}
    without = [edited(text, "block", file.place(index), tag="", body="") for text in (after, file.text())]
    assert without[0] == without[1]


ROUTED = f"""{HEAD}
## Step: sort
```route
$.big -> large
else -> small
```
## Step: large
next: end
## Step: small
log: small
## Step: last
log: last
"""


@pytest.mark.parametrize(
    ("name", "edit", "reason"),
    [
        ("small", {"op": "move", "to": 0}, "In `sort`, on line 9: the step `small` does not come after this one"),
        ("last", {"op": "move", "to": 2}, "no step leads to `last`"),
        ("small", {"op": "move", "to": 1}, "`small` cannot go there"),
        ("small", {"op": "move", "to": 4}, "only within its own sequence"),
        ("large", {"op": "delete"}, "`large` cannot be deleted. In `sort`, on line 8: there is no step `large`"),
        ("last", {"op": "add", "lines": ""}, "there is already a step `last`"),
        ("last", {"op": "key", "key": "when", "value": "a\nlog: b"}, "cannot be written as the value of `when`"),
        ("last", {"op": "block", "tag": "ntd", "body": "\x07"}, "control character"),
        ("last", {"op": "explode"}, "Invalid value 'explode'"),
    ],
)
def test_an_edit_that_would_do_harm_is_refused_with_the_reason(name, edit, reason):
    assert reason in refusal(ROUTED, step=place(ROUTED, name), **edit)


def test_an_edit_for_a_step_that_has_gone_is_refused():
    assert "the text has changed" in refusal(ROUTED, "delete", {"sequence": "main", "index": 3, "name": "small"})


def test_a_move_may_mend_a_jump():
    broken = f"{HEAD}## Step: b\nlog: b\n## Step: a\nnext: b\n"
    assert ask(edited(broken, "move", place(broken, "a"), to=0))["findings"] == []


def test_a_move_that_would_hand_a_comment_to_another_step_is_refused():
    text = f"{HEAD}## Step: a\nlog: a\n## Step: b\nlog: b\n\n# about b\n"
    assert "would belong to another step" in refusal(text, "move", place(text, "b"), to=0)


def test_a_fault_sequence_and_a_subflow_can_be_begun_and_a_subflow_goes_with_its_last_step():
    text = f"{HEAD}\n## Step: a\nlog: a\n\n## Test: it\nsend: {{}}\n"
    inner = {"sequence": "subflow:sub", "index": 0, "name": "b"}
    with_subflow = edited(text, "add", inner, lines="log: b")
    both = edited(with_subflow, "add", {"sequence": "fault", "index": 0, "name": "f"}, lines="log: f")
    assert both == text.replace("## Test", "## Fault: f\nlog: f\n\n## Subflow: sub\n\n### Step: b\nlog: b\n\n## Test")
    assert edited(with_subflow, "delete", inner) == text


@pytest.mark.parametrize(
    ("before", "op", "key", "value", "after"),
    [
        ("log: a", "key", "endpoint", "{{ ctx.API }}/a", 'log: a\nendpoint: "{{ ctx.API }}/a"'),
        ("log: a", "key", "log", 'say "{{ $.a }}"', """log: 'say "{{ $.a }}"'"""),
        ("log: a", "key", "log", "null", 'log: "null"'),
        ("kv_put: a", "key", "kv_value", "null", "kv_put: a\nkv_value: null"),
        ("log:", "key", "log", "order #7", 'log: "order #7"'),
        ('log: "never closed', "key", "log", "a", "log: a"),
        ("log: a", "key", "when", "$.a == 'b: c'", "log: a\nwhen: $.a == 'b: c'"),
        ("log: a", "key", "accept", "[404, 410]", "log: a\naccept: [404, 410]"),
        ("log: a", "key", "headers", "A: b", "log: a\nheaders:\n  A: b"),
        ("headers:\n  A: b\n  C: d\n# kept", "key", "headers", "{E: f}", "headers: {E: f}\n# kept"),
        ("headers:\n  A: b\n  # C: d\nlog: a", "key", "headers", "", "  # C: d\nlog: a"),
        ("> Why.\n```compose\n1\n```", "key", "into", "x", "> Why.\ninto: x\n```compose\n1\n```"),
        ("action: p.t", "argument", "id", "{{ $.id }}", 'action: p.t\nwith:\n  id: "{{ $.id }}"'),
        ("with:\n    a: 1 # one\nlog: x", "argument", "b", "2", "with:\n    a: 1 # one\n    b: 2\nlog: x"),
        ("with:\n  a: 1 # one\n  b: 2", "argument", "a", "[3]", "with:\n  a: [3] # one\n  b: 2"),
        ("with: { a: 1 }", "argument", "b", "x, y", 'with: { a: 1, b: "x, y" }'),
        ("with: { a: 1, b: 2 }", "argument", "a", "3, c: 4", 'with: { a: "3, c: 4", b: 2 }'),
        ("with: {}", "argument", "a", "1", "with: {a: 1}"),
        ("with: { a: 1, b: 2 }", "argument", "a", "", "with: { b: 2 }"),
        ("with: { a: 1, b: 2 }", "argument", "b", "", "with: { a: 1 }"),
        ("with:\n  a: 1\n  b: 2", "argument", "a", "", "with:\n  b: 2"),
        ("log: x\nwith: { a: 1 }", "argument", "a", "", "log: x"),
    ],
)
def test_a_value_is_written_as_a_person_would(before, op, key, value, after):
    text = f"{HEAD}## Step: a\n{before}\n"
    assert edited(text, op, place(text, "a"), key=key, value=value) == f"{HEAD}## Step: a\n{after}\n"


def test_arguments_that_are_an_alias_are_not_changed_at_their_anchor():
    text = f"{HEAD}## Step: a\nwith: &both {{ id: 1 }}\n## Step: b\nwith: *both\n"
    assert "change it as a whole" in refusal(text, "argument", place(text, "b"), key="id", value="2")
    assert edited(text, "key", place(text, "b"), key="with", value="{id: 2}") == text.replace("*both", "{id: 2}")


def test_the_frontmatter_is_edited_inside_its_rules():
    text = "\ufeff---\nflow: a\ntenant: acme\n---\n\n## Step: a\nlog: a"
    assert edited(text, "key", None, key="mode", value="queue") == text.replace("acme", "acme\nmode: queue")
    assert edited(text[:1] + text[5:], "key", None, key="flow", value="b").startswith("\ufeffflow: b\n")


def test_what_a_form_shows_can_be_written_back_with_the_same_meaning():
    def values(text):
        document = parse_document(text)
        sections = [document.frontmatter, *document.steps()]
        return [{key: entry.value.value for key, entry in each.entries.items()} for each in sections]

    for _, text, _ in EXAMPLES:
        graph = ask(text)["graph"]
        [first, *_] = graph["sequences"]["main"]["nodes"]
        for step, form in [(None, graph["frontmatter"]), (place(text, first["name"]), first["form"])]:
            for key, value in form["values"][-1:]:
                assert values(edited(text, "key", step, key=key, value=value)) == values(text)


def test_no_broken_flow_stops_the_editor_from_answering():
    for text, *_ in BROKEN_FLOWS:
        if isinstance(text, str):
            reply = ask(text)
            assert reply["findings"]
            for node in reply["graph"]["sequences"]["main"]["nodes"][:1]:
                step = {"sequence": "main", "index": 0, "name": node["name"]}
                after = ask(text, edit={"op": "key", "step": step, "key": "snapshot", "value": "kept"})
                assert bool(after["edits"]) != bool(after["refusal"])
