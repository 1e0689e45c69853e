"""Functions on dates and instants. An instant is always held in UTC."""

import re
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import TypeVar

from flows.language.expressions import kinds
from flows.language.expressions.errors import Unfit
from flows.language.expressions.moments import OUT_OF_RANGE, as_date, as_moment, in_zone, read_moment, zone_named
from flows.language.expressions.values import as_text
from flows.language.functions.declaration import WHOLE, Function, Parameter, Setting, from_text
from flows.language.token import Token

Moment = TypeVar("Moment", bound=date)

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = {"second": 1, "minute": 60, "hour": 3600}
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_DIRECTIVE = re.compile("%(:z|.?)", re.DOTALL)
_OF_DATES = [*"YymdjaAbBGVu%"]
_OF_TIMES = [*"HIMSfpzZs", ":z"]


def instant_at(seconds: float) -> datetime:
    return EPOCH + timedelta(milliseconds=round(seconds * 1000))


def today(setting: Setting, token: Token) -> date:
    return as_date(instant_at(token.started), setting.zone)


def _unit(text: str) -> str:
    unit = text.removesuffix("s")
    if unit not in _SECONDS | _DAYS | _MONTHS:
        raise Unfit("expected a unit: " + ", ".join(f'"{each}s"' for each in _SECONDS | _DAYS | _MONTHS))
    return unit


def _pattern(text: str) -> str:
    directives = _DIRECTIVE.findall(text)
    if not directives or not set(directives) <= {*_OF_DATES, *_OF_TIMES}:
        known = " ".join(f"%{directive}" for directive in _OF_DATES + _OF_TIMES)
        raise Unfit(f'expected a pattern like "%d.%m.%Y %H:%M", made of {known}')
    return text


def _reading_pattern(text: str) -> str:
    directives = [each for each in _DIRECTIVE.findall(_pattern(text)) if each != "%"]
    if len(set(directives)) < len(directives):
        raise Unfit("the pattern reads the same part twice")
    if "Z" in directives:
        raise Unfit("a zone's abbreviation is ambiguous and cannot be read; use %z, or name the zone after the pattern")
    if text != "%s" and ("s" in directives or not {"Y", "y", "G"}.intersection(directives)):
        raise Unfit('the pattern must read the year, or be just "%s"')
    if "I" in directives and "p" not in directives:
        raise Unfit("%I is an hour from 1 to 12, and needs %p; the hour of the day is %H")
    return text.replace("%:z", "%z")


def _date(setting: Setting, token: Token, moment: date | None = None) -> date:
    return today(setting, token) if moment is None else as_date(moment, setting.zone)


def _parse(setting: Setting, text: str, pattern: str | None = None, zone: tzinfo | None = None) -> date:
    zone = zone or setting.zone
    if pattern is None:
        return as_moment(text, zone)
    try:
        if pattern == "%s":
            return instant_at(float(text))
        moment = datetime.strptime(text.strip(), pattern)  # noqa: DTZ007
    except (ValueError, OverflowError):
        raise Unfit("the text does not fit the pattern, or there is no such day or time") from None
    return as_moment(moment, zone) if set(_DIRECTIVE.findall(pattern)) & set(_OF_TIMES) else moment.date()


def _format(setting: Setting, value: date, pattern: str | None = None, zone: tzinfo = UTC) -> str:
    moment = as_moment(value, setting.zone)
    if not isinstance(moment, datetime):
        if pattern is None:
            return moment.isoformat()
        moment = datetime.combine(moment, time(), zone)
    local = in_zone(moment, zone)
    if pattern is not None:
        return _DIRECTIVE.sub(lambda match: _part(local, match[1]), pattern)
    precision = "microseconds" if local.microsecond % 1000 else "milliseconds" if local.microsecond else "seconds"
    return local.isoformat(timespec=precision).replace("+00:00", "Z")


