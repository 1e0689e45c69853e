"""The file connector away from its installation: it learns the flows from the door, and posts what it reads."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

import httpx
import msgspec

from connectors.files.folder import Folder
from connectors.files.offers import Item, Receipt, Watch, not_now
from connectors.files.watcher import Watchers

log = logging.getLogger(__name__)
ASK_SECONDS = 1.0


class DoorError(Exception):
    """`lasting` if asking again cannot help until a person has acted."""

    def __init__(self, message: str, lasting: bool = False) -> None:
        super().__init__(message)
        self.lasting = lasting


class RemoteDoor:
    def __init__(self, client: httpx.AsyncClient) -> None:
        self._client = client
        self._trouble = ""

    async def watches(self) -> list[Watch]:
        answer = await self._ask("GET", "files/", None)
        try:
            return msgspec.json.decode(answer, type=list[Watch])
        except msgspec.DecodeError:
            raise DoorError("the server does not answer as Farend does", lasting=True) from None

    async def offer(self, watch: Watch, items: list[Item]) -> Receipt:
        """Whatever went wrong, the items can be offered again: the door knows them by their ids."""
        try:
            answer = await self._ask("POST", f"files/{watch.tenant}/{watch.flow}", msgspec.msgpack.encode(items))
            return msgspec.json.decode(answer, type=Receipt)
        except (DoorError, msgspec.DecodeError) as error:
            self.complain(error)
            return not_now(items)

    def complain(self, error: Exception) -> None:
        if self._trouble != str(error):
            self._trouble = str(error)
            log.warning("Files wait, because %s", error)

    async def _ask(self, method: str, path: str, body: bytes | None) -> bytes:
        try:
            answer = await self._client.request(method, path, content=body)
        except httpx.HTTPError as error:
            raise DoorError(f"the server cannot be reached: {str(error) or type(error).__name__}") from error
        status = answer.status_code
        if status == 401:
            raise DoorError("the server does not accept the key in FAREND_KEY", lasting=True)
        if status == 403:
            raise DoorError("the key in FAREND_KEY may not deliver to this flow", lasting=True)
        if status != 200:
            raise DoorError(f"the server answered {status} {answer.reason_phrase}", status < 500 and status != 429)
        return answer.content


async def serve(
    url: str, key: str, open_root: Callable[[str], Folder], takeover: float, stopping: asyncio.Event
) -> None:
    """Raises DoorError if the first answer shows a wrong key or address. Any later trouble is waited out."""
    async with httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {key}"}, timeout=30) as client:
        door = RemoteDoor(client)
        watchers = Watchers(open_root, door.offer, takeover)
        answered = False
        while not stopping.is_set():
            watches = []
            try:
                watches = await door.watches()
                if not watches and not answered:
                    log.warning("No published flow of this key has `files` yet.")
                answered = True
            except DoorError as error:
                if error.lasting and not answered:
                    raise
                door.complain(error)
            watchers.follow(watches)
            with suppress(TimeoutError):
                async with asyncio.timeout(ASK_SECONDS):
                    await stopping.wait()
        await watchers.stop()
