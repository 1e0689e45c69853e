"""Addresses for a flow's stored files, so that schemas and stylesheets can name each other and nothing else."""

import posixpath
import re
from collections.abc import Callable
from typing import Any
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
