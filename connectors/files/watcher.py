"""Watches one flow's directory, in whatever folder, and offers what it finds to whatever door."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any

from connectors.files.claims import RELEASED, Claim, claims_of, fresh_name
from connectors.files.folder import Entry, Folder
from connectors.files.inbox import Inbox, Ready
from connectors.files.intake import Intake
from connectors.files.offers import Item, Offer, Watch

log = logging.getLogger(__name__)
LOOK_SECONDS = 0.2
CLAIM_FILES = 512
# How long a claim must show no sign of life before another watcher goes on with it.
TAKEOVER_SECONDS = 5.0


class Watcher:
    """`open_root` gives the folder that the watch's `dir` lies in, and may block. `in_thread` runs all that does."""

    def __init__(
        self,
        watch: Watch,
        open_root: Callable[[], Folder],
        offer: Offer,
        takeover: float,
        in_thread: Callable[..., Awaitable[Any]] = asyncio.to_thread,
    ) -> None:
        self.watch = watch
        self.stopping = asyncio.Event()
        self._open_root = open_root
        self._offer = offer
        self._in_thread = in_thread
        self._takeover = min(takeover, TAKEOVER_SECONDS)
        self._inbox = Inbox(watch.files)
        self._still_since: dict[Entry, float] = {}
        self._pause = LOOK_SECONDS
        self._denied: PermissionError | None = None
        self._finished = ""

    async def serve(self) -> None:
        name, trouble = f"{self.watch.tenant}/{self.watch.flow}", ""
        while not self.stopping.is_set():
            try:
                with closing(await self._in_thread(self._open)) as directory:
                    await self._look(directory)
                trouble = ""
            except FileNotFoundError:
                pass  # Another watcher has just finished that claim, or a person has moved a folder.
            except Exception as error:
                self._pause = 1.0
                if trouble != (trouble := str(error)):
                    unforeseen = not isinstance(error, OSError)
                    log.error(
                        "%s cannot take files from %s: %s", name, self.watch.files.dir, error, exc_info=unforeseen
                    )
            await self._wait(self._pause * random.uniform(0.8, 1.2))

    async def drain(self) -> None:
        """In place of `serve`, for a directory that is visited now and then: stay until no file is left to wait for."""
        with closing(await self._in_thread(self._open, create=False)) as directory:
            while await self._look(directory):
                await self._wait(max(self._pause, self.watch.files.settle / 4))

    def _open(self, create: bool = True) -> Folder:
        with closing(self._open_root()) as root:
            return root.folder(self.watch.files.dir, create)

    async def _look(self, directory: Folder) -> bool:
        """Whether there were any files."""
        claims, ready = await self._in_thread(self._list, directory)
        if claims:
            if self._is_abandoned(claims[0]):
                await self._work(await self._in_thread(Claim, directory, claims[0].name, create=False))
            return True
        self._denied = None
        for batch in _batches(ready):
            if self.stopping.is_set() or not (claim := await self._in_thread(self._claim, directory, batch)):
                return True
            await self._work(claim)
        if self._denied:
            raise self._denied
        return bool(ready) or self._inbox.settling

    def _list(self, directory: Folder) -> tuple[list[Entry], list[Ready]]:
        began = time.monotonic()
        claims = claims_of(self.watch.flow, directory)
        ready = [] if claims else self._inbox.ready(directory, began)
        # A huge or distant directory is listed less often.
        self._pause = min(max(LOOK_SECONDS, 4 * (time.monotonic() - began)), 10.0)
        return claims, ready

    def _is_abandoned(self, claim: Entry) -> bool:
        now = time.monotonic()
        self._still_since = {claim: self._still_since.get(claim, now)}
        return claim.modified == RELEASED * 10**9 or now - self._still_since[claim] >= self._takeover

    def _claim(self, directory: Folder, ready: list[Ready]) -> Claim | None:
        """None if another watcher has a claim: its files come first."""
        claim = Claim(directory, fresh_name(self.watch.flow), create=True)
        with claim:
            if len(claims_of(self.watch.flow, directory)) > 1:
                claim.remove()
                return None
            self._denied = claim.take(ready) or self._denied
        return Claim(directory, claim.name, create=False)

    async def _work(self, claim: Claim) -> None:
        with claim:
            over = asyncio.Event()
            heartbeat = asyncio.create_task(self._heartbeat(claim, over))
            try:
                if await self._take_in(claim):
                    await self._in_thread(claim.remove)
                    self._finished = claim.name
            finally:
                over.set()
                await heartbeat

    async def _heartbeat(self, claim: Claim, over: asyncio.Event) -> None:
        while not over.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(self._takeover / 5):
                    await over.wait()
            # Without it, as in another user's folder, a second watcher merely joins in.
            with suppress(OSError):
                await self._in_thread(claim.folder.set_modified, RELEASED if over.is_set() else time.time())

    async def _take_in(self, claim: Claim) -> bool:
        """False if it was told to stop first."""
        entries = await self._in_thread(claim.begin, self._inbox)
        with closing(await self._in_thread(Intake, claim, entries, self.watch, self._finished)) as intake:
            while not intake.finished:
                if self.stopping.is_set() or not await self._hand_over(
                    await self._in_thread(intake.next_offer), intake
                ):
                    return False
                await self._in_thread(intake.put_away)
        if intake.failures:
            watch = self.watch
            log.warning(
                "%s/%s refused %d of its files; see %s/failed",
                watch.tenant,
                watch.flow,
                intake.failures,
                watch.files.dir,
            )
        return True

    async def _hand_over(self, items: list[Item], intake: Intake) -> bool:
        while items:
            receipt = await self._offer(self.watch, items)
            for index, reason in receipt.refused.items():
                intake.refused(items[index], reason)
            if items := [items[index] for index in receipt.again]:
                await self._wait(receipt.wait)
                if self.stopping.is_set():
                    return False
        return True

    async def _wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.stopping.wait()


def _batches(ready: list[Ready]) -> Iterable[list[Ready]]:
    return (ready[start : start + CLAIM_FILES] for start in range(0, len(ready), CLAIM_FILES))


class Watchers:
    """One watcher for each of a changing set of watches. `open_root` is given the tenant."""

    def __init__(self, open_root: Callable[[str], Folder], offer: Offer, takeover: float) -> None:
        self._new = lambda watch: Watcher(watch, partial(open_root, watch.tenant), offer, takeover)
        self._running: dict[tuple[str, str], tuple[Watcher, asyncio.Task[None]]] = {}

    def follow(self, watches: Iterable[Watch]) -> None:
        """Call it again and again: a changed watch starts once the old one has stopped."""
        wanted = {(watch.tenant, watch.flow): watch for watch in watches}
        for key, (watcher, task) in list(self._running.items()):
            if task.done():
                del self._running[key]
            elif wanted.get(key) != watcher.watch:
                watcher.stopping.set()
        for key in wanted.keys() - self._running.keys():
            watcher = self._new(wanted[key])
            self._running[key] = watcher, asyncio.create_task(watcher.serve())

    async def stop(self) -> None:
        self.follow(())
        await asyncio.gather(*(task for _, task in self._running.values()))
