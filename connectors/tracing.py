"""W3C Trace Context: the one header that goes from a caller to the far ends by itself."""

import re

from connectors.wire import HeaderPairs

TRACEPARENT = "traceparent"
_FORM = re.compile(r"(?!ff)([0-9a-f]{2})-((?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16})-([0-9a-f]{2})(-.*)?")


def traceparent_in(headers: HeaderPairs) -> str | None:
    """The header in version 00, if there is exactly one and it is valid."""
    text = None
    for name, value in headers:
        if name == TRACEPARENT:
            text = value if text is None else ""
    found = text and _FORM.fullmatch(text.strip(" \t"))
    if not found:
        return None
    version, ids, flags, more = found.groups()
    if version == "00":
        return None if more else found[0]
    # Of a later version's flags, only "sampled" is sure to mean the same.
    return f"00-{ids}-0{int(flags, 16) & 1}"


def traced(headers: HeaderPairs, traceparent: str) -> HeaderPairs:
    """A header that the flow has set itself wins."""
    return (
        headers if any(name.lower() == TRACEPARENT for name, _ in headers) else [*headers, (TRACEPARENT, traceparent)]
    )
