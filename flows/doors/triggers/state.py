"""A trigger's row: the lease by which one node runs it, its watermark, and how it last fared."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from itertools import takewhile
from typing import Any

from django.db.models import QuerySet

from connectors.models import TriggerState
from flows.delivery.ids import new_id
from flows.delivery.recording.row import column
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import LeaseLost
from flows.language.program import Trigger
from flows.message.storage import pack, unpack
from flows.message.values import Value
from flows.models import FlowVersion
from tenants.crypto import seal, unseal

_ERROR_LENGTH = 1000


def source_of(trigger: Trigger) -> str:
    return _digest(trigger.source)


def _digest(source: list[Value]) -> str:
    return sha256(pack(source)).hexdigest()[:32]


class Lease:
    """`turn` is the same for all tries at one poll, on any node, and differs once one has succeeded."""

    def __init__(self, node: Node, tenant: str, flow: str, trigger: Trigger) -> None:
        self._node = node
        self._names = {"tenant": tenant, "flow": flow, "source": source_of(trigger)}
        self._trigger = trigger
        self._has_inherited = False
        self.turn = ""
        self._holder = new_id()
        self._notes_key = f"note of {trigger.name} on {trigger.connection}"

    async def claim(self) -> bool:
        def claim(session: Session) -> bool:
            TriggerState.objects.bulk_create([TriggerState(**self._names)], ignore_conflicts=True)
            free = TriggerState.objects.filter(**self._names, held_until__lte=session.now) | self._ours()
            return bool(free.update(holder=self._holder, held_until=session.now + self._node.lease))

        return await self._node.store.write(claim)

    async def watermark(self) -> Value:
        store = self._node.store
        if not self._has_inherited:
            if (inherited := await store.read(self._inheritance)) is not None:
                await self.note_success(inherited)
            self._has_inherited = True
        row = await store.read(self._ours().values_list("watermark", "worked").first)
        if row is None:
            raise LeaseLost
        self.turn = f"{self._names['source']} {row[1]}"
        return None if row[0] is None else unpack(unseal(row[0]))

    def _inheritance(self) -> Value:
        """A later watermark for the same question, which a version of the flow or of Farend spelled otherwise."""
        tenant, flow, ours = self._names["tenant"], self._names["flow"], self._names["source"]
        rows = TriggerState.objects.filter(tenant=tenant, flow=flow).exclude(watermark=None).order_by("-worked")
        later = list(takewhile(lambda row: row.source != ours, rows))
        alike = set()
        versions = FlowVersion.objects.filter(flow__tenant__slug=tenant, flow__name=flow)
        for version in versions.values_list("pk", flat=True) if later else ():
            with suppress(BrokenVersion):
                if (old := load_program(version).trigger) and self._trigger.goes_on_from(old):
                    alike |= {source_of(old), _digest([old.name, old.connection, old.written])}
        sealed = next((row.watermark for row in later if row.source in alike), None)
        return None if sealed is None else unpack(unseal(sealed))

    async def recall(self) -> Value:
        """The latest note of this flow's trigger on this connection, whatever its `with` was."""
        rows = TriggerState.objects.filter(tenant=self._names["tenant"], flow=self._names["flow"])
        latest_first = rows.exclude(watermark=None).order_by("-worked").values_list("watermark", flat=True)
        for sealed in await self._node.store.read(lambda: list(latest_first.all())):
            if sealed and isinstance(notes := unpack(unseal(sealed)), dict) and self._notes_key in notes:
                return notes[self._notes_key]
        return None

    async def remember(self, note: Value) -> None:
        """A subscription has no watermark, so this takes its place."""
        await self.note_success({self._notes_key: note})

    async def renew(self) -> None:
        await self._node.store.write(self._change())

    def success(self, watermark: Value) -> Callable[[Session], None]:
        return self._change("worked", **({} if watermark is None else {"watermark": seal(pack(watermark))}))

    async def note_success(self, watermark: Value = None) -> None:
        await self._node.store.write(self.success(watermark))

    async def note_failure(self, error: str) -> None:
        await self._node.store.write(self._change("failed", error=column(error, _ERROR_LENGTH)))

    async def release(self) -> None:
        await self._node.store.write(lambda _: self._ours().update(holder="", held_until=0))

    def _change(self, moment: str = "", **fields: Any) -> Callable[[Session], None]:
        """It raises LeaseLost, so that a node that was overtaken never moves the watermark."""

        def change(session: Session) -> None:
            stamp = {moment: session.now} if moment else {}
            if not self._ours().update(held_until=session.now + self._node.lease, **stamp, **fields):
                raise LeaseLost

        return change

    def _ours(self) -> QuerySet[TriggerState]:
        return TriggerState.objects.filter(**self._names, holder=self._holder)
