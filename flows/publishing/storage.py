"""Stores the candidates that passed the gate as versions, and makes them live."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import Max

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
            for outcome in new:
                _number(outcome.version, outcome.candidate.key)
            for outcome in new:
                tenant = outcome.candidate.key[0]
                _save(outcome, {name: version_of((tenant, name)).number for name in outcome.candidate.consulted})
    return outcomes


def _digest(source: str, files: Mapping[str, bytes], libraries: Mapping[str, str]) -> str:
    file_digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    return hashlib.sha256(json.dumps([source, file_digests, libraries], sort_keys=True).encode()).hexdigest()


def _number(version: FlowVersion, key: FlowKey) -> None:
    version.flow, _ = Flow.objects.get_or_create(tenant=Tenant.objects.get(slug=key[0]), name=key[1])
    version.number = version.flow.versions.aggregate(last=Max("number", default=0))["last"] + 1


def _save(outcome: Outcome, consulted: Mapping[str, int]) -> None:
    version, compilation = outcome.version, outcome.candidate.passed
    version.pins = {name: consulted[name] for name in sorted(compilation.includes)}
    version.checked_against = {name: number for name, number in sorted(consulted.items()) if name not in version.pins}
    version.calls = sorted(compilation.calls)
    version.save()
    for name, content in compilation.files.items():
        VersionFile.objects.create(version=version, name=name, content=content)
    Flow.objects.filter(pk=version.flow_id).update(live=version)
