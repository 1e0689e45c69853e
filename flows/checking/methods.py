"""Within a tenant, a gRPC method belongs to one flow."""

from collections.abc import Callable, Mapping, Sequence

from flows.checking.batch import Candidate
from flows.language.findings import Finding
from flows.language.grpc import claimed_path


def check_claims(candidates: Sequence[Candidate], live: Callable[[str], Mapping[str, str]]) -> None:
    """`live` gives, for a tenant, the published flow that has each method. A candidate replaces its own."""
    batch = {candidate.key for candidate in candidates if candidate.file.identity}
    claimed: dict[tuple[str, str], str] = {}
    for candidate in candidates:
        program = candidate.compilation.program if candidate.compilation else None
        if program is None or program.grpc is None or not (claim := claimed_path(candidate.file.content)):
            continue
        (tenant, name), (path, span) = candidate.key, claim
        owner = live(tenant).get(path)
        if owner is None or (tenant, owner) in batch:
            owner = claimed.setdefault((tenant, path), name)
        if owner != name:
            message = f"the flow `{owner}` already answers {path}; a gRPC method belongs to one flow of a tenant"
            candidate.findings.append(Finding.at(span, message))
