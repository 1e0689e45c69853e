"""What one process knows of its far ends: the outages in the table, and the failures that it has seen itself."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from flows.delivery.health import table
from flows.delivery.health.outage import Outage, Use
from flows.delivery.health.table import Name, Seen
from flows.delivery.health.window import Window
from flows.delivery.store.transaction import StoreError
from flows.delivery.store.writer import Store

# So many messages must fail in a row.
SEVERAL = 3
# How often the table learns of failures that change nothing else.
_NOTE_SECONDS = 5.0


class Watch:
    """One far end. `failing` has the messages that have failed since the last success: in all, and by flow and step."""

    def __init__(self, name: Name) -> None:
        self.name = name
        self.outage: Outage | None = None
        self.version = 0
        self.unsaved = 0
        self.failing: dict[tuple[str, str] | None, set[str]] = {}
        self.uses: dict[str, Use] = {}  # Of the flows of those messages.
        self.windows: dict[str, Window] = {}
        # The flow and the text of the last failure, until the table has it. The first note only makes the row.
        self.note: tuple[str, str] | None = ("", "")
        self.noted = 0.0

    def see(self, seen: Seen) -> None:
        if not self.unsaved and (seen.version >= self.version or not seen.version):
            self.version, self.outage = seen


class Monitor:
    """`woken` is told of each flow that may have new work."""

    def __init__(self, store: Store, woken: Callable[[str], None]) -> None:
        self._store, self._woken = store, woken
        self._ahead = 0.0
        self.watches: dict[Name, Watch] = {}
        self.troubled: dict[Name, Watch] = {}

    @property
    def now(self) -> float:
        """On the database's clock."""
        return time.time() + self._ahead

    def watch(self, name: Name) -> Watch:
        return self.watches.get(name) or self.watches.setdefault(name, Watch(name))

    def resting(self) -> set[str]:
        """The full names of the flows whose messages all wait for a far end."""
        outages = ((name[0], watch.outage) for name, watch in self.troubled.items() if watch.outage)
        return {f"{tenant}/{flow}" for tenant, outage in outages for flow in outage.resting(self.now)}

    def succeeded(self, watch: Watch, flow: str, step: str | None) -> None:
        """With no `step`, a whole message has gone through."""
        watch.failing.pop(None, None)
        watch.uses.clear()
        watch.failing.pop((flow, step or ""), None)
        if (outage := watch.outage) is None:
            return
        if (own := outage.flows.get(flow)) and own.shut:
            # That a far end can be read says nothing about the write which fails there.
            if own.was_silent or step in (None, own.use.step) or not own.tried:
                watch.windows.pop(flow, Window()).wake()
                self._change(watch, lambda outage, now: outage.succeeded(flow, now))
        elif not outage.partly and outage.shuts(flow):
            self._change(watch, lambda outage, now: outage.succeeded(flow, now))

    def failed(self, watch: Watch, use: Use, message: str | None, error: str, retry_after: float) -> None:
        """With no `message`, it is one that has failed here before, and may simply be bad."""
        watch.note = use.flow, error
        if message is None:
            return
        watch.uses[use.flow] = use
        anywhere, here = (watch.failing.setdefault(key, set()) for key in (None, (use.flow, use.step)))
        for messages in (anywhere, here):
            if len(messages) < SEVERAL:
                messages.add(message)
        outage, partly = watch.outage, len(anywhere) < SEVERAL
        own = outage and outage.flows.get(use.flow)
        is_known = outage and own and own.active and (partly or not outage.partly)
        if max(len(anywhere), len(here)) >= SEVERAL and not is_known:
            others = [each for each in watch.uses.values() if each is not use and not partly]
            watch.uses.clear()

            def shut(outage: Outage, now: float) -> None:
                outage.shut(use, now, partly, retry_after)
                for other in others:
                    outage.hold(other, now)  # So that the recovery wakes their messages too.

            self._change(watch, shut, error)

    def trial_failed(self, watch: Watch, use: Use, first_attempt: bool, error: str, retry_after: float) -> None:
        self._change(watch, lambda outage, now: outage.trial_failed(use, now, first_attempt, retry_after), error)

    def pause(self, watch: Watch, use: Use, seconds: float, error: str) -> None:
        if watch.outage is None or watch.outage.paused_until < self.now + 0.9 * seconds:
            self._change(watch, lambda outage, now: outage.pause(use, now, seconds), error)

    def probed(self, name: Name, flow: str, answers: bool) -> None:
        self._change(self.watch(name), lambda outage, now: outage.probed(flow, now, answers))

    def see(self, name: Name, seen: Seen) -> None:
        watch = self.watch(name)
        before = watch.outage
        watch.see(seen)
        self._follow(watch)
        for flow in before.flows if before else ():
            self._woken(f"{name[0]}/{flow}")

    async def refresh(self, now: float, current: dict[Name, int]) -> None:
        """`current` has the version of each outage in the table at the time `now`."""
        self._ahead, known = now - time.time(), {name: watch.version for name, watch in self.troubled.items()}
        if changed := [name for name in current.keys() | known.keys() if current.get(name) != known.get(name)]:
            for name, seen in (await self._store.read(table.read, changed)).items():
                self.see(name, seen)

    def tidy(self) -> None:
        """Once a second."""
        for watch in self.watches.values():
            for flow, window in list(watch.windows.items()):
                if window.idle:
                    del watch.windows[flow]
                window.narrow()
            if watch.note is not None and time.monotonic() > watch.noted + _NOTE_SECONDS:
                self._save(watch, partial(_still_used, watch.note[0]), watch.note[1])

    def _change(self, watch: Watch, work: Callable[[Outage, float], object], error: str = "") -> None:
        """Here at once, so that no more calls leave while the commit is under way."""
        watch.outage = watch.outage or Outage()
        work(watch.outage, self.now)
        self._follow(watch)
        self._save(watch, work, error)

    def _save(self, watch: Watch, work: Callable[[Outage, float], object], error: str) -> None:
        def saved(commit: asyncio.Future[Seen]) -> None:
            watch.unsaved -= 1
            try:
                self.see(watch.name, commit.result())
            except StoreError:
                watch.version = -1  # The next refresh takes what the table has.

        watch.unsaved, watch.note, watch.noted = watch.unsaved + 1, None, time.monotonic()
        self._store.write(partial(table.change, name=watch.name, work=work, error=error)).add_done_callback(saved)

    def _follow(self, watch: Watch) -> None:
        if watch.outage is None:
            self.troubled.pop(watch.name, None)
        else:
            self.troubled[watch.name] = watch
        for flow, window in watch.windows.items():
            if watch.outage and watch.outage.holds(flow, self.now):
                window.wake()


def _still_used(flow: str, outage: Outage, now: float) -> None:
    outage.still_used(flow, now)
