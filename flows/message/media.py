"""What a content type says."""

from fnmatch import fnmatchcase
from functools import lru_cache

from multipart import parse_options_header

from flows.message.formats import FORMATS
from flows.message.formats.base import Media

_BY_TYPE = {media_type: format.name for format in FORMATS.values() for media_type in format.media_types}


@lru_cache(maxsize=256)
def media_of(content_type: str) -> Media:
    name, parameters = parse_options_header(content_type)
    name = name.strip().lower()
    format = _BY_TYPE.get(name) or next((_BY_TYPE[each] for each in _BY_TYPE if fnmatchcase(name, each)), "bytes")
    return Media(name, format, parameters.get("charset") or None, parameters.get("boundary"))


def as_table(content_type: str) -> str:
    """Plain text that is read by row is taken for CSV."""
    return FORMATS["csv"].default_type if content_type == "text/plain" else content_type
