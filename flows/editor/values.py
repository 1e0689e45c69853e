"""Shows, sets and removes the values of keys, and the block of a step."""

import json
import re
from collections.abc import Iterator, Mapping
from textwrap import dedent, indent
from typing import NamedTuple

from flows.editor.sequences import Pieces
from flows.editor.splices import Refusal, Splice, narrowed, spliced
from flows.language.document import parse_document
from flows.language.entries import RAW_KEYS
from flows.language.nodes import Entry
from flows.language.readers.base import Key
from flows.language.sections import Document, Section
from flows.language.source import Extent

# What YAML would read without complaint, but as something else; and templates, which people expect in quotes.
_MORE_THAN_TEXT = re.compile(r"""^["'[{|>]|^(?:~|null)$|\{\{""", re.IGNORECASE)
_COLON = re.compile(r"""["']?\s*:""")
# Up to the last line that continues a key at this indentation. Blank lines and comments after that are not its own.
_MORE_LINES = r"(?:(?:\n[ \t]*(?:#.*)?)*?\n(?: {{{0}}}[ \t]+[^\s#]| {{{0}}}(?:- |[\]}}])).*)*"


class Slot(NamedTuple):
    """Where a value goes, right after its colon. `lead` is what has to be written up to there for a new key."""

    start: int
    end: int
    margin: int
    lead: str = ""


def is_text(key: Key | None) -> bool:
    """A form shows and takes such a value without YAML's quotes."""
    return key is not None and key.type.name in ("template", "text")


def shown(text: str, entry: Entry, as_text: bool = False, inline: bool = False) -> str:
    """The value as a form shows it. `inline` says that the entry is in a map with braces."""
    slot, node = _slot_of(text, entry, inline), entry.value
    if node.kind == "scalar" and (as_text or node.text.startswith("{{")):
        return node.text
    first, _, rest = text[slot.start : slot.end].partition("\n")
    return f"{first}\n{rest}".strip() if first.strip() else dedent(rest)


def has_braces(text: str, entry: Entry) -> bool:
    return entry.value.kind == "map" and text[entry.value.end - 1] == "}" and text[entry.value.start] == "{"


def arguments_of(section: Section) -> Mapping[str, Entry] | None:
    """What `with` holds. None if that is no map, or an alias of one that is written elsewhere."""
    entry = section.entries.get("with")
    if entry is None:
        return {}
    inner = entry.value.entries.values()
    is_own = entry.value.start > entry.key.start and all(value.start >= key.end for key, value in inner)
    return entry.value.entries if entry.value.kind == "map" and is_own else None


def set_key(document: Document, section: Section, key: Key | None, name: str, typed: str) -> list[Splice]:
    entry = section.entries.get(name)
    slot = _slot_of(document.source.text, entry) if entry else _new_slot(document, section, name)
    nested = key is not None and ("map" in key.type.name or "Schema" in key.type.name)
    return _write(document, section, (name,), slot, typed, _spellings(typed, slot.margin, is_text(key), nested))


def remove_key(document: Document, section: Section, name: str) -> list[Splice]:
    return [_lines_of(document.source.text, section.entries[name])] if name in section.entries else []


def set_argument(document: Document, section: Section, name: str, typed: str) -> list[Splice]:
    text, arguments, holder = document.source.text, _editable_arguments(section), section.entries.get("with")
    spelled = name if re.fullmatch(r"[\w.-]+", name) else json.dumps(name, ensure_ascii=False)
    last = next(reversed([*arguments.values()]), None)
    if holder is None:
        slot = _new_slot(document, section, "with")
        slot = slot._replace(margin=slot.margin + 2, lead=f"{slot.lead}\n{' ' * slot.margin}  {spelled}:")
    elif name in arguments:
        slot = _slot_of(text, arguments[name], has_braces(text, holder))
    elif last is None:
        slot = Slot(holder.value.start + 1, holder.value.start + 1, 0, f"{spelled}:")
    elif has_braces(text, holder):
        slot = Slot(last.value.end, last.value.end, 0, f", {spelled}:")
    else:
        slot = _slot_below(text, last, spelled)
    return _write(document, section, ("with", name), slot, typed, _spellings(typed, slot.margin, False, False))


def remove_argument(document: Document, section: Section, name: str) -> list[Splice]:
    text, arguments = document.source.text, _editable_arguments(section)
    if name not in arguments:
        return []
    if len(arguments) == 1:
        return remove_key(document, section, "with")
    if not has_braces(text, section.entries["with"]):
        return [_lines_of(text, arguments[name])]
    entries, index = list(arguments.values()), list(arguments).index(name)
    if index:
        return [Splice(entries[index - 1].value.end, entries[index].value.end)]
    return [Splice(entries[0].key.start, entries[1].key.start)]


