"""Measurements, and the table that shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median


@dataclass(frozen=True)
class Sample:
    value: float
    unit: str = "/s"
    p99_ms: float | None = None


@dataclass(frozen=True)
class Row:
    work: str
    against: str
    goal: str
    rounds: Sequence[tuple[Sample, Sample]]

    def cells(self) -> list[str]:
        ours, theirs = zip(*self.rounds, strict=True)
        ratios = [mine.value / other.value for mine, other in self.rounds]
        ratio = f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})"
        return [self.work, summary(ours), f"{self.against}: {summary(theirs)}", ratio, self.goal]


def summary(samples: Sequence[Sample]) -> str:
    value = median(sample.value for sample in samples)
    text = f"{value:,.{0 if value >= 100 else 1 if value >= 3 else 2}f}{samples[0].unit}"
    p99s = [sample.p99_ms for sample in samples if sample.p99_ms is not None]
    return f"{text}, p99 {median(p99s):.0f} ms" if p99s else text


def render(rows: Sequence[Row]) -> str:
    lines = [["Work", "Farend", "Against", "Ratio", "Goal"], *(row.cells() for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)
