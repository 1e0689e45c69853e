"""Tenants, keys and compiled flows, in memory. A snapshot never changes: a new one takes its place."""

import dataclasses
import logging
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import blake2b

from django.conf import settings
from msgspec.structs import replace

from connectors.connection import ConnectionView
from connectors.connections.account import hidden_in
from connectors.connections.stored import load_connections, unmet
from flows.delivery.runtime.versions import BrokenVersion, program_of, stored_versions
from flows.engine.plan import Plan
from flows.engine.planner import plan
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
    """One version of a flow with its tenant's config. `full_name` is TENANT/FLOW. Only a live one has a `canary`."""

    tenant: TenantView
    name: str
    full_name: str
    version_id: int
    version: int
    program: Program
    plan: Plan
    ctx: dict[str, str]
    policy: Policy
    mask_rules: MaskRules
    canary: "ReadyFlow | None" = None
    canary_percent: int = 0

    def version_for(self, dedup: bytes | None, message_id: str) -> "ReadyFlow":
        """The same on every node. `dedup` is the digest of the message's dedup key."""
        if self.canary is None:
            return self
        lot = blake2b(dedup or message_id.encode(), digest_size=8, salt=self.canary.version_id.to_bytes(8)).digest()
        return self.canary if int.from_bytes(lot) % 100 < self.canary_percent else self


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`flows` are the live ones by full name; `broken` says why a live one cannot run. `versions` is a cache by id."""

    revision: int
    directory: Directory
    flows: dict[str, ReadyFlow] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    versions: dict[int, ReadyFlow] = field(default_factory=dict)
    connections: dict[tuple[str, str, str], ConnectionView] = field(default_factory=dict)
    paused: frozenset[str] = frozenset()

    def runs(self, full_name: str) -> bool:
        """Whether the flow's queued messages may go on."""
        flow = self.flows.get(full_name)
        return flow is not None and flow.tenant.enabled and full_name not in self.paused


def refreshed(old: Snapshot | None) -> Snapshot:
    """`old` itself if nothing has changed. Flows that did not change are not compiled again."""
    # Read first: a change that lands while we load then makes the next look load again.
    current = revision.current()
    if old is not None and old.revision == current:
        return old
    columns = ("tenant__slug", "name", "live", "live__number", "canary", "canary__number", "canary_percent")
    live = list(Flow.objects.filter(live__isnull=False).values_list(*columns))
    connections, problems = load_connections(old.connections if old else {})
    paused = frozenset(map("/".join, Flow.objects.filter(paused=True).values_list("tenant__slug", "name")))
    new = Snapshot(current, load_directory(), connections=connections, paused=paused)
    tenants = new.directory.tenants
    add_secrets(tenants, connections)
    known = old.versions if old else {}
    # In one query: a query for each would cost as much as compiling it.
    stored = stored_versions([pk for row in live for pk in (row[2], row[4]) if pk and pk not in known])

    def usable(slug: str, version_id: int, number: int) -> ReadyFlow:
        flow = _ready(tenants[slug], version_id, number, known.get(version_id) or stored[version_id])
        if problem := unmet(slug, flow.program.connections, connections, problems):
            raise BrokenVersion(problem)
        return flow

    for slug, name, version_id, number, canary_id, canary_number, percent in live:
        full_name = f"{slug}/{name}"
        try:
            flow = usable(slug, version_id, number)
        except BrokenVersion as error:
            new.broken[full_name] = str(error)
            if old is None or full_name not in old.broken:
                log.error("%s cannot run: %s", full_name, error)
        else:
            new.flows[full_name] = new.versions[version_id] = flow
            try:
                if canary_id is not None:
                    new.versions[canary_id] = canary = usable(slug, canary_id, canary_number)
                    new.flows[full_name] = dataclasses.replace(flow, canary=canary, canary_percent=percent)
            except BrokenVersion as error:
                log.error("The canary of %s cannot run, and gets no traffic: %s", full_name, error)
    return new


def add_secrets(tenants: dict[str, TenantView], connections: dict[tuple[str, str, str], ConnectionView]) -> None:
    """The credentials of a tenant's connections are masked like its secret config values."""
    for (slug, _, _), connection in connections.items():
        if tenant := tenants.get(slug):
            tenants[slug] = replace(tenant, secrets=tenant.secrets + hidden_in(connection.secrets))


def load_version(tenant: TenantView, version_id: int) -> ReadyFlow:
    """A version that is no longer live, for a message that began on it. Raises BrokenVersion."""
    version = stored_versions([version_id])[version_id]
    return _ready(tenant, version_id, version.number, version)


def _ready(tenant: TenantView, version_id: int, number: int, origin: ReadyFlow | FlowVersion) -> ReadyFlow:
    program = origin.program if isinstance(origin, ReadyFlow) else program_of(origin)
    for name in program.config:
        if name not in tenant.config:
            raise BrokenVersion(tenant.unreadable.get(name) or f"the config value {name} is not set")
    return ready_flow(
        tenant, program, origin.plan if isinstance(origin, ReadyFlow) else plan(program), version_id, number
    )


def ready_flow(tenant: TenantView, program: Program, planned: Plan, version_id: int, number: int) -> ReadyFlow:
    limit = program.rate_limit
    return ReadyFlow(
        tenant,
        program.name,
        f"{tenant.slug}/{program.name}",
        version_id,
        number,
        program,
        planned,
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
