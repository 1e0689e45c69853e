"""Declared keys, their types, and the reading of one against the other."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from flows.language.expressions.compiled import Compiled, Context, Expect, Landing
from flows.language.expressions.compiler import compile_expression
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Entry, Node
from flows.language.source import Located, Source
from flows.language.templates.compiler import compile_template
from flows.language.workspace import Files
from flows.message.errors import MessageError

if TYPE_CHECKING:
    from flows.language.catalog.resolver import Resolver

Values = dict[str, Any]

_FAILED = object()


class Invalid(Exception):
    """A reader refuses a value. Without `where`, the whole value is blamed."""

    def __init__(self, message: str, where: Located | None = None) -> None:
        super().__init__(message)
        self.where = where


class AlreadyReported(Exception):
    """A part of the value was refused, so the whole cannot be made."""


@dataclass(frozen=True)
class Type:
    """`choices` and `keys` are for the reference and for editors; `read` enforces them."""

    name: str
    read: Callable[[Node, "Reader"], Any]
    choices: tuple[str, ...] = ()
    keys: Mapping[str, "Key"] = field(default_factory=dict)


class Example(NamedTuple):
    """A piece of a flow. Run on the message `given`, it ends with the message `gives`, or makes the call `sends`."""

    text: str
    given: str = ""
    gives: str = ""
    sends: str = ""


@dataclass(frozen=True)
class Key:
    """`default` is written as in a file. The key makes no sense without one of `needs`, or with any of `excludes`."""

    name: str
    type: Type
    doc: str
    example: Example | None = None
    default: str = ""
    required: bool = False
    needs: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    effect: str = ""


def table(*keys: Key) -> dict[str, Key]:
    return {key.name: key for key in keys}


class Use(NamedTuple):
    """An expression or template, with the keys that lead to it."""

    keys: tuple[str, ...]
    node: Node
    compiled: Compiled


class Reader:
    """Reads the values of one source, and notes each expression in `uses` for the checks that look across keys."""

    resolver: "Resolver"  # only the reader of a flow has one

    def __init__(self, source: Source, context: Context | None = None, files: Files | None = None) -> None:
        self.source = source
        self.context = context or Context()
        self.files = files or Files(lambda name: None)
        self.uses: list[Use] = []
        self._path: tuple[str, ...] = ()

    def read(self, node: Node, type: Type, label: str = "", failed: Any = None) -> Any:
        """The value, or `failed` once its error has been reported."""
        if node.kind == "broken" or self.source.full:
            return failed
        outer = self._path
        self._path = (*outer, label) if label else outer
        try:
            return type.read(node, self)
        except (Invalid, MessageError) as error:
            prefix = f"`{'.'.join(self._path)}`: " if self._path else ""
            self.source.error(getattr(error, "where", None) or node, f"{prefix}{error}")
        except AlreadyReported:
            pass
        finally:
            self._path = outer
        return failed

    def read_keys(self, entries: Mapping[str, Entry], keys: Mapping[str, Key], owner: Located, what: str) -> Values:
        """The values that could be read, and the defaults of the rest. `what` names the owner in messages."""
        values: Values = {}
        for name, entry in entries.items():
            if name in keys:
                self._check_company(keys[name], entry.key, entries)
                if (value := self.read(entry.value, keys[name].type, name, _FAILED)) is not _FAILED:
                    values[name] = value
            elif not self.source.full:
                hint = suggestion(name, keys) or (f"; expected {either(list(keys))}" if 0 < len(keys) < 9 else "")
                self.source.error(entry.key, f"`{excerpt(name)}` is not a key of {what}{hint}")
        for name, key in keys.items():
            if key.default and name not in values:
                values[name] = key.type.read(Node("scalar", 0, 0, key.default), self)
            elif key.required and name not in entries:
                self.source.error(owner, f"{what} needs the key `{name}`")
        return values

    def read_map(self, node: Node, keys: Mapping[str, Key]) -> Values:
        """The values of a map, all of them good."""
        if node.kind != "map":
            raise unexpected(node, f"a map with the keys {either(list(keys), 'and')}")
        values = self.read_keys(node.entries, keys, node, f"`{'.'.join(self._path)}`")
        if any(name not in values for name, key in keys.items() if key.required or name in node.entries):
            raise AlreadyReported
        return values

    def expression(self, node: Node, expect: Expect | None = None) -> Compiled:
        return self._note(node, compile_expression(node.text, self.context, expect))

    def template(self, node: Node, landing: Landing) -> Compiled:
        return self._note(node, compile_template(node.text, self.context, landing))

    def _note(self, node: Node, compiled: Compiled) -> Compiled:
        for mistake in compiled.mistakes:
            if not self.source.full:
                self.source.error(node.locate(self.source.text, mistake.offset, mistake.end), mistake.message)
        self.uses.append(Use(self._path, node, compiled))
        return compiled

    def _check_company(self, key: Key, where: Node, entries: Mapping[str, Entry]) -> None:
        if key.needs and not any(name in entries for name in key.needs):
            self.source.error(where, f"`{key.name}` needs {either(key.needs)} beside it")
        for name in key.excludes:
            if name in entries:
                self.source.error(where, f"`{key.name}` does not go with `{name}`")


def either(names: list[str] | tuple[str, ...], word: str = "or") -> str:
    *others, last = (f"`{name}`" for name in names)
    return f"{', '.join(others)} {word} {last}" if others else last


def unexpected(node: Node, expected: str, hint: str = "") -> Invalid:
    if node.kind == "scalar":
        found = f"`{excerpt(node.text)}`" if node.text.strip() else "nothing"
    else:
        found = f"a {node.kind}"
    return Invalid(f"found {found}; expected {expected}{hint}", node)
