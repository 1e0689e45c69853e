"""What a publisher should know about the flows around a candidate."""

from collections.abc import Iterator, Sequence
from functools import cache

from flows.checking.batch import Candidate
from flows.checking.published import Published, live_versions
from flows.language.findings import Finding
from flows.language.program import Program
from flows.language.walk import Visit, walk
from flows.publishing.storage import Outcome


def add_notices(candidates: Sequence[Candidate], published: Published) -> None:
    for tenant in {candidate.key[0] for candidate in candidates}:
        batch = {candidate.key[1]: candidate for candidate in candidates if candidate.key[0] == tenant}
        _Notices(tenant, batch, published).add()


class _Notices:
    def __init__(self, tenant: str, batch: dict[str, Candidate], published: Published) -> None:
        self.tenant = tenant
        self.batch = batch
        self.published = published
        self.others = [version for version in live_versions(tenant) if version.flow.name not in batch]
        self.program = cache(self._load)

    def add(self) -> None:
        callers = [version.flow.name for version in self.others if not self.batch.keys().isdisjoint(version.calls)]
        told: set[tuple[str, str]] = set()
        for root in [*self.batch, *callers]:
            if (program := self.program(root)) is None:
                continue
            for visit in walk(program, program.main + program.fault, self.program, _why_it_comes_again(program)):
                if (
                    visit.queued
                    and visit.footprint.unsafe
                    and not visit.step.on_unknown
                    and (visit.program.name, visit.step.name) not in told
                ):
                    told.add((visit.program.name, visit.step.name))
                    self._warn(root, visit)
        for name, candidate in self.batch.items():
            self._warn_of_new_source(name, candidate)

    def _warn_of_new_source(self, name: str, candidate: Candidate) -> None:
        new = candidate.passed.program and candidate.passed.program.trigger
        live = self._live(name) if new and new.spec.kind == "poll" else None
        if new and live and live.trigger and not new.goes_on_from(live.trigger):
            document = candidate.passed.document
            line = document.source.line_of(document.frontmatter.entries["trigger"].key.start)
            message = (
                "this poll differs from the live one in its trigger, connection or `with`, so it has a watermark of "
                "its own, and may bring earlier events again"
            )
            candidate.findings.append(Finding(line, 1, message, "warning"))

    def _warn(self, root: str, visit: Visit) -> None:
        flow, step = visit.program.name, f"`{visit.step.name}`"
        if flow in self.batch:
            candidate, line = self.batch[flow], visit.line
        elif root in self.batch:
            candidate, line, step = self.batch[root], visit.root_line, f"{step} of `{flow}`"
        else:
            return
        message = (
            f"the step {step} is unsafe to repeat, and {visit.queued}: if its answer is lost, the message waits "
            "for a person. Set `idempotency: keyed` if the far end honours Idempotency-Key, or `inherent` if a "
            "repeat does no harm; or have `on_unknown` look it up"
        )
        candidate.findings.append(Finding(line, 1, message, "warning"))

    def _load(self, name: str) -> Program | None:
        return self.batch[name].passed.program if name in self.batch else self._live(name)

    def _live(self, name: str) -> Program | None:
        return self.published.program((self.tenant, name))


def stale_pins(outcomes: Sequence[Outcome]) -> Iterator[str]:
    """Names the live flows that go on with an earlier version of a library that was just published."""
    published = {outcome.candidate.key: outcome.version.number for outcome in outcomes}
    for tenant in sorted({tenant for tenant, _ in published}):
        for version in live_versions(tenant):
            for library, pin in version.pins.items():
                if published.get((tenant, library), pin) != pin:
                    yield f"{tenant}/{version.flow.name} keeps {library} v{pin} until it is published again."


def _why_it_comes_again(program: Program) -> str:
    if program.mode == "queue":
        return f"`{program.name}` is queued"
    if program.files:
        return f"`{program.name}` queues its files"
    if program.trigger and program.trigger.queued:
        return f"the events of `{program.name}` are queued"
    if program.schedules:
        return f"`{program.name}` runs on a schedule"
    return f"`{program.name}` has a dedup key" if program.dedup_key else ""
