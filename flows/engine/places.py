"""A place names one run of one step: `bill`, `each[3]/send`, `both[left]/send`, `fault/alert`, `list#2`."""

import re

FAULT = "fault/"
_STEP_NAME = re.compile(r"(^|/)[^/\[#]+")
_ELEMENT = re.compile(r"(?<=\[)\d+(?=\])")


def step_of(place: str) -> str:
    return place.rpartition("/")[2].partition("#")[0]


def without_names(place: str) -> str:
    """What is left of a place if its steps are renamed: its sequence, its depth, and its loops and branches."""
    return FAULT * place.startswith(FAULT) + _STEP_NAME.sub(r"\1", place)


def without_numbers(place: str) -> str:
    """What all elements of a loop, and all pages, have in common: `each[]/send`."""
    return _ELEMENT.sub("", place.partition("#")[0])


def elements_of(place: str) -> tuple[str, ...]:
    return tuple(_ELEMENT.findall(place))
