"""The public WSDL: GET /soap/TENANT/FLOW?wsdl, and ?wsdl=FILE for what it imports."""

import asyncio
import re
from urllib.parse import parse_qsl

from django.conf import settings

from flows.delivery.answers import Answer
from flows.delivery.runtime.node import Node
from flows.doors.http import turn_away
from flows.doors.request import Request
from tenants.gate import Refusal

NO_WSDL = Refusal(404, "not_found", "There is no WSDL at this address.")
BAD_HOST = Refusal(400, "host", "The Host header must name a host, and perhaps a port.")
_HOST = re.compile(r"[\w.:\[\]-]+", re.ASCII)


def asked_for(query: str) -> str | None:
    """The file's name, or "" for the WSDL itself. None if this is another request."""
    pairs = parse_qsl(query, keep_blank_values=True)
    return next((value for name, value in pairs if name.lower() == "wsdl"), None)


async def serve(node: Node, request: Request, tenant: str, name: str, file: str) -> Answer:
    host = dict(request.headers).get("host", "")
    if refusal := node.unavailable() or (None if _HOST.fullmatch(host) else BAD_HOST):
        return turn_away(node, tenant, name, "soap", refusal)
    flow = node.snapshot.flows.get(f"{tenant}/{name}")
    if flow is not None and flow.tenant.enabled and (contract := flow.program.soap):
        site = settings.FAREND_PUBLIC_URL or f"http://{host}"
        if document := await asyncio.to_thread(contract.document, file, f"{site}/soap/{flow.full_name}"):
            return Answer("", 200, [("Cache-Control", "no-store")], "text/xml; charset=utf-8", document)
    return turn_away(node, tenant, name, "soap", NO_WSDL)
