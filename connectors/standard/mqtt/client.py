"""Publishing and subscribing, both at QoS 1."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from hashlib import sha256
from secrets import token_hex
from typing import Any

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from connectors.bindings.base import Accept, Context, Event, Input
from connectors.clients import Acknowledgements, preparing, shared_client
from connectors.standard.mqtt.salvage import Salvage
from connectors.standard.mqtt.session import IN_FLIGHT, Session
from connectors.values import Body
from connectors.wire import ActionFailed, AnswerLost, NeverSent

_LOST = "the connection to the broker was lost"
# A 3.1.1 broker does not say how many unanswered messages it takes. This is Mosquitto's default.
_USUAL_IN_FLIGHT = 20
# Every broker must take an id of 23 letters and digits.
_ID_LENGTH = 23
_LARGEST_PACKET = 2**28 - 1
_FRAMING_BYTES = 16
_OURS = "mqtt-"


class _Publisher:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.room = asyncio.Semaphore(min(getattr(session.limits, "ReceiveMaximum", _USUAL_IN_FLIGHT), IN_FLIGHT))

    @property
    def alive(self) -> bool:
        return self.session.alive


@asynccontextmanager
async def _publisher(context: Context) -> AsyncIterator[_Publisher]:
    async with Session(context, _client_id(token_hex(16))) as session:
        yield _Publisher(session)


async def publish(topic: str, body: Body, retain: bool, context: Context) -> None:
    async with shared_client(context, _publisher) as publisher, AsyncExitStack() as stack:
        session, properties = publisher.session, None
        _check_limits(session.limits, len(f"{topic}{body.content_type}".encode()) + len(body.raw), retain)
        async with preparing(context):
            await stack.enter_async_context(publisher.room)
        if session.alive:
            await context.about_to_send()
        if not session.alive:
            raise NeverSent(_LOST)
        if session.modern:
            properties = Properties(PacketTypes.PUBLISH)
            properties.ContentType = body.content_type
        try:
            await session.answer(session.client.publish(topic, body.raw, 1, retain, properties).mid)
        except ConnectionError as error:
            raise AnswerLost(_LOST, str(error)) from error


def _check_limits(limits: Properties | None, size: int, retain: bool) -> None:
    """The broker would close the connection over these, and leave other calls in doubt."""
    if size + _FRAMING_BYTES > (largest := getattr(limits, "MaximumPacketSize", _LARGEST_PACKET)):
        raise ActionFailed("149", f"the broker takes packets of at most {largest} bytes")
    if not getattr(limits, "MaximumQoS", 1):
        raise ActionFailed("155", "the broker does not offer QoS 1")
    if retain and not getattr(limits, "RetainAvailable", 1):
        raise ActionFailed("154", "the broker retains no messages")


async def listen(input: Input, accept: Accept, context: Context) -> None:
    assert context.listener
    notes, topic = context.listener.notes, input["topic"]
    # The session holds messages, so the flow keeps it when its topic changes.
    known = await notes.recall() or {}
    made_id = known.get("made_id") or _client_id(f"{context.listener.id} {topic}")
    client_id = input.get("client_id") or made_id
    before = known["topics"] if known.get("client_id") == client_id else []
    given_up = [each for each in before if each != topic]
    note = {"made_id": made_id, "client_id": client_id, "topics": [topic], "retained": input["retained"]}
    if given_up:
        await notes.remember(note | {"topics": [*given_up, topic]})
    session = Session(context, client_id, input["session_expiry"])
    acks: Acknowledgements[tuple[int, int]] = Acknowledgements()

    def received(_: Any, __: Any, message: MQTTMessage) -> None:
        wanted = input["retained"] or not message.retain
        saved = session.salvaged.pop(message.mid, None)
        acks.add(accept(_event_of(message, saved, input)) if wanted else None, (message.mid, message.qos))
        # Nothing else holds back messages of QoS 0.
        if len(acks) > IN_FLIGHT and session.transport.is_reading():
            session.transport.pause_reading()

    async def acknowledge(tags: list[tuple[int, int]]) -> None:
        for mid, qos in tags:
            session.client.ack(mid, qos)
        if session.alive and not session.transport.is_reading():
            session.transport.resume_reading()

    async def subscribe() -> None:
        async with preparing(context):
            granted = await session.subscribe(topic, is_new=note != known, in_place_of=given_up)
        if not granted.value:
            raise ActionFailed("155", "the broker grants only QoS 0, at which messages can be lost")
        if note != known:
            await notes.remember(note)

    session.client.on_message = received
    session.on_end = lambda why: acks.end(AnswerLost(_LOST, why))
    async with AsyncExitStack() as stack:
        async with preparing(context):
            await stack.enter_async_context(session)
        # What the session has kept may come before the answer to SUBSCRIBE.
        async with asyncio.TaskGroup() as group:
            group.create_task(subscribe())
            await acks.run(acknowledge)


def _event_of(message: MQTTMessage, saved: Salvage | None, input: Input) -> Event:
    given = message.properties
    read = saved or Salvage([], getattr(given, "ContentType", ""), getattr(given, "UserProperty", []))
    try:
        topic = message.topic
    except UnicodeDecodeError as error:
        topic = read.text("its topic", error.object)
    headers = [(name.lower(), value) for name, value in read.user_properties if not name.lower().startswith(_OURS)]
    body = Body.of_bytes(bytes(message.payload), read.content_type or input["content_type"])
    return Event(body, headers=[(f"{_OURS}topic", topic), *headers], unreadable="; ".join(read.problems) or None)


def _client_id(seed: str) -> str:
    return f"farend{sha256(seed.encode()).hexdigest()}"[:_ID_LENGTH]
