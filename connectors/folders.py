"""For bindings: a poll that takes files from a far end's folder, just as the file door takes them from ours."""

import asyncio
import posixpath
from collections.abc import Awaitable, Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager
from functools import partial
from time import monotonic
from typing import Any

from connectors.bindings.base import Accept, Consumed, Context, Event, Input
from connectors.files.folder import Entry, Folder
from connectors.files.offers import Item, Receipt, Watch
from connectors.files.watcher import Watcher
from flows.language.program import Files
from flows.language.readers.base import Invalid
from flows.language.readers.plain import seconds_in
from flows.message import json
from flows.message.body import Body

__all__ = ["Entry", "Folder", "consumed_files", "folder_mistakes", "poll_folder"]

# One node holds a trigger at a time, so a claim that shows no life is soon taken up.
TAKEOVER_SECONDS = 2.5


def folder_mistakes(input: Input) -> Iterator[tuple[str, str]]:
    if isinstance(input.get("settle"), str):
        try:
            seconds_in(input["settle"])
        except Invalid as error:
            yield "settle", str(error)


def consumed_files(input: Input, account: Hashable) -> Consumed:
    """`account` is equal for connections that see the same files."""
    place = account, posixpath.normpath(str(input["dir"]))
    what = f"such files from `{input['dir']}` on the same server"
    return Consumed(place, what, "change `dir` or `pattern`", _patterns(input))


async def poll_folder(
    open_root: Callable[[Context], AbstractAsyncContextManager[Folder]], input: Input, accept: Accept, context: Context
) -> None:
    """Runs until cancelled. `open_root` is entered for each visit, and gives the folder that `dir` lies in."""
    listener = context.listener
    assert listener
    by_row = input["each"] == "row"
    files = Files(input["dir"], _patterns(input), seconds_in(input["settle"]), input.get("marker"), by_row)
    watch = Watch(context.tenant.slug, listener.flow, files, listener.options, context.ceiling)
    # Its own threads, since a slow server must not use up those that all flows share.
    threads = ThreadPoolExecutor(2, context.connection.connector)

    def in_thread(work: Callable[..., Any], *arguments: Any, **named: Any) -> Awaitable[Any]:
        return asyncio.get_running_loop().run_in_executor(threads, partial(work, *arguments, **named))

    async def offer(_: Watch, items: list[Item]) -> Receipt:
        await asyncio.gather(*(accept(_event_of(item)) for item in items))
        return Receipt()

    try:
        while True:
            began = monotonic()
            await context.connection.credentials.take_turn(context)
            async with open_root(context) as root:
                await Watcher(watch, lambda: root, offer, TAKEOVER_SECONDS, in_thread).drain()
            await asyncio.sleep(began + listener.every - monotonic())
    finally:
        threads.shutdown(wait=False)


def _patterns(input: Input) -> tuple[str, ...]:
    return tuple(map(str, input["pattern"] if isinstance(input["pattern"], list) else [input["pattern"]]))


def _event_of(item: Item) -> Event:
    event, identity = partial(Event, file_place=item.place), f"file {item.id}"
    if item.row is None:
        return event(Body.of_bytes(item.body, item.content_type), identity=identity, facts={"file": item.file})
    return event(json.decode(item.body), identity=f"{identity} {item.row}", facts={"file": item.file, "row": item.row})
