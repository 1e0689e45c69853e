"""Bar charts as plain boxes, which need no script and fit any width."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

from flows.models.journal import Outcome
from flows.models.monitoring import BOUNDS, DAY
from flows.monitoring.rollups import Traffic

QUANTILES = {"median": 0.5, "p95": 0.95, "p99": 0.99}


class Bar(NamedTuple):
    """`parts` are names with their height in percent, from the bottom up."""

    title: str
    parts: list[tuple[str, float]]


class Chart(NamedTuple):
    bars: list[Bar]
    top: str
    middle: str
    ticks: list[str]
    legend: list[tuple[str, str]]


def outcome_chart(slots: dict[float, Traffic], whole: Traffic, span: int) -> Chart:
    top = max(2, _round_up(max(slot.outcomes.total() for slot in slots.values())))
    bars = []
    for start, slot in slots.items():
        counts = [(name, slot.outcomes[name]) for name in Outcome.values if slot.outcomes[name]]
        said = ", ".join(f"{count:,} {name}" for name, count in counts) or "none"
        bars.append(Bar(f"{_moment(start, span)}: {said}", [(name, 100 * count / top) for name, count in counts]))
    legend = [(name, f"{whole.outcomes[name]:,}") for name in Outcome.values if whole.outcomes[name]]
    return Chart(bars, f"{top:,.0f}", f"{top / 2:,.0f}", _ticks(slots, span), legend)


def latency_chart(slots: dict[float, Traffic], whole: Traffic, span: int) -> Chart:
    top = _round_up(max(slot.quantile(QUANTILES["p99"]) or BOUNDS[0] for slot in slots.values()))
    bars = []
    for start, slot in slots.items():
        levels = _quantiles(slot)
        said = ", ".join(f"{name} {duration(level)}" for name, level in levels.items()) or "none"
        below = [0.0, *levels.values()]
        parts = [(name, 100 * (level - low) / top) for (name, level), low in zip(levels.items(), below, strict=False)]
        bars.append(Bar(f"{_moment(start, span)}: {said}", parts))
    legend = [(name, duration(level)) for name, level in _quantiles(whole).items()]
    return Chart(bars, duration(top), duration(top / 2), _ticks(slots, span), legend)


def duration(seconds: float) -> str:
    for unit, size in (("d", DAY), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size * (1 if unit == "s" else 2):
            return f"{_short(seconds / size)} {unit}"
    return f"{_short(seconds * 1000)} ms"


def _short(number: float) -> str:
    return f"{round(number, 1 if number < 10 else 0):g}"


def _quantiles(traffic: Traffic) -> dict[str, float]:
    return {name: level for name, share in QUANTILES.items() if (level := traffic.quantile(share)) is not None}


def _round_up(number: float) -> float:
    """To a number whose half is round too."""
    unit = 10.0 ** math.floor(math.log10(number or 1))
    return next(step * unit for step in (1, 2, 4, 6, 8, 10) if step * unit >= number * 0.999999)


def _moment(start: float, span: int) -> str:
    return datetime.fromtimestamp(start, UTC).strftime("%b %d" if span == DAY else "%H:%M")


def _ticks(slots: dict[float, Traffic], span: int) -> list[str]:
    starts = list(slots)
    return [_moment(start, span) for start in (starts[0], starts[len(starts) // 2], starts[-1])]
