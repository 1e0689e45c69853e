import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.engine import limits
from flows.engine.port import Target
from flows.message import json
from tests.flows.engine.support import Delivery, deliver, echo, refusal

SEND = '### Step: send\nendpoint: "{{ ctx.FAR }}"\n'


def loop(steps, concurrency=1, over="$"):
    return (
        f"## Step: each\ninto: results\n```foreach\nover: {over}\ndo: one\nconcurrency: {concurrency}\n```\n"
        f"## Subflow: one\n{steps}"
    )


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


@settings(max_examples=40)
@given(st.lists(st.integers(0, 9), max_size=12), st.integers(1, 8))
def test_order_places_and_uuids_do_not_depend_on_concurrency(delays, concurrency):
    async def far_end(call):
        await turns(json.decode(call.body)[0])
        return echo(call)

    steps = SEND + "```compose\n[item, index, uuid()]\n```"
    done = deliver(loop(steps, concurrency), delays, far_end=far_end)
    results = done.run.token.assigns["results"]
    assert [result[:2] for result in results] == [[delay, index] for index, delay in enumerate(delays)]
    assert results == deliver(loop(steps), delays).run.token.assigns["results"]
    assert len({result[2] for result in results}) == len(delays)
    assert sorted(done.places) == sorted(f"each[{index}]/send" for index in range(len(delays)))
    assert done.message == delays


def test_no_more_branches_run_at_once_than_the_concurrency():
    running = []
    seen = set()

    async def far_end(call):
        running.append(call)
        await turns(2)
        seen.add(len(running))
        running.remove(call)
        return echo(call)

    deliver(loop(SEND, 3), list(range(20)), far_end=far_end)
    assert max(seen) == 3


@pytest.mark.parametrize(("concurrency", "seen"), [(1, [0, 1, 2]), (2, [0])])
def test_assigns_are_shared_only_one_at_a_time(concurrency, seen):
    flow = "## Step: start\n```assign\nseen += 0\n```\n" + loop("### Step: add\n```assign\nseen += $\n```", concurrency)
    assert deliver(flow, [1, 2]).run.token.assigns["seen"] == seen


def test_appends_in_a_loop_grow_one_list_in_place():
    delivery = Delivery(loop("### Step: add\n```assign\nseen += $\n```\n" + SEND), list(range(50)))
    lists = set()
    delivery.port.far_end = lambda call: lists.add(id(delivery.run.token.assigns["seen"])) or echo(call)
    asyncio.run(delivery.deliver())
    assert (len(lists), delivery.run.token.assigns["seen"]) == (1, list(range(50)))


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_filtered_branch_adds_nothing_and_a_halted_one_adds_its_error(concurrency):
    steps = f"### Step: keep\n```condition\n$ != 2\n```\n{SEND}on_error: halt_branch\n### Step: seen\n"
    flow = loop(steps + "```compose\n[$, error]\n```", concurrency)
    done = deliver(flow, [1, 2, 3, 4], far_end=lambda call: refusal(409) if call.body == b"3" else echo(call))
    first, halted, last = done.run.token.assigns["results"]
    assert (first, last) == ([1, None], [4, None])
    assert (halted["error"]["status"], halted["error"]["step"]) == (409, "send")
    assert [error.place for error in done.run.swallowed] == ["each[2]/send"]
    assert done.run.token.error == halted["error"]


def test_after_a_failure_calls_in_flight_finish_and_no_other_starts():
    finished = []

    async def far_end(call):
        await turns(1 if call.body == b"1" else 9)
        finished.append(call.place)
        return refusal() if call.body == b"1" else echo(call)

    done = deliver(loop(SEND + SEND.replace("send", "again"), 3), list(range(9)), far_end=far_end)
    assert done.error.place == "each[1]/send"
    assert sorted(finished) == done.places == ["each[0]/send", "each[1]/send", "each[2]/send"]


def test_an_unknown_write_wins_over_an_earlier_failure_beside_it():
    async def far_end(call):
        await turns(1 + int(call.body))
        return refusal(500, "unknown") if call.body == b"5" else refusal()

    flow = loop(SEND, 2).replace("into: results", "on_error: continue")
    assert deliver(flow, [0, 5], far_end=far_end).error.outcome == "unknown"


def test_a_failure_also_stops_loops_inside_the_other_branches():
    async def far_end(call):
        await turns(3)
        return refusal() if "left" in call.place else echo(call)

    flow = (
        f"## Step: both\n```split\nbranches: [left, right]\n```\n## Subflow: left\n{SEND}## Subflow: right\n"
        f"### Step: each\n```foreach\nover: $\ndo: one\nconcurrency: 2\n```\n## Subflow: one\n{SEND}"
    )
    done = deliver(flow, list(range(50)), far_end=far_end)
    assert done.error.place == "both[left]/send"
    assert len(done.calls) <= 5


