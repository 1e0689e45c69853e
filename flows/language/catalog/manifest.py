"""Reads a manifest. Mistakes go to the reader's source, with their places."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from flows.language.catalog import keys
from flows.language.catalog.data import DataSpec
from flows.language.catalog.data_reader import read_data, read_schema
from flows.language.catalog.model import ActionSpec, AuthSpec, ConnectionField, Manifest, TriggerSpec
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.readers.base import AlreadyReported, Invalid, Key, Reader, Type, Values
from flows.language.readers.plain import map_of, matching
from flows.language.source import Extent
from flows.message.errors import MessageError

SECRET_NAME = re.compile(r"authorization|cookie|(?:password|passphrase|secret|token|(?:api|private)[-_]?key)$", re.I)
_FIELD_NAME = matching("name", "[A-Za-z_][A-Za-z0-9_]{0,62}", "a name of letters, digits and underscores")


def read_manifest(root: Node, reader: Reader, thorough: bool = True) -> Manifest | None:
    """Unless `thorough`, schemas are compiled only when they are used: for content that was checked before."""
    return _ManifestReader(reader, thorough).read(root)


class _ManifestReader:
    def __init__(self, reader: Reader, thorough: bool) -> None:
        self.reader = reader
        self.thorough = thorough
        self.shared: dict[str, Any] = {}
        self.written: list[tuple[DataSpec, Node]] = []

    def read(self, root: Node) -> Manifest | None:
        reader = self.reader
        values = reader.read_keys(root.entries, keys.MANIFEST_KEYS, root, "a manifest")
        self.shared.update(dict.fromkeys(values["schemas"].entries if "schemas" in values else (), True))
        self.shared.update(self._each(values, "schemas", None, self._shared))
        fields = self._each(values, "connection", _FIELD_NAME, self._field)
        actions = self._each(values, "actions", keys.MEMBER, self._action)
        triggers = self._each(values, "triggers", keys.MEMBER, self._trigger)
        if self.thorough and not reader.source.failed:
            self._check_schemas()
        if reader.source.failed:
            return None
        manifest = Manifest(
            values["connector"],
            values["version"],
            values.get("title", ""),
            values.get("description", ""),
            AuthSpec(**values.get("auth", {})),
            fields,
            self.shared,
            actions,
            triggers,
        )
        for node in values.get("fixtures", ()) if self.thorough else ():
            reader.read(node, Type("fixture", lambda node, _: self._fixture(node, manifest)), "fixtures")
        return None if reader.source.failed else manifest

    def _each(self, values: Values, key: str, name: Type | None, read: Callable[[str, Node], Any]) -> dict[str, Any]:
        if key not in values:
            return {}
        names = iter(values[key].entries.items())

        def item(node: Node, _: Reader) -> Any:
            return read(next(name for name, entry in names if entry.value is node), node)

        return self.reader.read(values[key], map_of(Type(key, item), name), key, {})

    def _shared(self, name: str, node: Node) -> Any:
        schema = read_schema(node, self.reader, self.shared)
        if isinstance(schema, dict):
            self.written.append((DataSpec(name, schema), node))
        return schema

    def _field(self, name: str, node: Node) -> ConnectionField:
        values = self.reader.read_map(node, keys.FIELD_KEYS)
        field = ConnectionField(in_host=bool(values.pop("in", None)), **values)
        if SECRET_NAME.search(name) and field.type == "string" and not field.sensitive:
            raise Invalid("this looks like a credential; mark it `sensitive: true`, or leave it to `auth`")
        if field.sensitive and (field.default is not None or field.enum or field.in_host):
            raise Invalid("a manifest carries no secret, so a `sensitive` field has no `default`, `enum` or `in`")
        if field.default is not None:
            schema: dict[str, Any] = {"type": field.type}
            schema |= {"enum": list(field.enum)} if field.enum else {}
            schema |= {"pattern": field.pattern} if field.pattern else {}
            self._fits(DataSpec(name, schema), field.default, node.entries["default"].value)
        return field

    def _member(self, name: str, node: Node, table: dict[str, Key]) -> Values:
        values = self.reader.read_map(node, table)
        for side in ("input", "output"):
            given = values.get(side)
            data = values[side] = read_data(given, self.reader, f"{name}.{side}", self.shared)
            if given is not None:
                self.written.append((data, given))
        return values

    def _check_schemas(self) -> None:
        """All at once, since many may lead to the same shared ones; one by one only to find the place of a mistake."""
        if _mistake_in({"anyOf": [{}, *self.shared.values(), *(data.schema for data, _ in self.written)]}, self.shared):
            anything = dict.fromkeys(self.shared, True)
            for data, node in self.written:
                if mistake := _mistake_in(data.schema, anything):
                    self.reader.source.error(_blamed(node, mistake), mistake)
            if not self.reader.source.failed:
                self.reader.source.error(Extent(0, 0), "a `$ref` leads to no part of `schemas`")
            return
        for data, node in self.written:
            if data.place.endswith(".input"):
                self.reader.read(node, Type("input", partial(self._check_input, data)))

    def _check_input(self, data: DataSpec, node: Node, _: Reader) -> None:
        if data.top.get("type", "object") != "object":
            raise Invalid("the input is given by name in `with`, so its schema must describe an object", node)
        for name, value in data.defaults.items():
            if problems := DataSpec(name, data.fields[name], self.shared).failures(value):
                where = node.entries[name].value if name in node.entries else node
                raise Invalid(f"the default does not fit: {problems[0]}", where)

    def _action(self, name: str, node: Node) -> ActionSpec:
        action = ActionSpec(name, **self._member(name, node, keys.ACTION_KEYS))
        if field := action.idempotency_input:
            where = node.entries["idempotency_input"].value
            if action.idempotency != "keyed":
                raise Invalid("`idempotency_input` needs `idempotency: keyed`", where)
            if field not in action.input.fields:
                raise Invalid(f"the input has no `{excerpt(field)}`{suggestion(field, action.input.fields)}", where)
            if action.input.fields[field].get("type", "string") != "string":
                raise Invalid(f"a key is text, so `{field}` must be of type string", where)
        if action.deterministic and action.writes:
            raise Invalid("only an action with `effects: read` is `deterministic`", node.entries["deterministic"].key)
        if action.validated_output and "output" not in node.entries:
            raise Invalid("`validated_output` needs an `output`", node.entries["validated_output"].key)
        return action

    def _trigger(self, name: str, node: Node) -> TriggerSpec:
        trigger = TriggerSpec(name, **self._member(name, node, keys.TRIGGER_KEYS))
        known = trigger.output.fields
        for key, fields in (("delivery_id", [trigger.delivery_id]), ("correlate_on", trigger.correlate_on)):
            for field in fields:
                if field and known and field not in known and field.partition(".")[0] not in known:
                    problem = f"the output has no `{excerpt(field)}`{suggestion(field, known)}"
                    raise Invalid(problem, node.entries[key].value)
        if "every" in node.entries and trigger.kind != "poll":
            raise Invalid("`every` is for a trigger of kind `poll`", node.entries["every"].key)
        return trigger

    def _fixture(self, node: Node, manifest: Manifest) -> None:
        values = self.reader.read_map(node, keys.FIXTURE_KEYS)
        kind = "trigger" if "trigger" in values else "action"
        members = manifest.triggers if kind == "trigger" else manifest.actions
        name = values.get(kind, "")
        if name not in members:
            raise Invalid(f"a fixture names an `action` or a `trigger` of this manifest{suggestion(name, members)}")
        member = members[name]
        if "input" in values:
            self._fits(member.input, member.input.defaults | values["input"], node.entries["input"].value)
        if "output" in values:
            self._fits(member.output, values["output"], node.entries["output"].value)

    def _fits(self, data: DataSpec, value: Any, where: Node) -> None:
        if self.reader.source.failed:
            raise AlreadyReported
        if self.thorough and (problems := data.failures(value)):
            raise Invalid(f"this does not fit: {'; '.join(problems[:3])}", where)


def _mistake_in(schema: dict[str, Any], shared: dict[str, Any]) -> str:
    try:
        DataSpec("", schema, shared).checker  # noqa: B018
    except MessageError as error:
        return str(error)
    return ""


def _blamed(node: Node, message: str) -> Node:
    """The deepest part of a schema that the validator's complaint names."""
    path = re.search(r"JSON Schema: (?:at )?([^\s,]+)", message)
    for step in path[1].split("/") if path else ():
        node = node.entries[step].value if step in node.entries else node
    return node
