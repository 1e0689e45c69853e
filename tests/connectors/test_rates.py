from hypothesis import given
from hypothesis import strategies as st

from connectors.rates import reserve
from flows.language.program import RateLimit


@given(st.integers(1, 12), st.lists(st.tuples(st.sampled_from([0, 0.001, 0.05, 0.4, 3]), st.floats(0, 5)), max_size=80))
def test_no_rhythm_of_calls_beats_the_limit(count, asks):
    taken, turns, now = [], [], 1.8e9
    for pause, patience in asks:
        now += pause
        if (wait := reserve(taken, RateLimit(count, 1.0), now, patience)) <= patience:
            turns.append(now + wait)
    turns.sort()
    assert all(later - earlier > 1 for earlier, later in zip(turns, turns[count:], strict=False))


def test_a_burst_within_the_limit_does_not_wait_and_the_row_stays_small():
    taken = []
    assert {reserve(taken, RateLimit(5000, 60.0), number / 100, 0) for number in range(5000)} == {0}
    assert len(taken) <= 200
    assert 10 < reserve(taken, RateLimit(5000, 60.0), 50, 0) < 11
