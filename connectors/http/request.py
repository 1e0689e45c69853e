"""From a URL and headers to the bytes of a request's head."""

import re
from base64 import b64encode
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit

from connectors.wire import HeaderPairs, NotAllowed

_URL = re.compile(r"([A-Za-z]+://[^/?#]*)([^#]*)")
_NEEDS_QUOTING = re.compile(r'[^!-~]|["<>\\^`{|}]')
_HEADER_LINE = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+: [^\x00-\x08\x0a-\x1f\x7f]*")
_FRAMING = frozenset({"host", "content-length", "transfer-encoding", "connection", "upgrade", "expect"})
_METHODS_WITH_BODY = frozenset({"POST", "PUT", "PATCH"})


@dataclass(frozen=True, slots=True, eq=False)
class Origin:
    """`defaults` are whole header lines by lower-case name; a call's own header replaces one."""

    host: str
    port: int
    secure: bool
    defaults: dict[str, str]


def with_query(url: str, pairs: list[tuple[str, str]]) -> str:
    if not pairs:
        return url
    url = url.partition("#")[0]
    return f"{url}{'&' if '?' in url else '?'}{urlencode(pairs, quote_via=quote)}"


@lru_cache(maxsize=1024)
def split_url(url: str) -> tuple[Origin, str]:
    """The origin, and the request target. Escapes that are already there stay as they are."""
    found = _URL.match(url)
    if found is None:
        raise NotAllowed("the endpoint is not an http or https address", url)
    origin, target = found.groups()
    if _NEEDS_QUOTING.search(target):
        target = quote(target, safe="%/?:@!$&'()*+,;=[]")
    return _origin(origin), target if target[:1] == "/" else "/" + target


@lru_cache(maxsize=4096)
def _origin(text: str) -> Origin:
    try:
        parts = urlsplit(text)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError as error:
        raise NotAllowed("the endpoint's host or port is malformed", text) from error
    if parts.scheme not in ("http", "https") or not host or _NEEDS_QUOTING.search(host):
        raise NotAllowed("the endpoint is not an http or https address", text)
    secure = parts.scheme == "https"
    authority = (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")
    defaults = {
        "host": f"Host: {authority}",
        "user-agent": "User-Agent: Farend",
        "accept": "Accept: */*",
        "accept-encoding": "Accept-Encoding: gzip",
    }
    if parts.username is not None:
        pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
        defaults["authorization"] = f"Authorization: Basic {b64encode(pair).decode()}"
    return Origin(host, port or (443 if secure else 80), secure, defaults)


def request_head(method: str, origin: Origin, target: str, headers: HeaderPairs, body: bytes | None) -> bytes:
    length = f"Content-Length: {len(body or b'')}\r\n" if body is not None or method in _METHODS_WITH_BODY else ""
    return f"{method} {target} HTTP/1.1\r\n{_header_lines(origin, tuple(headers))}{length}\r\n".encode()


@lru_cache(maxsize=256)
def _header_lines(origin: Origin, headers: tuple[tuple[str, str], ...]) -> str:
    lines = origin.defaults.copy()
    own = ""
    for name, value in headers:
        line, lowered = f"{name}: {value}", name.lower()
        if lowered in _FRAMING or not _HEADER_LINE.fullmatch(line):
            raise NotAllowed(f"the header {name!r} is reserved or holds a control character")
        lines.pop(lowered, None)
        own += line + "\r\n"
    return "".join(f"{line}\r\n" for line in lines.values()) + own


def origin_of(url: str) -> str:
    """One spelling of the scheme, host and port that the client would dial. Raises NotAllowed."""
    origin = split_url(url)[0]
    return f"{'https' if origin.secure else 'http'}://{origin.host}:{origin.port}"
