"""A place names one run of one step: `bill`, `each[3]/send`, `both[left]/send`, `fault/alert`, `list#2`."""

import re

FAULT = "fault/"
_STEP_NAME = re.compile(r"(^|/)[^/\[#]+")


def step_of(place: str) -> str:
    return place.rpartition("/")[2].partition("#")[0]


def without_names(place: str) -> str:
    """What is left of a place if its steps are renamed: its sequence, its depth, and its loops and branches."""
    return FAULT * place.startswith(FAULT) + _STEP_NAME.sub(r"\1", place)
