"""What each kind of step says of itself, as the walk reports it."""

import dataclasses
import re

import pytest

from flows.engine.outline import outline_of
from flows.language import steps
from flows.language.walk import walk
from tests.flows.language.folder import program_of

HEAD = "flow: f\ntenant: t\neffects: [http_egress]\n"
PAY = '\n## Subflow: pay\n### Step: send\nendpoint: "https://bank.example"\n'
FAULT = '## Fault: tell\nendpoint: "https://chat.example"\n'


def visits_of(text):
    program = program_of(HEAD + text)
    return [(each.step.name, each.queued) for each in walk(program, program.main, lambda name: None)]


@pytest.mark.parametrize(
    ("block", "places"),
    [
        ("call_flow\npay", {"a/", "a/send"}),
        ("foreach\nover: $\ndo: pay", {"a[]/", "a[]/send"}),
        ("split\nbranches: [pay]", {"a[pay]/", "a[pay]/send"}),
        ("fork\npay", {"a"}),
    ],
)
def test_the_outline_has_what_runs_within_the_delivery(block, places):
    program = program_of(f"{HEAD}## Step: a\n```{block}\n```{PAY}")
    assert outline_of(program, None, lambda name: None) == {"fault/", *places}


def test_what_is_forked_runs_from_the_queue_and_so_does_its_fault_sequence():
    visits = visits_of(f"## Step: a\n```call_flow\npay\n```\n## Step: b\n```fork\npay\n```{PAY}{FAULT}")
    assert visits == [("a", ""), ("send", ""), ("b", ""), ("send", "`f` forks it"), ("tell", "`f` forks it")]


def test_a_subflow_is_visited_once_however_often_it_is_called():
    calls = "".join(f"## Step: s{number}\n```call_flow\npay\n```\n" for number in range(50))
    assert visits_of(calls + PAY).count(("send", "")) == 1


def test_every_structured_part_of_a_step_has_a_footprint():
    named = {word for field in dataclasses.fields(steps.Step) for word in re.findall(r"\w+", field.type)}
    kinds = [kind for name in named if dataclasses.is_dataclass(kind := getattr(steps, name, None))]
    assert len(kinds) >= 5
    assert [kind for kind in (*kinds, *steps.Block.__args__) if not issubclass(kind, steps.Operation)] == []


def test_a_block_that_names_other_steps_does_not_call_itself_pure():
    fields = [field for kind in steps.Pure.__subclasses__() for field in getattr(kind, "__annotations__", {}).values()]
    assert len(fields) > 5
    assert [field for field in fields if re.search(r"\b(Callee|Step)\b", field)] == []
