"""Compiles files together, so that they can include and call each other. Needs no database."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from django.conf import settings

from flows.checking.sources import FlowFile
from flows.language.catalog.lookup import Catalog
from flows.language.compiler import Compilation, compile_flow
from flows.language.findings import Finding
from flows.language.grpc import claimed_path

FlowKey = tuple[str, str]
# Finds a flow that is not in the batch, by tenant and name, for the file that asks.
FindElsewhere = Callable[[FlowKey, FlowFile], FlowFile | None]
CatalogOf = Callable[[FlowFile], Catalog]


@dataclass
class Candidate:
    """A file on its way through the checks. `consulted` names the other flows that compiling it read."""

    file: FlowFile
    compilation: Compilation | None = None
    findings: list[Finding] = field(default_factory=list)
    consulted: set[str] = field(default_factory=set)

    @property
    def key(self) -> FlowKey:
        assert self.file.identity
        return self.file.identity.tenant, self.file.identity.name

    @property
    def passed(self) -> Compilation:
        """The compilation of a candidate that has no errors."""
        assert self.compilation
        return self.compilation

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


class Refused(Exception):
    """Nothing moved. The candidates hold the findings."""

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        errors = count_errors(candidates)
        super().__init__(f"{errors} error{'s' * (errors != 1)}")
        self.candidates = candidates


def rendered_findings(candidates: Iterable[Candidate]) -> Iterator[str]:
    for candidate in candidates:
        for finding in sorted(candidate.findings):
            yield finding.render(candidate.file.label)


def count_errors(candidates: Iterable[Candidate]) -> int:
    return sum(len(candidate.errors) for candidate in candidates)


def compile_batch(candidates: Sequence[Candidate], find_elsewhere: FindElsewhere, catalog_of: CatalogOf) -> None:
    batch: dict[FlowKey, FlowFile] = {}
    for candidate in candidates:
        file = candidate.file
        if file.identity and (first := batch.setdefault(candidate.key, file)) is not file:
            message = f"the flow `{file.identity.name}` is also in {first.label}; give each flow a name of its own"
            candidate.findings.append(Finding.at(file.identity.name_span, message))

    def find(key: FlowKey, asker: FlowFile) -> FlowFile | None:
        return batch.get(key) or find_elsewhere(key, asker)

    for candidate in candidates:
        workspace = BatchWorkspace(candidate.file, candidate, find, catalog_of)
        candidate.compilation = compile_flow(candidate.file.content, workspace)
        candidate.findings += candidate.compilation.findings


class BatchWorkspace:
    def __init__(self, file: FlowFile, root: Candidate, find: FindElsewhere, catalog_of: CatalogOf) -> None:
        self.catalog_of = catalog_of
        self.file = file
        self.root = root
        self.find = find
        self.hard_limit: int = settings.FAREND_HARD_LIMIT

    @property
    def catalog(self) -> Catalog:
        return self.catalog_of(self.root.file)

    def read_file(self, name: str) -> bytes | None:
        return self.file.read_file(name)

    def find_flow(self, name: str) -> tuple[str | bytes, "BatchWorkspace"] | None:
        identity = self.root.file.identity
        other = self.find((identity.tenant, name), self.file) if identity else None
        if other is None:
            return None
        self.root.consulted.add(name)
        return other.content, BatchWorkspace(other, self.root, self.find, self.catalog_of)


def check_claims(candidates: Sequence[Candidate], live: Callable[[str], Mapping[str, str]]) -> None:
    """A gRPC method belongs to one flow. `live` gives a tenant's published flow for each; a candidate replaces it."""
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
