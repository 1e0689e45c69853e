"""The flows of a simulation: a candidate, and all that it calls."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from connectors.connection import ConnectionView
from flows.checking.batch import Candidate, FlowKey
from flows.checking.published import Published
from flows.checking.sources import FlowFile
from flows.delivery.runtime.snapshot import ReadyFlow, add_secrets, ready_flow
from flows.delivery.runtime.versions import BrokenVersion, load_program
from flows.engine.plan import Plan
from flows.engine.planner import plan
from flows.language.findings import Finding
from flows.language.program import Program
from tenants.directory import TenantView, view_of
from tenants.models import Tenant


class CompiledFlow(NamedTuple):
    program: Program
    calls: Sequence[str]


# Finds a flow that is not among the candidates, for the file that calls it.
FindCompiledFlow = Callable[[FlowKey, FlowFile], CompiledFlow | None]


@dataclass
class FlowSet:
    """`flows` are by name, and `connections` by connector and name."""

    main: ReadyFlow
    flows: Mapping[str, ReadyFlow]
    connections: Mapping[tuple[str, str], ConnectionView] = field(default_factory=dict)


def compiled_of(candidate: Candidate) -> CompiledFlow | None:
    compilation = candidate.compilation
    return CompiledFlow(compilation.program, sorted(compilation.calls)) if compilation and compilation.program else None


def live_in(published: Published) -> FindCompiledFlow:
    def find(key: FlowKey, _: FlowFile) -> CompiledFlow | None:
        version = published.live(key)
        try:
            return CompiledFlow(load_program(version.pk), version.calls) if version else None
        except BrokenVersion:
            return None

    return find


def plans_for(candidate: Candidate, batch: Sequence[Candidate], find: FindCompiledFlow) -> dict[str, Plan]:
    """By name, the candidate's first. Candidates stand in for the flows of their names."""
    tenant, name = candidate.key
    given = {each.key: each for each in batch if each.file.identity}
    plans: dict[str, Plan] = {}
    waiting = [name]
    while waiting:
        if (name := waiting.pop()) not in plans:
            key = (tenant, name)
            if compiled := compiled_of(given[key]) if key in given else find(key, candidate.file):
                plans[name] = plan(compiled.program)
                waiting += compiled.calls
    return plans


def flow_set_of(tenant: TenantView, plans: Mapping[str, Plan], number: int = 0) -> FlowSet:
    flows = {name: ready_flow(tenant, each.program, each, 0, number) for name, each in plans.items()}
    return FlowSet(next(iter(flows.values())), flows)


def installed(slug: str) -> tuple[TenantView, dict[tuple[str, str], ConnectionView]]:
    """The tenant and its connections, as a delivery would find them now."""
    from connectors.connections.stored import load_connections

    tenants, (connections, _) = {slug: view_of(Tenant.objects.get(slug=slug))}, load_connections({})
    add_secrets(tenants, connections)
    return tenants[slug], {key[1:]: view for key, view in connections.items() if key[0] == slug}


def real_flow_set(candidates: Sequence[Candidate], published: Published) -> FlowSet | None:
    """The first candidate with its tenant's own config. Without one, that candidate has a finding that says why."""
    candidate = candidates[0]
    tenant, connections = installed(candidate.key[0])
    plans = plans_for(candidate, candidates, live_in(published))
    for name in (name for each in plans.values() for name in each.program.config if name not in tenant.config):
        candidate.findings.append(Finding(1, 1, tenant.unreadable.get(name) or f"the config value {name} is not set"))
        return None
    flow_set = flow_set_of(tenant, plans)
    flow_set.connections = connections
    return flow_set
