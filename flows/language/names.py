"""Sets of the names that steps provide. Each step has its own, so they are bits: n steps would otherwise hold n²."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from flows.language.drafts import Name


class Numbering:
    """Gives each name of one flow its bit."""

    def __init__(self) -> None:
        self.bits: dict[Name, int] = {}
        self.kinds: dict[str, int] = defaultdict(int)

    def set_of(self, names: Iterable[Name] = ()) -> "Names":
        bits = 0
        for name in names:
            if name not in self.bits:
                self.bits[name] = 1 << len(self.bits)
                self.kinds[name.kind] |= self.bits[name]
            bits |= self.bits[name]
        return Names(self, bits)


@dataclass(frozen=True, slots=True)
class Names:
    numbering: Numbering
    bits: int

    def __or__(self, other: "Names") -> "Names":
        return Names(self.numbering, self.bits | other.bits)

    def __contains__(self, name: Name) -> bool:
        return bool(self.bits & self.numbering.bits.get(name, 0))

    def __iter__(self) -> Iterator[Name]:
        return (name for name, bit in self.numbering.bits.items() if self.bits & bit)

    def __bool__(self) -> bool:
        return bool(self.bits)

    def of_kinds(self, *kinds: str) -> "Names":
        return Names(self.numbering, self.bits & sum(self.numbering.kinds[kind] for kind in kinds))
