"""Asks the editor as a host does, and applies its edits as an LSP client would."""

import re

from flows.editor.api import answer
from tests.flows.language.folder import Folder


def ask(text, **request):
    return answer(text, Folder(), request)


def place(text, name, sequence="main"):
    names = [node["name"] for node in ask(text)["graph"]["sequences"][sequence]["nodes"]]
    return {"sequence": sequence, "index": names.index(name), "name": name}


def edited(text, op, step, **rest):
    reply = ask(text, edit={"op": op, "step": step, **rest})
    assert reply["refusal"] is None
    units = text.encode("utf-16-le")
    starts = [0, *(len(text[: found.end()].encode("utf-16-le")) for found in re.finditer("\r\n|\n", text))]
    for edit in reversed(reply["edits"]):
        start, end = (starts[at["line"]] + 2 * at["character"] for at in edit["range"].values())
        units = units[:start] + edit["newText"].encode("utf-16-le") + units[end:]
    return units.decode("utf-16-le")


def refusal(text, op, step, **rest):
    reply = ask(text, edit={"op": op, "step": step, **rest})
    assert reply["edits"] == []
    return reply["refusal"]
