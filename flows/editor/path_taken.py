"""Marks on a graph the way that one delivery went."""

from collections.abc import Iterable

from flows.editor.graph import START
from flows.editor.sequences import FAULT, MAIN, SUBFLOW
from flows.editor.splices import Json
from flows.engine import places

# A step that ran several times shows the last of these that it had.
_STATES = ("", "skipped", "filtered", "ok", "failed")


def mark_path(sequences: Json, steps: Iterable[tuple[str, str]], subflow: str | None = None) -> str:
    """Give nodes a `state` and edges `taken`, and name the sequence where the delivery began.

    `steps` has the place and the state of each, in the order in which they ended. Those of other flows are left out.
    """
    first = SUBFLOW + subflow if subflow and SUBFLOW + subflow in sequences else MAIN
    indexes = {id: {node["name"]: index for index, node in enumerate(each["nodes"])} for id, each in sequences.items()}

    def locate(place: str) -> tuple[str, int] | None:
        sequence: str | None = FAULT if place.startswith(places.FAULT) else first
        found = None
        for part in place.removeprefix(places.FAULT).split("/"):
            name, _, branch = part.removesuffix("]").partition("[")
            if sequence is None or name not in indexes[sequence]:
                return None
            found = sequence, indexes[sequence][name]
            node = sequences[sequence]["nodes"][found[1]]
            calls = (call for call in node["calls"] if node["kind"] != "split" or call["name"] == branch)
            sequence = next((call["sequence"] for call in calls), None)
        return found

    latest: dict[str, tuple[str, int, str]] = {}
    taken = set()
    for place, state in steps:
        if found := locate(place):
            (sequence, index), run = found, place.rpartition("/")[0]
            node = sequences[sequence]["nodes"][index]
            node["state"] = max(node.get("state", ""), state, key=_STATES.index)
            taken.add((sequence, latest[run][1] if run in latest else START, index))
            latest[run] = sequence, index, state
    taken |= {(id, index, len(indexes[id])) for id, index, state in latest.values() if state in ("ok", "skipped")}
    for id, each in sequences.items():
        for edge in each["edges"]:
            edge["taken"] = (id, edge["from"], edge["to"]) in taken
    return first
