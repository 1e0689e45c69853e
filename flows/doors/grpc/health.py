"""grpc.health.v1. The server's own state needs no key; a service's does, since the key says whose it is."""

import asyncio
from typing import Any

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from flows.delivery.answers import problem
from flows.doors.grpc.door import Door, Ended, read_metadata

SERVICE = "grpc.health.v1.Health"
_WATCH_SECONDS = 0.5


async def check(door: Door, context: Any) -> None:
    status = _status(door, *await _question(door, context))
    if status == HealthCheckResponse.SERVICE_UNKNOWN:
        raise Ended(problem("refused", 404, "not_found", "No such service is known to this key."))
    await context.write(HealthCheckResponse(status=status).SerializeToString())


async def watch(door: Door, context: Any) -> None:
    key, service = await _question(door, context)
    told = None
    while True:
        if (status := _status(door, key, service)) != told:
            await context.write(HealthCheckResponse(status=status).SerializeToString())
            told = status
        try:
            await door.unless_stopping(asyncio.sleep(_WATCH_SECONDS))
        except Ended:
            await context.write(HealthCheckResponse(status=HealthCheckResponse.NOT_SERVING).SerializeToString())
            raise


async def _question(door: Door, context: Any) -> tuple[str | None, str]:
    request = await door.read(context, HealthCheckRequest)
    return read_metadata(context.invocation_metadata())[0], request.service if request else ""


def _status(door: Door, key: str | None, service: str) -> Any:
    node = door.node
    if service not in ("", SERVICE):
        holder = node.gate.identify(node.snapshot.directory, key)
        if holder is None or all(method.service != service for method in door.methods(holder)):
            return HealthCheckResponse.SERVICE_UNKNOWN
    is_serving = node.unavailable() is None and not node.stopping.is_set()
    return HealthCheckResponse.SERVING if is_serving else HealthCheckResponse.NOT_SERVING