def _part(local: datetime, directive: str) -> str:
    """The C library gets these three wrong, or lacks them."""
    if directive == "Y":
        return f"{local.year:04}"
    if directive == "s":
        return str((local - EPOCH) // timedelta(seconds=1))
    if directive == ":z":
        return f"{local:%z}"[:3] + ":" + f"{local:%z}"[3:5]
    return local.strftime(f"%{directive}")


def _local(value: date, zone: tzinfo, unit: str) -> date:
    moment = as_moment(value, zone)
    if isinstance(moment, datetime):
        return in_zone(moment, zone)
    if unit in _SECONDS:
        raise Unfit(f"a date has no {unit}s; this needs an instant")
    return moment


def _months_later(moment: Moment, months: int) -> Moment:
    year, month = divmod(moment.year * 12 + moment.month - 1 + months, 12)
    first = moment.replace(year=year, month=month + 1, day=1)
    return first.replace(day=min(moment.day, monthrange(year, month + 1)[1]))


def _add(setting: Setting, value: date, count: int, unit: str) -> date:
    local = _local(value, setting.zone, unit)
    try:
        if unit in _SECONDS:
            return as_moment(local, UTC) + timedelta(seconds=count * _SECONDS[unit])
        later = local + timedelta(count * _DAYS[unit]) if unit in _DAYS else _months_later(local, count * _MONTHS[unit])
    except (OverflowError, ValueError):
        raise Unfit(OUT_OF_RANGE) from None
    return as_moment(later, UTC)


def _difference(setting: Setting, later: date, earlier: date, unit: str = "day") -> int:
    end, start = _local(later, setting.zone, unit), _local(earlier, setting.zone, unit)
    if isinstance(end, datetime) != isinstance(start, datetime):
        raise Unfit("one is a date and the other an instant; take the instant's day with date()")
    if unit in _SECONDS:
        end, start = as_moment(end, UTC), as_moment(start, UTC)
    sign = 1 if end >= start else -1
    start, end = sorted((start, end))
    if unit not in _MONTHS:
        # Two times of one zone are subtracted on its clock, so the day when the clocks change is still one day.
        return sign * ((end - start) // timedelta(_DAYS.get(unit, 0), _SECONDS.get(unit, 0)))
    months = (end.year - start.year) * 12 + end.month - start.month
    return sign * ((months - (_months_later(start, months) > end)) // _MONTHS[unit])


def _truncate(setting: Setting, value: date, unit: str) -> date:
    local = _local(value, setting.zone, unit)
    if isinstance(local, datetime) and unit in _SECONDS:
        excess = (local.minute * 60 + local.second) % _SECONDS[unit]
        return as_moment(local, UTC) - timedelta(seconds=excess, microseconds=local.microsecond)
    day = date(local.year, local.month, local.day)
    if unit in _MONTHS:
        day = day.replace(month=day.month - (day.month - 1) % _MONTHS[unit], day=1)
    elif unit == "week":
        day -= timedelta(day.weekday())
    return as_moment(datetime.combine(day, time()), setting.zone) if isinstance(local, datetime) else day


MOMENT = Parameter(kinds.TEMPORAL | kinds.TEXT, read_moment)
_UNIT = from_text(_unit)
_ZONE = from_text(zone_named)
_PATTERN = from_text(_pattern)._replace(skippable=True)

# fmt: off
DATE_FUNCTIONS = [
    Function(
        "now()", "The instant when this message was first tried. Every attempt gets the same one.",
        'date_diff(now(), now(), "seconds")', "0",
        lambda token: instant_at(token.started), (), kinds.INSTANT, reads_token=True,
    ),
    Function(
        "date(moment?)", "The day of an instant in the flow's time zone, or of ISO text. With no argument, today.",
        'date("2027-01-31T09:30:00Z")', 'date("2027-01-31")',
        _date, (MOMENT,), kinds.DATE, local=True, reads_token=True,
    ),
    Function(
        "date_parse(text, pattern?, zone?)",
        "The date or, if the pattern has a time, the instant that a text spells. The default pattern is ISO 8601. "
        "A time without an offset is in `zone`, or else in the flow's.",
        'date_parse("31.01.2027", "%d.%m.%Y")', 'date("2027-01-31")',
        _parse, (Parameter(kinds.TEXT | kinds.NUMBER, as_text, str), from_text(_reading_pattern), _ZONE),
        kinds.TEMPORAL, local=True,
    ),
    Function(
        "date_format(moment, pattern?, zone?)",
        "A date or an instant as text: RFC 3339 if the pattern is null or left out, and in UTC unless a zone is named.",
        'date_format("2027-01-31T09:30:00Z", "%d.%m.%Y %H:%M", "Europe/Bucharest")', '"31.01.2027 11:30"',
        _format, (MOMENT, _PATTERN, _ZONE), kinds.TEXT, local=True,
    ),
    Function(
        "date_add(moment, count, unit)",
        "So many seconds, minutes, hours, days, weeks, months, quarters or years later. "
        "A day that the month lacks becomes its last.",
        'date_add("2027-01-31", 1, "month")', 'date("2027-02-28")',
        _add, (MOMENT, WHOLE, _UNIT), kinds.TEMPORAL, local=True,
    ),
    Function(
        "date_diff(later, earlier, unit?)", "The first minus the second, in whole units; by default days.",
        'date_diff("2027-03-01", "2027-02-01", "days")', "28",
        _difference, (MOMENT, MOMENT, _UNIT), kinds.NUMBER, local=True,
    ),
    Function(
        "date_trunc(moment, unit)", "The start of its unit, in the flow's time zone. A week begins on Monday.",
        'date_trunc("2027-05-20", "quarter")', 'date("2027-04-01")',
        _truncate, (MOMENT, _UNIT), kinds.TEMPORAL, local=True,
    ),
]
# fmt: on
