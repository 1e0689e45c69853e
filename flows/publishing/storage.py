"""Stores the candidates that passed the gate as versions, and makes them live."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Max, OuterRef, Subquery

from flows.models.flow import Flow, FlowVersion, VersionFile
from flows.publishing.batch import Candidate, FlowKey
from flows.publishing.published import Published
from tenants.models import Tenant


@dataclass(frozen=True)
class Outcome:
    """`version` is now live. It is not `new` if the same content already was."""

    candidate: Candidate
    version: FlowVersion
    new: bool

    def __str__(self) -> str:
        return f"{'Published' if self.new else 'Unchanged:'} {'/'.join(self.candidate.key)} v{self.version.number}"


def store(candidates: Sequence[Candidate], published: Published, author: str) -> list[Outcome]:
    versions: dict[FlowKey, FlowVersion] = {}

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
            versions[candidate.key] = FlowVersion(source=source, digest=digest, author=author, replaced=live)

    outcomes = [Outcome(each, versions[each.key], new=versions[each.key].pk is None) for each in candidates]
    if new := [outcome for outcome in outcomes if outcome.new]:
        with published.moving():
            for tenant in Tenant.objects.filter(slug__in={outcome.candidate.key[0] for outcome in new}):
                _number(tenant, [outcome for outcome in new if outcome.candidate.key[0] == tenant.slug])
            for outcome in new:
                tenant_slug, consulted = outcome.candidate.key[0], sorted(outcome.candidate.consulted)
                _link(outcome, {name: version_of((tenant_slug, name)).number for name in consulted})
            _save(new)
    return outcomes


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
    versions = FlowVersion.objects.bulk_create(outcome.version for outcome in outcomes)
    files = (
        VersionFile(version=outcome.version, name=name, content=content)
        for outcome in outcomes
        for name, content in outcome.candidate.passed.files.items()
    )
    VersionFile.objects.bulk_create(files, batch_size=20)
    newest = FlowVersion.objects.filter(flow=OuterRef("pk")).order_by("-number").values("pk")[:1]
    Flow.objects.filter(pk__in=[version.flow_id for version in versions]).update(live=Subquery(newest))
