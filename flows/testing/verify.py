"""Runs Test sections. They need no database and no keys, and never see the installation's config."""

import mimetypes
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from urllib.parse import urlencode

from connectors.calls import STAND_IN, Call, Reply
from connectors.connection import ConnectionView
from connectors.wire import AnswerLost, NeverSent
from flows.checking.batch import Candidate, FlowKey
from flows.checking.lint import flows_in_folder, lint
from flows.checking.sources import FlowFile
from flows.delivery.ids import new_id
from flows.delivery.incoming import Incoming
from flows.engine.places import step_of
from flows.engine.plan import Plan
from flows.language.findings import Finding
from flows.language.program import Answer, FlowTest, Program
from flows.message.body import DEFAULT_OPTIONS, JSON
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.storage import pack
from flows.message.values import Value
from flows.testing.expectations import unmet, written
from flows.testing.flow_set import CompiledFlow, FindCompiledFlow, compiled_of, flow_set_of, plans_for
from flows.testing.rows import one_row, takes_rows
from flows.testing.simulation import SimulatedMessage, Simulation, Stubs, simulate
from tenants.directory import TenantView
from tenants.egress import EgressRules

MOST_PROBLEMS = 20


@dataclass(frozen=True)
class Result:
    """The test has passed if it has no `problems`."""

    candidate: Candidate
    test: FlowTest
    problems: list[str]
    seconds: float

    @property
    def findings(self) -> list[Finding]:
        return [Finding(self.test.line, 1, f"test `{self.test.name}`: {problem}") for problem in self.problems]


def run_tests(candidates: Sequence[Candidate], find: FindCompiledFlow) -> Iterator[Result]:
    """Of every candidate that has compiled."""
    for candidate in candidates:
        program = candidate.compilation and candidate.compilation.program
        if program and program.tests:
            plans = plans_for(candidate, candidates, find)
            for test in program.tests:
                began = time.perf_counter()
                try:
                    problems = list(islice(unmet(test, simulate_test(test, plans)), MOST_PROBLEMS))
                except MessageError as error:
                    problems = [f"a body in this test cannot be used: {error}"]
                yield Result(candidate, test, problems, time.perf_counter() - began)


def beside() -> FindCompiledFlow:
    """Finds a flow where `lint` does."""
    flows_in = cache(flows_in_folder)

    def find(key: FlowKey, asker: FlowFile) -> CompiledFlow | None:
        file = flows_in(Path(asker.label).parent).get(key)
        return compiled_of(lint([file.label])[0]) if file else None

    return find


def simulate_test(test: FlowTest, plans: Mapping[str, Plan]) -> Simulation:
    """Raises MessageError if the message or an answer does not fit its content type."""
    program = next(iter(plans.values())).program
    config = {name: placeholder(name) for each in plans.values() for name in each.program.config} | dict(test.config)
    tenant = TenantView(0, program.tenant, True, 0, EgressRules(program.tenant), config, (), {})
    # With a fixed seed and id, a test can name what uuid() gives.
    simulated = SimulatedMessage(
        _incoming(test, program), "0" * 32, new_id(), "test", now=test.now.timestamp() if test.now else None
    )
    return simulate(flow_set_of(tenant, plans), simulated, _TestStubs(test))


def placeholder(name: str) -> str:
    return f"https://{name.lower().replace('_', '-').strip('-')}.example"


def default_type(program: Program) -> str:
    return FORMATS[program.read_options.format_of("")].default_type


def _incoming(test: FlowTest, program: Program) -> Incoming:
    headers = _lowered(test.headers.items())
    is_row = takes_rows(program) and isinstance(test.send, dict)
    content_type = dict(headers).get("content-type") or (JSON if is_row else default_type(program))
    if test.send_file:
        content_type = content_type or mimetypes.guess_type(test.send_file)[0] or ""
    facts = dict(test.delivery)
    door = facts.pop("door", "http")
    internal = door in ("grpc", "schedule", "timeout") or is_row or ("row" in facts and content_type == JSON)
    body, content_type = written(test.send, content_type, DEFAULT_OPTIONS if internal else program.read_options)
    correlation = {"key": None, **test.correlation} if test.correlation else None
    incoming = Incoming(
        *(door, content_type, body, headers, program.methods[0] if program.methods else ""),
        query=urlencode(test.query, doseq=True),
        params=dict(test.params),
        facts=facts,
        assigns=pack(dict(test.assigns)),
        correlation=pack(correlation) if correlation else None,
        subflow=test.subflow,
        internal=internal,
    )
    return one_row(program, incoming)


def _lowered(headers: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [(name.lower(), value) for name, value in headers]


class _TestStubs(Stubs):
    def __init__(self, test: FlowTest) -> None:
        self.test = test
        self.answers = {step: [each.failure or _reply(each) for each in given] for step, given in test.answers.items()}
        self.asked: Counter[str] = Counter()

    def reply(self, call: Call) -> Reply:
        step = step_of(call.place)
        answers = self.answers.get(step) or [STAND_IN]
        answer = answers[min(self.asked[step], len(answers) - 1)]
        self.asked[step] += 1
        if isinstance(answer, Reply):
            return answer
        if answer == "timeout":
            raise AnswerLost("the far end did not answer in time (timeout)", timed_out=True)
        raise NeverSent("the far end refused the connection")

    async def stored(self, key: str) -> Value:
        return self.test.kv.get(key)

    async def correlation(self, key: str) -> dict[str, Value] | None:
        return dict(self.test.correlation) if self.test.correlation else None

    def connection(self, connector: str, name: str) -> ConnectionView:
        fields = dict(self.test.connections.get(connector, {}))
        base_url, binding = str(fields.pop("base_url", "")), str(fields.pop("binding", ""))
        return ConnectionView(connector, name, fields=fields, base_url=base_url, binding=binding)


def _reply(answer: Answer) -> Reply:
    headers = dict(_lowered(answer.headers.items()))
    body, content_type = written(answer.body, headers.get("content-type", ""))
    return Reply(answer.status, list((headers | ({"content-type": content_type} if body else {})).items()), body)
