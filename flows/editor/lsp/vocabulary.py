"""What may be written at a place, each word with its documentation. Completion offers these; hover looks one up."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from lsprotocol.types import CompletionItemKind as Icon

from flows.editor.lsp.analysis import Analysis
from flows.editor.lsp.place import Place
from flows.language.catalog.data import DataSpec
from flows.language.catalog.model import ActionSpec, Package, TriggerSpec
from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.flow_tests import TEST_KEYS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import LATE_KEYS, STEP_KEYS
from flows.language.document import HEADINGS
from flows.language.drafts import Name
from flows.language.expressions.paths import FIELDS, ROOTS
from flows.language.functions.declaration import Function
from flows.language.functions.table import FUNCTIONS
from flows.language.readers.base import Example, Key
from flows.language.reference import facts
from flows.language.steps import END

_KEYS = {"frontmatter": FRONTMATTER_KEYS, "step": STEP_KEYS, "fault": STEP_KEYS, "test": TEST_KEYS}
_CALLEE_KEYS = ("do", "branches", "correlation_on_timeout")
_LOOKBACK = 200  # no name is longer, and a pattern that is tied to the end of a long line is slow
_STRINGS = re.compile(r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'""")


class Word(NamedTuple):
    """`doc` is Markdown. `insert` is what completion writes, if not the name."""

    name: str
    icon: Icon
    doc: str = ""
    insert: str = ""


class Vocabulary(NamedTuple):
    """One of `words` replaces `typed`, which ends at the cursor."""

    typed: str
    words: list[Word]


def vocabulary(analysis: Analysis, place: Place) -> Vocabulary:
    if place.kind == "expression":
        return _in_expression(analysis, place)
    if place.kind == "heading":
        names = ["Step"] if place.before.startswith("###") else HEADINGS
        gap = "" if " " in place.before else " "
        return Vocabulary(_tail(r"\w*", place), [Word(name, Icon.Keyword, "", f"{gap}{name}: ") for name in names])
    if place.kind == "tag":
        tag, space, typed = place.before.lstrip(" \t`~").partition(" ")
        if space:
            return Vocabulary(typed, _plain(BLOCKS[tag].arguments if tag in BLOCKS else (), Icon.EnumMember))
        return Vocabulary(tag, [Word(name, Icon.Struct, _doc(each.doc, each.example)) for name, each in BLOCKS.items()])
    words = []
    if place.kind == "body" and place.block in ("include", "call_flow", "fork"):
        words = _callees(analysis, subflows=place.block != "include")
    elif place.kind == "key" and (words := _keys(analysis, place)):
        words = [word._replace(insert=f"{word.name}: ") for word in words]
    elif place.kind in ("key", "value") and place.path:
        words = _values(analysis, place)
    return Vocabulary(_tail(r"(?:\w[\w./ -]*)?", place), words)


def _tail(pattern: str, place: Place) -> str:
    found = re.search(f"{pattern}$", place.before[-_LOOKBACK:])
    return found[0] if found else ""


def _plain(names: Iterable[str], icon: Icon) -> list[Word]:
    return [Word(name, icon) for name in dict.fromkeys(names) if name]


def _doc(text: str, example: Example | None) -> str:
    return f"{text}\n\n````farend\n{example.text}\n````" if example else text


def _declared(place: Place) -> tuple[Key | None, Mapping[str, Key]]:
    """The key that the path ends at, and those that may come under it."""
    key: Key | None = None
    keys = BLOCKS[place.block].keys if place.block else _KEYS.get(place.section.kind, {})
    in_map = False
    for name in place.path:
        if in_map:  # the name is the user's own, and `keys` are those of its value
            key, in_map = None, False
        elif key := keys.get(name):
            keys, in_map = key.type.keys, key.type.name.startswith("map of")
        else:
            keys = {}
    return key, {} if in_map else keys


def _keys(analysis: Analysis, place: Place) -> list[Word]:
    match place.section.kind, place.path:
        case _, ("with", *inner) if spec := analysis.member_of(place.section):
            return _fields(spec.input, inner, getattr(spec, "idempotency_input", ""))
        case "test", ("answers" | "expect_sent",):
            return _plain((draft.step.name for draft in analysis.sequences.drafts() if draft.calls_out), Icon.Method)
        case "test", ("config",):
            return _plain(analysis.config, Icon.Constant)
        case ("frontmatter", ("requires",)) | ("test", ("connections",)):
            return _plain(analysis.catalog, Icon.Module)
    keys = _declared(place)[1].values()
    return [Word(key.name, Icon.Property, _doc(f"{key.doc}\n\n{facts(key)}", key.example)) for key in keys]


def _fields(data: DataSpec, path: Iterable[str], filled: str = "") -> list[Word]:
    schema = data.top
    for name in path:
        schema, filled = data.resolved(schema.get("properties", {}).get(name)), ""
        schema = data.resolved(schema.get("items", schema))
    required = schema.get("required", ())
    return [
        Word(name, Icon.Field, _field_doc(data.resolved(field), name in required))
        for name, field in schema.get("properties", {}).items()
        if name != filled
    ]


def _field_doc(field: Mapping[str, Any], required: bool) -> str:
    kinds = field.get("type", "any value")
    sentences = [(" or ".join(kinds) if isinstance(kinds, list) else kinds).capitalize()]
    if "enum" in field:
        sentences.append("One of " + ", ".join(f"`{each}`" for each in field["enum"]))
    if "default" in field or required:
        sentences.append(f"Default `{field['default']}`" if "default" in field else "Required")
    return f"{_as_text(field.get('description', ''))}\n\n{'. '.join(sentences)}.".lstrip()


