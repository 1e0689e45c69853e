"""MQTT 5 and 3.1.1."""

import re
from collections.abc import Iterable

from connectors.bindings.base import Accept, Binding, ConnectionView, Context, Input
from connectors.values import UNPRINTABLE, Slots, Value, payload_of, slot_mistakes
from connectors.wire import NotAllowed, OutboundRequest

_LEVEL = Slots(r"[/+#]|\A\$", "it cannot hold `/`, `+`, `#` or a control character, or begin with `$`")
_NONCHARACTERS = r"\ufdd0-\ufdef" + "".join(rf"\U{plane:04x}fffe\U{plane:04x}ffff" for plane in range(17))
_NO_TOPIC = re.compile(f"[+#{UNPRINTABLE}{_NONCHARACTERS}]").search
_FILTER = re.compile(r"(?:(?:\+|[^/+#]*)/)*(?:[+#]|[^/+#]*)").fullmatch
_LONGEST_TOPIC = 65535


class Connector(Binding):
    libraries = {"paho": "farend[mqtt]"}
    announces_sending = True

    def mistakes(self, name: str, input: Input) -> Iterable[tuple[str, str]]:
        topic = input["topic"]
        if name == "publish":
            yield from slot_mistakes(input, "topic")
            if _NO_TOPIC(str(topic)):
                yield "topic", "a message goes to one topic, which has no `+`, `#` or control character"
        elif isinstance(topic, str) and not _FILTER(topic):
            yield "topic", "`+` stands for one whole level, and `#` for all the last ones, as in meters/+/readings/#"

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        body = payload_of(input)
        headers = [("content-type", body.content_type), *[("retain", "true")] * input["retain"]]
        return OutboundRequest("PUBLISH", f"mqtt:{_topic(input)}", headers, body.raw)

    async def perform(self, action: str, input: Input, context: Context) -> Value:
        from connectors.standard.mqtt.client import publish

        await publish(_topic(input), payload_of(input), input["retain"], context)
        return {}

    async def subscribe(self, trigger: str, input: Input, accept: Accept, context: Context) -> None:
        from connectors.standard.mqtt.client import listen

        await listen(input, accept, context)


def _topic(input: Input) -> str:
    topic = _LEVEL.filled("topic", input)
    # A broker answers such a topic by closing the connection, which other calls share.
    if _NO_TOPIC(topic) or len(topic.encode()) > _LONGEST_TOPIC:
        raise NotAllowed(f"`topic` holds a character that MQTT forbids, or more than {_LONGEST_TOPIC} bytes")
    return topic
