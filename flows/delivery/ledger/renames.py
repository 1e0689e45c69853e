"""Finds the earlier writes that a step may be sending again under a new name."""

from collections.abc import Iterable

from flows.engine.outline import Outline, can_write_at
from flows.engine.places import FAULT, elements_of, without_numbers


class Orphans:
    """The places of earlier writes at which the running version cannot write."""

    def __init__(self, places: Iterable[str], running: Outline, earlier: list[Outline]) -> None:
        self._earlier = earlier
        by_step: dict[str, dict[tuple[str, ...], list[str]]] = {}
        for place in places:
            by_step.setdefault(without_numbers(place), {}).setdefault(elements_of(place), []).append(place)
        self._by_step = {step: found for step, found in by_step.items() if not can_write_at(running, step)}

    def __bool__(self) -> bool:
        return bool(self._by_step)

    def like(self, place: str) -> list[str]:
        """Those that a write at this place could be, in their order."""
        elements, found = elements_of(place), []
        for step, by_elements in self._by_step.items():
            if self._told_apart(step, place):
                continue
            if step.count("[]") == len(elements):
                found += by_elements.get(elements, [])
            else:
                found += [each for places in by_elements.values() for each in places]
        return found

    def _told_apart(self, gone: str, place: str) -> bool:
        """Two steps that one version had side by side are two writes. So are a handler's and the main sequence's."""
        if gone.startswith(FAULT) != place.startswith(FAULT):
            return True
        return any(can_write_at(outline, gone) and can_write_at(outline, place) for outline in self._earlier)
