import asyncio
from urllib.parse import parse_qs, urlsplit

import pytest

from connectors.calls import CallFailed
from tests.flows.engine.support import deliver, refusal, reply

SEND = '## Step: send\nendpoint: "{{ ctx.FAR }}/in"\n'
READ = SEND + "method: GET\n"


def test_an_untouched_body_goes_out_unparsed_and_with_no_incoming_header():
    [call] = deliver(SEND, b"{ not json", content_type="application/json; v=2").calls
    assert (call.body, call.headers) == (b"{ not json", [("content-type", "application/json; v=2")])


@pytest.mark.parametrize(
    ("method", "writes", "idempotency", "body"),
    [("GET", False, "inherent", None), ("PUT", True, "inherent", b"1"), ("PATCH", True, "none", b"1")],
)
def test_the_method_decides_the_contract(method, writes, idempotency, body):
    [call] = deliver(f"{SEND}method: {method}", 1).calls
    assert (call.contract.writes, call.contract.idempotency, call.body) == (writes, idempotency, body)


def test_query_values_are_encoded_and_a_list_repeats():
    flow = READ + 'query: { q: "{{ $.q }}", tag: "{{ $.tags }}" }'
    [call] = deliver(flow, {"q": "a&b c", "tags": [1, True]}).calls
    assert call.url == "https://far.example/in?q=a%26b%20c&tag=1&tag=true"


def test_a_null_in_the_query_is_not_left_out():
    done = deliver(READ + 'query: { email: "{{ $.email }}" }', {})
    assert "`email` is null" in done.error.message
    assert done.calls == []


@pytest.mark.parametrize("reader", ["into: answer", "## Step: use\n```compose\n$.a\n```", "schema: { type: object }"])
def test_an_unreadable_reply_is_the_far_ends_fault(reader):
    error = deliver(SEND + reader, {}, far_end=lambda call: reply(b"<html>")).error
    assert (error.status, error.outcome, error.retryable) == (502, "failed", False)


def test_a_reply_that_nothing_reads_is_not_parsed():
    assert deliver(SEND, {}, far_end=lambda call: reply(b"<html>")).run.token.body.raw == b"<html>"


@pytest.mark.parametrize(
    ("failure", "seen"),
    [
        (refusal(409, body={"why": "taken"}), [409, 409, {"why": "taken"}]),
        (refusal(400, body=b"<html>"), [400, 400, "<html>"]),
        (CallFailed("retryable", "refused"), [None, 502, None]),
    ],
)
def test_a_failed_call_sets_response_and_error(failure, seen):
    flow = """
        ## Step: first
        endpoint: "{{ ctx.FAR }}"
        ## Step: second
        endpoint: "{{ ctx.FAR }}"
        on_error: continue
        ## Step: show
        ```compose
        [response.status, error.status, error.body]
        ```
    """
    done = deliver(flow, {}, far_end=lambda call: failure if call.place == "second" else reply())
    assert done.message == seen
    assert [error.step for error in done.run.swallowed] == ["second"]


CACHED = """
    ## Step: each
    into: rates
    ```foreach
    over: $
    do: rate
    concurrency: 4
    ```
    ## Subflow: rate
    ### Step: get
    endpoint: "{{ ctx.FAR }}/{{ $ }}"
    method: GET
    on_error: halt_branch
    cache: MODE
"""


async def slow_address(call):
    await asyncio.sleep(0)
    return reply(call.url[-3:])


def test_equal_reads_share_one_call_whichever_branch_comes_first():
    flow = CACHED.replace("MODE", "run")
    done = deliver(flow, ["EUR", "RON", "EUR", "EUR", "RON"], far_end=slow_address)
    assert done.run.token.assigns["rates"] == ["EUR", "RON", "EUR", "EUR", "RON"]
    assert len(set(done.places)) == len(done.places) == 2
    assert deliver(flow, ["RON", "EUR"], far_end=slow_address).places == done.places[::-1]


def test_force_bypasses_the_cache_and_errors_are_not_cached():
    assert [call.refresh for call in deliver(CACHED.replace("MODE", "force"), ["EUR"] * 2).calls] == [True, True]
    assert len(deliver(CACHED.replace("MODE", "run"), ["EUR"] * 2, far_end=lambda call: refusal()).calls) == 2


