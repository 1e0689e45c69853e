"""Lays a delivery's steps out in time, and finds the lines of the step that failed."""

from itertools import takewhile
from typing import Any

from flows.engine.places import FAULT
from flows.journal.description import Description
from flows.language.document import parse_document

MOST_LINES = 25


def timeline(row: Description) -> list[dict[str, Any]]:
    """`start` and `width` are percentages. `call` is the number of the step's last call.

    The journal has a step's length but not its start, and lists it when it ends. So the outermost steps follow each
    other, and the steps inside one are all drawn from where it starts.
    """
    calls = {call["place"]: number for number, call in enumerate(row["calls"], start=1)}
    bars: list[dict[str, Any]] = []
    inside: list[dict[str, Any]] = []
    elapsed = 0.0
    for step in row["steps"]:
        nested = "/" in step["place"].removeprefix(FAULT)
        bar = step | {"nested": nested, "start": elapsed, "call": calls.get(step["place"])}
        if nested:
            inside.append(bar)
        else:
            bars += [bar, *inside]
            inside, elapsed = [], elapsed + step["ms"]
    bars += inside
    whole = max((bar["start"] + bar["ms"] for bar in bars), default=0) or 1
    return [bar | {"start": 100 * bar["start"] / whole, "width": 100 * bar["ms"] / whole} for bar in bars]


def failing_lines(source: str, errors: list[Description]) -> None:
    """Give each error the `lines` of its step, and the numbers to be `marked`: its broken rules, or its heading.

    A step of a library or of a called flow is in another file.
    """
    document = parse_document(source)
    here = {(step.name.text, document.source.line_of(step.start)) for step in document.steps()}
    lines = document.source.text.split("\n")
    for error in errors:
        if (error["step"], first := error["line"]) in here:
            body = takewhile(lambda line: not line.startswith("## "), lines[first : first + MOST_LINES])
            section = "\n".join([lines[first - 1], *body]).rstrip()
            error["lines"] = list(enumerate(section.split("\n"), start=first))
            rules = [f'"{text}"' for text in (error["message"], *error["failures"])]
            broken = [number for number, line in error["lines"] if any(rule in line for rule in rules)]
            error["marked"] = broken or [first]
