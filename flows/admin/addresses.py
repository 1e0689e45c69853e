"""How messages reach a flow: each of its doors, a line to try, and when it next runs by itself."""

import shlex
import time
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from flows.admin.samples import example_for
from flows.doors.schedule import instants_after
from flows.language.program import Program, Schedule

NEXT_RUNS = 3


def doors(program: Program, base_url: str) -> Iterator[tuple[str, str, str]]:
    """Each door's name, its address and a remark."""
    full_name, auth = f"{program.tenant}/{program.name}", program.auth
    credential = {"key": "needs a key", "public": "open to anyone", "signature": f"needs a {auth.scheme} signature"}
    path = program.path.template if program.path else ""
    yield "HTTP", f"{', '.join(program.methods)} {base_url}/in/{full_name}{path}", credential[auth.kind]
    if program.soap:
        yield "SOAP", f"{base_url}/soap/{full_name}", "add ?wsdl for its description"
    if program.grpc:
        yield "gRPC", program.grpc.path, "on the gRPC port"
    if files := program.files:
        yield "Files", ", ".join(f"{files.dir}/{pattern}" for pattern in files.patterns), "in the tenant's folder"
    if trigger := program.trigger:
        yield "Trigger", trigger.name, trigger.spec.kind


def curl_line(program: Program, base_url: str) -> str | None:
    """None for a flow whose callers sign what they send."""
    if program.auth.kind == "signature":
        return None
    example = example_for(program)
    method = "POST" if "POST" in program.methods else program.methods[0]
    address = shlex.quote(f"{base_url}/in/{program.tenant}/{program.name}{example['target']}")
    parts = [f"curl {address}" + {"POST": "", "GET": "", "HEAD": " --head"}.get(method, f" -X {method}")]
    if program.auth.kind == "key":
        parts.append('-H "Authorization: Bearer $FAREND_KEY"')
    parts += [f"-H {shlex.quote(header)}" for header in example["headers"].splitlines()]
    if method not in ("GET", "HEAD"):
        content_type = example["content_type"]
        if program.read_options.charset or "charset" in content_type.lower():
            content_type = f"{content_type.partition(';')[0]}; charset=utf-8"  # What a terminal sends.
        parts.append(f"-H {shlex.quote('Content-Type: ' + content_type)}")
        parts.append(f"--data-raw {shlex.quote(example['body'])}")
    return " \\\n  ".join(parts)


def next_runs(program: Program, schedule: Schedule) -> list[str]:
    """In the flow's own time zone."""
    instants = islice(instants_after(schedule, program.timezone, time.time()), NEXT_RUNS)
    return [f"{datetime.fromtimestamp(instant, program.timezone):%a %Y-%m-%d %H:%M:%S}" for instant in instants]
