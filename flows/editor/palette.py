"""What forms and the picker are drawn from: the declarations, and the actions of the catalog."""

from collections.abc import Iterator, Mapping

from flows.editor.splices import Json
from flows.language.catalog.lookup import Catalog, Unsupported
from flows.language.catalog.model import ActionSpec, Manifest
from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS
from flows.language.readers.base import Key
from flows.language.readers.blocks import BlockType
from flows.language.reference import facts

# Keys that make a step by themselves.
_STARTING_KEYS = ("endpoint", "file", "kv_get", "kv_put", "log", "fail")


def palette_of(catalog: Catalog) -> Json:
    """Each entry of `kinds` and of a connector's `actions` has the `lines` that a new step of that sort begins with."""
    return {
        "step": _keys(STEP_KEYS),
        "frontmatter": _keys(FRONTMATTER_KEYS),
        "blocks": {tag: block.doc for block in BLOCKS.values() for tag in _tags(block)},
        "kinds": [
            *({"name": name, "doc": STEP_KEYS[name].doc, "lines": f"{name}:"} for name in _STARTING_KEYS),
            *({"name": name, "doc": block.doc, "lines": _empty(block)} for name, block in BLOCKS.items()),
        ],
        "connectors": [
            {"title": each.title or each.name, "actions": [_action(each, spec) for spec in each.actions.values()]}
            for each in _manifests(catalog)
            if each.actions
        ],
    }


def _keys(keys: Mapping[str, Key]) -> Json:
    return {
        name: {
            "doc": f"{key.doc} {facts(key)}",
            "default": key.default,
            "choices": key.type.choices if key.type.name in ("choice", "boolean") else (),
        }
        for name, key in keys.items()
    }


def _tags(block: BlockType) -> list[str]:
    return [block.name, *(f"{block.name} {argument}" for argument in block.arguments)]


def _empty(block: BlockType) -> str:
    return "\n".join([f"```{block.name}", *(f"{name}:" for name, key in block.keys.items() if key.required), "```"])


def _manifests(catalog: Catalog) -> Iterator[Manifest]:
    """The newest version of each connector."""
    for namespace in sorted(catalog.namespaces()):
        try:
            newest = max(catalog.versions(namespace), default=None)
            content = catalog.entry(namespace, newest).content if newest else None
        except Unsupported:
            continue  # A step that names it is told why.
        if isinstance(content, Manifest):
            yield content


def _action(manifest: Manifest, spec: ActionSpec) -> Json:
    name, data = f"{manifest.name}.{spec.name}", spec.input
    arguments = [
        {
            "name": field,
            "doc": str(schema.get("description", "")),
            "default": str(schema.get("default", "")),
            "required": field in data.required and field not in data.defaults,
        }
        for field, schema in data.fields.items()
        if field != spec.idempotency_input
    ]
    return {"name": name, "doc": spec.description or spec.title, "lines": f"action: {name}", "arguments": arguments}
