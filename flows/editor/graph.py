"""What the diagram shows: the steps of each sequence, and the ways between them. Errors do not stop it."""

from collections import defaultdict
from collections.abc import Iterator

from flows.editor.sequences import FAULT, MAIN, SUBFLOW, by_id
from flows.editor.splices import Json
from flows.language.compiler import Compilation
from flows.language.drafts import Draft
from flows.language.readers.statements import split_outside_quotes, statements
from flows.language.steps import END

# An edge joins the indexes of two steps. The length of the sequence stands for its end.
START = -1
MAX_SUMMARY = 120

# The first of these that a step has says best what it does, unless its block does.
_WORK_KEYS = ("action", "endpoint", "file", "kv_get")
_SIDE_KEYS = ("fail", "kv_put", "correlation_open", "restore", "snapshot", "schema", "response_status", "log")


def graph_of(compilation: Compilation) -> Json:
    """The sequences, by id."""
    titles = {MAIN: "Main sequence", FAULT: "Fault sequence"}
    return {
        id: {
            "title": titles.get(id) or f"Subflow {id.removeprefix(SUBFLOW)}",
            "nodes": [_node(draft) for draft in drafts],
            "edges": list(_edges(drafts)),
        }
        for id, drafts in by_id(compilation.sequences).items()
    }


def _node(draft: Draft) -> Json:
    entries = draft.section.entries
    kind, summary = _work(draft)
    return {
        "name": draft.step.name,
        "line": draft.step.line - 1,
        "kind": kind,
        "summary": " ".join(summary[:MAX_SUMMARY].split()),
        "when": entries["when"].value.text if "when" in entries else "",
        "writes": list(draft.writes),
        "calls": [
            {"name": link.callee.name, "sequence": SUBFLOW + link.callee.name if link.callee.is_subflow else None}
            for link in draft.links
        ],
    }


def _work(draft: Draft) -> tuple[str, str]:
    entries, fence = draft.section.entries, draft.section.fence
    key = next((key for key in (_WORK_KEYS if fence else _WORK_KEYS + _SIDE_KEYS) if key in entries), None)
    if key == "endpoint" and draft.step.endpoint:
        return draft.step.endpoint.method, entries[key].value.text
    if key:
        return key, entries[key].value.text
    if fence:
        return fence.tag.text, fence.entries["over"].value.text if "over" in fence.entries else fence.body.text
    return "", ""


def _edges(drafts: list[Draft]) -> Iterator[Json]:
    yield {"from": START, "to": 0, "label": ""}
    for index, draft in enumerate(drafts):
        guards = _guards(draft)
        for successor in dict.fromkeys(draft.successors):
            name = drafts[successor].step.name if successor < len(drafts) else END
            labels = guards[name]
            goes_elsewhere = draft.targets or draft.step.next not in (None, "", name) or draft.step.fail
            if successor == index + 1 and "when" in draft.section.entries and goes_elsewhere:
                labels = [*labels, "skipped"]
            yield {"from": index, "to": successor, "label": " | ".join(labels)}


def _guards(draft: Draft) -> dict[str, list[str]]:
    """For each target of a route, the guards that lead to it, as they are written."""
    guards = defaultdict(list)
    for line in statements(draft.section.fence.body) if draft.section.fence and draft.targets else ():
        guard, *target = split_outside_quotes(line, "->")
        if target:
            guards[target[0].text].append(" ".join(guard.text.split()))
    return guards
