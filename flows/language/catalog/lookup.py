"""What the compiler may ask about connectors and connections. It learns no value of a connection."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from flows.language.catalog.model import Entry, Version

# A version keeps its pins among its files, under names that no flow can use.
PINS = ":catalog"


def pin_name(entry: Entry) -> str:
    return f"{PINS}/{entry.content.name}/{entry.content.version}/{entry.digest}"


class Unsupported(Exception):
    """The flow is sound, but this installation cannot run it."""


@dataclass(frozen=True, slots=True)
class ConnectionFacts:
    """`fields` are the names of those that are set, and `major` is the version of the manifest that it was made for.

    `overlay` has a JSON Schema for each region. `binding` is a kind, or empty for the first that there is.
    `problem` says why it cannot be used, such as a credential that is missing or cannot be read.
    """

    name: str
    major: int
    default: bool = False
    fields: frozenset[str] = frozenset()
    scopes: frozenset[str] = frozenset()
    overlay: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    binding: str = ""
    has_base_url: bool = False
    problem: str = ""


class Catalog(Protocol):
    """As one tenant sees it. `advice` says how to get a namespace into it."""

    advice: str

    def namespaces(self) -> Collection[str]:
        """For "did you mean", and to tell which names in an expression are filter packages."""

    def versions(self, namespace: str) -> Collection[Version]: ...

    def entry(self, namespace: str, version: Version) -> Entry:
        """Raises Unsupported if its content is damaged."""

    def connections(self, connector: str) -> Sequence[ConnectionFacts] | None:
        """None where they are not to be checked: without a database, or in a version that is published already."""

    def pinned_default(self, connector: str) -> str | None:
        """In a published version, the connection that was chosen for the steps that name none."""
