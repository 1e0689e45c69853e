import pytest

from connectors.standard.sql.rechecks import Progress


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr("connectors.standard.sql.rechecks.time.time", lambda: now[0])
    return now


def reread(progress, transactions):
    """The stretches that are read again after a poll that saw these transactions."""
    progress.note_open(transactions, 60, progress.early.checked)
    stretches = []
    while recheck := progress.due():
        stretches.append((recheck.checked, recheck.mark))
        recheck.note_read(None)
    assert Progress.of(progress.stored(), []) == progress
    return stretches


def at(head):
    progress = Progress.of(None, [])
    progress.head = head
    return progress


def test_with_no_transaction_open_a_stretch_is_read_again_once_after_the_interval(clock):
    progress = at([5])
    assert reread(progress, set()) == reread(progress, {"newer"}) == []
    clock[0] += 61
    assert reread(progress, {"newer"}) == [([], [5])]
    assert not progress.is_unchecked


def test_the_last_reading_waits_for_what_an_open_transaction_may_have_become(clock):
    progress = at([5])
    assert reread(progress, {"old"}) == []
    clock[0] += 3600
    assert reread(progress, {"old"}) == reread(progress, None) == []
    assert reread(progress, {"prepared"}) == [([], [5])]
    assert reread(progress, {"prepared", "newer"}) == [] and progress.is_unchecked
    assert reread(progress, {"newer"}) == [([], [5])]
    assert not progress.is_unchecked


def test_a_watermark_of_the_first_release_waits_for_open_transactions_too(clock):
    progress = Progress.of({"head": [9], "checked": [2], "mark": [5], "due": 900}, [])
    assert progress.due() is None and reread(progress, {"old"}) == []
    clock[0] += 61
    assert reread(progress, set()) == [([2], [9])] * 2
