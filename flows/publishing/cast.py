"""The flows of a rehearsal: a candidate, and all that it calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from connectors.connection import ConnectionView
from flows.delivery.snapshot import ReadyFlow, add_secrets, ready_flow
from flows.delivery.versions import BrokenVersion, load_program
from flows.engine.plan import Plan
from flows.engine.planner import plan
from flows.language.findings import Finding
from flows.language.program import Program
from flows.publishing.batch import Candidate, FlowKey
from flows.publishing.published import Published
from flows.publishing.sources import FlowFile
from tenants.directory import TenantView, view_of
from tenants.models import Tenant


class Member(NamedTuple):
    program: Program
    calls: Sequence[str]


# Finds a flow that is not among the candidates, for the file that calls it.
FindMember = Callable[[FlowKey, FlowFile], Member | None]


@dataclass
class Cast:
    """`flows` are by name, and `connections` by connector and name."""

    lead: ReadyFlow
    flows: Mapping[str, ReadyFlow]
    connections: Mapping[tuple[str, str], ConnectionView] = field(default_factory=dict)


def member_of(candidate: Candidate) -> Member | None:
    compilation = candidate.compilation
    return Member(compilation.program, sorted(compilation.calls)) if compilation and compilation.program else None


def live_in(published: Published) -> FindMember:
    def find(key: FlowKey, _: FlowFile) -> Member | None:
        version = published.live(key)
        try:
            return Member(load_program(version.pk), version.calls) if version else None
        except BrokenVersion:
            return None

    return find


def plans_for(candidate: Candidate, batch: Sequence[Candidate], find: FindMember) -> dict[str, Plan]:
    """By name, the candidate's first. Candidates stand in for the flows of their names."""
    tenant, name = candidate.key
    given = {each.key: each for each in batch if each.file.identity}
    plans: dict[str, Plan] = {}
    waiting = [name]
    while waiting:
        if (name := waiting.pop()) not in plans:
            key = (tenant, name)
            if member := member_of(given[key]) if key in given else find(key, candidate.file):
                plans[name] = plan(member.program)
                waiting += member.calls
    return plans


def cast_of(tenant: TenantView, plans: Mapping[str, Plan], number: int = 0) -> Cast:
    flows = {name: ready_flow(tenant, each.program, each, 0, number) for name, each in plans.items()}
    return Cast(next(iter(flows.values())), flows)


def installed(slug: str) -> tuple[TenantView, dict[tuple[str, str], ConnectionView]]:
    """The tenant and its connections, as a delivery would find them now."""
    from connectors.connections.stored import load_connections

    tenants, (connections, _) = {slug: view_of(Tenant.objects.get(slug=slug))}, load_connections({})
    add_secrets(tenants, connections)
    return tenants[slug], {key[1:]: view for key, view in connections.items() if key[0] == slug}


def real_cast(candidates: Sequence[Candidate], published: Published) -> Cast | None:
    """The first candidate with its tenant's own config. Without one, that candidate has a finding that says why."""
    candidate = candidates[0]
    tenant, connections = installed(candidate.key[0])
    plans = plans_for(candidate, candidates, live_in(published))
    for name in (name for each in plans.values() for name in each.program.config if name not in tenant.config):
        candidate.findings.append(Finding(1, 1, tenant.unreadable.get(name) or f"the config value {name} is not set"))
        return None
    cast = cast_of(tenant, plans)
    cast.connections = connections
    return cast
