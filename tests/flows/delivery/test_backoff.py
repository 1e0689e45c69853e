from hypothesis import given
from hypothesis import strategies as st

from flows.delivery.queue.settlement import backoff
from flows.language.program import QueuePolicy


def test_the_default_attempts_last_about_a_day():
    policy = QueuePolicy()
    assert 19 < sum(backoff(policy.backoff, attempt, None) for attempt in range(1, policy.max_attempts)) / 3600 < 25


def test_messages_that_failed_together_do_not_return_together():
    assert len({backoff(1, 5, None) for _ in range(20)}) > 1


@given(st.floats(0.001, 86400), st.integers(1, 10**6), st.floats(0, 86400))
def test_a_wait_is_at_most_an_hour_unless_the_far_end_asks_for_more(first, attempt, asked):
    assert 0 < backoff(first, attempt, None) <= 3600
    assert asked <= backoff(first, attempt, asked) <= max(asked, 3600)
