"""paho's MQTT client, driven by the event loop over a connection that has been dialled for it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from paho.mqtt.client import Client, MQTTv5, MQTTv311
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.exception import MQTTException
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from connectors.bindings.base import Context
from connectors.clients import tls_failure
from connectors.standard.mqtt.salvage import Salvage, salvage
from connectors.wire import ActionFailed

KEEPALIVE_SECONDS = 30
IN_FLIGHT = 512
_QOS_BITS = 0b110
_DONE = ReasonCode(PacketTypes.UNSUBACK)


class _Paho(Client):
    def _create_socket(self) -> Any:
        """Left to itself it would look up the host again, and block while it connects."""
        return self.user_data_get()

    def _handle_publish(self) -> Any:
        """A message whose properties it refuses is read again without them."""
        try:
            return super()._handle_publish()
        except (MQTTException, ValueError, LookupError) as error:
            session, came = self.user_data_get(), self._in_packet
            if not session.modern:
                raise
            mid, packet, saved = salvage(bytes(came["packet"]), bool(came["command"] & _QOS_BITS), str(error))
            came["packet"], session.salvaged[mid] = bytearray(packet), saved
            return super()._handle_publish()


class Session(asyncio.Protocol):
    """To paho it is a socket. What waits for the broker raises ConnectionError when the connection ends.

    With an `expiry` the broker keeps the session, and its messages, while nobody is connected.
    `salvaged` has the properties that paho could not read, by their message's id.
    """

    transport: asyncio.Transport

    def __init__(self, context: Context, client_id: str, expiry: int = 0) -> None:
        self.modern = context.connection.fields["protocol"] == "5"
        self.client = client = _Paho(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self.modern else not expiry,
            userdata=self,
            protocol=MQTTv5 if self.modern else MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        self.alive = False
        self.on_end: Callable[[str], None] = lambda _: None
        self.limits: Properties | None = None
        self.salvaged: dict[int, Salvage] = {}
        self._context = context
        self._expiry = expiry
        self._received = bytearray()
        self._answers: dict[int | None, asyncio.Future[ReasonCode]] = {}
        self._why = "it was closed"
        self._error: Exception | None = None
        client.max_inflight_messages = 0  # Publishers wait for room themselves, where they know that nothing has left.
        client.on_connect = self._connected
        client.on_disconnect = self._disconnected
        client.on_publish = lambda _, __, mid, reason, ___: self._answered(mid, reason)
        client.on_subscribe = lambda _, __, mid, reasons, ___: self._answered(mid, reasons[0])
        client.on_unsubscribe = lambda _, __, mid, reasons, ___: self._answered(mid, reasons[0] if reasons else _DONE)

    async def __aenter__(self) -> "Session":
        context, loop = self._context, asyncio.get_running_loop()
        fields = context.connection.fields
        host, secure = fields["host"], fields["tls"] != "none"
        sock = await context.dial(host, fields.get("port") or (8883 if secure else 1883))
        await loop.create_connection(
            lambda: self, sock=sock, ssl=context.tls() if secure else None, server_hostname=host if secure else None
        )
        try:
            if fields.get("user"):
                self.client.username_pw_set(fields["user"], context.connection.secrets.get("password"))
            self.client.connect(host, keepalive=KEEPALIVE_SECONDS, **self._wishes())
            await self.answer(None)
        except BaseException as error:
            self.transport.abort()
            if secure and isinstance(error, ConnectionError):
                raise tls_failure(self._error or error) from error
            raise
        self._tick()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.client.disconnect()
        self.transport.close()

    def answer(self, mid: int | None) -> Awaitable[ReasonCode]:
        """The broker's answer to a packet, or to CONNECT. Raises ActionFailed if it is a no."""
        if not self.alive:
            raise ConnectionError(self._why)
        # At once, since the answer may come before a task that awaits it has begun.
        self._answers[mid] = asyncio.get_running_loop().create_future()
        return self._reason(mid)

    async def _reason(self, mid: int | None) -> ReasonCode:
        try:
            reason = await self._answers[mid]
        finally:
            del self._answers[mid]
        if reason.is_failure:
            raise ActionFailed(str(reason.value), str(reason))
        return reason

    async def subscribe(self, topic: str, is_new: bool, in_place_of: list[str]) -> ReasonCode:
        """With MQTT 5, a session that has had the retained messages is not sent them again."""
        retained = SubscribeOptions.RETAIN_SEND_ON_SUBSCRIBE if is_new else SubscribeOptions.RETAIN_SEND_IF_NEW_SUB
        wish: Any = SubscribeOptions(1, retainHandling=retained) if self.modern else 1
        # These leave together, since a message that fits both the old and the new topic may be sent for each.
        asked = [self.client.subscribe([(topic, wish)])[1]]
        asked += [self.client.unsubscribe(in_place_of)[1]] if in_place_of else []
        return (await asyncio.gather(*map(self.answer, asked)))[0]

    def _wishes(self) -> dict[str, Any]:
        if not self.modern:
            return {}
        properties = Properties(PacketTypes.CONNECT)
        properties.SessionExpiryInterval, properties.ReceiveMaximum = self._expiry, IN_FLIGHT
        return {"clean_start": not self._expiry, "properties": properties}

    def _connected(self, _: Client, __: Any, ___: Any, reason: ReasonCode, properties: Properties | None) -> None:
        self.limits = properties
        self._answered(None, reason)

    def _disconnected(self, _: Client, __: Any, flags: Any, reason: ReasonCode, ___: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._why = f"the broker said: {reason}"

    def _answered(self, mid: int | None, reason: ReasonCode) -> None:
        if (answer := self._answers.get(mid)) and not answer.done():
            answer.set_result(reason)

    def _tick(self) -> None:
        if self.alive:
            # While reading is paused, the answer to a ping would be missed.
            if self.transport.is_reading():
                self.client.loop_misc()
            asyncio.get_running_loop().call_later(1, self._tick)

    def connection_made(self, transport: Any) -> None:
        self.transport, self.alive = transport, True

    def data_received(self, data: bytes) -> None:
        self._received += data
        while self._received:
            if self.client.loop_read():
                # paho has given up, or the far end spoke first, which no broker does.
                self.close()
                return
        if self.client.want_write():
            self.client.loop_write()

    def connection_lost(self, error: Exception | None) -> None:
        self.alive, self._error = False, error
        for answer in self._answers.values():
            if not answer.done():
                answer.set_exception(ConnectionError(self._why))
        self.on_end(self._why)

    def recv(self, size: int) -> bytes:
        if not self._received:
            raise BlockingIOError
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def send(self, data: bytes) -> int:
        if not self.transport.is_closing():
            self.transport.write(bytes(data))
        return len(data)

    def close(self) -> None:
        self.alive = False
        if self.transport.get_write_buffer_size():
            self.transport.abort()  # A broker that does not read would keep it from closing.
        else:
            self.transport.close()

    def setblocking(self, flag: bool) -> None:
        """It never blocks."""
