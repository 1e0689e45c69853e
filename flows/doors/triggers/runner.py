"""Runs one flow's poll or subscription for as long as this node holds its lease."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import Any

from connectors.bindings.base import Binding, Event, Input
from connectors.connection import ConnectionView
from connectors.context import Context, Listener
from connectors.wire import ActionFailed, AnswerLost, NotAllowed, Reply, WireError
from flows.delivery.arrival import Arrival
from flows.delivery.ids import key_digest
from flows.delivery.incoming import Incoming
from flows.delivery.runtime.node import Node
from flows.delivery.runtime.snapshot import ReadyFlow
from flows.delivery.store.transaction import LeaseLost, StoreError
from flows.doors.triggers.intake import Intake
from flows.doors.triggers.state import Lease
from flows.language.expressions.errors import ExpressionError
from flows.language.program import Trigger
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.masking import Masker

log = logging.getLogger(__name__)
STANDBY = 0.5
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
# A subscription says nothing when it has connected, so it counts as working once it has lasted this long.
STEADY = 2.0
# After the last commit, for a binding to send its acknowledgements.
ACKNOWLEDGING = 0.25
_A_YEAR = 365 * 86400.0


class Runner:
    def __init__(self, node: Node, flow: ReadyFlow, trigger: Trigger, connection: ConnectionView) -> None:
        self.node = node
        self.flow = flow
        self.trigger = trigger
        self.connection = replace(connection, fields=trigger.entry.manifest.field_defaults | dict(connection.fields))
        self.stop = asyncio.Event()
        self._lease = Lease(node, flow.tenant.slug, flow.name, trigger)
        self._failures = 0

    async def run(self) -> None:
        while not self.stop.is_set():
            with suppress(StoreError, LeaseLost):
                if self.node.unavailable() is None and await self._lease.claim():
                    await _first_of(self._work(), self._keep_lease())
                    await self._lease.release()
            await self._pause(STANDBY)

    async def _keep_lease(self) -> None:
        """It ends, and the work with it, before a lease that could not be renewed has run out."""
        with suppress(TimeoutError):
            while True:
                await asyncio.sleep(self.node.lease / 4)
                async with asyncio.timeout(self.node.lease / 2):
                    await self._lease.renew()

    async def _work(self) -> None:
        polls = self.trigger.spec.kind == "poll"
        while not self.stop.is_set():
            try:
                in_turns = polls and not self._binding().paces_itself(self.trigger.spec.name)
                await (self._poll() if in_turns else self._subscribe())
            except LeaseLost:
                raise
            except Exception as error:
                await self._back_off(error, max(LONGEST_PAUSE, self.trigger.every) if polls else LONGEST_PAUSE)

    async def _poll(self) -> None:
        binding, name, lease = self._binding(), self.trigger.spec.name, self._lease
        began, limit = monotonic(), self.flow.program.time_limit(queued=False)
        given, watermark, context = self._input(), await lease.watermark(), self._context(limit)
        await self.connection.credentials.take_turn(context)
        async with asyncio.timeout(context.seconds_left + 1):
            # It has taken nothing yet, so a slow far end need not hold a stop up.
            polling = asyncio.ensure_future(binding.poll(name, given, watermark, context))
            await _first_of(polling, self.stop.wait())
        if polling.cancelled():
            return
        polled = polling.result()
        self._screen(binding, polled.events)
        intake = Intake(self.node, self.flow, "poll")
        try:
            await intake.take_poll(polled, lease)
        finally:
            await intake.close()
        if polled.events:
            async with asyncio.timeout(limit):
                await binding.taken(name, given, polled.events, self._context(limit))
        self._failures = 0
        if not polled.more:
            await self._pause(began + self.trigger.every - monotonic())

    async def _subscribe(self) -> None:
        trigger, intake = self.trigger, Intake(self.node, self.flow, self.trigger.spec.kind)

        async def until_stopped() -> None:
            if not await self._pause(STEADY):
                await self._lease.note_success()
                self._failures = 0
            await self.stop.wait()
            await intake.close()
            await asyncio.sleep(ACKNOWLEDGING)

        def accept(event: Event) -> Awaitable[None]:
            self._screen(binding, (event,))
            return intake.accept(event)

        binding = self._binding()
        subscription = binding.subscribe(trigger.spec.name, self._input(), accept, self._context(_A_YEAR))
        try:
            await _first_of(subscription, until_stopped())
        finally:
            await intake.close()
        if not self.stop.is_set():
            raise AnswerLost("the subscription has ended")

    def _screen(self, binding: Binding, events: Iterable[Event]) -> None:
        """Events that came in a reply over HTTP may repeat the credentials. Those of a broker pass as they are."""
        credentials = self.connection.credentials
        for event in events if credentials.presented and not binding.returns_data else ():
            body = event.payload if isinstance(event.payload, Body) else Body.of_value(event.payload)
            if credentials.are_in(Reply(200, list(event.headers), body.raw)):
                name = self.connection.name
                raise NotAllowed(f"an event repeats a credential of the connection `{name}`, so it is not taken")

    def _binding(self) -> Binding:
        binding = self.trigger.entry.binding(self.connection.binding)
        if binding is None:
            raise NotAllowed(f"{self.trigger.entry} has no {self.connection.binding or 'installed'} binding")
        return binding

    def _input(self) -> Input:
        spec = self.trigger.spec.input
        token = Arrival(self.flow, Incoming("trigger", "", b"")).token()
        given = spec.completed(self.trigger.input(token) if self.trigger.input else {})
        if failures := spec.failures(given):
            raise NotAllowed(f"`with` does not fit {self.trigger.name}: {'; '.join(failures)}")
        return given

    def _context(self, seconds: float) -> Context:
        flow, deadline = self.flow, monotonic() + seconds
        identity = key_digest("listener", flow.full_name).hex()
        listener = Listener(flow.name, identity, self.trigger.every, flow.program.read_options, self._lease)
        return Context(
            self.node.client, flow.tenant, self.connection, deadline, flow.policy.max_size, listener=listener
        )

    async def _back_off(self, error: Exception, longest: float) -> None:
        text = Masker(self.flow.mask_rules).text(self.connection.credentials.harmless(_described(error)))
        if not self._failures:
            log.warning("The trigger of %s failed, and will be tried again: %s", self.flow.full_name, text)
        await self._lease.note_failure(text)
        pause = min(FIRST_PAUSE * 2 ** min(self._failures, 30), longest) * random.uniform(0.75, 1)
        self._failures += 1
        await self._pause(max(pause, error.retry_after or 0) if isinstance(error, ActionFailed) else pause)

    async def _pause(self, seconds: float) -> bool:
        """True if it is time to stop."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stop.wait()
        return self.stop.is_set()


async def _first_of(*works: Awaitable[Any]) -> None:
    """Once one ends, cancel the others and wait for them. Its exception is raised here."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        if not task.cancelled():
            task.result()


def _described(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _described(error.exceptions[0])
        case WireError(detail=detail):
            return f"{error} ({detail})" if detail else str(error)
        case ActionFailed():
            return f"the far end answered {error}"
        case TimeoutError():
            return "the far end did not answer in time (timeout)"
        case StoreError() | MessageError() | ExpressionError():
            return str(error)
    return f"the connector failed with an unexpected {type(error).__name__}: {error}"
