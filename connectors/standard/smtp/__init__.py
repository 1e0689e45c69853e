"""Sends mail through a server of the tenant's."""

import asyncio
from collections.abc import Iterator

from connectors.bindings.base import Binding, ConnectionView, Context, Input
from connectors.standard.smtp.mail import RECIPIENTS, compose, envelope, mailboxes
from connectors.values import Value
from connectors.wire import NotAllowed, OutboundRequest


class Connector(Binding):
    libraries = {"aiosmtplib": "farend[smtp]"}
    announces_sending = True

    def mistakes(self, name: str, input: Input) -> Iterator[tuple[str, str]]:
        if not any(map(input.get, RECIPIENTS)):
            yield "to", "a mail needs `to`, `cc` or `bcc`"
        for key in ("from", "reply_to", *RECIPIENTS):
            given = input.get(key)
            try:
                mailboxes(key, [each for each in (given if isinstance(given, list) else [given]) if type(each) is str])
            except NotAllowed as error:
                yield key, str(error)

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        envelope(_with_sender(input, connection))
        return super().request(action, input, connection)

    async def perform(self, action: str, input: Input, context: Context) -> Value:
        from connectors.standard.smtp.session import connect

        input = _with_sender(input, context.connection)
        message_id, content = await asyncio.to_thread(compose, input)
        async with context.session(connect, context.connection.fields["pool_size"]) as session:
            reply = await session.send(*envelope(input), content, context)
        return {"message_id": message_id, "reply": reply}


def _with_sender(input: Input, connection: ConnectionView) -> Input:
    return {"from": connection.fields.get("from"), **input}
