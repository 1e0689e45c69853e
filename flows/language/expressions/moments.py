"""Dates, instants and zones, from the values that may stand for them."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from flows.language.expressions.errors import Unfit
from flows.language.expressions.kinds import described
from flows.language.expressions.values import single
from flows.message.values import Value

OUT_OF_RANGE = "the date is outside the years 1 to 9999"
_ZONE_NAME = re.compile(r"[A-Z][\w+-]{0,30}(/[\w+-]{1,30}){0,2}", re.ASCII)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?P<time>[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[-+]\d\d(:?\d\d)?)?)?", re.ASCII)


def zone_named(name: str) -> tzinfo:
    if _ZONE_NAME.fullmatch(name):
        with suppress(ZoneInfoNotFoundError, ValueError, OSError):
            return UTC if name == "UTC" else ZoneInfo(name)
    raise Unfit('there is no time zone of that name; names read like "Europe/Bucharest"')


def read_moment(value: Value) -> date:
    """A date or an instant, also from ISO text. Text without an offset gives a time that still needs its zone."""
    value = single(value)
    if isinstance(value, date):
        return value
    if type(value) is not str:
        raise Unfit(f"expected a date or an instant, found {described(value)}")
    if not (match := _ISO.fullmatch(value.strip().upper())):
        raise Unfit("expected a date like 2027-01-31 or 2027-01-31T09:30:00Z; read other spellings with date_parse()")
    try:
        return datetime.fromisoformat(match[0]) if match["time"] else date.fromisoformat(match[0])
    except ValueError:
        raise Unfit("the text is spelled like a date, but there is no such day or time") from None


def as_moment(value: Value, zone: tzinfo) -> date:
    """A date, or an instant in UTC. A time without an offset is on the clock of `zone`."""
    moment = read_moment(value)
    if not isinstance(moment, datetime):
        return moment
    return in_zone(moment if moment.tzinfo else moment.replace(tzinfo=zone), UTC)


def as_date(value: Value, zone: tzinfo) -> date:
    moment = as_moment(value, zone)
    return in_zone(moment, zone).date() if isinstance(moment, datetime) else moment


def in_zone(instant: datetime, zone: tzinfo) -> datetime:
    try:
        return instant.astimezone(zone)
    except OverflowError:
        raise Unfit(OUT_OF_RANGE) from None
