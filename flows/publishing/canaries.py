"""What a canary may not change: all that is settled before anyone knows which version a message will meet."""

from collections.abc import Iterator, Sequence

from flows.checking.batch import Candidate
from flows.checking.published import Published
from flows.delivery.runtime.versions import stored_file
from flows.language.declarations.frontmatter import DOOR_KEYS
from flows.language.document import parse_document
from flows.language.findings import Finding
from flows.models import FlowVersion
from flows.publishing.storage import is_unchanged

PERCENTS = range(1, 100)
_SHARED = (
    *DOOR_KEYS,
    *("connection", "with", "every"),  # These belong to a trigger.
    *("library", "mode", "max_size", "timezone", "dedup_window", "queue_order_key", "queue_concurrency"),
    *("format", "charset", "csv", "namespaces"),  # Keys are read from the body with these.
)
_CONTRACTS = (".proto", ".wsdl", ".xsd", ".json")
_ADVICE = "publish that change without a canary first"


def check_canaries(candidates: Sequence[Candidate], published: Published) -> None:
    for candidate in candidates:
        live, program = published.live(candidate.key), candidate.passed.program
        if live is None:
            problem = "this flow has no live version for a canary to run beside; publish it without one"
            candidate.findings.append(Finding(1, 1, problem))
        elif program and program.library:
            if not is_unchanged(candidate, live, published):
                candidate.findings.append(Finding(1, 1, f"a library has no traffic to share; {_ADVICE}"))
        else:
            candidate.findings += _changes(candidate, live)


def _changes(candidate: Candidate, live: FlowVersion) -> Iterator[Finding]:
    document = candidate.passed.document
    new, old = document.frontmatter.entries, parse_document(live.source, only_frontmatter=True).frontmatter.entries
    # A SOAP door's WSDL is built from the schemas.
    for name in dict.fromkeys((*_SHARED, *(("schema", "response_schema") if "soap" in new else ()))):
        before, after = (entries[name].value.value if name in entries else None for entries in (old, new))
        if before != after:
            problem = f"a canary may not change `{name}`, which both versions share; {_ADVICE}"
            yield Finding.at(document.source.span(new[name].key), problem) if name in new else Finding(1, 1, problem)
    if "soap" in new or "grpc_proto" in new:
        for name, content in candidate.passed.files.items():
            if name.lower().endswith(_CONTRACTS) and stored_file(live, name) not in (None, content):
                yield Finding(1, 1, f"a canary may not change {name}, as it could alter the door; {_ADVICE}")
