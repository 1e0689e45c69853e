"""A short run of the fault harness, and proof that each of its checks can fail."""

import sys

import pytest

from tests.far_end.chaos.audit import breaches
from tests.far_end.chaos.far_end import Arrival
from tests.far_end.chaos.run import run
from tests.far_end.chaos.traffic import Message

BROKEN = [sys.executable, "-m", "tests.far_end.chaos.broken_ledger"]


def kinds_of(found):
    return {breach.partition(":")[0] for breach in found}


@pytest.mark.database
def test_nothing_is_lost_or_sent_twice_while_nodes_are_killed(workshop):
    report = run(workshop, messages=600, kills=3, seed=1)
    assert report.breaches == []
    assert report.figures["messages accepted"] == 600
    assert report.figures["parked, and had arrived"] and report.figures["safe writes repeated"]


def test_the_harness_notices_a_ledger_that_is_written_too_late(workshop):
    report = run(workshop, messages=20, kills=0, seed=1, program=BROKEN)
    assert "twice" in kinds_of(report.breaches)


def writes(number):
    return [Arrival(number, step, f"{step}-{number}", b"%d" % number) for step in ("charge", "reserve", "record")]


ONE, TWO = writes(1), writes(2)


@pytest.mark.parametrize(
    ("arrivals", "dead_letters", "wanted"),
    [
        ([*ONE, ONE[1], ONE[2], *TWO], set(), set()),
        ([ONE[1]._replace(key="first", body=b"other", applied=False, declined=True), *ONE, *TWO], set(), set()),
        (ONE + TWO[:2], set(), {"incomplete"}),
        (ONE + TWO, {2}, {"given up"}),
        ([ONE[0], *ONE, *TWO], set(), {"twice"}),
        ([*ONE, ONE[1]._replace(key="another"), *TWO], set(), {"changed"}),
        ([*ONE, ONE[1]._replace(body=b"other"), *TWO], set(), {"changed", "key"}),
        ([*ONE, TWO[0], TWO[1]._replace(key=ONE[1].key), TWO[2]], set(), {"key"}),
        ([*ONE[:2], TWO[0], ONE[2], *TWO[1:]], set(), {"order"}),
    ],
)
def test_the_audit_names_each_breach(arrivals, dead_letters, wanted):
    messages = [Message(number, "http", "ordered", "account") for number in (1, 2)]
    assert kinds_of(breaches(messages, arrivals, dead_letters)) == wanted


def test_the_audit_wants_a_dead_letter_for_what_the_far_end_refused():
    doomed = [Message(1, "http", "queued", doomed=True)]
    assert kinds_of(breaches(doomed, ONE[:1], set())) == {"lost"}
    assert breaches(doomed, ONE[:1], {1}) == []
