"""Reads the section of one step."""

import re
from collections.abc import Callable
from dataclasses import replace

from flows.language.catalog.steps import read_action, read_http_connection
from flows.language.declarations.blocks import BLOCKS, CODE_TAGS
from flows.language.declarations.steps import STEP_KEYS
from flows.language.drafts import BRANCH, TIMEOUT, Draft, Link, LinkKind, Name
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.readers.base import Reader, Type, Values, either
from flows.language.readers.blocks import BlockSite, BlockType
from flows.language.readers.templated import is_moment
from flows.language.sections import Fence, Section
from flows.language.source import Source
from flows.language.steps import (
    END,
    Block,
    Compose,
    CorrelationOpen,
    Endpoint,
    FileWrite,
    KvGet,
    KvPut,
    OnUnknown,
    Read,
    Step,
)

Resolve = Callable[[LinkKind, Node], Link]

# A step's place in the ledger is built from names, and that of a fault step begins with `fault`.
_RESERVED_NAMES = {"step": (END, "fault"), "fault": (END,)}
_PLAIN_KEYS = (
    *("when", "snapshot", "content_type", "schema", "coerce", "into", "log"),
    *("response_status", "response_headers", "ack", "fail", "on_error"),
)
_CALL_KEYS = (
    *("method", "headers", "query", "timeout", "max_size", "retry", "accept", "pages", "cache", "errors"),
    *("idempotency_key", "idempotency_window"),
)


def check_name(section: Section, source: Source) -> None:
    name = section.name
    if not name.text:
        source.error(name, f"this {section.kind} section needs a name after the colon")
    elif not re.fullmatch(r"\w[\w -]{0,79}", name.text):
        expected = "a name of at most 80 letters, digits, hyphens, underscores and spaces"
        source.error(name, f"found `{excerpt(name.text)}`; expected {expected}")
    elif name.text in _RESERVED_NAMES.get(section.kind, ()):
        source.error(name, f"`{name.text}` has a meaning of its own, and cannot name a step")


def read_step(section: Section, reader: Reader, resolve: Resolve) -> Draft:
    source, entries = reader.source, section.entries
    name, line = section.name.text, source.line_of(section.start)
    check_name(section, source)
    draft = Draft(section, Step(name, line))
    reader.uses = draft.uses
    values = reader.read_keys(entries, STEP_KEYS, section.name, "a step")
    block_type = _block_type(section.fence, source) if section.fence else None
    block: Block | None = None
    if section.fence and block_type:
        site = BlockSite(section.fence, reader, draft, values, resolve)
        where = section.fence.body.part() if section.fence.body.text.strip() else section.fence.tag
        block = reader.read(where, Type(block_type.name, lambda *_: block_type.read(site)))
    if block_type or not section.fence:
        _check_keys_fit_block(section, block_type, source)
    if values["ack"] and section.kind != "fault":
        source.error(entries["ack"].key, "`ack` belongs in a `## Fault:` section")
    if not entries and not section.fence:
        source.warning(section.name, "this step has no key and no block, so it does nothing")
    if "into" in values:
        draft.writes[values["into"]] = section.end
        composed = isinstance(block, Compose) and not entries.keys() & {"endpoint", "schema", "content_type"}
        draft.holds_moment.append((values["into"], composed and is_moment(draft.uses[-1].compiled)))
    draft.effects += [
        (key.effect, entries[name].key) for name, key in STEP_KEYS.items() if key.effect and name in entries
    ]
    draft.step = Step(
        name,
        line,
        block=block,
        endpoint=_endpoint(section, values, reader) if "endpoint" in values else None,
        file=_file(section, values, source) if "file" in values else None,
        action=read_action(draft, values, reader) if "action" in values else None,
        on_unknown=_on_unknown(values["on_unknown"], draft, resolve) if "on_unknown" in values else None,
        correlation=_correlation(values, draft, resolve),
        kv_get=KvGet(values["kv_get"], _shape(entries["kv_get"].value)) if "kv_get" in values else None,
        kv_put=KvPut(values["kv_put"], _shape(entries["kv_put"].value), values.get("kv_value"), values.get("kv_ttl"))
        if "kv_put" in values
        else None,
        when_written="".join(entries["when"].value.text.split()) if "when" in values else "",
        **{key: values[key].text for key in ("restore", "next") if key in values},
        **{key: values[key] for key in _PLAIN_KEYS if key in values},
    )
    draft.step = replace(draft.step, reads=_reads(draft))
    call = draft.step.endpoint or draft.step.action
    if "on_unknown" in entries and call and (call.idempotency == "inherent" or not draft.step.footprint().writes):
        source.error(entries["on_unknown"].key, "this call is safe to repeat, so it needs no `on_unknown`")
    return draft


def _reads(draft: Draft) -> tuple[Read, ...]:
    return tuple(
        Read(use.keys[0] if use.keys else "", path.root, path.steps)
        for use in draft.uses
        for path in use.compiled.paths
    )


def _file(section: Section, values: Values, source: Source) -> FileWrite:
    entries, idempotency = section.entries, values.get("idempotency", "none")
    if idempotency == "keyed":
        source.error(entries["idempotency"].value, "a file has no key; if a repeat does no harm, write `inherent`")
    return FileWrite(values["file"], entries["file"].value.text, values["overwrite"], idempotency)


