import pytest

from tests.flows.engine.support import deliver, refusal, reply

MAIN = """
    ## Step: reshape
    snapshot: original
    response_status: 201
    response_headers: { Location: /made }
    ```compose
    { reshaped: $.id }
    ```
    ## Step: send
    endpoint: "{{ ctx.FAR }}"
    ```compose
    { sent: true }
    ```
"""


def refusing(failure):
    return lambda call: failure if call.place == "send" else reply({"from": "alerts"})


def test_the_handler_sees_the_message_as_the_failing_step_found_it():
    flow = f"""{MAIN}
    ## Fault: explain
    ```compose
    [$, error.step, error.kind, error.status]
    ```
    ## Fault: alert
    restore: original
    endpoint: "{{{{ ctx.FAR }}}}"
    """
    done = deliver(flow, {"id": 1}, far_end=refusing(refusal(409)))
    assert done.message == [{"reshaped": 1}, "send", "fatal", 409]
    assert (done.places[-1], done.sent[-1]) == ("fault/alert", {"id": 1})
    assert (done.error.status, done.run.status, done.run.headers) == (502, None, [])


ALERT = f"""{MAIN}
    ## Fault: alert
    endpoint: "{{{{ ctx.FAR }}}}"
    ack: true
    ```compose
    error.message
    ```
"""


def test_what_an_alert_sends_or_gets_back_is_not_the_answer():
    assert not deliver(ALERT, {}, far_end=refusing(refusal())).run.answered


@pytest.mark.parametrize(("failure", "acked"), [(refusal(400), True), (refusal(500, "unknown"), False)])
def test_ack_does_not_clear_an_unknown_write(failure, acked):
    assert deliver(ALERT, {}, far_end=refusing(failure)).run.acked is acked


def test_a_handler_that_fails_raises_its_own_error_and_acknowledges_nothing():
    done = deliver(ALERT + "    ## Fault: give-up\n    fail: no luck", {}, far_end=refusing(refusal()))
    assert (done.error.step, done.handler_error.message, done.run.acked) == ("send", "no luck", False)


@pytest.mark.parametrize("policy", ["continue", "halt_branch"])
def test_on_error_does_not_swallow_an_unknown_write(policy):
    flow = f'## Step: send\nendpoint: "{{{{ ctx.FAR }}}}"\non_error: {policy}'
    done = deliver(flow, {}, far_end=lambda call: refusal(500, "unknown"))
    assert (done.error.outcome, done.error.status, done.run.swallowed) == ("unknown", 504, [])


@pytest.mark.parametrize(
    ("keys", "status", "outcome"), [("", 500, "failed"), ("response_status: 404", 404, "rejected")]
)
def test_fail_ends_with_its_message(keys, status, outcome):
    error = deliver(f'## Step: stop\nfail: "no order {{{{ $.id }}}}"\n{keys}', {"id": 7}).error
    assert (error.message, error.status, error.outcome) == ("no order 7", status, outcome)


def test_an_unforeseen_exception_names_its_step_and_keeps_its_text_to_itself():
    error = deliver(MAIN, {}, far_end=lambda call: KeyError("hunter2")).error
    assert (error.step, error.status, type(error.__cause__)) == ("send", 500, KeyError)
    assert "hunter2" not in error.message
