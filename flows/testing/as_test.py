"""Writes a real delivery as a Test section, masked.

A masked message may main to other bodies than the true one did, so the expectations come from running the section.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from urllib.parse import parse_qsl

from connectors.calls import HeaderPairs
from flows.checking.batch import Candidate
from flows.checking.published import Published, as_file
from flows.delivery.recording.record import CallRecord, Part
from flows.delivery.runtime.snapshot import mask_rules
from flows.delivery.runtime.versions import StoredWorkspace
from flows.engine.places import step_of
from flows.engine.plan import Plan
from flows.language.compiler import compile_flow
from flows.language.program import FlowTest
from flows.language.token import Headers
from flows.message import json
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.message.formats.form import gather
from flows.message.masking import MASK, Masker
from flows.message.values import Value
from flows.models import Delivery, FlowVersion
from flows.testing.expectations import as_written, unmet
from flows.testing.flow_set import installed, live_in, plans_for
from flows.testing.recorded import NotRepeatable, Recorded, Row
from flows.testing.simulation import Simulation
from flows.testing.verify import simulate_test

Keys = dict[str, Value]
# What every client and server sends, and a flow seldom reads.
_PLUMBING = {"host", "accept", "accept-encoding", "connection", "content-length", "content-encoding", "user-agent"}
_PLUMBING |= {"date", "server", "keep-alive", "transfer-encoding", "content-type"}


def as_test(row: Delivery) -> str:
    """It passes in the version that made the delivery. Raises NotRepeatable."""
    recorded = Recorded(Row(*(getattr(row, name) for name in Row._fields)))
    version = FlowVersion.objects.get(flow__tenant__slug=row.tenant, flow__name=row.flow, number=row.version)
    title = f"## Test: delivery {row.id}"
    plans, _ = _compiled(version, "")
    keys = _given(recorded, plans, version.source.lower())

    simulation = simulate_test(_compiled(version, _section(title, keys))[1][-1], plans)
    keys |= _expectations(simulation)
    if (simulation.answer.outcome, simulation.answer.status) != (row.outcome, row.status):
        title += f"\n> The real delivery ended as {row.outcome} {row.status}. Put values in place of the masked ones."
    section = _section(title, keys)
    test = _compiled(version, section)[1][-1]
    if problem := next(unmet(test, simulate_test(test, plans)), None):
        raise NotRepeatable(f"it does not run the same way twice ({problem})")
    return section


def _compiled(version: FlowVersion, section: str) -> tuple[dict[str, Plan], tuple[FlowTest, ...]]:
    # The version may have this very section already.
    source = re.sub(r"(?m)^(## Test: )(delivery \w+)", r"\1earlier \2", version.source)
    compilation = compile_flow(f"{source}\n\n{section}\n", StoredWorkspace(version, version))
    if compilation.program is None:
        errors = (finding.message for finding in compilation.findings if finding.severity == "error")
        raise NotRepeatable(f"its version does not compile with it: {next(errors)}")
    candidate = Candidate(as_file(version), compilation)
    return plans_for(candidate, [candidate], live_in(Published())), compilation.program.tests


def _given(recorded: Recorded, plans: Mapping[str, Plan], source: str) -> Keys:
    program, record, rerun_data = next(iter(plans.values())).program, recorded.masked, recorded.rerun_data
    tenant, connections = installed(program.tenant)
    masker = recorded.masker(mask_rules(frozenset(program.mask), tenant.secrets, program.read_options))
    names = sorted({name for plan in plans.values() for name in plan.program.config}.intersection(tenant.config))
    config = masker.value({name: tenant.config[name] for name in names})
    used = {key for plan in plans.values() for key in plan.program.connections}.intersection(connections)
    settings = {}
    for connector, name in sorted(used):
        view = connections[connector, name]
        given = {**view.fields, "base_url": view.base_url, "binding": view.binding}
        settings[connector] = {field: value for field, value in given.items() if value != ""}
    door = {} if recorded.row.door == "http" else {"door": recorded.row.door}
    correlation = as_written(rerun_data.correlation) if rerun_data.correlation else {}

    answers: dict[str, list[Value]] = {}
    for call in record.calls:
        answers.setdefault(step_of(call.place), []).append(_answer(call, source))
    keys = {
        "config": {name: value for name, value in config.items() if value != MASK},
        "now": datetime.fromtimestamp(record.now, UTC).isoformat().replace("+00:00", "Z"),
        "subflow": rerun_data.subflow,
        "headers": _headers(record.received, source),
        "query": gather(parse_qsl(record.target.partition("?")[2], keep_blank_values=True)),
    }
    keys |= _masked(
        masker,
        connections=settings,
        params=rerun_data.params,
        delivery=door | (rerun_data.facts or {}),
        assigns=as_written(rerun_data.assigns) if rerun_data.assigns else None,
        correlation=correlation,
        kv={key: as_written(packed) for key, packed in rerun_data.reads.items()},
    )
    keys = {name: value for name, value in keys.items() if value}
    if record.received.body:
        keys["send"] = _body(record.received.body, record.received.content_type)
    return keys | ({"answers": answers} if answers else {})


def _masked(masker: Masker, **values: Value) -> Keys:
    return {name: masker.value(value) for name, value in values.items()}


def _answer(call: CallRecord, source: str) -> Value:
    if call.answered is None:
        return "timeout" if call.failure == "unknown" else "refused"
    answer = {"status": call.status, "headers": _headers(call.answered, source)}
    body = {"body": _body(call.answered.body, call.answered.content_type)} if call.answered.body else {}
    return {name: value for name, value in answer.items() if value} | body


def _headers(part: Part, source: str) -> dict[str, str]:
    kept: HeaderPairs = [
        (name, value)
        for name, value in part.headers
        if name not in _PLUMBING or re.search(rf"headers\W+{name}", source)
    ]
    plain = not part.body or (part.content_type == JSON and not isinstance(_body(part.body, JSON), str))
    return dict(Headers(kept)) | ({} if plain or not part.content_type else {"content-type": part.content_type})


def _body(raw: bytes, content_type: str) -> Value:
    """An object or a list where it is JSON, or else its text."""
    body = Body.of_bytes(raw, content_type)
    try:
        if body.format == "json" and isinstance(body.value, dict | list):
            return body.value
    except MessageError:
        pass
    try:
        return body.text
    except MessageError as error:
        raise NotRepeatable("it has a body that is not text; give a test such a message with `send_file`") from error


def _expectations(simulation: Simulation) -> Keys:
    answer, rerun_data = simulation.answer, simulation.rerun_data
    sent: dict[str, list[Value]] = {}
    for call in simulation.port.made:
        body = {"body": _body(call.body, call.content_type)} if call.body else {}
        sent.setdefault(step_of(call.place), []).append({"method": call.method, "url": call.url} | body)
    keys = {
        "expect_sent": sent,
        "expect_forks": [{"to": fork.target, "body": _body(fork.body, fork.content_type)} for fork in rerun_data.forks],
        "expect_kv": {key: as_written(packed) for key, packed in rerun_data.puts.items()},
        "expect_outcome": answer.outcome,
        "expect_status": answer.status,
        "expect_body": _body(answer.body, answer.content_type),
    }
    return {name: value for name, value in keys.items() if value}


def _section(title: str, keys: Keys) -> str:
    return "\n".join([title, *(line for name, value in keys.items() for line in _lines(name, value))])


def _lines(name: str, value: Value) -> Iterator[str]:
    if name not in ("answers", "expect_sent"):
        yield f"{name}: {_yaml(value)}"
        return
    yield f"{name}:"
    for step, calls in value.items():
        yield f"  {_yaml(step, key=True)}:"
        yield from (f"    - {_yaml(call)}" for call in calls)


def _yaml(value: Value, key: bool = False) -> str:
    """On one line. Text is always quoted, so that none of it can be taken for anything else."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_yaml(name, True)}: {_yaml(item)}" for name, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if key and re.fullmatch(r"(?ai)(?!null$|true$|false$)[a-z_][\w-]*", value):
        return str(value)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in json.encode(value).decode())