def set_block(document: Document, section: Section, tag: str, body: str) -> list[Splice]:
    """Without a tag, the block is removed."""
    text, fence = document.source.text, section.fence
    if not tag:
        return [Splice(fence.start - 1, fence.end)] if fence else []
    if not re.fullmatch(r"\w+(?: \w+)?", tag):
        raise Refusal("this is not a kind of block")
    margin = text[fence.start : fence.start + fence.indent] if fence else ""
    opening = text[fence.start + fence.indent : fence.tag.start].strip() if fence else "```"
    longest = max(map(len, re.findall(rf"(?m)^[ \t]*({opening[0]}+)", body)), default=0)
    marks = margin + opening[0] * max(len(opening), longest + 1)
    block = "\n".join([marks + tag, *([body] if body else []), marks])
    if fence:
        return [narrowed(text, Splice(fence.start, fence.end, block))]
    end = _end_of_keys(document, section)
    return [Splice(end, end, f"\n{block}")]


def _editable_arguments(section: Section) -> Mapping[str, Entry]:
    if (arguments := arguments_of(section)) is None:
        raise Refusal("`with` is not a plain map here; change it as a whole")
    return arguments


def _spellings(typed: str, margin: int, as_text: bool, nested: bool) -> Iterator[str]:
    """The ways to write what was typed, the plainest first."""
    if not (as_text and _MORE_THAN_TEXT.search(typed)):
        yield f" {typed}"
    if not as_text and (nested or "\n" in typed):
        yield "\n" + indent(typed, " " * (margin + 2))
    if typed.isprintable() and "'" not in typed and ('"' in typed or "\\" in typed):
        yield f" '{typed}'"
    yield f" {json.dumps(typed, ensure_ascii=False)}"


def _write(
    document: Document, section: Section, path: tuple[str, ...], slot: Slot, typed: str, spellings: Iterator[str]
) -> list[Splice]:
    """Takes the first spelling that the parser reads as this value, and as nothing more."""
    if path[0] in RAW_KEYS:
        spellings = iter([] if "\n" in typed else [f" {typed}"])
    text = document.source.text
    for spelling in spellings:
        splice = Splice(slot.start, slot.end, slot.lead + spelling)
        after = parse_document(spliced(text, [splice]))
        changed = next((each for each in after.steps() if each.start == section.start), after.frontmatter)
        entry = changed.entries.get(path[0])
        entry = entry.value.entries.get(path[1]) if entry and path[1:] else entry
        if entry is None or entry.value.kind == "broken" or len(after.source.findings) > len(document.source.findings):
            continue
        node, end = entry.value, slot.start + len(splice.text)
        written = _slot_of(after.source.text, entry, inline=node.end == end)
        is_plain = node.kind == "scalar" and node.style in ("", "raw")
        if written.end == end and (not is_plain or node.text == typed):
            return [narrowed(text, splice)]
    raise Refusal(f"this cannot be written as the value of `{path[-1]}`")


def _slot_of(text: str, entry: Entry, inline: bool = False) -> Slot:
    key, value = entry
    colon = _COLON.match(text, key.end)
    start = colon.end() if colon else key.end
    line = text[text.rfind("\n", 0, key.start) + 1 : key.start]
    margin, line_end = len(line) - len(line.lstrip(" ")), _line_end(text, start)
    if inline:
        return Slot(start, value.end, margin)
    more = re.compile(_MORE_LINES.format(margin)).match(text, line_end)
    end = more.end() if more else line_end
    # A comment after the value stays. The place of an alias's value is that of its anchor, so it tells nothing.
    is_placed = value.kind != "broken" and start <= value.end and "\n" not in text[value.end : end]
    return Slot(start, value.end if is_placed else end, margin)


def _slot_below(text: str, entry: Entry, name: str) -> Slot:
    above = _slot_of(text, entry)
    end = _line_end(text, above.end)
    return Slot(end, end, above.margin, f"\n{' ' * above.margin}{name}:")


def _new_slot(document: Document, section: Section, name: str) -> Slot:
    if section.entries:
        return _slot_below(document.source.text, [*section.entries.values()][-1], name)
    end = _end_of_keys(document, section)
    return Slot(end, end, 0, f"\n{name}:")


def _end_of_keys(document: Document, section: Section) -> int:
    return section.fence.start - 1 if section.fence else Pieces(document).of(section).end


def _lines_of(text: str, entry: Entry) -> Splice:
    lines = Extent(text.rfind("\n", 0, entry.key.start), _line_end(text, _slot_of(text, entry).end))
    return Splice(*lines) if lines.start >= 0 else Splice(0, min(lines.end + 1, len(text)))


def _line_end(text: str, offset: int) -> int:
    return end if (end := text.find("\n", offset)) >= 0 else len(text)
