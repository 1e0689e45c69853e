"""Where each step of a sequence can lead, and the mistakes that show in that."""

from flows.language.drafts import Draft
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.nodes import Node
from flows.language.source import Source
from flows.language.steps import END


def link_steps(drafts: list[Draft], source: Source) -> None:
    """Fill in each draft's `successors`, where the length of the sequence stands for its end."""
    indexes: dict[str, int] = {}
    for index, draft in enumerate(drafts):
        name = draft.section.name
        if name.text and indexes.setdefault(name.text, index) != index:
            line = drafts[indexes[name.text]].step.line
            source.error(name, f"there is already a step `{excerpt(name.text)}`, on line {line}")
    indexes[END] = len(drafts)

    sure = True
    routes: dict[int, list[int]] = {}
    for index, draft in enumerate(drafts):
        jump = draft.section.entries.get("next")
        nodes = [*draft.targets, *([jump.value] if jump and draft.step.next else [])]
        found = [target for node in nodes if (target := _target(node, index, indexes, source)) is not None]
        # A mistake in a jump would make sound steps look unreachable.
        sure &= len(found) == len(nodes) and not (_is_route(draft) and draft.step.block is None)
        sure &= bool(draft.step.next) == bool(jump)
        draft.successors = ([] if _always_fails(draft) else found) + ([index + 1] if _falls(draft) else [])
        if _is_route(draft):
            routes[index] = found
    if sure:
        reached_from = _ancestors(drafts)
        _check_reachable(drafts, reached_from, source)
        for targets in routes.values():
            _check_fall_through(drafts, targets, reached_from, source)


def _target(node: Node, index: int, indexes: dict[str, int], source: Source) -> int | None:
    target = indexes.get(node.text)
    if target is not None and target > index:
        return target
    if target is not None:
        source.error(node, f"the step `{node.text}` does not come after this one; a jump only goes forward")
    elif not source.full:
        hint = suggestion(node.text, indexes) or "; expected a later step or `end`"
        source.error(node, f"there is no step `{excerpt(node.text)}` in this sequence{hint}")
    return None


def _is_route(draft: Draft) -> bool:
    return draft.section.fence is not None and draft.section.fence.tag.text == "route"


def _always_fails(draft: Draft) -> bool:
    return draft.step.fail is not None and draft.step.on_error != "continue"


def _falls(draft: Draft) -> bool:
    """Whether the step below can run next without being named."""
    return "when" in draft.section.entries or not (draft.step.next or _is_route(draft) or _always_fails(draft))


def _ancestors(drafts: list[Draft]) -> list[int]:
    """For each step, one bit for itself and for every step that can lead to it."""
    masks = [1 << index for index in range(len(drafts) + 1)]
    for index, draft in enumerate(drafts):
        for successor in draft.successors:
            masks[successor] |= masks[index]
    return masks


def _check_reachable(drafts: list[Draft], reached_from: list[int], source: Source) -> None:
    for index, draft in enumerate(drafts):
        if index and reached_from[index] == 1 << index:
            above = drafts[index - 1].step.name
            message = f"no step leads to `{draft.step.name}`: `{above}` does not go on to it, and nothing jumps to it"
            source.error(draft.section.name, message)


def _check_fall_through(drafts: list[Draft], targets: list[int], reached_from: list[int], source: Source) -> None:
    steps = sorted(set(targets) - {len(drafts)})
    earlier = 0
    for target in steps:
        above, name = drafts[target - 1], drafts[target].step.name
        if earlier & reached_from[target - 1] and _falls(above):
            if above.step.next or _is_route(above) or _always_fails(above):
                advice = "that happens when `when` skips it, so put a step with a `next` between the two"
            else:
                advice = f"give it `next: end`, a later step, or `next: {name}` if you mean it"
            message = f"`{above.step.name}` runs on into `{name}`, another target of the same route; {advice}"
            source.error(above.section.name, message)
        earlier |= 1 << target
