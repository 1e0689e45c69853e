"""Reads the keys at the top of a flow file."""

from dataclasses import dataclass, field, replace
from typing import Any

from flows.language.declarations.frontmatter import DOOR_KEYS, FRONTMATTER_KEYS
from flows.language.expressions.compiled import Context
from flows.language.grpc import read_method
from flows.language.nodes import Entry
from flows.language.program import Program, QueuePolicy
from flows.language.readers.base import Reader, Use, Values
from flows.language.sections import Document
from flows.language.source import Extent, Located, Source
from flows.message.body import DEFAULT_OPTIONS, ReadOptions
from flows.message.formats import BY_ROW
from flows.message.schemas import Schema
from flows.message.tables import CsvOptions

_TOP = Extent(0, 0)
_CONTEXT_KEYS = ("timezone", "namespaces")
_PLAIN_KEYS = (
    *("description", "library", "mode", "methods", "path", "auth", "timezone", "max_size", "timeout", "rate_limit"),
    *("schema", "response_schema", "coerce", "dedup_key", "dedup_window", "correlation_key", "queue_order_key"),
    *("log_level", "files", "soap", "grpc", "trigger", "idempotency_window"),
)


@dataclass(slots=True)
class Frontmatter:
    """`values` lacks the keys that were refused. `config` has the place where each name is declared."""

    entries: dict[str, Entry]
    values: Values
    uses: list[Use]
    config: dict[str, Located]
    assign_schemas: dict[str, Schema] = field(default_factory=dict)

    def refused(self, key: str) -> bool:
        """What depends on a refused key is not checked: that would only repeat its error."""
        return key in self.entries and key not in self.values

    @property
    def bound(self) -> tuple[str, ...]:
        """The assign that the trigger's payload is put in, if there is one."""
        binds = self.values["trigger"].spec.binds if "trigger" in self.values else ""
        return (binds,) if binds else ()

    @property
    def effects(self) -> frozenset[str]:
        return frozenset(self.values.get("effects", ()))


def read_frontmatter(document: Document, reader: Reader) -> Frontmatter:
    """Also gives `reader` the flow's time zone and namespaces."""
    entries, source = document.frontmatter.entries, document.source
    # Expressions cannot be compiled before these two are known. Their errors are reported by the second reading.
    early = {name: entries[name] for name in _CONTEXT_KEYS if name in entries}
    known = Reader(Source("")).read_keys(early, {name: FRONTMATTER_KEYS[name] for name in _CONTEXT_KEYS}, _TOP, "")
    if "requires" in entries:
        reader.read(entries["requires"].value, FRONTMATTER_KEYS["requires"].type, "requires")
    filters = reader.resolver.filters(source)
    reader.context = Context(known["timezone"].key, known.get("namespaces", {}), filters=filters)
    values = reader.read_keys(entries, FRONTMATTER_KEYS, _TOP, "the frontmatter")

    config: dict[str, Located] = {node.text: node for node in values.get("config", ())}
    if values["auth"].secret:
        config.setdefault(values["auth"].secret, entries["auth"].value.entries["secret"].value)
    for name in DOOR_KEYS if values["library"] else ():
        if name in entries:
            source.error(entries[name].key, f"a library has no door, so it takes no `{name}`")
    if "methods" in entries and entries["methods"].value.value == []:
        source.error(entries["methods"].value, "`methods` is empty, so no request could reach the flow")
    if values.get("soap") is not None:
        from flows.language.soap import read_contract  # few flows need it

        values |= read_contract(values, entries, reader)
    elif values["auth"].scheme == "wsse" and ("soap" in values or "soap" not in entries):
        source.error(entries["auth"].value, "`auth: wsse` needs `soap`")
    if values["auth"].scheme == "wsse" and "trigger" in entries:
        problem = "`auth: wsse` cannot go with `trigger`, whose events would keep their tokens; make it two flows"
        source.error(entries["auth"].value, problem)
    if "files" in values and values["files"].by_row:
        _check_rows(values, entries, source)
    values["grpc"] = read_method(values, entries, source)
    return Frontmatter(entries, values, reader.uses, config)


def _check_rows(values: Values, entries: dict[str, Entry], source: Source) -> None:
    if values.get("format") not in (None, *(each.name for each in BY_ROW)):
        *others, last = (f"`{each.name}`" if each.is_table else f"lines of `{each.name}`" for each in BY_ROW)
        source.error(entries["format"].value, f"`each: row` reads {', '.join(others)}, or {last}")
    if "schema" in values and values["schema"].shape.is_list:
        source.error(entries["schema"].key, "with `each: row` a message is one row, but this schema describes a list")


def make_program(frontmatter: Frontmatter, document: Document, **parts: Any) -> Program:
    values, source = frontmatter.values, document.source
    return Program(
        name=values["flow"],
        tenant=values["tenant"],
        tenant_span=source.span(frontmatter.entries["tenant"].value),
        read_options=_read_options(values),
        effects=frontmatter.effects,
        config={name: source.span(where) for name, where in frontmatter.config.items()},
        schedules=values.get("schedule", ()),
        queue=QueuePolicy(values["queue_max_attempts"], values["queue_backoff"], values.get("queue_concurrency")),
        key_templates={key: entry.value.text for key, entry in frontmatter.entries.items() if key.endswith("_key")},
        persist=tuple(node.text for node in values.get("persist", ())),
        **{key: values[key] for key in _PLAIN_KEYS if key in values},
        **parts,
    )


def _read_options(values: Values) -> ReadOptions:
    csv = values.get("csv")
    if "schema" in values and (columns := values["schema"].columns):
        csv = replace(csv or CsvOptions(), optional_columns=columns)
    is_typed = values.get("soap") and "schema" in values and values["schema"].json is not None
    fields = tuple(values["schema"].shape.properties) if is_typed else ()
    if "files" in values:
        # People make these tables, and a note can tell them what to do about a doubtful row.
        csv = csv or CsvOptions()
        csv = replace(csv, units=csv.units or "refuse", totals=csv.totals or "refuse")
    options = ReadOptions(values.get("format"), values.get("charset"), csv, fields)
    # A body reads faster with the very default than with its equal.
    return DEFAULT_OPTIONS if options == DEFAULT_OPTIONS else options
