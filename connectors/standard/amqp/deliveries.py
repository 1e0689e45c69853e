"""Takes delivered messages out of the stream ahead of aiormq, which spends a task and several queues on each."""

import asyncio
from collections.abc import Callable
from struct import Struct
from typing import Any

from pamqp import constants, frame
from pamqp.commands import Basic
from pamqp.heartbeat import Heartbeat

_HEAD = Struct(">BHI")
_CONTENT = (constants.FRAME_HEADER, constants.FRAME_BODY)
_KINDS = (constants.FRAME_METHOD, *_CONTENT, constants.FRAME_HEARTBEAT)
_DELIVER = Basic.Deliver.index.to_bytes(4)
_HEARTBEAT = Heartbeat.marshal()


class Deliveries(asyncio.StreamReader):
    """For a connection with one channel, which only consumes. aiormq reads all the other frames from it.

    Nothing is delivered after a failure, since the next acknowledgement would cover the failed message too.
    """

    def __init__(
        self, delivered: Callable[[Basic.Deliver, Basic.Properties, bytes], None], failed: Callable[[Exception], None]
    ) -> None:
        super().__init__()
        self._delivered = delivered
        self._failed = failed
        self._unread = bytearray()
        self._parts: list[Any] = []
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
                self._take(raw)
            else:
                others.append(raw)
        if not self._framed:
            # This is not AMQP, which aiormq will say.
            others.append(bytes(unread))
            unread.clear()
        # A busy broker sends no heartbeats, so aiormq would take it for a silent one.
        super().feed_data(b"".join(others) or (_HEARTBEAT if self._busy else b""))

    def _take(self, raw: bytes) -> None:
        self._busy = True
        if not self._sound:
            return
        parts = self._parts
        try:
            part: Any = frame.unmarshal(raw)[2]
            parts.append(part)
            if len(parts) == 1:
                return
            self._missing = part.body_size if len(parts) == 2 else self._missing - len(part.value)
            if not self._missing:
                self._parts = []
                self._delivered(parts[0], parts[1].properties, b"".join([each.value for each in parts[2:]]))
        except Exception as error:
            self._sound = False
            self._failed(error)
