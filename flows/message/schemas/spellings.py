"""Numbers, booleans and dates as people write them. Each reader gives the value, or says why it will not."""

import re
from datetime import datetime
from decimal import Decimal

MAX_DIGITS = 1000

_BOOLEANS = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
_PLAIN_NUMBER = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_SPACES = " '’\u00a0\u202f"
# By decimal mark: the thousands, set apart by one kind of mark.
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}{_SPACES}])\d{{3}}(?:\1\d{{3}})*(?:[{mark}]\d*)?", re.ASCII)
    for mark, other in ((".", ","), (",", "."))
}
_POINTED_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}", re.ASCII)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", re.ASCII)
_ISO_INSTANT = re.compile(r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(:\d\d(?:\.\d+)?)? ?([Zz]|[-+]\d\d:\d\d)?", re.ASCII)
_PATTERN_FIELD = re.compile(r"yyyy|yy|mmmm|mmm|mm?|dd?", re.IGNORECASE)
_DIRECTIVES = {"yyyy": "%Y", "yy": "%y", "mmmm": "%B", "mmm": "%b", "mm": "%m", "m": "%m", "dd": "%d", "d": "%d"}


class Misspelled(Exception):
    """The text is not of the type. str() completes a sentence that begins with the text."""


def read_boolean(text: str) -> bool:
    if (value := _BOOLEANS.get(text.lower())) is None:
        raise Misspelled("is not true or false")
    return value


def read_number(text: str, mark: str | None) -> int | Decimal:
    plain = _plain_number(text, mark, "a number")
    return int(plain) if plain.lstrip("+-").isdigit() else Decimal(plain)


def refuse_pointed_thousands(text: str) -> None:
    """For an integer in a table with no `csv.decimal`, where 5.000 is five thousand sooner than five."""
    if _POINTED_THOUSANDS.fullmatch(text):
        keys = '`csv: {decimal: "."}` or `csv: {decimal: ","}`'
        problem = "is ambiguous: its point may mark decimals or thousands"
        raise Misspelled(f"{problem}; say what csv.decimal is, with {keys}")


def read_integer(text: str, mark: str | None) -> int:
    whole, _, fraction = _plain_number(text, mark, "an integer").partition(".")
    if "e" in text.lower():
        raise Misspelled("has an exponent, so digits may have been lost; write the integer in full")
    if fraction.strip("0"):
        raise Misspelled("would lose its fraction as an integer; declare it a number")
    if whole.startswith("+"):
        raise Misspelled("would lose its + as an integer; declare it a string")
    return int(whole if whole.strip("-") else "0")


def _plain_number(text: str, mark: str | None, wanted: str) -> str:
    if len(text) > MAX_DIGITS:
        raise Misspelled(f"is longer than the {MAX_DIGITS:,} digits that a number may have")
    plain = _without_marks(text, mark or ".")
    if plain is None or (mark is None and "," in text and _without_marks(text, ",")):
        fitting = [other for other in ".," if _without_marks(text, other)]
        if not fitting:
            raise Misspelled(f"is not {wanted}")
        if mark:
            raise Misspelled(f'is not {wanted} with csv.decimal "{mark}"')
        keys = " or ".join(f'`csv: {{decimal: "{other}"}}`' for other in fitting)
        problem = "is ambiguous: its comma may mark decimals or thousands" if fitting[1:] else "has a comma"
        raise Misspelled(f"{problem}; say what csv.decimal is, with {keys}")
    if _LEADING_ZERO.match(plain):
        raise Misspelled(f"would lose its leading zeros as {wanted}; declare it a string")
    return plain


def _without_marks(text: str, mark: str) -> str | None:
    if grouped := _GROUPED[mark].fullmatch(text):
        text = text.replace(grouped[1], "")
    if mark == ",":
        text = "" if "." in text else text.replace(",", ".")
    return text if _PLAIN_NUMBER.fullmatch(text) else None


def strptime_pattern(pattern: str) -> str:
    """`DD.MM.YYYY` and `%d.%m.%Y` say the same."""
    return pattern if "%" in pattern else _PATTERN_FIELD.sub(lambda field: _DIRECTIVES[field[0].lower()], pattern)


def read_date(text: str, pattern: str | None) -> str:
    """ISO text, which is how JSON holds a date. Whether such a day exists is for the schema to say."""
    if pattern and (moment := _by_pattern(text, pattern)):
        if moment.time() != datetime.min.time():
            raise Misspelled("would lose its time of day as a date")
        return moment.date().isoformat()
    if _ISO_DATE.fullmatch(text):
        return text
    if pattern:
        raise Misspelled(f"is not a date of the form {pattern} (csv.date)")
    if parts := _YEAR_FIRST.fullmatch(text):
        return f"{parts[1]}-{parts[3]:0>2}-{parts[4]:0>2}"
    for named_month in ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y"):
        if moment := _by_pattern(text, named_month):
            return moment.date().isoformat()
    raise Misspelled(
        "is not a date of the form YYYY-MM-DD, and another order would be ambiguous; "
        'say what csv.date is, such as `csv: {date: "DD/MM/YYYY"}` or "MM/DD/YYYY"'
    )


def read_instant(text: str, pattern: str | None) -> str:
    parts = _ISO_INSTANT.fullmatch(text)
    if parts and parts[4]:
        return f"{parts[1]}T{parts[2]}{parts[3] or ':00'}{parts[4].upper()}"
    moment = _by_pattern(text, pattern) if pattern else None
    if moment and moment.tzinfo:
        return moment.isoformat()
    if parts or moment:
        raise Misspelled("has no time zone, which a date-time needs; declare it a plain string and use date_parse()")
    raise Misspelled("is not a date-time such as 2027-03-04T10:00:00Z")


def _by_pattern(text: str, pattern: str) -> datetime | None:
    try:
        return datetime.strptime(text, strptime_pattern(pattern))  # noqa: DTZ007 (the callers look at the zone)
    except (ValueError, re.error):
        return None
