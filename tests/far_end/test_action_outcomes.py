"""What each outcome of an action leads to, for each promise of its manifest."""

import itertools

import pytest

from tests.far_end.catalog import add_connector
from tests.far_end.receiver import Answer, Receiver

PROMISES = list(itertools.product(("read", "write"), ("inherent", "keyed", "none")))
GOOD = Answer(body={"id": "P1"})
FIRST_ANSWERS = {
    "success": GOOD,
    "retryable": Answer(500),  # unknown for a plain endpoint; the exact code beats the range
    "fatal": Answer(503),
    "uncovered": Answer(404),
    "lost": Answer(reset=True),
    "broken": Answer(body={"id": 7}),
}
ACTION = """
  {effects}-{idempotency}:
    output: {{ id: {{ type: string, required: true }} }}
    errors: {{ 500: {{ class: retryable }}, 5xx: {{ class: fatal }} }}
    retry: {{ attempts: 2, initial: 1ms }}
    effects: {effects}
    idempotency: {idempotency}
    validated_output: true"""
FLOW = """
flow: {name}
effects: [connector]
dedup_key: "{{{{ $.id }}}}"
## Step: call
action: table.{name}
"""


@pytest.fixture(scope="module")
def table(installation):
    names = ["-".join(promise) for promise in PROMISES]
    with Receiver() as receiver:
        tenant = installation.tenant()
        actions = "".join(ACTION.format(effects=effects, idempotency=idempotency) for effects, idempotency in PROMISES)
        requests = "".join(f"\n  {name}: {{ method: POST, path: /{name} }}" for name in names)
        add_connector(
            tenant,
            f"manifest: 1\nconnector: table\nversion: 1.0.0\nactions:{actions}",
            f"binding: 1\nconnector: table\nkind: http\nbase_url: {receiver.url}\nactions:{requests}",
        )
        tenant.publish(*(FLOW.format(name=name) for name in names))
        yield tenant, receiver


def expected(outcome, effects, idempotency):
    """The status of a message and of its resend, each with the requests that have arrived by then."""
    if outcome in ("uncovered", "lost") and (effects, idempotency) == ("write", "none"):
        return [(504, 1), (409, 1)]
    if outcome == "broken" and effects == "write":
        return [(502, 1), (502, 1)]
    if outcome in ("fatal", "broken"):
        return [(502, 1), (200, 2)]
    return [(200, 1), (200, 1)] if outcome == "success" else [(200, 2), (200, 2)]


@pytest.mark.parametrize(("effects", "idempotency"), PROMISES)
@pytest.mark.parametrize("outcome", FIRST_ANSWERS)
def test_an_outcome_leads_to_what_the_manifest_allows(table, outcome, effects, idempotency):
    tenant, receiver = table
    receiver.forget()
    receiver.answer(FIRST_ANSWERS[outcome], GOOD)
    answers = [(tenant.post(f"{effects}-{idempotency}", {"id": outcome}), len(receiver.requests)) for _ in range(2)]
    assert [(answer.status_code, count) for answer, count in answers] == expected(outcome, effects, idempotency)
    (key,) = {request.header("idempotency-key") for request in receiver.requests}
    assert (key is not None) == (idempotency == "keyed")
    if outcome == "broken":
        assert "the connector `table` is at fault" in answers[0][0].text


def test_two_messages_have_two_keys(table):
    tenant, receiver = table
    receiver.forget()
    receiver.answer(GOOD)
    for message in ("one", "two"):
        tenant.post("write-keyed", {"id": message})
    assert len({request.header("idempotency-key") for request in receiver.requests}) == 2


def test_a_keyed_action_in_doubt_takes_409_for_try_again_with_the_key(table):
    tenant, receiver = table
    receiver.forget()
    receiver.answer(Answer(reset=True), 409, GOOD)
    first, second = (tenant.post("write-keyed", {"id": "409"}) for _ in range(2))
    assert (first.json()["kind"], second.status_code) == ("retryable", 200)
    assert len(receiver.seen()) == 3 and len({each.header("Idempotency-Key") for each in receiver.seen()}) == 1
