"""The connection to an AMQP broker."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from typing import Any
from uuid import uuid4

import aiormq
from aiormq import exceptions
from aiormq.abc import AbstractChannel
from aiormq.channel import EXCEPTION_MAPPING
from aiormq.connection import TransportFactory
from pamqp.commands import Basic
from yarl import URL

from connectors.bindings.base import Accept, Context, Input
from connectors.clients import Acknowledgements, preparing, shared_client, tls_failure
from connectors.standard.amqp.deliveries import Deliveries
from connectors.standard.amqp.messages import Outgoing, event_of
from connectors.wire import ActionFailed, AnswerLost, NeverSent, WireError

CHANNELS = 64
HEARTBEAT_SECONDS = 20
_PERSISTENT = 2
_CODES = {kind: str(code) for code, kind in EXCEPTION_MAPPING.items()}


class _Dialer(TransportFactory):
    def __init__(self, context: Context, reader: asyncio.StreamReader) -> None:
        self._context = context
        self._reader = reader

    async def create(self, url: URL, **_: Any) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        context = self._context
        fields = context.connection.fields
        secure = fields["tls"] != "none"
        sock = await context.dial(fields["host"], fields.get("port") or (5671 if secure else 5672))
        tls: dict[str, Any] = {"ssl": context.tls(), "server_hostname": fields["host"]} if secure else {}
        loop, reader = asyncio.get_running_loop(), self._reader
        transport, protocol = await loop.create_connection(
            lambda: asyncio.StreamReaderProtocol(reader), sock=sock, **tls
        )
        return reader, asyncio.StreamWriter(transport, protocol, reader, loop)


class _Broker:
    """A channel carries one publication at a time: a refusal closes it, and would leave any other in doubt."""

    def __init__(self, connection: aiormq.Connection) -> None:
        self.connection = connection
        self.room = asyncio.Semaphore(CHANNELS)
        self.idle: list[AbstractChannel] = []

    @property
    def alive(self) -> bool:
        return self.connection.is_opened


@asynccontextmanager
async def _connect(context: Context, reader: asyncio.StreamReader | None = None) -> AsyncIterator[_Broker]:
    fields, password = context.connection.fields, context.connection.secrets["password"]
    # Only the login is read from this address.
    url = URL(f"amqp://broker/?heartbeat={HEARTBEAT_SECONDS}").with_user(fields["user"]).with_password(password)
    connection = aiormq.Connection(url, transport_factory=_Dialer(context, reader or asyncio.StreamReader()))
    connection.vhost = fields["vhost"]
    try:
        await connection.connect()
    except exceptions.ProbableAuthenticationError as error:
        raise ActionFailed("403", "the broker refused the user or the password") from error
    except exceptions.ProtocolSyntaxError as error:
        problem = "the far end did not open the virtual host: check `vhost`, the user's rights to it, `port` and `tls`"
        raise NeverSent(problem, str(error)) from error
    except ConnectionError as error:
        if fields["tls"] == "none" or isinstance(error, exceptions.AuthenticationError | exceptions.ConnectionClosed):
            raise
        raise tls_failure(error) from error
    try:
        yield _Broker(connection)
    finally:
        await connection.close(timeout=3)


@contextmanager
def _translated(lost: type[WireError]) -> Iterator[None]:
    try:
        yield
    except tuple(_CODES) as error:
        raise ActionFailed(_CODES[type(error)], str(error.args[0])) from error
    except (exceptions.AMQPError, exceptions.ChannelInvalidStateError, asyncio.CancelledError) as error:
        # aiormq tells of a broker that fell silent by a CancelledError, although nobody has cancelled this task.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise lost("the connection to the broker was lost", str(error)) from error


async def publish(message: Outgoing, context: Context) -> str:
    """Gives the message's id, once the broker has confirmed it."""
    given: dict[str, Any] = {"message_id": uuid4().hex} | message.properties
    given["message_type"] = given.pop("type", None)
    properties = Basic.Properties(delivery_mode=_PERSISTENT, headers=message.headers or None, **given)
    async with shared_client(context, _connect) as broker, AsyncExitStack() as stack:
        async with preparing(context):
            await stack.enter_async_context(broker.room)
            with _translated(NeverSent):
                # A broker that is short of memory or disk has said so, and reads nothing.
                await broker.connection.ready()
                if not broker.alive:
                    raise NeverSent("the connection to the broker was lost")
                channel = broker.idle.pop() if broker.idle else await broker.connection.channel()
        await context.about_to_send()
        if not broker.alive or channel.is_closed:
            raise NeverSent("the connection to the broker was lost")
        try:
            with _translated(AnswerLost):
                await _confirmed(channel, message, properties)
        except ActionFailed:
            if not channel.is_closed:
                broker.idle.append(channel)
            raise
        broker.idle.append(channel)
    return str(properties.message_id)


async def _confirmed(channel: AbstractChannel, message: Outgoing, properties: Basic.Properties) -> None:
    try:
        await channel.basic_publish(
            message.body,
            exchange=message.exchange,
            routing_key=message.routing_key,
            properties=properties,
            mandatory=True,
        )
    except exceptions.PublishError as error:
        raise ActionFailed("312", "no queue is bound for this routing key, so the message is unroutable") from error
    except exceptions.DeliveryError as error:
        if message.exchange:
            raise ActionFailed("partly", "a queue refused the message, and others may have taken it") from error
        raise ActionFailed("nack", "the queue refused the message, perhaps because it is full") from error


async def consume(input: Input, accept: Accept, context: Context) -> None:
    acks: Acknowledgements[Any] = Acknowledgements()

    def delivered(delivery: Basic.Deliver, properties: Basic.Properties, body: bytes, problems: list[str]) -> None:
        acks.add(accept(event_of(delivery, properties, body, problems, input, context)), delivery.delivery_tag)

    async def acknowledge(tags: list[Any]) -> None:
        await channel.basic_ack(tags[-1], multiple=True)

    async with AsyncExitStack() as stack:
        async with preparing(context):
            broker = await stack.enter_async_context(_connect(context, Deliveries(delivered, acks.end)))
            with _translated(NeverSent):
                channel = await broker.connection.channel(publisher_confirms=False)
                channel.closing.add_done_callback(
                    lambda _: acks.end(AnswerLost("the connection to the broker was lost"))
                )
                channel.on_consumer_cancel_callbacks.add(
                    lambda _: acks.end(AnswerLost("the broker ended the subscription; is the queue still there?"))
                )
                await channel.basic_qos(prefetch_count=input["prefetch"])
                # aiormq wants a callback, although `Deliveries` leaves it no message.
                await channel.basic_consume(input["queue"], lambda _: asyncio.sleep(0))
        with _translated(AnswerLost):
            await acks.run(acknowledge)
