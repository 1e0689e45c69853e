"""Takes delivered messages out of the stream ahead of aiormq, which spends a task and several queues on each."""

import asyncio
from collections.abc import Callable
from struct import Struct
from typing import Any

from pamqp import constants, frame
from pamqp.commands import Basic
from pamqp.exceptions import UnmarshalingException
from pamqp.heartbeat import Heartbeat

from connectors.standard.amqp.salvage import UNREADABLE, Salvage

_HEAD = Struct(">BHI")
_CONTENT = (constants.FRAME_HEADER, constants.FRAME_BODY)
_KINDS = (constants.FRAME_METHOD, *_CONTENT, constants.FRAME_HEARTBEAT)
_DELIVER = Basic.Deliver.index.to_bytes(4)
_HEARTBEAT = Heartbeat.marshal()
_BODY_SIZE = slice(_HEAD.size + 4, _HEAD.size + 12)
# The last argument names what could not be read of the message.
Delivered = Callable[[Basic.Deliver, Basic.Properties, bytes, list[str]], None]


class Deliveries(asyncio.StreamReader):
    """For a connection with one channel, which only consumes. aiormq reads all the other frames from it.

    Nothing is delivered after a failure, since the next acknowledgement would cover the failed message too.
    """

    def __init__(self, delivered: Delivered, failed: Callable[[Exception], None]) -> None:
        super().__init__()
        self._delivered = delivered
        self._failed = failed
        self._unread = bytearray()
        self._delivery: Basic.Deliver | None = None
        self._properties = Basic.Properties()
        self._pieces: list[bytes] = []
        self._problems: list[str] = []
        self._missing = 0
        self._busy = False
        self._sound = True
        self._framed = True

    def feed_data(self, data: Any) -> None:
        unread, others = self._unread, []
        unread += data
        while self._framed and len(unread) >= _HEAD.size:
            kind, _, size = _HEAD.unpack_from(unread)
            self._framed, end = kind in _KINDS, _HEAD.size + size + 1
            if not self._framed or len(unread) < end:
                break
            raw = bytes(unread[:end])
            del unread[:end]
            if kind in _CONTENT or (kind == constants.FRAME_METHOD and raw.startswith(_DELIVER, _HEAD.size)):
                self._take(kind, raw)
            else:
                others.append(raw)
        if not self._framed:
            # This is not AMQP, which aiormq will say.
            others.append(bytes(unread))
            unread.clear()
        # A busy broker sends no heartbeats, so aiormq would take it for a silent one.
        super().feed_data(b"".join(others) or (_HEARTBEAT if self._busy else b""))

    def _take(self, kind: int, raw: bytes) -> None:
        self._busy = True
        if not self._sound:
            return
        try:
            if kind == constants.FRAME_METHOD:
                self._problems, self._pieces = [], []
                self._delivery = self._delivery_in(raw)
                return
            if kind == constants.FRAME_HEADER:
                self._missing = int.from_bytes(raw[_BODY_SIZE])
                self._properties = self._properties_in(raw)
            else:
                self._pieces.append(raw[_HEAD.size : -1])
                self._missing -= len(self._pieces[-1])
            if not self._missing and self._delivery:
                delivery, pieces, self._delivery, self._pieces = self._delivery, self._pieces, None, []
                self._delivered(delivery, self._properties, b"".join(pieces), self._problems)
        except Exception as error:
            self._sound = False
            self._failed(error)

    def _delivery_in(self, raw: bytes) -> Any:
        try:
            return frame.unmarshal(raw)[2]
        except UnmarshalingException:
            return Salvage(raw[_HEAD.size : -1], self._problems).delivery()

    def _properties_in(self, raw: bytes) -> Any:
        try:
            header: Any = frame.unmarshal(raw)[2]
        except (UnmarshalingException, *UNREADABLE):
            return Salvage(raw[_BODY_SIZE.stop : -1], self._problems).properties()
        return header.properties
