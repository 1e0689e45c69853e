"""Test sections, run as `verify` runs them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.checking.batch import rendered_findings
from flows.checking.lint import lint
from flows.testing.differences import differences
from flows.testing.verify import beside, run_tests

HEAD = "flow: main\ntenant: acme\neffects: [http_egress]\nconfig: [API]\n"
SEND = '## Step: send\nendpoint: "{{ ctx.API }}/in"\n'
FAULT = "## Fault: say\n```compose\n{ why: error.kind }\n```\n"
FORK = "## Step: go\n```fork\nlater\n```\n## Subflow: later\n#" + SEND
ROWS = "files: { dir: in, each: row }\ncharset: windows-1252\n"
NAME = "## Step: name\n```compose\n[$.name]\n```\n"
XML = SEND + '```ntd xml\n<p:a xmlns:p="urn:a" n="1">\n  <p:b>{{ $.b }}</p:b>\n</p:a>\n```\n'


@pytest.fixture
def problems(tmp_path):
    def problems(steps, test):
        (tmp_path / "main.flow.md").write_text(f"{HEAD}{steps}\n## Test: it\n{test}\n")
        candidates = lint([tmp_path / "main.flow.md"])
        assert not candidates[0].errors, list(rendered_findings(candidates))
        [result] = run_tests(candidates, beside())
        return result.problems

    return problems


@pytest.mark.parametrize(
    ("steps", "test"),
    [
        (SEND, 'expect_sent: { send: { url: "https://api.example/in" } }'),
        (SEND, "answers: { send: timeout }\nexpect_outcome: unknown\nexpect_status: 504"),
        (SEND + FAULT, "answers: { send: refused }\nexpect_status: 502\nexpect_body: { why: retryable }"),
        (
            SEND + "retry: { attempts: 3, initial: 20s }\n",
            "answers: { send: [{ status: 429 }, { body: ok }] }\nexpect_sent: { send: [{}, {}] }\nexpect_body: ok",
        ),
        ('dedup_key: "{{ $.id }}"\n' + SEND, "send: {}\nexpect_status: 400\nexpect_sent: { send: [] }"),
        (
            "format: csv\n" + SEND + "```compose\n$[0]\n```",
            'send: "a;b\\n1;2"\nexpect_sent: { send: { body: { a: "1", b: "2" } } }',
        ),
        (XML, """send: { b: x }\nexpect_sent: { send: { body: '<a n="1" xmlns="urn:a"><b>x</b></a>' } }"""),
        ("charset: windows-1252\n" + NAME, "send: { name: Müller }\nexpect_body: [Müller]"),
        ("charset: windows-1252\n" + NAME, "send: <name>Müller</name>\nexpect_body: [Müller]"),
        (
            "charset: windows-1252\n" + SEND + NAME,
            "answers: { send: { body: { name: Ştefan } } }\nexpect_body: [Ştefan]",
        ),
        ("format: csv\n" + ROWS + NAME, "send: { name: Ştefan }\nexpect_body: [Ştefan]"),
        (ROWS + NAME, 'send: "id;name\\n1;Müller\\n2;Lee"\nexpect_body: [Müller]'),
        (ROWS + NAME, 'send: "id;name\\n1;Müller\\n2;Lee"\ndelivery: { row: 3 }\nexpect_body: [Lee]'),
        (FORK, "send: { id: 1 }\nexpect_forks: { to: later, body: { id: 1 } }\nexpect_sent: { send: [] }"),
    ],
)
def test_a_test_that_tells_the_truth_passes(problems, steps, test):
    assert problems(steps, test) == []


@pytest.mark.parametrize(
    ("steps", "test", "problem"),
    [
        (SEND, "send: { n: 12.5 }\nexpect_sent: { send: { body: { n: 12.50 } } }", "$.n: expected 12.50, found 12.5"),
        (SEND, "send: { n: 1 }\nexpect_sent: { send: { body: { n: true } } }", "$.n: expected true, found 1"),
        (SEND, "send: [1, 2]\nexpect_sent: { send: { body: [1] } }", "$[1]: not expected, found 2"),
        (SEND, "expect_sent: { send: [] }", "`send`: expected 0 calls, found 1"),
        (SEND, "expect_sent: { send: { method: PUT } }", 'method: expected "PUT", found "POST"'),
        (SEND, "expect_sent: { send: { query: { a: 1 } } }", 'query a: expected "1", found null'),
        (SEND, "expect_sent: { send: { headers: { X-A: b } } }", 'header X-A: expected "b", found null'),
        (SEND, "expect_status: 201", "status: expected 201, found 200"),
        (SEND, "answers: { send: { body: { a: 1 } } }\nexpect_body: null", 'expected null, found {"a":1}'),
        (SEND, "expect_kv: { a: 1 }", "kv $.a: expected 1, but it is missing"),
        (XML, "send: {}\nexpect_sent: { send: [] }", "the delivery ended as failed in step `send`"),
        (XML, """send: { b: x }\nexpect_sent: { send: { body: '<a n="1"><b>x</b></a>' } }""", 'found "urn:a"'),
        (ROWS + NAME, 'send: "id;name\\n1;Lee"\ndelivery: { row: 9 }', "no row 9; its rows go from 2 to 2"),
        ('dedup_key: "{{ $.id }}"\n' + SEND, "send: { ID: 7 }\nexpect_sent: {}", "it is read from `{{ $.id }}`"),
        (FORK, "expect_forks: []", "forks: expected 0, found 1"),
    ],
)
def test_a_test_that_expects_something_else_says_what_differs(problems, steps, test, problem):
    [found] = problems(steps, test)
    assert problem in found


def test_a_flow_beside_the_file_is_called_with_the_same_answers(problems, tmp_path):
    (tmp_path / "other.flow.md").write_text(HEAD.replace("main", "other") + SEND)
    test = "answers: { send: { body: [7] } }\nexpect_body: [7]"
    assert problems("## Step: ask\n```call_flow\nother\n```", test) == []


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | st.sampled_from("ab"),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=4,
)


def spelled(value):
    if isinstance(value, dict):
        return {name: spelled(item) for name, item in value.items()}
    return [spelled(item) for item in value] if isinstance(value, list) else repr(value)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES, VALUES)
def test_values_have_differences_just_when_they_are_not_the_same(one, other):
    assert bool(list(differences(one, other))) == (spelled(one) != spelled(other))
    assert list(differences(one, one)) == []