def test_split_gathers_by_branch_and_each_has_its_own_token():
    flow = """
        ## Step: both
        into: parts
        ```split
        branches: [left, right, dropped]
        ```
        ## Subflow: left
        ### Step: mark
        ```assign
        mark = 1
        ```
        ### Step: send
        endpoint: "{{ ctx.FAR }}"
        ## Subflow: right
        ### Step: make
        ```compose
        $.n + 1
        ```
        ## Subflow: dropped
        ### Step: never
        ```condition
        $.n < 0
        ```
    """
    done = deliver(flow, {"n": 1})
    assert done.run.token.assigns == {"parts": {"left": {"n": 1}, "right": 2}}
    assert (done.places, done.message) == (["both[left]/send"], {"n": 1})


@pytest.mark.parametrize("concurrency", [1, 4])
def test_a_long_loop_that_never_waits_can_be_cancelled(concurrency):
    delivery = Delivery(loop("### Step: note\n```compose\n$\n```", concurrency), [0] * 200_000)

    async def cancel_midway():
        task = asyncio.create_task(delivery.deliver())
        while not delivery.run.trace:
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_midway())
    assert delivery.run.trace[-1][::2] == ("each", "failed")


def test_what_a_long_loop_leaves_for_the_journal_is_bounded():
    run = deliver(loop("### Step: note\nlog: seen\nfail: no\non_error: continue"), [0] * 2000).run
    assert (len(run.logs), len(run.swallowed)) == (limits.LOGGED + 1, limits.SWALLOWED)
    assert len(run.trace) <= limits.TRACED
    assert run.trace[-1][0] == "each"


def test_nested_loops_count_towards_one_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BRANCHES", 10)
    flow = loop("### Step: inner\n```foreach\nover: $\ndo: two\n```\n## Subflow: two\n" + SEND)
    done = deliver(flow, [[1, 2, 3]] * 3)
    assert (done.error.kind, len(done.calls)) == ("limit", 6)


def test_a_loop_stops_at_the_gathered_size():
    done = deliver(loop(SEND), ["x" * 98] * 50, max_size=100)
    assert (done.error.kind, len(done.calls)) == ("limit", 11)


def test_an_included_library_works_in_place():
    library = """
        library: true
        ## Step: mark
        ```assign
        marked = true
        ```
        ## Step: send
        endpoint: "{{ ctx.FAR }}"
        ```compose
        $ + 1
        ```
    """
    flow = "## Step: once\n```include\nshared\n```\n## Step: twice\n```include\nshared\n```"
    done = deliver(flow, 1, flows={"shared": library})
    assert (done.places, done.message, done.run.token.assigns) == (["once/send", "twice/send"], 3, {"marked": True})


PRICING = """
    library: true
    schema: { type: integer }
    ## Step: positive
    ```condition
    $ > 0
    ```
    ## Step: send
    endpoint: "{{ ctx.FAR }}"
    response_status: 418
    ```compose
    $ * assigns.rate
    ```
"""
CALL = "## Step: price\nwith: { rate: 3 }\n```call_flow\npricing\n```"


def test_a_called_flow_has_its_own_assigns_config_and_schema():
    done = deliver(CALL, 2, flows={"pricing": PRICING})
    assert (done.message, done.run.token.assigns, done.run.status) == (6, {}, None)
    assert [(call.place, call.url) for call in done.calls] == [("price/send", "https://pricing.example")]
    assert deliver(CALL, "two", flows={"pricing": PRICING}).error.kind == "schema"


def test_a_filtered_callee_filters_its_caller_unless_the_result_is_kept_aside():
    assert deliver(CALL, 0, flows={"pricing": PRICING}).passed is False
    done = deliver(CALL.replace("with", "into: price\nwith"), 0, flows={"pricing": PRICING})
    assert (done.passed, done.run.token.assigns) == (True, {"price": None})


def test_flows_that_come_to_call_each_other_stop_at_the_depth_limit():
    delivery = Delivery("## Step: go\n```call_flow\nother\n```", flows={"other": "## Step: note\nlog: seen"})
    delivery.port.flow = lambda name: (delivery.run.plan, {})
    assert f"{limits.MAX_DEPTH} deep" in asyncio.run(delivery.deliver()).error.message


def test_a_fork_is_handed_over_with_the_token_as_it_was():
    flow = """
        ## Step: before
        ```assign
        seen += 1
        ```
        ## Step: detach
        ```fork
        later
        ```
        ## Step: after
        ```assign
        seen += 2
        ```
        ## Subflow: later
        ### Step: send
        endpoint: "{{ ctx.FAR }}"
    """
    done = deliver(flow, {"id": 1})
    [(place, target, token)] = done.port.forks
    assert (place, target, token.assigns, done.calls) == ("detach", Target("main", "later"), {"seen": [1]}, [])
    assert asyncio.run(done.run.subflow("later"))
    assert done.sent == [{"id": 1}]
