"""Which far ends a flow calls, as far as its text and its config tell."""

import re
from hashlib import sha256

from connectors.calls import far_end_of
from connectors.connection import ConnectionView, anonymous
from flows.delivery.runtime.snapshot import ReadyFlow, Snapshot
from flows.language.program import Program
from flows.language.steps import Callee, Condition, Step
from flows.language.walk import unavoidable, walk


def health_name(url: str, connection: ConnectionView | None) -> str:
    """A connection has a health of its own, since limits and logins are an account's."""
    return (
        f"{connection.connector}/{connection.name}" if connection and connection.name else far_end_of(url, connection)
    )


def address_of(step: Step, flow: ReadyFlow, snapshot: Snapshot) -> tuple[str, ConnectionView | None] | None:
    """Enough of the URL to tell its origin, and the connection. None if only running the step would tell."""
    connections, slug = snapshot.connections, flow.tenant.slug
    if step.action:
        connector = step.action.entry.manifest.name
        connection = connections.get((slug, connector, step.action.connection)) or anonymous(connector)
        binding = step.action.entry.binding(connection.binding)
        return (binding.base_url(connection), connection) if binding else None
    if step.endpoint:
        url = re.sub(r"\{\{\s*ctx\.(\w+)\s*\}\}", lambda name: flow.ctx.get(name[1], "{"), step.endpoint.written)
        if origin := re.match(r"\w+://[^/?#{]+(?=[/?#]|\Z)", url):
            return origin[0], connections.get((slug, "http", step.endpoint.connection))
    return None


def needed_first(flow: ReadyFlow, snapshot: Snapshot) -> set[str]:
    """Those without which no message of the flow gets as far as its first write."""
    program, names = flow.program, set[str]()
    starts = (
        start
        for visit in walk(program, program.main + program.fault, lambda _: None)
        for start in visit.footprint.starts
    )
    if flow.canary or any(
        each.queued and isinstance(each.target, Callee) and each.target.is_subflow for each in starts
    ):
        return names  # Some of its messages run other steps.
    certain = {step.name for step in unavoidable(program.main)}
    for step in program.main:
        footprint, address = step.footprint(), address_of(step, flow, snapshot)
        if address and step.name in certain and (footprint.writes or step.on_error == "halt_flow"):
            names.add(health_name(*address))
        if footprint.writes or footprint.starts or isinstance(step.block, Condition):
            break
    return names


def setting_of(flow: ReadyFlow, snapshot: Snapshot) -> str:
    """It changes with anything that could send the flow's calls elsewhere, or mend them."""
    slug, program, flows = flow.tenant.slug, flow.program, {flow.name: flow}

    def find(name: str) -> Program | None:
        callee = snapshot.flows.get(f"{slug}/{name}")
        return flows.setdefault(name, callee).program if callee else None

    for _ in walk(program, program.main + program.fault, find):
        pass  # It finds the flows that this one calls.
    connections = (
        snapshot.connections.get((slug, *key)) for each in flows.values() for key in each.program.connections
    )
    facts = (
        flow.canary and flow.canary.version_id,
        [(each.version_id, each.ctx) for each in flows.values()],
        [each and each.revision for each in connections],
    )
    return sha256(repr(facts).encode()).hexdigest()[:16]
