"""Runs recent deliveries through a candidate, and sums up how the far ends would notice."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from flows.checking.batch import Refused
from flows.checking.checks import Publisher, check
from flows.checking.published import Published
from flows.checking.sources import FlowFile
from flows.delivery.runtime.snapshot import mask_rules
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.message.masking import MASK, Masker
from flows.message.values import Value
from flows.models import Delivery, FlowVersion
from flows.testing.changes import Change, changes, is_same
from flows.testing.differences import path_text, shown
from flows.testing.flow_set import FlowSet, real_flow_set
from flows.testing.recorded import NotRepeatable, Recorded, Row, sent_by
from flows.testing.simulation import Simulation, Simulator

MOST_DELIVERIES = 1_000_000
MOST_GROUPS = 200
EXAMPLES = 3
_PAGE = 200
_OTHER = Change("other changes", "")


@dataclass(frozen=True)
class Example:
    """The values are masked, and written as JSON. One that is not there is empty."""

    delivery: str
    before: str
    after: str


@dataclass
class Group:
    """One kind of change at one place. `count` is of deliveries, and `versions` are those that made them."""

    kind: str
    where: str
    field: str
    count: int
    versions: list[int]
    examples: list[Example]


@dataclass
class Comparison:
    """`guessed` counts the reruns that made a call or read a stored value for which nothing was recorded."""

    flow: str
    compared: int = 0
    differing: int = 0
    guessed: int = 0
    skipped: dict[str, int] = field(default_factory=dict)
    groups: list[Group] = field(default_factory=list)


def compare(
    files: Sequence[FlowFile], publisher: Publisher, last: int = 100, progress: Callable[[int], None] | None = None
) -> Comparison:
    """The first file is the candidate. Raises Refused. `progress` is told how many deliveries have been read."""
    published = Published()
    candidates = check(files, publisher, published)
    if (flow_set := real_flow_set(candidates, published)) is None:
        raise Refused(candidates)
    comparer, read = _Comparer(flow_set), 0
    # The database is read between the runs of the loop, where Django allows it.
    with asyncio.Runner() as runner:
        for rows in _pages(*candidates[0].key, min(last, MOST_DELIVERIES)):
            for recorded, rerun in runner.run(comparer.rerun(rows)):
                comparer.note(recorded, rerun)
            read += len(rows)
            if progress:
                progress(read)
    return comparer.result()


def _pages(tenant: str, flow: str, count: int) -> Iterator[list[Row]]:
    """Newest first. The receipt of a queued message is no delivery to compare: the attempts at it are."""
    rows = remaining = Delivery.objects.filter(tenant=tenant, flow=flow).exclude(outcome="queued").order_by("-id")
    while count > 0 and (page := list(map(Row._make, remaining.values_list(*Row._fields)[: min(count, _PAGE)]))):
        yield page
        count, remaining = count - len(page), rows.filter(id__lt=page[-1].id)


class _Comparer:
    def __init__(self, flow_set: FlowSet) -> None:
        self.flow_set = flow_set
        self.simulator = Simulator()
        self.comparison = Comparison(flow_set.main.full_name)
        self.skipped: Counter[str] = Counter()
        self.groups: dict[tuple[str, ...], Group] = {}
        self.masked_in = cache(self._masked_in)

    async def rerun(self, rows: list[Row]) -> list[tuple[Recorded, Simulation]]:
        """Gives those that may differ."""
        suspects = []
        for row in rows:
            try:
                recorded = Recorded(row)
            except NotRepeatable as reason:
                self.skipped[str(reason)] += 1
                continue
            rerun = await self.simulator.run(self.flow_set, recorded.simulated, recorded)
            self.comparison.compared += 1
            if not is_same(recorded, rerun):
                suspects.append((recorded, rerun))
        return suspects

    def note(self, recorded: Recorded, rerun: Simulation) -> None:
        row, seen = recorded.row, set()
        masker = cache(partial(self._masker, recorded, rerun))
        for change in changes(recorded, rerun):
            key = _key(change)
            if key not in self.groups and len(self.groups) >= MOST_GROUPS:
                change, key = _OTHER, _key(_OTHER)
            if key in seen:
                continue
            seen.add(key)
            if key not in self.groups:
                self.groups[key] = Group(change.kind, change.where, masker().text(key[-1]), 0, [], [])
            group = self.groups[key]
            group.count += 1
            if row.version not in group.versions:
                group.versions.append(row.version)
            if len(group.examples) < EXAMPLES:
                group.examples.append(_example(row.id, change, masker()))
        self.comparison.differing += bool(seen)
        self.comparison.guessed += recorded.guessed

    def result(self) -> Comparison:
        self.comparison.skipped = dict(self.skipped.most_common())
        self.comparison.groups = sorted(self.groups.values(), key=lambda group: -group.count)
        return self.comparison

    def _masker(self, recorded: Recorded, rerun: Simulation) -> Masker:
        """A candidate that drops a name from `mask` must not be a way to read old values."""
        main = self.flow_set.main
        names = self.masked_in(recorded.row.version).union(
            *(each.program.mask for each in self.flow_set.flows.values())
        )
        rules = mask_rules(names, main.tenant.secrets, main.program.read_options)
        masker = recorded.masker(rules, (call.sent for call in sent_by(rerun)))
        masker.learn_body(rerun.answer.body, rerun.answer.content_type)
        for secret in rerun.trace.credentials:
            masker.learn_secret(secret)
        return masker

    def _masked_in(self, number: int) -> frozenset[str]:
        main = self.flow_set.main
        version = FlowVersion.objects.get(flow__tenant=main.tenant.id, flow__name=main.name, number=number)
        try:
            return frozenset(load_program(version.pk).mask)
        except BrokenVersion:
            return frozenset()


def _key(change: Change) -> tuple[str, ...]:
    name = change.header if change.path is None else path_text(change.path, any_index=True)
    if change.path and change.renamed:
        name += f" to {path_text((*change.path[:-1], change.renamed), any_index=True)}"
    return change.kind, change.where, name


def _example(delivery: str, change: Change, masker: Masker) -> Example:
    names = (*(change.path or ()), change.renamed, change.header)
    hidden = any(masker.rules.masks(name.lstrip("@")) for name in names if name and isinstance(name, str))
    before, after = (MASK if hidden else masker.value(value) for value in (change.before, change.after))
    # What took the place of a masked value is as private as that was.
    if change.path is not None and MASK in (before, after):
        before = after = MASK

    def text(value: Value, other: Value, absent: bool) -> str:
        return "" if absent or change is _OTHER else shown(value, other)

    is_new, is_gone = change.kind.endswith(("added", "new call")), change.kind.endswith(("removed", "made"))
    return Example(delivery, text(before, after, is_new), text(after, before, is_gone))