def _shape(key: Node) -> str:
    return "{}".join(piece.rpartition("}}")[2] for piece in key.text.split("{{"))


def _block_type(fence: Fence, source: Source) -> BlockType | None:
    tag, argument = fence.tag.text, fence.argument.text
    block_type = BLOCKS.get(tag)
    if tag.lower() in CODE_TAGS:
        source.error(fence.tag, f"a `{tag}` block is refused: no custom code runs in a flow; use `compose` or `ntd`")
    elif block_type is None:
        found = f"`{excerpt(tag)}` is not a kind of block" if tag else "this block does not say what kind it is"
        hint = f"; did you mean `ntd {tag}`?" if tag in BLOCKS["ntd"].arguments else suggestion(tag, BLOCKS)
        source.error(fence.tag, found + (hint or f"; expected {either(list(BLOCKS))}"))
    elif argument and argument not in block_type.arguments:
        expected = either(block_type.arguments) if block_type.arguments else "the block's body on the next line"
        source.error(fence.argument, f"found `{excerpt(argument)}` after `{tag}`; expected {expected}")
        return None
    return block_type


def _check_keys_fit_block(section: Section, block: BlockType | None, source: Source) -> None:
    for name, (key, _) in section.entries.items():
        owners = [each.name for each in BLOCKS.values() if name in each.step_keys]
        if name == "with" and "action" in section.entries:
            continue
        if owners and (block is None or block.name not in owners):
            source.error(key, f"`{name}` needs a {either(owners)} block")
        if block is None:
            continue
        if name == "endpoint" and not block.makes:
            source.error(key, f"a `{block.name}` block makes no body to send; give the call a step of its own")
        elif name == "file" and not block.makes:
            source.error(key, f"a `{block.name}` block makes no body to write; give the file a step of its own")
        elif name == "kv_get":
            source.error(key, "`kv_get` gives the step's result, so it needs a step without a block")
        elif name in ("into", "content_type") and not block.result:
            source.error(key, f"a `{block.name}` block has no result for `{name}`")
        elif name in ("schema", "content_type") and block.keys and "into" not in section.entries:
            source.error(key, f"a `{block.name}` block has a result for `{name}` only when `into` gathers one")
        elif name == "next" and block.name == "route":
            source.error(key, "a route chooses the next step itself; use its `else` in place of `next`")


def _endpoint(section: Section, values: Values, reader: Reader) -> Endpoint:
    entries, method, source = section.entries, values["method"], reader.source
    usual = "keyed" if "idempotency_key" in entries else "none" if method in ("POST", "PATCH") else "inherent"
    endpoint = Endpoint(
        values["endpoint"],
        entries["endpoint"].value.text,
        idempotency=values.get("idempotency", usual),
        connection=read_http_connection(values["connection"], reader) if "connection" in values else "",
        **{key: values[key] for key in _CALL_KEYS if key in values},
    )
    if not endpoint.sends_body and section.fence:
        source.error(section.fence.tag, f"a {method} sends no body, so its step takes no block; use `query`")
    if not endpoint.sends_body and "content_type" in entries:
        source.error(entries["content_type"].key, f"a {method} sends no body, so `content_type` has no use")
    if endpoint.cache and endpoint.writes:
        source.error(entries["cache"].key, f"`cache` is for reads, and a {method} is a write")
    for name in ("idempotency_key", "idempotency_window"):
        if name in entries and endpoint.idempotency != "keyed":
            source.error(entries[name].key, f"`{name}` needs `idempotency: keyed`")
    for code, (where, _) in entries["errors"].value.entries.items() if endpoint.errors else ():
        if not re.fullmatch(r"[3-5](\d\d|\dx|xx|XX)|[^\W\d][\w.-]*", code):
            expected = "a status from 300 to 599, a range such as `5xx`, or a SOAP Fault's code without its prefix"
            source.error(where, f"found `{excerpt(code)}`; expected {expected}")
        elif code.isdigit() and int(code) in endpoint.accept:
            source.error(where, f"{code} is in `accept`, so it is no error")
    for name, _ in endpoint.headers:
        if name.lower() == "idempotency-key" and endpoint.idempotency == "keyed":
            where = entries["headers"].value.entries[name].key
            source.error(where, "a keyed call sets this header itself; give its value in `idempotency_key`")
    return endpoint


def _correlation(values: Values, draft: Draft, resolve: Resolve) -> CorrelationOpen | None:
    on_timeout = None
    if "correlation_on_timeout" in values:
        draft.links.append(resolve(TIMEOUT, values["correlation_on_timeout"]))
        on_timeout = draft.links[-1].callee
    if "correlation_open" not in values or "correlation_deadline" not in values:
        return None
    state = values.get("correlation_state")
    return CorrelationOpen(values["correlation_open"], values["correlation_deadline"], state, on_timeout)


def _on_unknown(values: Values, draft: Draft, resolve: Resolve) -> OnUnknown | None:
    if "check" not in values:
        return None
    draft.links.append(link := resolve(BRANCH, values["check"]))
    link.gives = frozenset({Name("assign", "sent")})
    return OnUnknown(link.callee, values["after"])
