"""Reads a template's literal text as its language would, along every way through its blocks.

That tells where each value lands, and whether the result can be well formed at all.
"""

from collections.abc import Callable, Hashable
from typing import Any

from flows.language.expressions.errors import Malformed
from flows.language.templates.syntax import For, If, Output, Part, Text

_MAX_WAYS = 32

# A state, and whether a loop was skipped on the way to it. A template that only works for empty lists is wrong.
Ways = dict[tuple[Hashable, bool], None]


class DeadEnd(Malformed):
    """One way through the blocks cannot go on. Another may."""


class Language:
    """Plain text, which any literal fits. Other languages keep a state, and raise DeadEnd where it cannot go on."""

    start: Hashable = None

    def after_text(self, state: Any, text: Text) -> Any:
        return state

    def after_output(self, state: Any, output: Output) -> Any:
        return state

    def spot(self, state: Any) -> str:
        """The name of the kind of place that a value would land in."""
        return "text"

    def end(self, state: Any, offset: int) -> None:
        pass

    def check_block(self, block: If | For, before: set[str], after: set[str]) -> None:
        """With this rule, a value's spot does not depend on the way that leads to it."""
        if before != after:
            spots = f"begins in {' or '.join(sorted(before))} but ends in {' or '.join(sorted(after - before))}"
            raise Malformed(block.start, f"this block {spots}; close in it what it opens", block.start + 2)


class Skeleton:
    """`spots` holds the spot of each `{{ }}`, by its offset. Raises Malformed."""

    def __init__(self, language: Language, parts: list[Part], length: int) -> None:
        self.language = language
        self.spots: dict[int, str] = {}
        self._work_left = 200_000 + 32 * length
        self._loss: DeadEnd | None = None
        # By the id of each branch: None once some way has come through it.
        self._branches: dict[int, DeadEnd | None] = {}
        ways = self._advance(self._through(parts, {(language.start, False): None}), language.end, length)
        for dead_end in self._branches.values():
            if dead_end:
                raise dead_end
        if self._loss and all(skipped for _, skipped in ways):
            raise self._loss

    def _advance(self, ways: Ways, step: Callable[[Any, Any], Hashable], part: object) -> Ways:
        onward: Ways = {}
        ends = []
        for state, skipped in ways:
            try:
                onward[step(state, part), skipped] = None
            except DeadEnd as dead_end:
                ends.append((not skipped, dead_end.mistake.offset, dead_end))
        if ends and all(skipped for _, skipped in onward):
            was_whole, _, furthest = max(ends, key=lambda end: end[:2])
            if not onward:
                raise furthest
            if was_whole:
                self._loss = furthest
        return onward

    def _spots(self, ways: Ways) -> set[str]:
        return {self.language.spot(state) for state, _ in ways}

    def _through(self, parts: list[Part], ways: Ways) -> Ways:
        for part in parts:
            self._work_left -= len(ways) * (len(part.text) if isinstance(part, Text) else 4)
            if self._work_left < 0:
                raise Malformed(part.start, "there are too many ways through these blocks to check; nest fewer of them")
            if isinstance(part, Text):
                ways = self._advance(ways, self.language.after_text, part)
            elif isinstance(part, Output):
                self.spots[part.start] = min(self._spots(ways))
                ways = self._advance(ways, self.language.after_output, part)
            else:
                ways = self._if(part, ways) if isinstance(part, If) else self._for(part, ways)
                # The result of a template with blocks is checked again when it is made, so ways may be let go.
                ways = dict.fromkeys(sorted(ways, key=lambda way: way[1])[:_MAX_WAYS])
        return ways

    def _body(self, block: If | For, parts: list[Part], ways: Ways) -> Ways:
        after = self._through(parts, ways)
        self.language.check_block(block, self._spots(ways), self._spots(after))
        return after

    def _if(self, block: If, ways: Ways) -> Ways:
        after = {} if block.branches[-1][0] is None else dict(ways)
        for place, (_, parts) in enumerate(block.branches, 1):
            try:
                after |= self._body(block, parts, ways)
                self._branches[id(parts)] = None
            except DeadEnd as dead_end:
                # A branch may fit only in a later round of its loop, as a comma does.
                self._branches.setdefault(id(parts), dead_end)
                if place == len(block.branches) and not after:
                    raise
        return after

    def _for(self, block: For, ways: Ways) -> Ways:
        after = self._body(block, block.body, ways)
        if after.keys() != ways.keys():
            try:
                after |= self._body(block, block.body, after)
            except DeadEnd as dead_end:
                mistake = dead_end.mistake
                raise DeadEnd(mistake.offset, f"in the loop's second round, {mistake.message}", mistake.end) from None
        return after | {(state, True): None for state, _ in ways}
