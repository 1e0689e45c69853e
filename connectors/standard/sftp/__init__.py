"""Files on an SFTP server."""

from collections.abc import Awaitable, Callable, Iterable

from connectors.bindings.base import Binding, Event, Input
from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.standard.addresses import slot_mistakes
from connectors.standard.sftp.arguments import content_of, path_of
from connectors.wire import OutboundRequest
from flows.language.readers.base import Invalid
from flows.language.readers.plain import seconds_in
from flows.message.body import Body
from flows.message.values import Value


class Connector(Binding):
    libraries = {"asyncssh": "farend[sftp]"}

    def mistakes(self, name: str, input: Input) -> Iterable[tuple[str, str]]:
        if name != "poll":
            yield from slot_mistakes(input, *(each for each in ("dir", "path", "to") if each in input))
        elif isinstance(input.get("settle"), str):
            try:
                seconds_in(input["settle"])
            except Invalid as error:
                yield "settle", str(error)

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        url = "sftp:" + path_of("dir" if action == "list" else "path", input)
        headers = [(name, str(input[name]).lower()) for name in ("pattern", "overwrite") if input.get(name)]
        if action == "put":
            body = content_of(input)
            return OutboundRequest("PUT", url, [("content-type", body.content_type), *headers], body.raw)
        if action == "move":
            headers.append(("to", path_of("to", input)))
        return OutboundRequest(action.upper(), url, headers, None)

    async def perform(self, action: str, input: Input, context: Context) -> Value | Body:
        from connectors.standard.sftp.actions import perform

        return await perform(action, input, context)

    def paces_itself(self, trigger: str) -> bool:
        return True

    async def subscribe(
        self, trigger: str, input: Input, accept: Callable[[Event], Awaitable[None]], context: Context
    ) -> None:
        from connectors.standard.sftp.poll import poll

        await poll(input, accept, context)
