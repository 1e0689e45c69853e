"""Following a list through its pages."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from urllib.parse import SplitResult, unquote_plus, urljoin, urlsplit

from msgspec.structs import replace

from connectors.calls import Call, Reply
from connectors.http.request import with_query
from flows.engine.endpoint import Prepare, Send
from flows.engine.errors import FlowError
from flows.engine.frame import Abandoned, Frame
from flows.engine.limits import Allowance
from flows.engine.messages import unreadable
from flows.language.expressions.values import as_text, items, marked, single
from flows.language.steps import Pages
from flows.language.token import Token
from flows.message.body import Body
from flows.message.values import Value
from flows.message.xml import Nodes

WaitingPart = Callable[[Frame, Body], Awaitable[Body]]

LINK = re.compile(r'<([^<>]*)>((?:[^,"<]|"[^"]*")*)')
LINK_PARAMETER = re.compile(r';\s*([\w*-]+)\s*=\s*(?:"([^"]*)"|([^\s;]*))')
DEFAULT_PORTS = {"http": 80, "https": 443}


def paged(pages: Pages, prepare: Prepare, send: Send, body_of: Callable[[Reply], Body]) -> WaitingPart:
    counted = pages.by in ("offset", "number")
    # A counted list shows its end by one more page, an empty one.
    most_calls = pages.limit + counted

    async def part(frame: Frame, result: Body) -> Body:
        first = prepare(frame.token, result)
        allowance = Allowance(first.contract.max_size or frame.run.port.max_size)
        gathered: list[Value] = []
        url: str | None = _with_param(first.url, pages.param, str(pages.start)) if counted else first.url
        number = 0
        while url is not None:
            number += 1
            if number > most_calls:
                raise FlowError("limit", f"the list has more than {pages.limit:,} pages; raise `limit` in `pages`")
            if frame.group is not None and frame.group.stopped():
                raise Abandoned
            reply = await send(frame, _page_call(first, url, number))
            if not 200 <= reply.status < 300:
                if number > 1 and not counted:
                    raise FlowError("pages", f"page {number} was promised, but answered {reply.status}", status=502)
                break
            allowance.take(len(reply.body))
            page = frame.token.copy()
            page.body = body_of(reply)
            if error := unreadable(page.body, None):
                raise error
            found = _page_items(pages, page, number)
            gathered += found
            if counted:
                position = pages.start + (len(gathered) if pages.by == "offset" else number)
                url = _with_param(first.url, pages.param, str(position)) if found else None
            else:
                url = _following(pages, page, reply, url, first.url)
            await asyncio.sleep(0)
        return Body.of_value(marked(gathered))

    return part


def _page_call(first: Call, url: str, number: int) -> Call:
    if number == 1:
        return replace(first, url=url)
    key = first.idempotency_key and f"{first.idempotency_key}-{number}"
    return replace(first, url=url, place=f"{first.place}#{number}", idempotency_key=key)


def _page_items(pages: Pages, page: Token, number: int) -> list[Value]:
    if not page.body.raw:
        return []
    found = pages.items(page) if pages.items else page.body.value
    if not isinstance(found, list | Nodes):
        advice = "where `items` points" if pages.items else "at its top; say where it is with `items`"
        raise FlowError("pages", f"page {number} has no list {advice}", status=502, far_body=page.body)
    return items(found)


def _following(pages: Pages, page: Token, reply: Reply, current: str, first: str) -> str | None:
    given = single(pages.next(page)) if pages.next else _next_link(reply)
    if given is None or given == "":
        return None
    if pages.by == "cursor":
        return _with_param(first, pages.param, as_text(given))
    return _on_origin(first, current, as_text(given))


def _next_link(reply: Reply) -> str | None:
    links = ", ".join(value for name, value in reply.headers if name == "link")
    for address, parameters in LINK.findall(links):
        for name, quoted, bare in LINK_PARAMETER.findall(parameters):
            if name.lower() == "rel" and "next" in (quoted or bare).lower().split():
                return str(address).strip()
    return None


def _on_origin(first: str, current: str, link: str) -> str:
    """The step's headers may hold credentials, so they follow a link only to where the flow itself sent them."""
    home = urlsplit(first)
    try:
        target = urlsplit(urljoin(current, link))
        same = _origin(target) == _origin(home)
    except ValueError:
        same = False
    if not same:
        raise FlowError("pages", "the link to the next page leads to another scheme, host or port", status=502)
    # Parsers differ on odd addresses, so the link's own spelling of the host is never dialled.
    return target._replace(netloc=home.netloc, fragment="").geturl()


def _origin(url: SplitResult) -> tuple[str, str | None, int | None]:
    return url.scheme, url.hostname, url.port or DEFAULT_PORTS.get(url.scheme)


def _with_param(url: str, name: str, value: str) -> str:
    address, _, query = url.partition("#")[0].partition("?")
    others = "&".join(pair for pair in query.split("&") if pair and unquote_plus(pair.partition("=")[0]) != name)
    return with_query(f"{address}?{others}" if others else address, [(name, value)])
