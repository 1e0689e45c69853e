"""What a later version of the same major may not do: remove or narrow anything, or weaken a promise."""

from collections.abc import Iterator, Mapping
from typing import Any

from connectors.catalog.narrowing import input_breaks, output_breaks
from flows.language.catalog.model import ActionSpec, ConnectionField, Manifest, Package, TriggerSpec


def breaks(old: Manifest | Package, new: Manifest | Package) -> list[str]:
    """The reasons why a flow that works with `old` might not with `new`."""
    if isinstance(old, Manifest) and isinstance(new, Manifest):
        return list(dict.fromkeys(_manifest(old, new)))
    if isinstance(old, Package) and isinstance(new, Package):
        return list(_package(old, new))
    return ["one is a connector, and the other a package of filters"]


def _package(old: Package, new: Package) -> Iterator[str]:
    yield from _removed("filter", old.filters, new.filters)
    for name in old.filters.keys() & new.filters.keys():
        if len(old.filters[name].parameters) != len(new.filters[name].parameters):
            yield f"the filter `{name}` takes another number of arguments"


def _removed(what: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    return (f"the {what} `{name}` is removed" for name in old if name not in new)


def _manifest(old: Manifest, new: Manifest) -> Iterator[str]:
    if old.auth.type != new.auth.type:
        yield f"`auth` changes from {old.auth.type} to {new.auth.type}"
    yield from (f"`auth` needs the new scope `{scope}`" for scope in new.auth.scopes if scope not in old.auth.scopes)
    yield from _removed("connection field", old.connection, new.connection)
    for name, field in new.connection.items():
        yield from (f"the connection field `{name}` {why}" for why in _field(old.connection.get(name), field))
    yield from _removed("action", old.actions, new.actions)
    yield from _removed("trigger", old.triggers, new.triggers)
    for name, action in old.actions.items():
        if name in new.actions:
            yield from (f"the action `{name}`: {why}" for why in _action(action, new.actions[name]))
    for name, trigger in old.triggers.items():
        if name in new.triggers:
            yield from (f"the trigger `{name}`: {why}" for why in _trigger(trigger, new.triggers[name]))


def _field(old: ConnectionField | None, new: ConnectionField) -> Iterator[str]:
    if new.required and new.default is None and not (old and old.required and old.default is None):
        yield "is newly required"
    if old is None:
        return
    for key in ("type", "in_host", "sensitive", "source"):
        if getattr(old, key) != getattr(new, key):
            yield f"changes its `{key.removesuffix('_host')}`"
    if old.default is not None and old.default != new.default:
        yield "changes its `default`"
    if new.pattern not in ("", old.pattern):
        yield "changes its `pattern`"
    if new.enum and (not old.enum or any(value not in new.enum for value in old.enum)):
        yield "narrows its `enum`"


def _member(old: ActionSpec | TriggerSpec, new: ActionSpec | TriggerSpec) -> Iterator[str]:
    yield from (f"it needs the new scope `{scope}`" for scope in new.scopes if scope not in old.scopes)
    yield from input_breaks(old.input, new.input)
    yield from output_breaks(old.output, new.output)


def _action(old: ActionSpec, new: ActionSpec) -> Iterator[str]:
    yield from _member(old, new)
    # A step with a key is refused by an action that is not keyed, so even keyed to inherent would break a flow.
    if old.idempotency not in ("none", new.idempotency):
        yield f"`idempotency` changes from {old.idempotency} to {new.idempotency}"
    if old.idempotency_input != new.idempotency_input:
        yield "`idempotency_input` changes"
    for key, promise in (("effects", "read"), ("dry_run", "simulate")):
        if getattr(old, key) == promise != getattr(new, key):
            yield f"`{key}` weakens from {promise} to {getattr(new, key)}"
    for key in ("deterministic", "validated_output"):
        if getattr(old, key) and not getattr(new, key):
            yield f"`{key}` is no longer promised"
    for code in {**old.errors.classes, **new.errors.classes}:
        before, after = old.errors.classify(code) or "unknown", new.errors.classify(code) or "unknown"
        if before not in ("unknown", after):
            yield f"`errors` changes {code} from {before} to {after}"
    if new.retry.attempts < old.retry.attempts:
        yield f"`retry` falls from {old.retry.attempts} attempts to {new.retry.attempts}"
    if old.retry.honor_retry_after and not new.retry.honor_retry_after:
        yield "`retry` no longer honours Retry-After"


def _trigger(old: TriggerSpec, new: TriggerSpec) -> Iterator[str]:
    yield from _member(old, new)
    for key in ("kind", "binds", "delivery_id"):
        if getattr(old, key) not in ("", getattr(new, key)):
            yield f"`{key}` changes"
    yield from (f"`correlate_on` loses `{name}`" for name in old.correlate_on if name not in new.correlate_on)
