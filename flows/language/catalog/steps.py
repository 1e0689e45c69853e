"""Reads a step's `action`, and checks the paths by which later steps read its result."""

from collections import defaultdict

from flows.language.catalog.arguments import ask_binding, check_arguments, escaping_html, sensitive_sources
from flows.language.catalog.model import ActionSpec
from flows.language.drafts import Draft, Sequences
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.frontmatter import Frontmatter
from flows.language.links import links_of
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Reader, Type, Values, either
from flows.language.source import Source
from flows.language.steps import Action, Idempotency
from flows.message.schemas import Schema


def read_action(draft: Draft, values: Values, reader: Reader) -> Action | None:
    if "connection" in draft.section.entries and "connection" not in values:
        return None
    return reader.read(values["action"], Type("action", lambda node, _: _action(node, draft, values, reader)))


def read_http_connection(node: Node, reader: Reader) -> str:
    """The `connection` of a plain endpoint."""
    resolver = reader.resolver
    reader.read(node, Type("connection", lambda *_: resolver.connection(resolver.connector("http"), node.text, ())))
    return node.text


def _action(node: Node, draft: Draft, values: Values, reader: Reader) -> Action:
    entries, source = draft.section.entries, reader.source
    namespace, _, name = node.text.partition(".")
    entry = reader.resolver.connector(namespace)
    actions = entry.manifest.actions
    if name not in actions:
        hint = suggestion(name, actions) or (f"; it has {either(list(actions), 'and')}" if 0 < len(actions) < 9 else "")
        raise Invalid(f"{entry} has no action `{excerpt(name)}`{hint}")
    spec = actions[name]
    idempotency = values.get("idempotency", spec.idempotency)
    _check_keys(spec, idempotency, draft, node, source)

    named = entries["connection"].value if "connection" in entries else None
    wanted = named.text if named else None
    choose = Type("connection", lambda *_: reader.resolver.connection(entry, wanted, spec.scopes, name))
    facts = reader.read(named or node, choose)
    if idempotency == "keyed" != spec.idempotency:
        binding = entry.binding(facts.binding if facts else "")
        if not (binding and not binding.unsupported(name) and binding.key_header(name)):
            problem = f"`{node.text}` has no way to send a key; if a repeat does no harm, write `inherent`"
            source.error(entries["idempotency"].value, problem)
    overlay = facts.overlay if facts else {}
    given = entries["with"].value if "with" in values else None
    if given or "with" not in entries:
        check_arguments(given, spec.input, overlay, draft.uses, node, source, filled=[spec.idempotency_input])
        ask_binding(entry, facts.binding if facts else "", name, given, draft.uses, source)
    if spec.output.schema:
        draft.result = spec.output.for_paths(overlay)
    draft.mask |= spec.input.sensitive | spec.output.sensitive
    if given:
        draft.mask |= sensitive_sources(given, spec.input.sensitive, draft.uses)
    return Action(
        entry,
        spec,
        facts.name if facts else "",
        escaping_html(values["with"], given, spec.input, reader) if given else None,
        values["timeout"],
        values.get("max_size"),
        values.get("retry", spec.retry),
        values.get("idempotency_key"),
        values.get("cache", "run" if spec.deterministic else None),
        idempotency,
        values.get("errors"),
        values.get("idempotency_window"),
    )


def _check_keys(spec: ActionSpec, idempotency: Idempotency, draft: Draft, node: Node, source: Source) -> None:
    entries, key = draft.section.entries, spec.idempotency_input
    if draft.section.fence:
        source.error(draft.section.fence.tag, "an action takes its input from `with`; give this block its own step")
    if "cache" in entries and spec.writes:
        source.error(entries["cache"].key, f"`cache` is for reads, and `{node.text}` is a write")
    for name in ("idempotency_key", "idempotency_window"):
        if name in entries and idempotency != "keyed" and not key:
            source.error(entries[name].key, f"`{node.text}` takes no key: it is not `keyed`")
    if key and "with" in entries and key in entries["with"].value.entries:
        where = entries["with"].value.entries[key].key
        source.error(where, f"`{key}` is the action's idempotency key; give it as the step's `idempotency_key`")
    elif key and "idempotency_key" not in entries:
        source.error(node, f"`{node.text}` needs an `idempotency_key`, which fills its input `{key}`")
    if any(use.keys == ("idempotency_key",) and use.compiled.constant for use in draft.uses) and spec.writes:
        problem = "this key is the same for every message, so the far end would act on the first alone"
        source.error(entries["idempotency_key"].value, problem)


def check_result_paths(sequences: Sequences, frontmatter: Frontmatter, source: Source) -> None:
    """Refuse a path into an assign if nothing that is ever put in it can have that path."""
    drafts = sequences.drafts()
    schemas: dict[str, list[Schema | None]] = defaultdict(list)
    for name, schema in frontmatter.assign_schemas.items():
        schemas[name].append(schema)
    for draft in drafts:
        for name in draft.writes:
            schemas[name].append(None if draft.step.coerce else draft.result)
    for link in links_of(drafts):
        for provided in link.gives.union(link.outline.provides if link.outline else ()):
            schemas[provided.text].append(None)
    for schedule in frontmatter.values.get("schedule", ()):
        for name in schedule.assigns:
            schemas[name].append(None)
    known = {name: set(filter(None, found)) for name, found in schemas.items() if all(found)}
    for use in [*frontmatter.uses, *(use for draft in drafts for use in draft.uses)] if known else ():
        for path in use.compiled.paths:
            if path.root == "assigns" and path.steps and path.steps[0] in known and not source.full:
                reasons = [schema.lacks(path.steps[1:]) or "" for schema in known[str(path.steps[0])]]
                if all(reasons):
                    reason = min(reasons).replace(" $", f" assigns.{path.steps[0]}", 1)
                    source.error(use.node.locate(source.text, path.start, path.end), reason)
