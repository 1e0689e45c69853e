"""No element of a loop is sent with another's result, and what a loop carries on purpose still arrives."""

import re

import pytest

from flows.message import json
from tests.far_end.flow_text import step, subflow
from tests.flows.engine.support import deliver, echo, refusal, reply

FAR = "{{ ctx.FAR }}"


def look(**keys):
    return step("look", endpoint=FAR + "/look/{{ item }}", method="GET", into="found", **keys)


def send(value="assigns.found"):
    return step("send", f"compose {value}", endpoint=FAR + "/send")


def far_end(call):
    if call.method != "GET":
        return echo(call)
    number = int(call.url.rpartition("/")[2])
    return refusal(404) if number == 2 else reply(number * 10)


def sent(*steps, elements=(1, 2, 3), before="", after="", flows=None):
    each = step("each", f"foreach over: $\ndo: {'other' if flows else 'one'}")
    text = before + each + after + (subflow("one", *steps) if steps else "")
    done = deliver(re.sub(r'when: "(.*)"', r"when: \1", text), list(elements), far_end=far_end, flows=flows)
    assert done.error is None, done.error
    return [json.decode(call.body) for call in done.calls if call.url.endswith("/send")]


@pytest.mark.parametrize(
    "steps",
    [
        [look(on_error="continue")],
        [look(when="$ != 2")],
        [step("choose", "route $ == 2 -> send\nelse -> look"), look(next="send")],
        [look(on_error="continue", when="assigns.found != $ * 10")],
        [step("work", "assign found = $ == 2 ? number('x' + string($)) : $ * 10", on_error="continue")],
    ],
    ids=["failed", "skipped", "jumped over", "cached and failed", "assign failed"],
)
def test_an_element_without_a_result_does_not_get_the_one_before(steps):
    assert sent(*steps, send()) == [10, None, 30]


def test_the_same_holds_where_the_loop_runs_another_flow():
    assert sent(flows={"other": look(on_error="continue").replace("item", "$") + send()}) == [10, None, 30]


def test_a_default_stands_in_for_a_missing_result():
    default = step("default", "assign found = 0")
    assert sent(look(on_error="continue"), send(), before=default) == [10, 0, 30]
    assert sent(default, look(on_error="continue"), send()) == [10, 0, 30]


def test_response_and_error_are_the_elements_own():
    report = send("[response.status, error.step]")
    seen = sent(look(on_error="continue", when="$ != 3"), report)
    assert seen == [[200, None], [404, "look"], [None, None]]


def test_a_call_that_fails_before_it_leaves_has_no_response():
    broken = step("broken", endpoint=FAR + "/{{ number('x' + string($)) }}", on_error="continue")
    assert sent(look(), broken, send("response.status"), elements=[1]) == [None]


def test_what_a_loop_carries_on_purpose_stays():
    total = step("add", "compose (assigns.found ?? 0) + number($)", into="found", on_error="continue")
    start = step("start", "assign found = null")
    assert sent(total, send(), elements=[1, "x", 3], before=start) == [1, 1, 4]
    assert sent(look(when="assigns.found == null"), send()) == [10, 10, 10]
    assert sent(look(when="index == 0"), send()) == [10, 10, 10]
    assert sent(look(when="index != 1"), send()) == [10, None, 30]
    assert sent(send(), look(), elements=[1, 3, 4]) == [None, 10, 30]
    assert sent(step("keep", "assign found = $", when="$ != 2"), send()) == [1, 1, 3]
    assert sent(look(when="$ == 1"), after=send()) == [10]
    collect = step("collect", "assign all += assigns.found")
    assert sent(look(on_error="continue"), collect, after=send("assigns.all")) == [[10, None, 30]]
