from decimal import Decimal

import pytest

from tests.flows.engine.support import deliver

RULES = """
    ## Step: check
    ```validate
    $.id != null | "no id" | syntactic
    $.kwh >= 0 | "negative" | semantic
    ```
"""


@pytest.mark.parametrize(
    ("message", "status", "failures"),
    [
        ({"kwh": -1}, 400, ("no id", "negative")),
        ({"id": 1, "kwh": -1}, 422, ("negative",)),
        ({"id": 1, "kwh": "many"}, 422, ("negative",)),
    ],
)
def test_validate_reports_every_broken_rule(message, status, failures):
    error = deliver(RULES, message).error
    assert (error.status, error.outcome, error.failures, error.step) == (status, "rejected", failures, "check")


def test_an_unreadable_message_is_named_and_not_reported_as_broken_rules():
    error = deliver(RULES, b'{"id": ').error
    assert (error.status, error.outcome, error.kind) == (400, "rejected", "unreadable")
    assert "not valid JSON" in error.message


def test_a_false_condition_filters_the_message():
    done = deliver(
        """
        ## Step: keep
        ```condition
        $.paid
        ```
        ## Step: send
        endpoint: "{{ ctx.FAR }}"
        """,
        {"paid": False},
    )
    assert (done.passed, done.calls) == (False, [])
    assert [(place, state) for place, _, state in done.run.trace] == [("keep", "filtered")]


@pytest.mark.parametrize(("n", "places"), [(200, ["big", "last"]), (5, ["small", "last"]), (-1, []), (7, ["small"])])
def test_route_next_and_when_choose_the_steps(n, places):
    flow = """
        ## Step: choose
        ```route
        $.n > 100 -> big
        $.n > 0 -> small
        else -> end
        ```
        ## Step: big
        endpoint: "{{ ctx.FAR }}"
        next: last
        ## Step: small
        endpoint: "{{ ctx.FAR }}"
        ## Step: last
        when: $.n != 7
        endpoint: "{{ ctx.FAR }}"
    """
    assert deliver(flow, {"n": n}).places == places


def test_an_expression_error_is_the_flows_fault_and_names_its_step():
    error = deliver("## Step: add\n```compose\n$.a + 1\n```", {"a": "x"}).error
    assert (error.status, error.outcome, error.kind, error.step, error.line) == (500, "failed", "expression", "add", 5)


def test_assigns_set_default_and_append():
    flow = """
        ## Step: set
        ```assign
        a = $.n
        a ?= 9
        b ?= 2
        all += assigns.a
        all += [assigns.b]
        ```
    """
    assert deliver(flow, {"n": 1}).run.token.assigns == {"a": 1, "b": 2, "all": [1, [2]]}


def test_appending_never_changes_a_list_that_something_else_holds():
    flow = """
        ## Step: grow
        ```assign
        list = $.list
        list += 2
        before = assigns.list
        list += 3
        wrapped = { inner: assigns.list }
        list += 4
        everything = assigns
        list += assigns.list
        ```
        ## Step: show
        ```compose
        [$.list, assigns.before, assigns.wrapped.inner, assigns.everything.list, assigns.list]
        ```
    """
    assert deliver(flow, {"list": [1]}).message == [[1], [1, 2], [1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 4, [1, 2, 3, 4]]]


def test_appending_to_something_that_is_no_list_is_an_error():
    error = deliver("## Step: grow\n```assign\nn = $.n\nn += 1\n```", {"n": 1}).error
    assert "appends to a list" in error.message


def test_a_template_that_does_not_give_its_format_sends_nothing():
    flow = """
        ## Step: send
        endpoint: "{{ ctx.FAR }}"
        ```ntd json
        [{% for n in $ %}{{ n }}{% if n < 9 %},{% end %}{% end %}]
        ```
    """
    done = deliver(flow, [1, 2])
    assert (done.error.status, done.calls) == (500, [])


@pytest.mark.parametrize(
    ("given", "given_type", "wanted", "raw", "label"),
    [
        (b'[{"a":1.50}]', "application/json", "text/csv", b"a\r\n1.50\r\n", "text/csv"),
        (b"a\n007\n", "text/csv", "application/json", b'[{"a":"007"}]', "application/json"),
        (b'{ "a":1 }', "application/json", "application/vnd.x+json", b'{ "a":1 }', "application/vnd.x+json"),
        (b'"hi"', "application/json", "text/plain", b"hi", "text/plain"),
        (b"\xba", "text/plain; charset=iso-8859-2", "text/csv", b"\xba", "text/csv; charset=iso-8859-2"),
        ("ş".encode(), "text/plain", "text/csv; charset=iso-8859-2", b"\xba", "text/csv; charset=iso-8859-2"),
    ],
)
def test_content_type_converts_or_relabels_the_message(given, given_type, wanted, raw, label):
    flow = f'## Step: send\nendpoint: "{{{{ ctx.FAR }}}}"\ncontent_type: {wanted}'
    [call] = deliver(flow, given, content_type=given_type).calls
    assert (call.body, call.headers) == (raw, [("content-type", label)])


def test_a_snapshot_brings_the_message_back():
    flow = """
        ## Step: replace
        snapshot: original
        ```compose
        { other: true }
        ```
        ## Step: send
        restore: original
        endpoint: "{{ ctx.FAR }}/{{ $.id }}"
    """
    [call] = deliver(flow, b'{ "id":7 }').calls
    assert (call.url, call.body) == ("https://far.example/7", b'{ "id":7 }')


def test_the_store_is_read_and_written():
    flow = """
        ## Step: read
        kv_get: "count/{{ $.id }}"
        into: count
        ## Step: write
        kv_put: "count/{{ $.id }}"
        kv_value: "{{ assigns.count + 1 }}"
        kv_ttl: 1h
    """
    port = deliver(flow, {"id": "a"}, store={"count/a": 4}).port
    assert (port.store, port.events) == ({"count/a": 5}, [("put", "count/a", 3600)])


def test_the_flows_schema_converts_or_rejects_the_message():
    flow = """
        schema: { type: object, properties: { n: { type: number } } }
        coerce: true
        ## Step: double
        ```compose
        $.n * 2
        ```
    """
    assert deliver(flow, {"n": "1.25"}).message == Decimal("2.50")
    error = deliver(flow, {"n": "many"}).error
    assert (error.status, error.outcome, len(error.failures)) == (400, "rejected", 1)


def test_an_answer_that_breaks_the_response_schema_is_the_flows_fault():
    error = deliver("response_schema: { type: array }\n## Step: note\nlog: seen", {}).error
    assert (error.status, error.kind) == (500, "schema")


def test_response_keys_and_log_lines_are_recorded():
    flow = """
        log_level: debug
        ## Step: first
        response_headers: { X-A: old, X-B: kept }
        ## Step: second
        response_status: "{{ $.status }}"
        response_headers: { x-a: new }
        log: "site {{ headers['X-Site'] }}"
    """
    run = deliver(flow, {"status": 201}).run
    assert (run.status, run.headers, run.logs) == (201, [("x-b", "kept"), ("x-a", "new")], [("second", "site north")])
    assert [place for place, _, _ in run.states] == ["first", "second"]
    assert "200 to 599" in deliver(flow, {"status": 99}).error.message
