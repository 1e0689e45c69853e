import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.language.compiler import compile_flow, identify
from flows.language.declarations.flow_tests import TEST_KEYS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS
from tests.flows.language.broken_flows import BROKEN_FLOWS
from tests.flows.language.folder import HEAD, Folder, compiled, library
from tests.flows.language.sound_flows import EXAMPLES


def errors(text, **flows):
    return [finding for finding in compiled(text, **flows).findings if finding.severity == "error"]


@pytest.mark.parametrize("broken", BROKEN_FLOWS, ids=lambda broken: broken.message)
def test_one_mistake_gives_one_error_at_its_place(broken):
    (error,) = errors(broken.text)
    assert broken.message in error.message
    assert (error.line, error.column) == (broken.line, broken.column)
    assert compiled(broken.text).program is None


def test_async_is_not_taken_for_a_misspelling_of_sync():
    (error,) = errors(HEAD + "mode: async\n## Step: a\nlog: x")
    assert error.message.endswith("did you mean `queue`?")


def test_one_mistake_hides_no_other():
    text = HEAD + 'mode: fast\n## Step: a\nlog: "open\nnxt: b\n```js\n```\n## Step: b\n```compose\nuper($)\n```'
    assert [error.line for error in errors(text)] == [5, 7, 8, 9, 13]


def test_bytes_that_are_not_utf8_are_named():
    (error,) = errors((HEAD + "## Step: a\nlog: caf").encode() + b"\xe9")
    assert error.render("a.flow.md") == "a.flow.md:6:9: the byte 0xe9 is not UTF-8; save the file as UTF-8"


def test_a_file_that_cannot_be_read_is_blamed_where_it_is_named():
    class Locked(Folder):
        def read_file(self, name):
            raise PermissionError(13, "Permission denied")

    (error,) = compile_flow(HEAD + "schema: order.json\n## Step: a\nlog: x", Locked()).findings
    assert (error.line, error.column) == (5, 9)
    assert "Permission denied" in error.message


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("## Step: a\nlog: x\n## Step: b\n", "does nothing"),
        ("## Step: a\nlog: x\n## Subflow: sub\n### Step: a\nlog: x", "no step runs"),
        ("## Step: a\nlog: x\n## Test: t\nsend: 1", "checks nothing"),
        ('queue_order_key: "{{ $.id }}"\n## Step: a\nlog: x', "only with `mode: queue`"),
        ("## Step: a\nendpoint: https://far.example\ntimeout: 5m", "ends after 60s"),
        ("mode: queue\n## Step: a\nresponse_headers: { A: b }", "202"),
        ('## Step: a\n```validate\ntrue | "no {{ $.id }}" | semantic\n```', "fixed text"),
    ],
)
def test_a_warning_does_not_stop_the_flow(text, message):
    compilation = compiled(HEAD + text)
    (warning,) = compilation.findings
    assert message in warning.message
    assert ": warning: " in warning.render("main")
    assert compilation.program is not None


def test_aliases_cannot_multiply_without_bound():
    levels = [f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    text = HEAD + "## Step: a\nkv_put: k\nkv_value:\n  a0: &a0 x\n" + "\n".join(levels)
    assert "aliases repeat more than" in errors(text)[0].message


def test_the_size_of_a_file_and_of_its_report_are_bounded():
    assert "larger than 1 MiB" in errors("#" * 2**20 + "\n")[0].message
    assert len(errors(HEAD + "## Step: a\n" + "what\n" * 5000)) == 200


def chain(length, block, repeats=1):
    def flow(n):
        steps = "".join(f"## Step: s{k}\n```{block}\nf{n + 1}\n```\n" for k in range(repeats))
        return library(f"f{n}", steps if n < length else "## Step: a\nlog: x")

    return flow(0), {f"f{n}": flow(n) for n in range(1, length + 1)}


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((17, "call_flow"), "16 deep"),
        ((500, "call_flow"), "16 deep"),
        ((500, "include"), "16 deep"),
        ((15, "include", 2), "more than 5,000 steps"),
    ],
)
def test_flows_cannot_nest_without_bound(shape, message):
    text, flows = chain(*shape)
    assert message in errors(text, **flows)[0].message


def test_flows_may_nest_up_to_the_limit():
    text, flows = chain(16, "call_flow")
    assert errors(text, **flows) == []


def assert_is_judged(content):
    compilation = compiled(content)
    identify(content)
    text = content if isinstance(content, str) else content.decode(errors="replace")
    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n").split("\n")
    assert (compilation.program is None) == any(finding.severity == "error" for finding in compilation.findings)
    for finding in compilation.findings:
        assert (1, 1) <= (finding.line, finding.column) <= (finding.end_line, finding.end_column)
        assert finding.column <= len(lines[finding.line - 1]) + 1
        assert finding.end_column <= len(lines[finding.end_line - 1]) + 1
        assert "\n" not in finding.message


SPLINTERS = st.sampled_from(
    [
        *"\n\r\t :-[]{}\"'|>#&*!?%,\\$.=0é😀\u2028\x85\ufeff",
        "```",
        "{{",
        "}}",
        "{%",
        "->",
        "\n  ",
        ": ",
        "---",
        "## Step: ",
    ]
)
VALUES = st.recursive(
    st.sampled_from(
        ["", "a", "0", "-1", "1e9999", "true", "null", "5s", "$", '""', '"{{ $ }}"', "end", "plain", '"\\n"']
    ),
    lambda inner: (
        st.lists(inner, max_size=2).map(lambda items: f"[{', '.join(items)}]")
        | st.builds("{{ {}: {} }}".format, st.sampled_from(["a", "by", "cron", "type", "secret", "status"]), inner)
    ),
    max_leaves=4,
)


@st.composite
def mutated(draw):
    text = draw(st.sampled_from([flow for _, flow, _ in EXAMPLES] + [broken.text for broken in BROKEN_FLOWS]))
    for _ in range(draw(st.integers(1, 4))):
        at = len(text) - draw(st.integers(0, len(text)))
        text = text[:at] + draw(SPLINTERS | st.just("")) + text[at + draw(st.integers(0, 6)) :]
    return text


@given(st.text() | st.binary() | st.lists(SPLINTERS).map("".join))
def test_any_text_is_judged_with_positions_inside_it(content):
    assert_is_judged(content)


@settings(max_examples=400)
@given(mutated())
def test_a_damaged_flow_is_judged_with_positions_inside_it(text):
    assert_is_judged(text)


@settings(max_examples=10)
@given(VALUES)
def test_any_value_under_any_key_is_judged(value):
    top, step, test = (
        "".join(f"{key}: {value}\n" for key in keys) for keys in (FRONTMATTER_KEYS, STEP_KEYS, TEST_KEYS)
    )
    assert_is_judged(f"{top}## Step: a\n{step}## Test: t\n{test}")
