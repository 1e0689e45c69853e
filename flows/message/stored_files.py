"""Addresses for a flow's stored files, so that schemas and stylesheets can name each other and nothing else."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from types import SimpleNamespace
from typing import Any, cast
from urllib.parse import quote, unquote

from lxml import etree

from flows.message.errors import MessageError

ReadFile = Callable[[str], bytes | None]

# Resolving `../x` stops silently at the root of an address, so the flow's folder lies below it.
FOLDER = "stored:///.flow/"
_SCHEME = re.compile(r"\s*[A-Za-z][A-Za-z0-9+.-]*:")


def address_of(name: str) -> str:
    return FOLDER + quote(name)


def name_of(address: str) -> str:
    return unquote(address.removeprefix(FOLDER))


def name_beside(referrer: str, reference: str) -> str:
    """The stored file that `reference` means when the file `referrer` holds it."""
    name = posixpath.normpath(posixpath.join(posixpath.dirname(referrer), unquote(reference)))
    if _SCHEME.match(reference) or name.startswith(("/", "../")):
        raise MessageError(f"{reference} is outside the flow's folder; save a copy beside the flow and name that")
    return name


def read_stored(name: str, read_file: ReadFile) -> bytes:
    content = read_file(name)
    if content is None:
        raise MessageError(f"there is no file {name} beside the flow")
    return content


def read_address(address: str, read_file: ReadFile) -> bytes:
    if not address.startswith(FOLDER):
        shown = address.replace("stored:///", "../")
        raise MessageError(f"{shown} is outside the flow's folder; save a copy beside the flow and name that")
    return read_stored(name_beside("", address.removeprefix(FOLDER)), read_file)


def stored_parser(read_file: ReadFile) -> etree.XMLParser:
    """An XML parser whose documents can include stored files only."""

    class StoredFiles(etree.Resolver):
        # This must raise rather than give None, after which libxml2 would try the disk.
        def resolve(self, url: str, public_id: str, context: Any) -> Any:  # type: ignore[override]
            return self.resolve_string(read_address(url, read_file), context, base_url=url)

    parser = etree.XMLParser(resolve_entities="internal", no_network=True)  # type: ignore[arg-type]
    parser.resolvers.add(StoredFiles())
    return parser


def _keep_resolvers_in_force() -> None:
    """lxml sets a global hook for its resolvers as each parse begins, and puts back what it found as that ends.

    So a parse that ended in one thread would take the hook from a schema that loads its imports in another. If two
    parses overlap once, and the later one ends last, it puts lxml's hook back, and every parse after it does too.
    """
    began, may_end = Event(), Event()

    def first(_: int) -> bytes:
        began.set()
        may_end.wait()
        return b""

    def second(_: int) -> bytes:
        may_end.set()
        thread.join()
        return b""

    def parse(read: Callable[[int], bytes]) -> None:
        with suppress(etree.XMLSyntaxError):
            etree.parse(cast(Any, SimpleNamespace(read=read)))

    (thread := Thread(target=parse, args=[first])).start()
    began.wait()
    parse(second)


_keep_resolvers_in_force()
