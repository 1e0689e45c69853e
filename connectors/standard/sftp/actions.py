"""list, get, put and move. Only a rename changes what a reader sees, so only a rename can be in doubt."""

import errno
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from fnmatch import translate
from os import fsencode
from posixpath import dirname

from connectors.bindings.base import Context, Input
from connectors.clients import preparing, shared_client
from connectors.standard.sftp.arguments import content_of, path_of
from connectors.standard.sftp.server import Server, connect
from connectors.values import Body, Value, type_of
from connectors.wire import ActionFailed, AnswerLost, NeverSent, WireError

_CODES = {
    errno.ENOENT: "missing",
    errno.EACCES: "denied",
    errno.EEXIST: "exists",
    errno.ENOTSUP: "unsupported",
    errno.EFBIG: "too_large",
    errno.EIO: "failure",
    errno.EAGAIN: "failure",
}


@contextmanager
def translated(lost: type[WireError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in _CODES and error.filename is not None:
            raise ActionFailed(_CODES[error.errno], _printable(f"{error.filename}: {error.strerror}")) from error
        raise lost("the connection to the server was lost", str(error)) from error


async def perform(action: str, input: Input, context: Context) -> Value | Body:
    async with shared_client(context, connect) as server:
        if action in ("put", "move"):
            return await _place(server, action, input, context)
        with translated(AnswerLost):
            if action == "list":
                return await _list(server, input)
            path = path_of("path", input)
            return Body.of_bytes(await server.read(path, context.ceiling), input.get("content_type") or type_of(path))


async def _list(server: Server, input: Input) -> Value:
    fits = re.compile(translate(input["pattern"]), re.IGNORECASE).match
    return [
        {
            "name": _printable(entry.name),
            "kind": entry.kind,
            "size": entry.size,
            "modified": datetime.fromtimestamp(entry.modified // 10**9, UTC),
        }
        for entry in sorted(await server.entries(path_of("dir", input), fits))
    ]


async def _place(server: Server, action: str, input: Input, context: Context) -> Value:
    puts, overwrite = action == "put", input["overwrite"]
    target, source = path_of("path" if puts else "to", input), None
    try:
        async with preparing(context, math.inf):
            with translated(NeverSent):
                if input["create_folders"]:
                    await server.require_folder(dirname(target) or ".", create=True)
                source = (
                    await server.upload(target, content_of(input).raw, overwrite) if puts else path_of("path", input)
                )
                replace = source is not None and await server.replaces(target, overwrite)
        if source is not None:
            await _announce(server, context, source if puts else None)
            with translated(AnswerLost):
                await server.rename(source, target, replace)
    except ActionFailed:
        if puts and source:
            await server.discard(source)
        raise
    return {"path": target}


async def _announce(server: Server, context: Context, draft: str | None) -> None:
    try:
        await context.about_to_send()
    except NeverSent:
        if draft:
            await server.discard(draft)
        raise
    if not server.alive:
        raise NeverSent("the connection to the server was lost")


def _printable(name: str) -> str:
    return fsencode(name).decode(errors="replace")