def _as_text(text: str) -> str:
    """A manifest may come from anyone, so its words make no link, image or tag."""
    return re.sub(r"[][\\<]", r"\\\g<0>", text)


def _values(analysis: Analysis, place: Place) -> list[Word]:
    match place.path:
        case ("action" | "trigger" as key,):
            return [Word(name, Icon.Method, _member_doc(spec)) for name, spec in analysis.members(key).items()]
        case ("with", *outer, name) if spec := analysis.member_of(place.section):
            choices = spec.input.fields.get(name, {}).get("enum", ()) if not outer else ()
            return _plain((each for each in choices if isinstance(each, str)), Icon.EnumMember)
        case ("next",):
            return _later_steps(analysis, place)
        case ("restore",):
            return _plain(_readable(analysis, place, "snapshot"), Icon.Variable)
        case ("persist",):
            return _plain((name for draft in analysis.sequences.drafts() for name in draft.writes), Icon.Variable)
        case ("subflow",):
            return _plain(analysis.sequences.subflows, Icon.Class)
        case (name,) if name in _CALLEE_KEYS:
            return _callees(analysis, subflows=True)
    declared = _declared(place)[0]
    return _plain(declared.type.choices if declared else (), Icon.EnumMember)


def _member_doc(spec: ActionSpec | TriggerSpec) -> str:
    parts = [spec.title, spec.description]
    for verb, data in (("Takes", spec.input), ("Gives", spec.output)):
        parts += [f"{verb} {', '.join(f'`{name}`' for name in data.fields)}."] if data.fields else []
    if isinstance(spec, ActionSpec):
        parts.append(f"A {spec.effects}. Idempotency: `{spec.idempotency}`.")
    return _as_text("\n\n".join(filter(None, parts)))


def _later_steps(analysis: Analysis, place: Place) -> list[Word]:
    later = (draft.step.name for draft in analysis.sequence_of(place.section) if draft.section.start > place.offset)
    return [*_plain(later, Icon.Method), Word(END, Icon.Keyword, "The end of this sequence.")]


def _callees(analysis: Analysis, subflows: bool) -> list[Word]:
    return _plain(analysis.sequences.subflows if subflows else (), Icon.Class) + _plain(analysis.flows, Icon.File)


def _readable(analysis: Analysis, place: Place, kind: str) -> list[str]:
    draft = analysis.draft_of(place.section)
    if draft is None:
        return []
    late = bool(place.path) and place.path[0] in LATE_KEYS
    own = (Name("assign", name) for name, end in draft.writes.items() if late or (place.block and end < place.offset))
    return sorted(name.text for name in {*draft.readable, *own} if name.kind == kind)


def _in_expression(analysis: Analysis, place: Place) -> Vocabulary:
    code = _STRINGS.sub("''", place.before)
    if place.block == "route" and "->" in code:
        return Vocabulary(place.before.rpartition("->")[2].lstrip(), _later_steps(analysis, place))
    if place.block == "validate" and code.count("|") == 2:
        return Vocabulary(_tail(r"\w*", place), _plain(("syntactic", "semantic"), Icon.EnumMember))
    if re.search("[\"'#]", code.replace("''", "")):
        return Vocabulary("", [])
    *owners, typed = _tail(r"[\w$.]*", place).split(".")
    if owners:
        words = _parts(analysis, place, owners)
        # A name such as `to send` cannot follow a dot, so the dot is replaced too.
        spelled = [
            f".{word.name}" if word.name.isidentifier() else f"[{json.dumps(word.name, ensure_ascii=False)}]"
            for word in words
        ]
        return Vocabulary(f".{typed}", [word._replace(insert=text) for word, text in zip(words, spelled, strict=True)])
    names = _plain([*ROOTS, *_readable(analysis, place, "local")], Icon.Variable)
    functions = [Word(name, Icon.Function, _function_doc(function)) for name, function in FUNCTIONS.items()]
    packages = _plain((name for name, each in analysis.catalog.items() if isinstance(each, Package)), Icon.Module)
    keywords = _plain(["true", "false", "null", *["else"] * (place.block == "route")], Icon.Keyword)
    return Vocabulary(typed, names + functions + packages + keywords)


def _parts(analysis: Analysis, place: Place, owners: list[str]) -> list[Word]:
    match owners:
        case ["ctx"]:
            return _plain(analysis.config, Icon.Constant)
        case ["assigns"]:
            return _plain(_readable(analysis, place, "assign"), Icon.Variable)
        case ["assigns", name, *inner]:
            writers = (draft.section for draft in analysis.sequences.drafts() if draft.step.into == name)
            spec = next(filter(None, map(analysis.member_of, writers)), None)
            return _fields(spec.output, inner) if spec else []
        case [root] if root in ROOTS:
            return _plain(FIELDS.get(root, ()), Icon.Field)
        case [namespace] if isinstance(package := analysis.catalog.get(namespace), Package):
            signatures = zip(package.filters, package.signatures, strict=True)
            return [Word(name, Icon.Function, f"`{signature}`") for name, signature in signatures]
    return []


def _function_doc(function: Function) -> str:
    effect = f" Needs the effect `{function.effect}`." if function.effect else ""
    return f"`{function.signature}`\n\n{function.doc}{effect}\n\n`{function.example}` gives `{function.result}`"
