"""What an import makes, whatever it is made from."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from flows.language.catalog.data import SHARED

Document = dict[str, Any]
_LONGEST_SUMMARY = 160
_LONGEST_NAME = 190
_SECRET = re.compile(r"passw(or)?d$|secret$|api_?key$|(access|auth|refresh)_?token$", re.IGNORECASE)


@dataclass
class Draft:
    """`manifest` and `binding` hold what comes before their actions. `files` go beside the binding."""

    kind: str
    manifest: Document = field(default_factory=dict)
    binding: Document = field(default_factory=dict)
    actions: dict[str, tuple[Document, Document]] = field(default_factory=dict)
    schemas: Document = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, name: str, promised: Document, bound: Document) -> None:
        self.actions[free_name(identifier(name), self.actions)] = without_empty(promised), bound

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def set_address(self, address: str) -> None:
        try:
            parts = urlsplit(address)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            usable = False
        if usable and not re.search(r"[{}\s]", address):
            self.binding["base_url"] = address
        elif address.startswith("/") and not address.startswith("//"):
            self.note(f"The document names no host: give each connection --base-url https://HOST{address}.")
        else:
            self.note("The document has no address that can be used: give each connection one with --base-url.")

    def documents(self, name: str) -> tuple[Document, Document]:
        manifest = {"manifest": 1, "connector": name, "version": "1.0.0", **self.manifest}
        manifest |= {"actions": {key: pair[0] for key, pair in self.actions.items()}, "schemas": self.schemas}
        binding = {"binding": 1, "connector": name, "kind": self.kind, **self.binding}
        return without_empty(manifest), binding | {"actions": {key: pair[1] for key, pair in self.actions.items()}}


class SharedSchemas(ABC):
    """Names the manifest's `schemas`. A schema is filled in after it is named, since it may lead to itself."""

    def __init__(self, schemas: Document) -> None:
        self._schemas = schemas
        self._names: dict[Any, str] = {}
        self._waiting: list[Any] = []

    def reference(self, source: Any, name: str) -> Document:
        if source not in self._names:
            self._names[source] = name = free_name(identifier(name), self._schemas)
            self._schemas[name] = {}
            self._waiting.append(source)
        return {"$ref": SHARED + self._names[source]}

    def finish(self) -> None:
        for source in self._waiting:
            self._schemas[self._names[source]] = self.define(source)

    @abstractmethod
    def define(self, source: Any) -> Document: ...


def field_map(properties: Document, required: Container[str]) -> Document:
    """A map of fields or, where a field needs `required` for its own fields too, the same as a schema."""
    if any("required" in schema and name in required for name, schema in properties.items()):
        return object_schema(properties, required)
    return {name: schema | {"required": True} if name in required else schema for name, schema in properties.items()}


def object_schema(properties: Document, required: Container[str], closed: bool = True) -> Document:
    schema = {"type": "object", "required": [name for name in properties if name in required], "properties": properties}
    return without_empty(schema) | ({"additionalProperties": False} if closed else {})


def marked(name: str, schema: Document) -> Document:
    """Masking too much costs a reviewer a line. Masking too little puts a password in the journal."""
    return schema | {"sensitive": True} if _SECRET.search(name) else schema


def classes(**codes: tuple[str, ...]) -> Document:
    return {code: {"class": name} for name, listed in codes.items() for code in listed}


def summary(text: Any) -> str:
    """The first sentence, on one line. The source document has the rest."""
    paragraph = text.strip().partition("\n\n")[0] if isinstance(text, str) else ""
    words = " ".join(re.sub(r"\[([^\[\]]*)\]\([^()]*\)", r"\1", paragraph[:2000]).split())
    sentence = re.split(r"(?<=\w\w[.!?]) (?=[A-Z])", words, maxsplit=1)[0]
    return sentence if len(sentence) <= _LONGEST_SUMMARY else sentence[:_LONGEST_SUMMARY].rpartition(" ")[0] + " …"


def identifier(text: str) -> str:
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_")[:_LONGEST_NAME]
    return name if name[:1].isalpha() else f"_{name}"


def free_name(name: str, taken: Container[str]) -> str:
    free, number = name, 1
    while free in taken:
        number += 1
        free = f"{name}_{number}"
    return free


def without_empty(document: Document) -> Document:
    return {key: value for key, value in document.items() if value not in ("", [], {}, None)}
