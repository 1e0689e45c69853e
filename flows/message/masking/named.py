"""Finding the values that stand under masked names.

A body may be mislabelled, cut short or malformed, and may hold another format inside a string. So these
scanners parse nothing whole, and all of them look at every text.
"""

import re
from collections.abc import Callable, Iterator

from flows.message.formats.base import Found, Masks
from flows.message.masking import escapes
from flows.message.masking.escapes import unescape

_QUOTED_KEY = re.compile(
    rb"""(?:"(?=((?:[^"\\\n<]|\\.){1,400}+)"(\s*+(?::|=>?)|\s++(?=")))|'(?=([^'"\n<]{1,200}+)'(\s*+(?::|=>?))))"""
)
_SPACE = re.compile(rb"\s*+")
# A quote that nothing fitting follows is one that the writer forgot to escape.
_STRING = re.compile(rb"""(["'])((?:\\.|[^"'\\]++|(?!\1)["']|\1(?![\s,;)}\]<>/&"]|\Z))*+)""", re.DOTALL)
_BARE = re.compile(rb"""[^,}\]\r\n"]*+""")
_JSON_PIECE = re.compile(rb""""((?:[^"\\]++|\\.)*+)"?(\s*+:)?|([\[{])|([\]}])|[^\s,:"\[\]{}]++""", re.DOTALL)


def quoted_keys(data: bytes, masks: Masks) -> Iterator[Found]:
    """`"password": …`, as in JSON."""
    done = 0
    for key in _QUOTED_KEY.finditer(data):
        last = key.lastindex or 0
        if masks(key[last - 1]) and key.start() >= done:
            found = _json_value(data, key.end(last))
            done = found.end
            yield found


def _json_value(data: bytes, start: int) -> Found:
    start = _end(_SPACE, data, start)
    if string := _STRING.match(data, start):
        return Found(*string.span(2), [unescape(string[2], escapes.JSON)])
    if not data.startswith((b"{", b"["), start):
        bare = data[start : _end(_BARE, data, start)].rstrip()
        return Found(start, start if bare == b"null" else start + len(bare), [bare])
    depth = 0
    values: list[bytes] = []
    for piece in _JSON_PIECE.finditer(data, start):
        text, colon, opens, closes = piece.groups()
        if opens or closes:
            depth += 1 if opens else -1
            if not depth:
                return Found(start, piece.end(), values)
        elif not colon:
            values.append(piece[0] if text is None else unescape(text, escapes.JSON))
    return Found(start, len(data), values)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start


_BARE_KEY = re.compile(rb"[{,\r\n][ \t]*+(?:- )?([\w\x80-\xff-]++)[ \t]*+:(?!//)[ \t]*+")


def bare_keys(data: bytes, masks: Masks) -> Iterator[Found]:
    """`password: …` at the start of a line or a member, as in headers, YAML and JavaScript."""
    done = 0
    for key in _BARE_KEY.finditer(b"\n" + data):
        if masks(key[1]) and key.start() >= done:
            found = _json_value(data, key.end() - 1)
            done = found.end
            yield found


# The data is searched backwards from each `=`, which is far quicker than trying every word.
_REVERSED_NAME = re.compile(rb"=(?<!==)\s{0,20}+([\w\x80-\xff%+.:\[\]-]{1,400})")
_ASSIGNED = re.compile(rb"""\s*+(?:"([^"]*+)|'([^']*+))|((?:[^&\s"<\\]++|\\(?!["nr]|u0026).?)*+)""")
_FIRST_PIECE = re.compile(rb"[^;,')]*")


def assignments(data: bytes, masks: Masks) -> Iterator[Found]:
    """`password=…`, as in a query string, an XML attribute or a line of a log."""
    done = 0
    names = [name for name in _REVERSED_NAME.finditer(data[::-1]) if masks(name[1][::-1])]
    for name in reversed(names):
        start = len(data) - name.start()
        value = _ASSIGNED.match(data, start) if start >= done else None
        if value is None or name[1].endswith(b":snlmx") or _closes_a_string(data, value):
            continue
        last = value.lastindex or 0
        text, done = value[last], value.end()
        if last == _ASSIGNED.groups:
            texts = {text, text[: _end(_FIRST_PIECE, text, 0)]}
            yield Found(*value.span(), [unescape(each, escapes.URL) for each in texts])
        else:
            yield Found(*value.span(last), [unescape(text, escapes.XML)])


