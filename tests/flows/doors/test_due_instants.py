from datetime import datetime, timedelta
from itertools import pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.doors.schedule import instants_after, latest_due
from flows.language.program import Schedule

BUCHAREST = ZoneInfo("Europe/Bucharest")
CLOCK_CHANGES = [datetime(2027, 3, 28, tzinfo=BUCHAREST), datetime(2027, 10, 31, tzinfo=BUCHAREST)]
NIGHTS = st.builds(lambda day, seconds: day.timestamp() + seconds, st.sampled_from(CLOCK_CHANGES), st.floats(0, 21600))


def cron(line):
    return Schedule(line, cron=line)


def runs(schedule, start, end, look_every):
    """The instants that a scheduler fires if it looks so often, with no memory but the last of them."""
    fired, last = [], start
    for now in range(int(start), int(end), look_every):
        if (due := latest_due(schedule, BUCHAREST, last, now)) is not None:
            fired.append(last := due)
    return fired


@pytest.mark.parametrize("day", CLOCK_CHANGES)
@pytest.mark.parametrize("line", ["30 3 * * *", "0 30 3 * * *", "0 3 * * *", "0 4 * * *"])
def test_a_daily_job_runs_once_on_a_day_when_the_clocks_change(day, line):
    days = [day + timedelta(offset) for offset in (-1, 0, 1, 2)]
    fired = runs(cron(line), days[0].timestamp(), days[3].timestamp(), 900)
    assert [datetime.fromtimestamp(due, BUCHAREST).date() for due in fired] == [each.date() for each in days[:3]]


@pytest.mark.parametrize("day", CLOCK_CHANGES)
def test_a_frequent_job_never_pauses_when_the_clocks_change(day):
    fired = runs(cron("*/15 * * * *"), day.timestamp(), day.timestamp() + 8 * 3600, 300)
    assert (len(fired), {later - earlier for earlier, later in pairwise(fired)}) == (31, {900})


@given(
    st.sampled_from(["30 3 * * *", "*/15 * * * *", "10 * * * *", "*/20 3 * * *", "15,45 0,30 2-4 * * *"]),
    NIGHTS,
    NIGHTS,
)
def test_the_instants_do_not_depend_on_when_a_scheduler_starts_or_returns(line, one, other):
    schedule, (after, now) = cron(line), sorted([one, other])
    night = max(day.timestamp() for day in CLOCK_CHANGES if day.timestamp() <= now)
    after = max(after, night)
    every = list(takewhile(lambda due: due <= night + 3 * 86400, instants_after(schedule, BUCHAREST, night)))
    assert next(instants_after(schedule, BUCHAREST, now)) == min(due for due in every if due > now)
    assert latest_due(schedule, BUCHAREST, after, now) == max(
        (due for due in every if after < due <= now), default=None
    )


@pytest.mark.parametrize("schedule", [cron("*/30 * * * * *"), Schedule("every 30s", every=30)])
def test_years_of_downtime_give_only_the_latest_instant(schedule):
    assert latest_due(schedule, BUCHAREST, 1_000_000_000, 1_800_000_059.5) == 1_800_000_030
