"""What describes an HTTP call or answer. Connector manifests and bindings use these types too."""

import re
from typing import Any

from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, table, unexpected
from flows.language.readers.plain import BOOLEAN, DURATION, LABEL, choice, integer, list_of, map_of, matching, text_of
from flows.language.readers.templated import VALUE, compile_text, constant, expression, refuse_moment, template
from flows.language.steps import Evaluator, Pages, RetryPolicy, TextEvaluator

_TOKEN = r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"
_CONNECTION_HEADERS = frozenset(
    {
        "connection",
        "content-length",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    }
)

METHOD = choice("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", any_case=True)
STATUS = integer(200, 599, "status")
HEADER_NAME = matching("header name", _TOKEN, "a header name, with no spaces")
MEDIA_TYPE = matching("media type", rf"{_TOKEN}/{_TOKEN}(?: *;[ -z|~]*)?", "a media type, such as text/csv")
ATTEMPTS = integer(1, 100)

RETRY_KEYS = table(
    Key("attempts", ATTEMPTS, "Tries in all, the first included.", default="3"),
    Key("backoff", choice("exponential", "fixed"), "Whether the wait doubles each time.", default="exponential"),
    Key("initial", DURATION, "The first wait.", default="1s"),
    Key("max", DURATION, "The longest wait.", default="30s"),
    Key("honor_retry_after", BOOLEAN, "Wait as long as a `Retry-After` header asks.", default="true"),
)

PAGING = choice("link", "cursor", "offset", "number")
PAGES_KEYS = table(
    Key("by", PAGING, "What leads to the next page.", required=True),
    Key("items", expression(), "The list within a page, which is `$` here. Without it, the page is the list."),
    Key("next", expression(), "The next cursor; or, for `link`, the next address, in place of the `Link` header's."),
    Key("param", LABEL, "The query parameter to set: `cursor`, `offset` or `page` unless you name another."),
    Key("start", integer(0, 10**9), "The first offset (0) or page number (1)."),
    Key("limit", integer(1, 100_000), "The most pages. Needing more is an error.", default="100"),
)
_PAGING_KEYS = {
    "link": {"next"},
    "cursor": {"next", "param"},
    "offset": {"param", "start"},
    "number": {"param", "start"},
}


def _retry(node: Node, reader: Reader) -> RetryPolicy:
    if node.kind == "scalar":
        return RetryPolicy(ATTEMPTS.read(node, reader))
    values = reader.read_map(node, RETRY_KEYS)
    if "max" in node.entries and "initial" in node.entries and values["max"] < values["initial"]:
        raise Invalid("`max` is shorter than `initial`", node.entries["max"].value)
    initial = min(values["initial"], values["max"]) if "max" in node.entries else values["initial"]
    exponential = values["backoff"] == "exponential"
    return RetryPolicy(
        values["attempts"], initial, max(initial, values["max"]), exponential, values["honor_retry_after"]
    )


def _pages(node: Node, reader: Reader) -> Pages:
    values = {"by": PAGING.read(node, reader)} if node.kind == "scalar" else reader.read_map(node, PAGES_KEYS)
    by = values["by"]
    for name in ("next", "param", "start"):
        if name in values and name not in _PAGING_KEYS[by]:
            raise Invalid(f"`{name}` has no meaning for pages by {by}", node.entries[name].key)
    if by == "cursor" and "next" not in values:
        raise Invalid("pages by cursor need `next`, the path of the cursor in a page, such as $.next_cursor")
    defaults: dict[str, Any] = {"param": {"link": "", "number": "page"}.get(by, by), "start": int(by == "number")}
    return Pages(**defaults | values)


def _header_name(node: Node, reader: Reader) -> str:
    name: str = HEADER_NAME.read(node, reader)
    if name.lower() in _CONNECTION_HEADERS:
        raise Invalid(f"the header `{name}` belongs to the connection, and a flow cannot set it")
    if name.lower() == "farend-delivery-id":
        raise Invalid(f"the header `{name}` is set by Farend alone")
    return name


SETTABLE_HEADER = Type("header name", _header_name)
_HEADER_MAP = map_of(template("header"), SETTABLE_HEADER)


def _headers(node: Node, reader: Reader) -> tuple[tuple[str, TextEvaluator], ...]:
    seen = set()
    for name, entry in node.entries.items():
        if name.lower() in seen:
            reader.source.error(entry.key, f"the header `{name}` is repeated; header names ignore case")
        seen.add(name.lower())
    return tuple(_HEADER_MAP.read(node, reader).items())


def _query_value(node: Node, reader: Reader) -> Evaluator:
    if node.kind == "map" or any(item.kind != "scalar" for item in node.items):
        raise unexpected(node, "text, a template, or a list of them")
    seen = len(reader.uses)
    evaluate: Evaluator = VALUE.read(node, reader)
    for use in reader.uses[seen:]:
        refuse_moment(use.node, use.compiled)
    return evaluate


def _response_status(node: Node, reader: Reader) -> Evaluator:
    if re.search(r"\{[{%]", text_of(node, "a status")):
        return compile_text(node, reader, "value").evaluate
    return constant(STATUS.read(node, reader))


_QUERY_MAP = map_of(Type("template", _query_value))
_STATUSES = list_of(STATUS)

RETRY = Type("count or map", _retry, keys=RETRY_KEYS)
PAGES = Type("choice or map", _pages, PAGING.choices, PAGES_KEYS)
HEADERS = Type("map of templates", _headers)
QUERY = Type("map of templates", lambda node, reader: tuple(_QUERY_MAP.read(node, reader).items()))
ACCEPT = Type(_STATUSES.name, lambda node, reader: frozenset(_STATUSES.read(node, reader)))
RESPONSE_STATUS = Type("status or template", _response_status)