_AFTER_A_STRING = re.compile(rb'"\s*+(?:[}\]]\s*+)*+(?:,\s*+["{]|\Z)')


def _closes_a_string(data: bytes, value: re.Match[bytes]) -> bool:
    """As in `{"url": "/?token=", "next": …`, where the quote opens no value."""
    return bool(_AFTER_A_STRING.match(data, value.start())) and data.startswith((b"{", b"["))


_USER = re.compile(rb'://(?:[^/\s"@:?#]*+:)?([^/\s"?#]+)@')


def url_passwords(data: bytes, masks: Masks) -> Iterator[Found]:
    """The password in a URL, or its user where there is no password: that is how tokens are written."""
    for user in _USER.finditer(data):
        yield Found(*user.span(1), [unescape(user[1], escapes.URL)])


_NAME = rb"[\w\x80-\xff.:-]++"
_ATTRIBUTES = rb"""(?:[^<>"']++|"[^"<]*+"|'[^'<]*+')*+"""
_OPENING = re.compile(rb"<(%s)" % _NAME)
_CLOSING = re.compile(rb"</(%s)" % _NAME)
_TAG_END = re.compile(_ATTRIBUTES + b">?")
_ATTRIBUTE = re.compile(rb"""\s(%s)\s*+=\s*+(?:"([^"]*+)"|'([^']*+)')""" % _NAME)
_XML_PIECE = re.compile(
    rb"<!\[CDATA\[(.*?)(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)|<(/?)(%s)(%s)>?|([^<]++)" % (_NAME, _ATTRIBUTES), re.DOTALL
)
_ENTITY = re.compile(rb"""<!ENTITY\s++%s\s++(?:"([^"]*+)"|'([^']*+)')""" % _NAME)


def elements(data: bytes, masks: Masks) -> Iterator[Found]:
    """`<password>…</password>`, with its attributes and all that it holds."""
    done = 0
    closed: set[bytes] | None = None
    for tag in _OPENING.finditer(data):
        if not masks(tag[1]) or tag.start() < done:
            continue
        done = _end(_TAG_END, data, tag.end())
        yield from _attributes(data, tag.end(), done)
        closed = set(_CLOSING.findall(data)) if closed is None else closed
        # In XML an element that is never closed was cut short. In prose it is a placeholder: "Bearer <token>".
        if not data.endswith(b"/>", 0, done) and (tag[1] in closed or data.startswith(b"<", _end(_SPACE, data, 0))):
            found = _content(data, tag[1], done)
            done = found.end
            yield found
    if done:  # what it held may be an entity
        yield from map(_quoted, _ENTITY.finditer(data))


def _attributes(data: bytes, start: int, end: int) -> Iterator[Found]:
    return (_quoted(each) for each in _ATTRIBUTE.finditer(data, start, end) if not each[1].startswith(b"xmlns"))


def _quoted(match: re.Match[bytes]) -> Found:
    last = match.lastindex or 0
    return Found(*match.span(last), [unescape(match[last], escapes.XML)])


def _content(data: bytes, name: bytes, start: int) -> Found:
    depth = 1
    values: list[bytes] = []
    for piece in _XML_PIECE.finditer(data, start):
        literal, closes, inner, attributes, text = piece.groups()
        if literal or text:
            values.append(literal or unescape(text, escapes.XML))
        elif attributes:
            values += [value for found in _attributes(data, *piece.span(4)) for value in found.values]
        if inner == name and not attributes.endswith(b"/"):
            depth += -1 if closes else 1
            if not depth:
                return Found(start, piece.start(), values)
    return Found(start, len(data), values)


# Each with a byte without which it can find nothing.
_SCANNERS = ((b"", quoted_keys), (b"<", elements), (b"=", assignments), (b":", bare_keys), (b"/", url_passwords))


def scanners_for(data: bytes) -> list[Callable[[bytes, Masks], Iterator[Found]]]:
    return [scanner for sign, scanner in _SCANNERS if sign in data]
