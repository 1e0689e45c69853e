"""A place names one run of one step: `bill`, `each[3]/send`, `both[left]/send`, `fault/alert`, `list#2`."""

FAULT = "fault/"


def step_of(place: str) -> str:
    return place.rpartition("/")[2].partition("#")[0]
