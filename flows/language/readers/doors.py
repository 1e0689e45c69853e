"""How messages reach a flow: its path, its credentials, its rate and its schedules."""

import re
from datetime import UTC, datetime
from functools import cache
from urllib.parse import quote
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from cronsim import CronSim, CronSimError

from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.program import Auth, PathPattern, RateLimit, Schedule
from flows.language.readers.base import Invalid, Key, Reader, Type, table, unexpected
from flows.language.readers.http import HEADER_NAME
from flows.language.readers.plain import CONFIG_NAME, DATA_MAP, SECONDS, TEXT, choice, list_of, seconds_in, text_of

_PLAIN_AUTH = choice("key", "public", "wsse")
_HMAC_ONLY = ("header", "algorithm", "encoding", "prefix")

SIGNATURE_KEYS = table(
    Key(
        "signature",
        choice("standard-webhooks", "github", "stripe", "shopify", "hmac"),
        "How the sender signs.",
        required=True,
    ),
    Key("secret", CONFIG_NAME, "The name of the config value that holds the secret.", required=True),
    Key("header", HEADER_NAME, "For `hmac`: the header with the signature, `X-Signature` unless you name another."),
    Key("algorithm", choice("sha256", "sha1", "sha384", "sha512"), "For `hmac`: the hash, if not `sha256`."),
    Key("encoding", choice("hex", "base64"), "For `hmac`: how the signature is written, if not `hex`."),
    Key("prefix", TEXT, "For `hmac`: text before the signature, such as `sha256=`."),
)


def _auth(node: Node, reader: Reader) -> Auth:
    if node.kind == "scalar":
        if node.text in SIGNATURE_KEYS["signature"].type.choices:
            raise Invalid(f"a signature needs its secret: write {{signature: {node.text}, secret: CONFIG_NAME}}")
        kind = _PLAIN_AUTH.read(node, reader)
        return Auth("key", "wsse") if kind == "wsse" else Auth(kind)
    values = reader.read_map(node, SIGNATURE_KEYS)
    options = {name: values[name] for name in _HMAC_ONLY if name in values}
    if options and values["signature"] != "hmac":
        name = next(iter(options))
        raise Invalid(f"`{name}` is only for `signature: hmac`", node.entries[name].key)
    return Auth("signature", values["signature"], values["secret"], options)


def _path(node: Node, _: Reader) -> PathPattern:
    expected = "a path such as /orders/{id}, in which each {name} is a whole segment"
    text = text_of(node, expected)
    if not text.startswith("/") or not text.strip("/"):
        raise unexpected(node, expected)
    names: list[str] = []
    pattern = ""
    for segment in text[1:].removesuffix("/").split("/"):
        if parameter := re.fullmatch(r"\{(\w+)\}", segment):
            if parameter[1] in names:
                raise Invalid(f"the parameter `{parameter[1]}` is repeated")
            names.append(parameter[1])
            pattern += "/([^/]+)"
        elif re.fullmatch(r"[\w.~@=,+-][\w.~@=,+:-]*", segment) and segment.strip("."):
            pattern += f"/{re.escape(quote(segment, safe='@=,+:'))}"
        else:
            raise unexpected(node, expected)
    return PathPattern(text, tuple(names), re.compile(f"{pattern}/?"))


def rate_in(text: str) -> RateLimit | None:
    found = re.fullmatch(r"([1-9][0-9]{0,8}) */ *([1-9][0-9]{0,3})?(s|m|h|d)", text)
    return RateLimit(int(found[1]), float(int(found[2] or 1) * SECONDS[found[3]])) if found else None


def _rate(node: Node, _: Reader) -> RateLimit:
    expected = "a rate such as 100/s, 600/m or 5/10s"
    if (rate := rate_in(text_of(node, expected))) is None:
        raise unexpected(node, expected)
    return rate


_zone_names = cache(available_timezones)


def _timezone(node: Node, _: Reader) -> ZoneInfo:
    name = text_of(node, "a time zone")
    try:
        # `localtime` is a zone file too, but it differs from one machine to the next.
        if re.fullmatch(r"[A-Z][\w+/-]{0,60}", name):
            return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        pass
    raise unexpected(node, "a time zone such as Europe/Bucharest", suggestion(name, _zone_names()))


def _timing(node: Node, _: Reader) -> Schedule:
    expected = "a cron line of five fields (six with seconds first), or `every 30s`"
    text = " ".join(text_of(node, expected).split())
    if text.startswith("every "):
        seconds = seconds_in(text.removeprefix("every "))
        if not seconds.is_integer():
            raise Invalid("a schedule repeats in whole seconds")
        return Schedule(text, every=seconds)
    if len(text.split()) not in (5, 6) or len(text) > 500 or not text.isascii():
        raise unexpected(node, expected)
    try:
        next(CronSim(text, datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, ValueError) as error:
        raise Invalid(f"`{excerpt(text)}` is not a cron line: {str(error).lower()}") from error
    except StopIteration:
        raise Invalid(f"the cron line `{excerpt(text)}` is never due") from None
    return Schedule(text, cron=text)


SCHEDULE_KEYS = table(
    Key("cron", Type("cron line", _timing), "When it is due; `every 30s` works here too.", required=True),
    Key("assigns", DATA_MAP, "Assigns that a run from this entry starts with."),
)


def _schedule(node: Node, reader: Reader) -> Schedule:
    if node.kind != "map":
        return _timing(node, reader)
    values = reader.read_map(node, SCHEDULE_KEYS)
    timing: Schedule = values["cron"]
    return Schedule(timing.text, timing.cron, timing.every, values.get("assigns", {}))


AUTH = Type("choice or map", _auth, _PLAIN_AUTH.choices, SIGNATURE_KEYS)
PATH = Type("path", _path)
RATE = Type("rate", _rate)
TIMEZONE = Type("time zone", _timezone)
SCHEDULES = Type("cron line, or a list", list_of(Type("schedule", _schedule)).read, keys=SCHEDULE_KEYS)
