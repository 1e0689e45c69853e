"""The form of a step, or of the frontmatter: the values that it has, and the keys that it could have."""

from collections.abc import Mapping

from flows.editor.splices import Json
from flows.editor.values import arguments_of, has_braces, is_text, shown
from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS
from flows.language.drafts import Draft
from flows.language.readers.base import Key
from flows.language.sections import Document, Section

_BLOCK_KEYS = frozenset(name for block in BLOCKS.values() for name in block.step_keys)


def frontmatter_form(document: Document) -> Json:
    return _form(document.source.text, document.frontmatter, FRONTMATTER_KEYS)


def step_form(document: Document, draft: Draft) -> Json:
    text, section, fence = document.source.text, draft.section, draft.section.fence
    block = BLOCKS.get(fence.tag.text) if fence else None
    unfit = _BLOCK_KEYS.difference(block.step_keys if block else ()) | ({"ack"} if section.kind != "fault" else set())
    arguments = arguments_of(section) if "action" in section.entries else None
    inline = "with" in section.entries and has_braces(text, section.entries["with"])
    return {
        **_form(text, section, STEP_KEYS, unfit),
        "arguments": None
        if arguments is None
        else [[name, shown(text, entry, inline=inline)] for name, entry in arguments.items()],
        "block": {"tag": f"{fence.tag.text} {fence.argument.text}".strip(), "body": fence.body.text} if fence else None,
        "prose": " ".join(line.text.lstrip("> ") for line in section.prose),
        "readable": sorted(name.text for name in draft.readable if name.kind == "assign"),
    }


def _form(text: str, section: Section, keys: Mapping[str, Key], unfit: frozenset[str] = frozenset()) -> Json:
    present = section.entries.keys()
    excluded = unfit.union(*(keys[name].excludes for name in present & keys.keys()))

    def fits(key: Key) -> bool:
        # Keys that need one another have to be added one at a time.
        has_company = not key.needs or any(name in present or key.name in keys[name].needs for name in key.needs)
        return has_company and present.isdisjoint(key.excludes)

    return {
        "values": [[name, shown(text, entry, is_text(keys.get(name)))] for name, entry in section.entries.items()],
        "offered": [name for name, key in keys.items() if name not in present and name not in excluded and fits(key)],
    }
