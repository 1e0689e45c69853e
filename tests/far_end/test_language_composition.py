"""Loops, forks, other flows and the key-value store, under the effect ledger."""

from collections import Counter

import pytest

from tests.far_end.receiver import BUSY, Answer
from tests.support import eventually


def head(name, keys=""):
    return f"""
        flow: {name}
        effects: [http_egress, kv_read, kv_write]
        config: [RECEIVER]
        {keys}"""


def loop(concurrency):
    return (
        head("batch", 'dedup_key: "{{ $.id }}"')
        + f"""
        ## Step: each
        into: answers
        ```foreach
        over: $.items
        do: one
        concurrency: {concurrency}
        ```
        ## Step: answer
        ```compose
        assigns.answers
        ```
        ## Subflow: one
        ### Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}"
        ```compose
        {{ n: $, id: uuid() }}
        ```
    """
    )


def echo_but_refuse_once(n):
    refusals = {n: BUSY}
    return lambda request: refusals.pop(request.json()["n"], None) or Answer(body=request.json()["n"])


@pytest.mark.database
def test_a_loop_that_failed_at_its_901st_write_sends_only_the_last_hundred_again(tenant, receiver):
    tenant.publish(loop(1))
    receiver.answer(echo_but_refuse_once(901))
    batch = {"id": "b1", "items": list(range(1, 1001))}
    assert tenant.post("batch", batch).status_code == 502
    assert len(receiver.requests) == 901
    assert tenant.post("batch", batch).json() == batch["items"]
    assert [seen.json()["n"] for seen in receiver.requests[901:]] == list(range(901, 1001))
    assert receiver.requests[901].body == receiver.requests[900].body


@pytest.mark.database
def test_a_failure_among_concurrent_writes_repeats_none_of_the_others(tenant, receiver):
    tenant.publish(loop(8))
    receiver.answer(echo_but_refuse_once(30))
    batch = {"id": "b1", "items": list(range(60))}
    assert tenant.post("batch", batch).status_code == 502
    assert tenant.post("batch", batch).json() == batch["items"]
    assert Counter(seen.json()["n"] for seen in receiver.requests) == Counter([*range(60), 30])


def test_a_fork_does_not_hold_the_answer_and_goes_only_with_success(tenant, receiver):
    tenant.publish(
        head("orders")
        + """
        ## Step: note
        ```assign
        note = "for " + $.id
        ```
        ## Step: detach
        ```fork
        audit
        ```
        ## Step: check
        when: $.id == "bad"
        fail: refused
        ## Subflow: audit
        ### Step: send
        endpoint: "{{ ctx.RECEIVER }}/audit"
        ```compose
        { id: $.id, note: assigns.note }
        ```
    """
    )
    receiver.answer(Answer(hold=True))
    assert tenant.post("orders", {"id": "bad"}).status_code == 500
    assert tenant.post("orders", {"id": "good"}).json() == {"id": "good"}
    receiver.wait_for(1)
    receiver.release()
    rows = eventually(lambda: len(rows := tenant.journal()) == 3 and rows)
    assert sorted(row["outcome"] for row in rows) == ["delivered", "delivered", "failed"]
    assert receiver.only().json() == {"id": "good", "note": "for good"}


@pytest.mark.database
def test_a_watermark_never_passes_a_failure_even_a_swallowed_one(tenant, receiver):
    tenant.publish(
        head("sync")
        + """
        ## Step: read
        kv_get: mark
        into: since
        ## Step: advance
        kv_put: mark
        kv_value: "{{ $.now }}"
        ## Step: read-back
        kv_get: mark
        into: until
        ## Step: required
        endpoint: "{{ ctx.RECEIVER }}/required"
        ```compose
        [assigns.since, assigns.until]
        ```
        ## Step: optional
        endpoint: "{{ ctx.RECEIVER }}/optional"
        on_error: continue
    """
    )
    receiver.answer(200, BUSY, 200, path="/required")
    receiver.answer(200, 400, 200, path="/optional")
    assert [tenant.post("sync", {"now": now}).status_code for now in range(1, 6)] == [200, 502, 500, 200, 200]
    assert [seen.json() for seen in receiver.seen("/required")] == [[None, 1], [1, 2], [1, 3], [1, 4], [4, 5]]


@pytest.mark.database
def test_a_library_is_pinned_and_a_called_flow_is_live(tenant, receiver):
    def adding(name, word, keys=""):
        return f'flow: {name}\n{keys}\n## Step: add\n```compose\n$ + " {word}"\n```'

    caller = (
        head("caller")
        + """
        ## Step: included
        ```include
        stamps
        ```
        ## Step: called
        ```call_flow
        helper
        ```
        ## Step: send
        endpoint: "{{ ctx.RECEIVER }}"
    """
    )
    tenant.publish(caller, adding("stamps", "old", "library: true"), adding("helper", "old"))
    tenant.post("caller", b'"first"')
    tenant.publish(adding("stamps", "new", "library: true"), adding("helper", "new"))
    tenant.post("caller", b'"second"')
    assert [seen.json() for seen in receiver.requests] == ["first old old", "second old new"]


def test_a_retry_ships_without_charging_again_in_the_other_branch(tenant, receiver):
    tenant.publish(
        head("orders", 'dedup_key: "{{ $.id }}"')
        + """
        ## Step: both
        into: done
        ```split
        branches: [charge, ship]
        ```
        ## Step: answer
        ```compose
        assigns.done
        ```
        ## Subflow: charge
        ### Step: send
        endpoint: "{{ ctx.RECEIVER }}/charge"
        ## Subflow: ship
        ### Step: send
        endpoint: "{{ ctx.RECEIVER }}/ship"
    """
    )
    receiver.answer(Answer(body={"paid": 1}, delay=0.2), path="/charge")
    receiver.answer(BUSY, 200, path="/ship")
    assert tenant.post("orders", {"id": 1}).status_code == 502
    assert tenant.post("orders", {"id": 1}).json() == {"charge": {"paid": 1}, "ship": {"ok": True}}
    assert (len(receiver.seen("/charge")), len(receiver.seen("/ship"))) == (1, 2)


def test_a_loop_that_never_waits_is_stopped_by_the_flows_timeout(tenant):
    tenant.publish("""
        flow: busy
        timeout: 200ms
        ## Step: each
        ```foreach
        over: $
        do: one
        ```
        ## Subflow: one
        ### Step: add
        ```compose
        sha256(string($))
        ```
    """)
    answer = tenant.post("busy", [0] * 900_000)
    assert answer.status_code == 504
    assert "timeout" in answer.json()["detail"]
