"""Keeps one runner for each live poll and subscription, as flows and connections change."""

import asyncio
from typing import TYPE_CHECKING

from connectors.connection import ConnectionView
from flows.delivery.runtime.node import REFRESH_SECONDS, Node, repeat
from flows.delivery.runtime.snapshot import ReadyFlow, Snapshot

if TYPE_CHECKING:
    from flows.doors.triggers.runner import Runner


async def serve(node: Node) -> None:
    node.roles.add("triggers")
    triggers = _Triggers(node)
    await repeat(triggers.follow, REFRESH_SECONDS, node.stopping)
    for runner, _ in triggers.running.values():
        runner.stop.set()
    await asyncio.gather(*(task for _, task in triggers.running.values()))


class _Triggers:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.running: dict[str, tuple[Runner, asyncio.Task[None]]] = {}
        self._snapshot: Snapshot | None = None
        self._wanted: dict[str, Runner] = {}

    async def follow(self) -> None:
        if self.node.snapshot is not self._snapshot:
            self._snapshot = snapshot = self.node.snapshot
            self._wanted = {
                full_name: runner for full_name, flow in snapshot.flows.items() if (runner := self._runner(flow))
            }
        for full_name, (runner, task) in list(self.running.items()):
            if task.done():
                del self.running[full_name]
                task.result()
            elif full_name not in self._wanted or _setting(self._wanted[full_name]) != _setting(runner):
                runner.stop.set()
        for full_name in self._wanted.keys() - self.running.keys():
            runner = self._wanted[full_name]
            runner.stop.clear()
            self.running[full_name] = runner, asyncio.create_task(runner.run())

    def _runner(self, flow: ReadyFlow) -> "Runner | None":
        trigger = flow.program.trigger
        if trigger is None or not trigger.queued or not flow.tenant.enabled:
            return None
        from flows.doors.triggers.runner import Runner

        connector, known = trigger.entry.manifest.name, self.node.snapshot.connections
        connection = known[flow.tenant.slug, connector, trigger.connection] if trigger.connection else None
        return Runner(self.node, flow, trigger, connection or ConnectionView(connector))


def _setting(runner: "Runner") -> tuple[object, ...]:
    """A runner is replaced when any of this changes."""
    return runner.flow.version_id, runner.flow.ctx, runner.flow.tenant.egress, runner.connection.revision
