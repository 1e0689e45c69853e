import re
import tracemalloc
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from flows.language.compiler import identify
from flows.language.findings import Span
from flows.language.program import Answer, Auth, QueuePolicy, RateLimit, Schedule
from flows.language.steps import Callee, RetryPolicy
from flows.language.walk import walk
from flows.message.body import DEFAULT_OPTIONS
from tests.flows.language.folder import HEAD, compiled, library, program_of
from tests.flows.language.scene import token_for

FLOW = """\
---
flow: main
tenant: acme
effects: [http_egress]
config: [API]
---

## Step: check
```validate
$.id != null | "an id | a key" | syntactic
```

## Step: send
> Prose, which is: not YAML.
when: $.id == "a: b" ? false : true
endpoint: "{{ ctx.API }}/orders"
headers:
  X-Id: "{{ $.id }}"

```compose
{ id: $.id }
```

## Subflow: sub
### Step: inner
log: hello
"""
STEP = "\n## Step: a\nlog: x\n"
CALL = HEAD + "## Step: a\nendpoint: https://far.example\n"


def meaning(text):
    return re.sub(r"<function .*?0x\w+>|line=\d+|Span\(.*?\)", "", repr(program_of(text)))


SAVED_AS = {
    "crlf": FLOW.replace("\n", "\r\n"),
    "cr": FLOW.replace("\n", "\r"),
    "bom": ("\ufeff" + FLOW).encode(),
    "no rules": FLOW.replace("---\n", ""),
    "a title": "# Orders: a flow\n\n> About it.\n" + FLOW,
    "rules between steps": FLOW.replace("## Step: send", "---\n## Step: send"),
    "trailing blanks": FLOW.replace("\n", " \t\n"),
    "no last line break": FLOW.rstrip(),
    "longer fences": FLOW.replace("```", "`````"),
    "tildes": FLOW.replace("```", "~~~"),
    "tabs after colons": re.sub(r"(?m)^(\w+): ", "\\1:\t", FLOW),
    "loose headings": FLOW.replace("## Step: send", "##  step : send ##"),
    "indented": re.sub(r"(?m)^(?![#>-])", "  ", FLOW),
    "comments": FLOW.replace("```validate\n", "# why\n```validate\n# why\n").replace("[API]", "[API] # where"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_means_the_same_however_it_was_saved(form):
    assert meaning(SAVED_AS[form]) == meaning(FLOW)


def test_the_document_knows_where_each_part_lies():
    document = compiled(FLOW).document
    _, send, sub = document.sections
    span, text = document.source.span, document.source.text
    headers = send.entries["headers"]
    assert (span(send), span(sub), span(send.fence)) == (Span(13, 1, 24, 1), Span(24, 1, 27, 1), Span(20, 1, 22, 4))
    assert text[headers.key.start : headers.value.end] == 'headers:\n  X-Id: "{{ $.id }}"'
    assert [line.text for line in send.prose] == ["> Prose, which is: not YAML."]
    assert [step.name.text for step in document.steps()] == ["check", "send", "inner"]


def test_markdown_inside_a_block_or_a_yaml_text_is_content():
    body = "## Step: not one\n> quoted  \n---\n```"
    program = program_of(
        f"{HEAD}description: |\n  > one\n  ```\n  ## Step: two\n## Step: a\n````ntd text\n{body}\n````"
    )
    assert program.description == "> one\n```\n## Step: two\n"
    assert program.main[0].block.render(token_for()) == body


def test_a_flow_that_says_little_gets_the_defaults():
    program = program_of(CALL)
    assert (program.mode, program.methods, program.auth, program.queue) == ("sync", ("POST",), Auth(), QueuePolicy())
    assert (program.dedup_window, program.time_limit(False), program.time_limit(True)) == (604800, 60, 3600)
    assert program.read_options is DEFAULT_OPTIONS
    assert (program.main[0].endpoint.timeout, program.main[0].endpoint.retry.attempts) == (30, 1)


def test_the_door_is_read():
    program = program_of(
        HEAD + "methods: [put, GET]\nmax_size: 1.5MB\nrate_limit: 5/10s\n"
        "auth: { signature: hmac, secret: KEY, encoding: base64 }\n"
        'schedule:\n- every 2m\n- { cron: "0  6 * * *", assigns: { all: true } }\n'
        '## Step: a\nlog: "{{ assigns.all }}"'
    )
    assert (program.methods, program.max_size, program.rate_limit) == (("PUT", "GET"), 1_500_000, RateLimit(5, 10))
    assert program.auth == Auth("signature", "hmac", "KEY", {"encoding": "base64"})
    assert list(program.config) == ["API", "KEY"]
    assert program.schedules == (
        Schedule("every 2m", every=120),
        Schedule("0 6 * * *", "0 6 * * *", None, {"all": True}),
    )


@pytest.mark.parametrize("line", ["*/15 * * * *", "* * * * * *", "* 6 * * 5#2"])
def test_a_cron_line_that_begins_with_a_star_needs_no_quotes(line):
    assert program_of(f"{HEAD}schedule: {line}  # when{STEP}").schedules == (Schedule(line, line),)


@pytest.mark.parametrize(
    ("suffix", "params"),
    [("/orders/A%2F7", {"id": "A/7"}), ("/orders/7/", {"id": "7"}), ("/orders/", None), ("/orders/7/8", None)],
)
def test_a_path_gives_its_params(suffix, params):
    assert program_of(HEAD + "path: /orders/{id}" + STEP).path.match(suffix) == params


@pytest.mark.parametrize(
    ("keys", "idempotency"),
    [("", "none"), ("method: PATCH", "none"), ("method: PUT", "inherent"), ("idempotency_key: k", "keyed")],
)
def test_only_a_write_that_cannot_be_repeated_is_unsafe(keys, idempotency):
    program = program_of(CALL + keys)
    assert program.main[0].endpoint.idempotency == idempotency
    assert program.main[0].footprint().unsafe == (idempotency == "none")


@pytest.mark.parametrize(
    ("written", "policy"),
    [
        ("4", RetryPolicy(4)),
        ("{ initial: 1m, backoff: fixed, honor_retry_after: false }", RetryPolicy(3, 60, 60, False, False)),
        ("{ attempts: 2, max: 200ms }", RetryPolicy(2, 0.2, 0.2)),
    ],
)
def test_retry_is_a_count_or_a_policy(written, policy):
    assert program_of(f"{CALL}retry: {written}").main[0].endpoint.retry == policy


@pytest.mark.parametrize(
    ("written", "expected"),
    [("link", ("", 0)), ("offset", ("offset", 0)), ("number", ("page", 1)), ("{by: cursor, next: $.n}", ("cursor", 0))],
)
def test_each_way_of_paging_has_its_usual_parameter(written, expected):
    pages = program_of(f"{CALL}pages: {written}").main[0].endpoint.pages
    assert (pages.param, pages.start) == expected


def test_templates_work_inside_maps_and_lists_and_keep_their_types():
    step = program_of(HEAD + '## Step: a\nkv_put: k\nkv_value: { a: ["{{ $ }}", "n{{ $ }}"], b: 00420, c: 1.50 }').main[
        0
    ]
    assert step.kv_put.value(token_for(7)) == {"a": [7, "n7"], "b": "00420", "c": Decimal("1.50")}


def test_a_line_of_a_block_goes_on_while_a_bracket_is_open():
    block = program_of(HEAD + '## Step: a\n```assign\n"to send" += {\n  a: "#]" }  # why\nb ?= 1\n```').main[0].block
    assert [(each.name, each.operator, each.value(token_for())) for each in block.assignments] == [
        ("to send", "+=", {"a": "#]"}),
        ("b", "?=", 1),
    ]


def test_a_test_section_is_read():
    (test,) = program_of(
        CALL + "## Test: any words: at all\nsend: &order { total: 12.50 }\nnow: 2027-03-01T11:00:00+02:00\n"
        "answers: { a: [refused, { body: ok }] }\nexpect_sent: { a: { body: *order } }\nexpect_body: null"
    ).tests
    assert (test.name, test.now) == ("any words: at all", datetime(2027, 3, 1, 9, tzinfo=UTC))
    assert test.answers == {"a": (Answer(failure="refused"), Answer(body="ok"))}
    assert test.expect_sent == {"a": ({"body": {"total": Decimal("12.50")}},)}
    assert test.expect == {"body": None}


def test_the_files_that_a_flow_names_are_kept():
    text = (
        HEAD + "schema: ./schemas/order.json\n## Step: a\n```xslt\ninvoice.xsl\n```\n## Test: t\nsend_file: order.xml"
    )
    assert set(compiled(text).files) == {"schemas/order.json", "invoice.xsl", "order.xml"}


def test_a_flow_takes_over_what_its_libraries_bring():
    compilation = compiled(
        HEAD + "## Step: first\n```include\nouter\n```",
        outer=library("outer", "effects: [http_egress]\n## Step: second\n```include\ninner\n```"),
        inner=library(
            "inner",
            "effects: [http_egress]\nconfig: [BANK]\nmask: [iban]\n"
            "## Step: third\n```split\nbranches: [pay, plain]\n```\n"
            '## Subflow: pay\n### Step: send\nendpoint: "{{ ctx.BANK }}"',
        ),
    )
    program = compilation.program
    assert (compilation.includes, compilation.calls) == ({"outer", "inner"}, {"plain"})
    assert (program.mask, program.config["BANK"].line, list(program.subflows)) == (("iban",), 7, ["inner.pay"])
    visits = walk(program, program.main, lambda name: None)
    assert [(each.step.name, each.line) for each in visits if each.footprint.unsafe] == [("send", 5)]
    split = program.main[0].block.steps[0].block.steps[0].block
    assert split.branches == {"pay": Callee("inner.pay", True), "plain": Callee("plain", False)}


SUB = "\n## Subflow: sub\n### Step: inner\n"
READ = 'log: "{{ assigns.x }}"'
SOUND = {
    "a step reads its own result afterwards": f"## Step: a\ninto: x\n{READ}",
    "a line reads the line above": "## Step: a\n```assign\nx = 1\ny = assigns.x\n```",
    "a fault reads what any step wrote": f"## Step: a\ninto: x\nsnapshot: s\n## Fault: f\nrestore: s\n{READ}",
    "a loop reads its last round, and outlives itself": (
        f"## Step: a\n```foreach\nover: $\ndo: sub\nas: line\n```\n## Step: b\n{READ}"
        f"{SUB}```assign\nx = (assigns.x ?? 0) + line + index\n```"
    ),
    "a fork keeps the assigns": f"## Step: a\ninto: x\n## Step: b\n```fork\nsub\n```{SUB}{READ}",
    "a library is given its assigns": "## Step: a\nwith: { name: x }\n```call_flow\ngreet\n```",
    "a called flow answers for its own mistakes": "## Step: a\n```call_flow\nfaulty\n```",
    "targets of a route join by name": (
        "## Step: a\n```route\n$.big -> b\nelse -> c\n```\n## Step: b\nnext: c\n## Step: c\nlog: c"
    ),
    "a schema stops applying with the message": (
        'schema: schemas/order.json\n## Step: a\nwhen: $.id == 1\nkv_get: k\nlog: "{{ $.b }}"\n'
        '## Step: b\nlog: "{{ $.c }}"'
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_flow_gets_no_finding(name):
    assert compiled(HEAD + SOUND[name]).findings == []


def test_a_flow_is_identified_even_if_the_rest_is_broken():
    identity = identify(b"flow: orders\r\ntenant: acme\r\nmode: [\r\n## Step: a\r\n```js")
    assert (identity.name, identity.tenant, identity.tenant_span) == ("orders", "acme", Span(2, 9, 2, 13))
    assert identify("flow: Orders\ntenant: acme") is None
    assert identify("flow: orders") is None


def test_steps_that_each_write_an_assign_take_memory_in_proportion():
    def peak(count):
        text = HEAD + "".join(f"## Step: s{n}\ninto: a{n}\n```compose\n1\n```\n" for n in range(count))
        tracemalloc.start()
        try:
            assert compiled(text).program
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(1000) < 15 * peak(100)
