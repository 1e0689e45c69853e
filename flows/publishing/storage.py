"""Stores the candidates that passed every check as versions, and makes them live."""

import hashlib
import json
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Max, OuterRef, Subquery

from flows.checking.batch import Candidate, FlowKey
from flows.checking.published import Published
from flows.models.flow import Flow, FlowVersion, VersionFile
from tenants import audit
from tenants.models import Tenant


@dataclass(frozen=True)
class Outcome:
    """`version` is now live, or else the canary for `canary` percent. It is not `new` if it was stored already."""

    candidate: Candidate
    version: FlowVersion
    new: bool
    canary: int | None = None

    def __str__(self) -> str:
        name = f"{'/'.join(self.candidate.key)} v{self.version.number}"
        if self.canary:
            return f"{name} is a canary for {self.canary}% of the traffic"
        return f"{'Published' if self.new else 'Unchanged:'} {name}"


def store(candidates: Sequence[Candidate], published: Published, author: str, canary: int | None) -> list[Outcome]:
    versions: dict[FlowKey, FlowVersion] = {}
    shares: dict[FlowKey, int | None] = {}

    def version_of(key: FlowKey) -> FlowVersion:
        version = versions.get(key) or published.live(key)
        assert version
        return version

    # A library includes fewer flows than any flow that includes it, so its digest is ready in time.
    for candidate in sorted(candidates, key=lambda each: len(each.passed.includes)):
        source, live = candidate.passed.text, published.live(candidate.key)
        libraries = {name: version_of((candidate.key[0], name)).digest for name in candidate.passed.includes}
        digest = _digest(source, candidate.passed.files, libraries)
        if live and live.digest == digest:
            versions[candidate.key] = live
        else:
            running = Flow.objects.filter(live=live, canary__digest=digest).first() if canary else None
            fresh = FlowVersion(source=source, digest=digest, author=author, replaced=live)
            versions[candidate.key], shares[candidate.key] = (running and running.canary) or fresh, canary

    outcomes = [
        Outcome(each, versions[each.key], versions[each.key].pk is None, shares.get(each.key)) for each in candidates
    ]
    if shares:
        new = [outcome for outcome in outcomes if outcome.new]
        with published.moving():
            for tenant in Tenant.objects.filter(slug__in={outcome.candidate.key[0] for outcome in new}):
                _number(tenant, [outcome for outcome in new if outcome.candidate.key[0] == tenant.slug])
            for outcome in new:
                tenant_slug, consulted = outcome.candidate.key[0], sorted(outcome.candidate.consulted)
                _link(outcome, {name: version_of((tenant_slug, name)).number for name in consulted})
            _save(new)
            if canary:
                _share([outcome.version for outcome in outcomes if outcome.canary], canary)
            else:
                _make_live([outcome.version for outcome in new])
            _record([outcome for outcome in outcomes if outcome.candidate.key in shares])
    return outcomes


def is_unchanged(candidate: Candidate, live: FlowVersion, published: Published) -> bool:
    """Given that the libraries that it includes are unchanged too."""
    included = {name: published.live((candidate.key[0], name)) for name in candidate.passed.includes}
    libraries = {name: version.digest for name, version in included.items() if version}
    return live.digest == _digest(candidate.passed.text, candidate.passed.files, libraries)


def _digest(source: str, files: Mapping[str, bytes], libraries: Mapping[str, str]) -> str:
    file_digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps([source, file_digests, libraries], sort_keys=True).encode()).hexdigest()


def _number(tenant: Tenant, outcomes: Sequence[Outcome]) -> None:
    names = [outcome.candidate.key[1] for outcome in outcomes]
    Flow.objects.bulk_create([Flow(tenant=tenant, name=name) for name in names], ignore_conflicts=True)
    numbered = Flow.objects.filter(tenant=tenant, name__in=names).annotate(last=Max("versions__number", default=0))
    flows = {flow.name: flow for flow in numbered}
    for outcome, name in zip(outcomes, names, strict=True):
        outcome.version.flow, outcome.version.number = flows[name], flows[name].last + 1


def _link(outcome: Outcome, consulted: Mapping[str, int]) -> None:
    version, compilation = outcome.version, outcome.candidate.passed
    version.pins = {name: number for name, number in consulted.items() if name in compilation.includes}
    version.checked_against = {name: number for name, number in consulted.items() if name not in version.pins}
    version.calls = sorted(compilation.calls)


def _save(outcomes: Sequence[Outcome]) -> None:
    """In few statements, because deliveries wait for SQLite's lock meanwhile."""
    FlowVersion.objects.bulk_create(outcome.version for outcome in outcomes)
    files = (
        VersionFile(version=outcome.version, name=name, content=content)
        for outcome in outcomes
        for name, content in outcome.candidate.passed.files.items()
    )
    VersionFile.objects.bulk_create(files, batch_size=20)


def _record(outcomes: Sequence[Outcome]) -> None:
    tenants = Tenant.objects.in_bulk({outcome.candidate.key[0] for outcome in outcomes}, field_name="slug")
    entries = []
    for outcome in outcomes:
        slug, name = outcome.candidate.key
        detail = f"v{outcome.version.number}" + (f", as a canary for {outcome.canary}%" if outcome.canary else "")
        entries.append(audit.entry(tenants[slug], "flow.published", name, detail, name))
    audit.AuditEntry.objects.bulk_create(entries)


def _make_live(versions: Sequence[FlowVersion]) -> None:
    newest = FlowVersion.objects.filter(flow=OuterRef("pk")).order_by("-number").values("pk")[:1]
    flows = Flow.objects.filter(pk__in=[version.flow_id for version in versions])
    flows.update(live=Subquery(newest), canary=None, canary_note="")


def _share(versions: Sequence[FlowVersion], percent: int) -> None:
    for version in versions:
        flow = Flow.objects.filter(pk=version.flow_id)
        flow.exclude(canary=version).update(canary=version, canary_since=time.time(), canary_note="")
        flow.update(canary_percent=percent)
