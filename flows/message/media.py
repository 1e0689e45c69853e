"""What a content type says."""

from functools import lru_cache
from typing import NamedTuple

from multipart import parse_options_header

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"

_EXACT = {
    "application/json": "json",
    "text/json": "json",
    "application/xml": "xml",
    "text/xml": "xml",
    "text/csv": "csv",
    "application/csv": "csv",
    "text/comma-separated-values": "csv",
    "text/tab-separated-values": "csv",
    XLSX: "xlsx",
    "application/x-www-form-urlencoded": "form",
    "multipart/form-data": "multipart",
}


class Media(NamedTuple):
    name: str
    format: str
    charset: str | None
    boundary: str | None


@lru_cache(maxsize=256)
def media_of(content_type: str) -> Media:
    name, parameters = parse_options_header(content_type)
    name = name.strip().lower()
    if name in _EXACT:
        format = _EXACT[name]
    elif name.endswith(("+json", "+xml")):
        format = name.rpartition("+")[2]
    else:
        format = "text" if name.startswith("text/") else "bytes"
    return Media(name, format, parameters.get("charset") or None, parameters.get("boundary"))
