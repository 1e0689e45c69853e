"""Checks a `with` against the input that a manifest declares, as far as the text of the flow settles it."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from flows.language.catalog.data import DataSpec, Document, failures_of
from flows.language.catalog.model import Entry
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.expressions.kinds import TEXT
from flows.language.nodes import Node
from flows.language.readers.base import Reader, Use, either
from flows.language.source import Located, Source
from flows.language.steps import Evaluator
from flows.language.templates.compiler import compile_template
from flows.message.schemas import Schema
from flows.message.schemas.shapes import Shape
from flows.message.values import Value


def check_arguments(
    given: Node | None,
    data: DataSpec,
    overlay: Mapping[str, Document],
    uses: Sequence[Use],
    owner: Located,
    source: Source,
    filled: Collection[str] = (),
) -> None:
    """`uses` has the templates in `given`. `filled` are the inputs that come from elsewhere."""
    entries = given.entries if given else {}
    schema, what = data.for_paths(overlay), f"`{data.place.rpartition('.')[0]}`"
    templates = {id(use.node): use for use in uses}
    misspelt = False
    for name, (key, value) in entries.items():
        if schema.lacks([name]):
            misspelt, known = True, list(schema.shape.properties)
            hint = suggestion(name, known) or (f"; it takes {either(known[:20], 'and')}" if known else "")
            source.error(key, f"{what} has no argument `{excerpt(name)}`{hint}")
        elif not any(id(node) in templates for node in _within(value)):
            problems = [] if value.is_null else failures_of(schema, {name: value.value}, within=name)
            if problems:
                source.error(value, f"this argument does not fit: {problems[0].removeprefix('$.')}")
        elif data.fields.get(name, {}).get("literal") and not _is_fixed(value, templates):
            advice = f" {data.fields[name]['description']}" if "description" in data.fields[name] else ""
            source.error(value, f"`{name}` is written out in the flow, and cannot be a template.{advice}".rstrip("."))
        else:
            _check_value(value, [name], schema.shape.child(name), schema, templates, source)
    there = {*filled, *data.defaults, *(name for name, entry in entries.items() if not entry.value.is_null)}
    if not misspelt and (missing := sorted(data.required - there)):
        source.error(owner, f"{what} needs {either(missing, 'and')} in `with`")


def ask_binding(entry: Entry, kind: str, name: str, given: Node | None, uses: Sequence[Use], source: Source) -> None:
    """Report what the binding finds wrong with arguments that fit the manifest."""
    binding = entry.binding(kind)
    if given is None or binding is None or source.failed:
        return
    templates = {id(use.node): use for use in uses}

    def known(node: Node) -> Value:
        if node.kind == "map":
            return {key: known(each.value) for key, each in node.entries.items()}
        if node.kind == "list":
            return [known(item) for item in node.items]
        return ... if id(node) in templates else node.value

    for argument, problem in binding.mistakes(name, known(given)):
        source.error(given.entries[argument].value if argument in given.entries else given, problem)


def escaping_html(arguments: Evaluator, given: Node, data: DataSpec, reader: Reader) -> Evaluator:
    """`arguments`, with the values escaped in each template for an input whose `contentMediaType` is HTML."""
    pages = {
        name: compile_template(node.text, reader.context, "html").evaluate
        for name, (_, node) in given.entries.items()
        if data.fields.get(name, {}).get("contentMediaType") == "text/html" and "{{" in node.text
    }
    if not pages:
        return arguments
    return lambda token: {**arguments(token), **{name: render(token) for name, render in pages.items()}}


def _is_fixed(node: Node, templates: Mapping[int, Use]) -> bool:
    return all(templates[id(each)].compiled.constant for each in _within(node) if id(each) in templates)


def _check_value(
    node: Node, path: list[object], shape: Shape, schema: Schema, templates: Mapping[int, Use], source: Source
) -> None:
    for name, (key, value) in node.entries.items():
        if reason := schema.lacks([*path, name]):
            source.error(key, reason.replace("$.", "", 1))
        else:
            _check_value(value, [*path, name], shape.child(name), schema, templates, source)
    for index, item in enumerate(node.items):
        _check_value(item, [*path, index], shape.item(index), schema, templates, source)
    use = templates.get(id(node))
    if use and use.compiled.kinds == TEXT and shape.types and "string" not in shape.types:
        source.error(node, f"this is text, and `{path[-1]}` is of type {' or '.join(sorted(shape.types))}")


def sensitive_sources(given: Node, sensitive: Collection[str], uses: Sequence[Use]) -> set[str]:
    """The names that sensitive arguments are read from. A message must be masked even if it never gets to the call."""
    marked = {
        id(inner)
        for node in _within(given)
        for name, entry in node.entries.items()
        if name in sensitive
        for inner in _within(entry.value)
    }
    paths = (path for use in uses if id(use.node) in marked for path in use.compiled.paths)
    return {name for path in paths for name in [step for step in path.steps if isinstance(step, str)][-1:]}


def _within(node: Node) -> Iterator[Node]:
    yield node
    for child in (*node.items, *(entry.value for entry in node.entries.values())):
        yield from _within(child)
