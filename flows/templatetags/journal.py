"""Template filters for showing a journal row."""

from datetime import UTC, datetime

from django import template
from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from flows.journal.description import remark_on

register = template.Library()
register.filter(remark_on)


@register.filter
def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S}"


@register.filter
def preformatted(text: str) -> SafeString:
    """For the inside of a <pre>, where HTML drops a first line break and NUL, and turns CR into LF."""
    return mark_safe("\n" + escape(text).replace("\r", "&#13;").replace("\0", "\\x00"))
