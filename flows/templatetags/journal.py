"""Template filters for showing a journal row."""

from datetime import UTC, datetime

import msgspec
from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from flows.journal.description import remark_on

READABLE_LINE = 120

register = template.Library()
register.filter(remark_on)


@register.filter
def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


@register.filter
def indented_json(text: str) -> str:
    """Nothing, unless it is one long line of JSON. Every number keeps its digits."""
    if len(text) <= READABLE_LINE or "\n" in text.strip():
        return ""
    try:
        indented = msgspec.json.format(text)
    except (ValueError, RecursionError):
        return ""
    return indented if len(indented) < 10 * len(text) else ""  # Deep nesting would be mostly spaces.


@register.filter
def preformatted(text: str) -> SafeString:
    """For the inside of a <pre>, where HTML drops a first line break and NUL, and turns CR into LF."""
    return mark_safe("\n" + escape(text).replace("\r", "&#13;").replace("\0", "\\x00"))
