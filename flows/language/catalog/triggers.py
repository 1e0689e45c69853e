"""Reads a flow's `trigger`, with its `connection`, `with` and `every`."""

import json

from flows.language.catalog.arguments import ask_binding, check_arguments
from flows.language.catalog.model import TriggerSpec
from flows.language.expressions.compiler import compile_expression
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.frontmatter import Frontmatter
from flows.language.nodes import Node
from flows.language.program import Trigger
from flows.language.readers.base import Invalid, Reader, Type, either
from flows.language.source import Source
from flows.language.steps import Evaluator
from flows.language.token import Token
from flows.message.values import Value

_KEYS_READ_ON_ARRIVAL = ("dedup_key", "correlation_key", "queue_order_key")


def read_trigger(frontmatter: Frontmatter, reader: Reader) -> None:
    """Puts a Trigger in the place of its name among the values, or leaves the key refused."""
    node = frontmatter.values.pop("trigger")
    if not frontmatter.refused("connection"):
        reader.read(node, Type("trigger", lambda *_: _read(node, frontmatter, reader)))


def _read(node: Node, frontmatter: Frontmatter, reader: Reader) -> None:
    entries, values, source = frontmatter.entries, frontmatter.values, reader.source
    namespace, _, name = node.text.partition(".")
    entry = reader.resolver.connector(namespace)
    triggers = entry.manifest.triggers
    if name not in triggers:
        known = f"; it has {either(list(triggers), 'and')}" if 0 < len(triggers) < 9 else ""
        raise Invalid(f"{entry} has no trigger `{excerpt(name)}`{suggestion(name, triggers) or known}")
    spec = triggers[name]

    named = values.get("connection")
    choose = Type(
        "connection", lambda *_: reader.resolver.connection(entry, named.text if named else None, spec.scopes, name)
    )
    facts = reader.read(named or node, choose)
    overlay = facts.overlay if facts else {}
    given = entries["with"].value if "with" in values else None
    if "every" in entries and spec.kind != "poll":
        source.error(entries["every"].key, f"`every` is for a poll, and `{node.text}` is of kind `{spec.kind}`")
    if spec.kind == "external" and given:
        source.error(entries["with"].key, f"`{node.text}` is external, so there is nothing to ask of its source")
    elif not frontmatter.refused("with"):
        check_arguments(given, spec.input, overlay, frontmatter.uses, node, source)
        ask_binding(entry, facts.binding if facts else "", name, given, frontmatter.uses, source)
    _check_uses(spec, frontmatter, source)

    paths = spec.output.for_paths(overlay) if spec.output.schema else None
    if paths and spec.binds:
        frontmatter.assign_schemas[spec.binds] = paths
    values["mask"] = (*values.get("mask", ()), *spec.output.sensitive)
    if spec.delivery_id and "dedup_key" not in entries:
        steps = [spec.delivery_id] if spec.delivery_id in spec.output.fields else spec.delivery_id.split(".")
        path = "$" + "".join(f"[{json.dumps(step)}]" for step in steps)
        values["dedup_key"] = compile_expression(path, reader.context).evaluate
    values["trigger"] = trigger = Trigger(
        *(
            entry,
            spec,
            facts.name if facts else "",
            values.get("with"),
            dict(sorted(given.value.items())) if given else {},
        ),
        *(values.get("every", spec.every), paths, compile_expression("$", reader.context, "held").evaluate),
    )
    for key in _KEYS_READ_ON_ARRIVAL:
        if key in entries and key in values and spec.binds:
            values[key] = _after_binding(trigger, values[key])


def _after_binding(trigger: Trigger, evaluate: Evaluator) -> Evaluator:
    def bound(token: Token) -> Value:
        trigger.bind(token)
        return evaluate(token)

    return bound


def _check_uses(spec: TriggerSpec, frontmatter: Frontmatter, source: Source) -> None:
    for use in frontmatter.uses:
        for path in use.compiled.paths:
            where = use.node.locate(source.text, path.start, path.end)
            if path.root == "ctx":
                continue
            if use.keys[0] == "with":
                source.error(where, "a trigger's input is there before any message, so it can read only `ctx`")
            elif use.keys[0] == "correlation_key":
                bound = path.root == "assigns" and path.steps[:1] == (spec.binds,)
                field = ".".join(map(str, path.steps[1:] if bound else path.steps))
                if not (bound or path.root == "$") or field not in spec.correlate_on:
                    allowed = either(spec.correlate_on, "and") if spec.correlate_on else "no field"
                    source.error(where, f"the trigger's `correlate_on` lets {allowed} feed a `correlation_key`")
