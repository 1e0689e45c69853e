"""Tenants, keys and compiled flows, in memory. A snapshot never changes: a new one takes its place."""

import logging
from dataclasses import dataclass, field
from functools import lru_cache

from django.conf import settings
from msgspec.structs import replace

from connectors.connection import ConnectionView
from connectors.connections.account import hidden_in
from connectors.connections.stored import load_connections, unmet
from flows.delivery.versions import BrokenVersion, load_program
from flows.engine.planner import Plan, plan
from flows.language.program import Program
from flows.message.body import ReadOptions
from flows.message.masking import MaskRules
from flows.models import Flow, FlowVersion
from tenants import revision
from tenants.directory import Directory, TenantView, load_directory
from tenants.gate import Policy

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ReadyFlow:
    """One version of a flow with its tenant's config. `lane` is TENANT/FLOW."""

    tenant: TenantView
    name: str
    lane: str
    version_id: int
    version: int
    program: Program
    plan: Plan
    ctx: dict[str, str]
    policy: Policy
    mask_rules: MaskRules


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`flows` are the live ones by lane, and `broken` says why a live one cannot run. `versions` is a cache by id."""

    revision: int
    directory: Directory
    flows: dict[str, ReadyFlow] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    versions: dict[int, ReadyFlow] = field(default_factory=dict)
    connections: dict[tuple[str, str, str], ConnectionView] = field(default_factory=dict)


def refreshed(old: Snapshot | None) -> Snapshot:
    """`old` itself if nothing has changed. Flows that did not change are not compiled again."""
    # Read first: a change that lands while we load then makes the next look load again.
    current = revision.current()
    if old is not None and old.revision == current:
        return old
    live = list(Flow.objects.filter(live__isnull=False).values_list("tenant__slug", "name", "live", "live__number"))
    connections, problems = load_connections(old.connections if old else {})
    new = Snapshot(current, load_directory(), connections=connections)
    tenants = new.directory.tenants
    for (slug, _, _), connection in connections.items():
        tenants[slug] = replace(tenants[slug], secrets=tenants[slug].secrets + hidden_in(connection.secrets))
    for slug, name, version_id, number in live:
        lane = f"{slug}/{name}"
        known = old.versions.get(version_id) if old else None
        try:
            flow = _ready(tenants[slug], version_id, number, known)
            if problem := unmet(slug, flow.program.connections, connections, problems):
                raise BrokenVersion(problem)
        except BrokenVersion as error:
            new.broken[lane] = str(error)
            if old is None or lane not in old.broken:
                log.error("%s cannot run: %s", lane, error)
        else:
            new.flows[lane] = new.versions[version_id] = flow
    return new


def load_version(tenant: TenantView, version_id: int) -> ReadyFlow:
    """A version that is no longer live, for a message that began on it. Raises BrokenVersion."""
    return _ready(tenant, version_id, FlowVersion.objects.get(pk=version_id).number, None)


def _ready(tenant: TenantView, version_id: int, number: int, known: ReadyFlow | None) -> ReadyFlow:
    program = known.program if known else load_program(version_id)
    for name in program.config:
        if name not in tenant.config:
            raise BrokenVersion(tenant.unreadable.get(name) or f"the config value {name} is not set")
    limit = program.rate_limit
    return ReadyFlow(
        tenant,
        program.name,
        f"{tenant.slug}/{program.name}",
        version_id,
        number,
        program,
        known.plan if known else plan(program),
        {name: tenant.config[name] for name in program.config},
        Policy(
            program.max_size or settings.FAREND_MAX_SIZE,
            program.auth.kind,
            (limit.count, limit.seconds) if limit else None,
        ),
        mask_rules(frozenset(program.mask), tenant.secrets, program.read_options),
    )


@lru_cache(maxsize=4096)
def mask_rules(names: frozenset[str], secrets: tuple[str, ...], options: ReadOptions) -> MaskRules:
    return MaskRules(names, secrets, options)
