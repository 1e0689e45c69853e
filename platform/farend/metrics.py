"""/metrics. It is answered in front of Django, so a scraper may use any of a node's addresses."""

import asyncio
from hmac import compare_digest

from django.conf import settings

from flows.delivery.answers import Answer, refused
from flows.delivery.runtime.node import Node
from flows.delivery.store.transaction import StoreError
from flows.doors.request import Request
from tenants.gate import STALE, Refusal, credential

OFF = Refusal(404, "not_found", "There are no metrics until FAREND_METRICS_TOKEN is set.")
WRONG_TOKEN = Refusal(401, "unauthenticated", "Send FAREND_METRICS_TOKEN as a bearer token.")
# Deliveries need the reading threads too.
_one_at_a_time = asyncio.Lock()


async def handle(node: Node, request: Request) -> Answer:
    if not settings.FAREND_METRICS_TOKEN:
        return refused(OFF)
    if not compare_digest((credential(request.authorization) or "").encode(), settings.FAREND_METRICS_TOKEN.encode()):
        answer = refused(WRONG_TOKEN)
        answer.headers.append(("WWW-Authenticate", "Bearer"))
        return answer
    try:
        async with _one_at_a_time:
            text = await node.store.read(_exposition)
    except StoreError:
        return refused(STALE)
    return Answer("", 200, [], "text/plain; version=0.0.4; charset=utf-8", text)


def _exposition() -> bytes:
    from flows.monitoring.metrics import exposition  # loaded by the first scrape

    return exposition()
