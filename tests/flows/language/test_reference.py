import asyncio
import re
from pathlib import Path

import pytest

from connectors.calls import Reply
from flows.engine.planner import plan
from flows.engine.run import Run
from flows.language.reference import reference
from flows.language.token import EMPTY_REQUEST, Token
from flows.message import json
from flows.message.body import Body
from tests.flows.language.folder import compiled, program_of
from tests.flows.language.sound_flows import EXAMPLES

DOCS = Path(__file__).parents[3] / "docs"


class FarEnd:
    max_size = 2**20

    def __init__(self):
        self.calls = []

    async def call(self, call):
        self.calls.append((call.method, call.url, call.body or b""))
        return Reply(200, [("content-type", "application/json")], b"{}")


def as_sent(text):
    return json.encode(json.decode(text)) if text.startswith(("{", "[")) else text.encode()


def test_the_reference_page_is_up_to_date():
    page = (DOCS / "reference.md").read_text(encoding="utf-8")
    assert page == reference(), "run: python -m flows.language.reference > docs/reference.md"


@pytest.mark.parametrize(("name", "flow"), [pytest.param(name, flow, id=name) for name, flow, _ in EXAMPLES])
def test_an_example_shows_its_subject_and_compiles_without_a_finding(name, flow):
    subject = name.split()[1]
    assert re.search(f"(?m)^({subject}:|```{subject})", flow)
    assert compiled(flow).findings == []


@pytest.mark.parametrize(
    ("flow", "example"), [pytest.param(flow, example, id=name) for name, flow, example in EXAMPLES if example.given]
)
def test_an_example_does_what_the_page_says(flow, example):
    body = Body.of_bytes(as_sent(example.given), "application/xml" if example.given[0] == "<" else "application/json")
    far_end = FarEnd()
    run = Run(plan(program_of(flow)), Token(body, EMPTY_REQUEST, {"API": "https://api.example"}, {}, "", 0.0), far_end)
    assert asyncio.run(run.main())
    if example.sends:
        method, url, *sent = example.sends.split(" ", 2)
        assert far_end.calls == [(method, url, as_sent("".join(sent)))]
    else:
        assert run.token.body.raw.strip() == as_sent(example.gives)


def test_the_guide_shows_a_sound_flow_and_a_true_error():
    guide = (DOCS / "writing/flows.md").read_text(encoding="utf-8")
    flow = re.search(r"(?s)````markdown\n(.*?)````", guide)[1]
    assert compiled(flow).findings == []
    (error,) = compiled(flow.replace("idempotency", "idempotancy")).findings
    assert error.render("orders.flow.md") in guide
