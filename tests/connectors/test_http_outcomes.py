import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from connectors.calls import Call, Contract
from connectors.outcomes import failure_of_wire
from connectors.wire import MAX_RETRY_AFTER, AnswerUnusable, retry_after

DATE_PIECES = [
    "Sun,",
    "06",
    "Nov",
    "1994",
    "99999999999",
    "08:49:37",
    "8.49",
    "GMT",
    "+0200",
    "-",
    ",",
    ":",
    "06-Nov-94",
]


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("0", 0),
        ("120", 120),
        ("9" * 400, MAX_RETRY_AFTER),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 0),
        ("Sun Nov  6 08:49:37 1994", 0),
        *((junk, None) for junk in ("", "soon", "-1", "²", "nan")),
    ],
)
def test_retry_after_is_a_count_or_a_date(header, seconds):
    assert retry_after(header) == seconds


def test_a_date_in_the_future_is_the_time_until_then():
    assert 3500 < retry_after(formatdate(time.time() + 3600, usegmt=True)) <= 3600


@given(st.text() | st.lists(st.sampled_from(DATE_PIECES), max_size=7).map(" ".join))
def test_no_retry_after_leads_to_an_error_or_to_a_wait_without_end(header):
    assert 0 <= (retry_after(header) or 0) <= MAX_RETRY_AFTER


@pytest.mark.parametrize(
    ("status", "failure", "in_doubt"),
    [(200, "fatal", True), (400, "fatal", False), (429, "retryable", False), (500, "unknown", True)],
)
def test_the_status_still_counts_when_the_body_is_unusable(status, failure, in_doubt):
    call = Call("send", Contract(writes=True, idempotency="none"), "POST", "https://shop.example", [], b"")
    failed = failure_of_wire(call, AnswerUnusable("too large", status))
    assert (failed.failure, failed.in_doubt) == (failure, in_doubt)