def parameter(call, name):
    return parse_qs(urlsplit(call.url).query).get(name, [None])[0]


def test_pages_follow_link_headers():
    def far_end(call):
        page = int(parameter(call, "p") or 1)
        links = [("link", '</in?p=9>; title="a, rel=next"; rel=last')]
        if page < 3:
            links.append(("link", f'<HTTPS://far.example:443/in?p={page + 1}&f=a,b>; rel="prefetch next"'))
        return reply([page], headers=links)

    done = deliver(READ + "pages: link", far_end=far_end)
    assert (done.message, done.places) == ([1, 2, 3], ["send", "send#2", "send#3"])


@pytest.mark.parametrize(
    "link", ["https://other.example/", "//other.example/", "http://far.example/", "https://far.example:8443/", "//[x"]
)
def test_a_link_to_another_origin_is_refused(link):
    done = deliver(READ + "pages: link", far_end=lambda call: reply([1], headers=[("link", f"<{link}>; rel=next")]))
    assert (done.error.status, len(done.calls)) == (502, 1)


def test_a_link_is_dialled_by_the_flows_own_spelling_of_the_host():
    link = [("link", "<https://other.example\\@far.example/two>; rel=next")]
    done = deliver(READ + "pages: link", far_end=lambda call: reply([], headers=link if call.place == "send" else []))
    assert done.calls[1].url == "https://far.example/two"


def test_pages_follow_a_cursor_which_replaces_the_one_in_the_query():
    pages = {"0": {"rows": [1], "next": "a&b"}, "a&b": {"rows": [], "next": 7}, "7": {"rows": [2], "next": None}}
    flow = READ + "query: { cursor: 0, size: 1 }\npages: { by: cursor, items: $.rows, next: $.next }"
    done = deliver(flow, far_end=lambda call: reply(pages[parameter(call, "cursor")]))
    assert (done.message, done.calls[-1].url) == ([1, 2], "https://far.example/in?size=1&cursor=7")


def five_rows(call):
    offset, page = parameter(call, "offset"), parameter(call, "page")
    return reply([0, 1, 2, 3, 4][int(offset) if offset else 2 * (int(page) - 1) :][:2])


@pytest.mark.parametrize("by", ["offset", "number"])
def test_counted_pages_give_the_whole_list_or_an_error(by):
    assert deliver(READ + f"pages: {{ by: {by}, limit: 3 }}", far_end=five_rows).message == [0, 1, 2, 3, 4]
    assert "more than 2 pages" in deliver(READ + f"pages: {{ by: {by}, limit: 2 }}", far_end=five_rows).error.message


def test_a_page_without_its_list_is_not_taken_for_the_end():
    flow = READ + "pages: { by: number, items: $.rows }"
    done = deliver(flow, far_end=lambda call: reply({"rows": [1]} if call.place == "send" else {"error": "busy"}))
    assert "page 2 has no list" in done.error.message


def test_pages_stop_at_the_gathered_size():
    done = deliver(READ + "pages: number", far_end=lambda call: reply(["x" * 96]), max_size=100)
    assert (done.error.kind, len(done.calls)) == ("limit", 11)


OPEN = SEND + 'correlation_open: "{{ $.id }}"\ncorrelation_deadline: 1m'


def test_a_correlation_opens_before_its_call():
    (first, opening), second = deliver(OPEN, {"id": 7}).port.events
    assert (first, opening.key, opening.state, opening.deadline) == ("open", "7", {"id": 7}, 60)
    assert second == ("call", "send")


@pytest.mark.parametrize(
    ("failure", "cancelled"),
    [
        (refusal(400), True),
        (refusal(503, "retryable"), True),
        (refusal(500, "unknown"), False),
        (CallFailed("retryable", "no answer", timed_out=True, in_doubt=True), False),
    ],
)
def test_a_correlation_is_cancelled_only_if_its_call_definitely_failed(failure, cancelled):
    assert (("cancel", "7") in deliver(OPEN, {"id": 7}, far_end=lambda call: failure).port.events) is cancelled
