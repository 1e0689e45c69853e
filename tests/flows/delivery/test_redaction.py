"""The shortcuts store what the full masking would."""

from base64 import b64encode, encodebytes
from copy import deepcopy
from types import SimpleNamespace
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.delivery.recording import redaction
from flows.delivery.recording.record import CallRecord, Part, Record, decode_record
from flows.delivery.recording.trace import Trace
from flows.message.masking import MaskRules

KEY, SECRET, SESSION, PIN = "fk-caller-81Xq", "s3cr3t/+Zq9 value", "sid/81f3+e0aa", "4711"
RULES = MaskRules(["pin"], [SECRET])
HIDDEN = [("authorization", f"Bearer {SECRET}"), ("set-cookie", f"sid={SESSION}; Path=/"), ("pin", PIN), ("pin", "é€ü")]
TELLING = [PIN, "é€ü", f'"password":"{PIN}0"']
for value in (KEY, SECRET, SESSION):
    TELLING += [value, quote(value, safe=""), value.replace("/", "\\/"), b64encode(f"x{value}".encode()).decode()]
    wrapped = encodebytes(f"{'x' * 50}{value}".encode()).decode()
    TELLING += [wrapped, wrapped.replace("\n", "\\r\\n"), quote(wrapped)]

texts = st.sampled_from(["", "plain", "a%20b", "x" * 37] * 45 + TELLING)
headers = st.lists(st.sampled_from(HIDDEN) | st.tuples(st.just("x-note"), texts), max_size=2)


@st.composite
def parts(draw, filler):
    codec = draw(st.sampled_from(["utf-8"] * 6 + ["cp1252", "utf-16"]))
    body = f"{draw(texts)} {filler} {draw(texts)}".encode(codec)
    return Part(draw(headers), f"text/plain; charset={codec}", body)


def shown(stored):
    record = decode_record(stored)
    record.unmasked = record.unmasked is not None
    return record


@pytest.mark.parametrize(("store", "words"), [(redaction.small, 0), (redaction.large, 35_000)])
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.data())
def test_a_shortcut_stores_what_the_full_masking_would(store, words, data):
    sent, answered = data.draw(parts("")), data.draw(parts(""))
    call = CallRecord("send", "POST", f"http://far/{data.draw(texts)}", sent, 0.1, 200, answered)
    record = Record("POST", "/in/a/b", data.draw(parts("a " * words)), [call], None, [], 1, 0.0)
    program, trace = SimpleNamespace(log_level="normal"), Trace(RULES, [KEY])
    keys = [data.draw(texts), None]
    full_keys = keys.copy()

    full = redaction._prepared(program, trace, deepcopy(record), full_keys)
    assert shown(store(program, trace, record, keys)) == shown(full)
    assert keys == full_keys


@pytest.mark.parametrize("value", [KEY, SECRET])
@pytest.mark.parametrize("line_end", ["\n", "\r\n    ", "\\r\\n", "&#13;\n", "%0D%0A"])
def test_a_secret_is_masked_wherever_a_line_of_base64_breaks_it(value, line_end):
    for offset in range(40, 58):
        body = encodebytes(f"{'x' * offset}{value}{'y' * 20}".encode()).decode().replace("\n", line_end)
        record = Record("POST", "/in/a/b", Part([], "text/plain", body.encode()), [], None, [], 1, 0.0)
        stored = redaction.small(SimpleNamespace(log_level="normal"), Trace(RULES, [KEY]), record, [None, None])
        before, after = decode_record(stored).received.body.decode().split("***")
        assert body.startswith(before) and body.endswith(after)
        assert len(before) <= offset * 4 // 3 + 2 + len(line_end) and len(after.replace(line_end, "")) <= 32
