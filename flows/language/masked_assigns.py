"""Follows masked fields through assigns, where a value loses the name that it is masked by."""

from collections.abc import Callable, Collection, Iterator, Sequence

from flows.language.drafts import Draft
from flows.language.expressions.compiled import Compiled, PathUse
from flows.language.steps import Assign, CallFlow, Compose, Fork


def with_sources(names: frozenset[str], drafts: Sequence[Draft]) -> frozenset[str]:
    """These masked names, and those of the fields that are read into an assign of such a name."""
    settings = list(_settings(drafts))
    found, count = set(names), -1
    while count < len(found):
        count = len(found)
        for name, value in settings:
            if name in found:
                found.update(filter(None, map(_last_name, value.paths)))
    return frozenset(found)


def copies_of(masks: Callable[[str], bool], drafts: Sequence[Draft]) -> frozenset[str]:
    """The assigns that are made of one masked field. A fork takes them along, without the message they came from."""
    settings = [(name, value.paths[0]) for name, value in _settings(drafts) if len(value.paths) == 1]
    found: set[str] = set()
    count = -1
    while count < len(found):
        count = len(found)
        found.update(name for name, path in settings if _is_masked(path, masks, found))
    return frozenset(found)


def _is_masked(path: PathUse, masks: Callable[[str], bool], copies: Collection[str]) -> bool:
    is_copy = path.root == "assigns" and bool(path.steps) and path.steps[0] in copies
    return is_copy or any(masks(step) for step in path.steps if isinstance(step, str))


def _settings(drafts: Sequence[Draft]) -> Iterator[tuple[str, Compiled]]:
    """Each assign that an expression sets, with that expression."""
    for draft in drafts:
        step, in_block = draft.step, [use.compiled for use in draft.uses if not use.keys]
        if isinstance(step.block, Assign):
            yield from zip((line.name for line in step.block.assignments), in_block, strict=False)
        elif isinstance(step.block, Compose) and step.into and not step.endpoint:
            yield from ((step.into, value) for value in in_block)
        elif isinstance(step.block, CallFlow | Fork) and (given := draft.section.entries.get("with")):
            by_node = {id(use.node): use.compiled for use in draft.uses}
            entries = given.value.entries.items()
            yield from ((name, by_node[id(entry.value)]) for name, entry in entries if id(entry.value) in by_node)


def _last_name(path: PathUse) -> str | None:
    return next((step for step in reversed(path.steps) if isinstance(step, str)), None)
