"""AMQP 0-9-1, as RabbitMQ speaks it."""

from collections.abc import Iterable

from connectors.bindings.base import Accept, Binding, ConnectionView, Context, Input
from connectors.standard.amqp.messages import outgoing
from connectors.values import Value, slot_mistakes
from connectors.wire import OutboundRequest


class Connector(Binding):
    returns_data = True

    libraries = {"aiormq": "farend[amqp]"}
    announces_sending = True

    def mistakes(self, name: str, input: Input) -> Iterable[tuple[str, str]]:
        yield from slot_mistakes(input, "routing_key")
        if name == "publish" and not input.get("exchange") and not input.get("routing_key"):
            yield "routing_key", "this needs an `exchange`, or a queue's name as its `routing_key`"

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        message = outgoing(input)
        shown = [(name.replace("_", "-"), text) for name, text in message.properties.items()]
        shown += [(name, str(value)) for name, value in message.headers.items()]
        return OutboundRequest("PUBLISH", f"amqp:{message.exchange}/{message.routing_key}", shown, message.body)

    async def perform(self, action: str, input: Input, context: Context) -> Value:
        from connectors.standard.amqp.client import publish

        return {"message_id": await publish(outgoing(input), context)}

    async def subscribe(self, trigger: str, input: Input, accept: Accept, context: Context) -> None:
        from connectors.standard.amqp.client import consume

        await consume(input, accept, context)
