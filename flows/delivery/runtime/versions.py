"""Turns a stored version back into a program."""

from functools import partial

from django.conf import settings

from flows.language.catalog.lookup import Catalog
from flows.language.compiler import compile_flow
from flows.language.grpc import claimed_path
from flows.language.program import Program
from flows.models.flow import Flow, FlowVersion


class BrokenVersion(Exception):
    """A stored version no longer compiles: a limit was lowered, or an extra that it needs is absent."""


def load_program(version_id: int) -> Program:
    return program_of(stored_versions([version_id])[version_id])


def stored_versions(ids: list[int]) -> dict[int, FlowVersion]:
    return FlowVersion.objects.select_related("flow__tenant").in_bulk(ids)


def program_of(version: FlowVersion) -> Program:
    compilation = compile_flow(version.source, StoredWorkspace(version, root=version))
    if compilation.program is None:
        file = f"{version.flow.name}.flow.md"
        errors = "; ".join(finding.render(file) for finding in compilation.findings)
        raise BrokenVersion(f"{version} no longer compiles: {errors}")
    return compilation.program


def live_methods(tenant: str) -> dict[str, str]:
    """The live flow that has each gRPC method, whether or not it still compiles."""
    flows = Flow.objects.filter(tenant__slug=tenant, live__source__contains="grpc_method")
    return {claim[0]: name for name, text in flows.values_list("name", "live__source") if (claim := claimed_path(text))}


def stored_file(version: FlowVersion, name: str) -> bytes | None:
    content = version.files.filter(name=name).values_list("content", flat=True).first()
    return None if content is None else bytes(content)


def pinned_catalog(version: FlowVersion, live: Catalog | None = None) -> Catalog:
    from connectors.catalog.pinned import PinnedCatalog  # few flows need it

    return PinnedCatalog(partial(stored_file, version), live)


class StoredWorkspace:
    """The files of `version`, and the other flows as they were when `root` was published."""

    def __init__(self, version: FlowVersion, root: FlowVersion) -> None:
        self.version = version
        self.root = root
        self.hard_limit: int = settings.FAREND_HARD_LIMIT

    @property
    def catalog(self) -> Catalog:
        return pinned_catalog(self.root)

    def read_file(self, name: str) -> bytes | None:
        return stored_file(self.version, name)

    def find_flow(self, name: str) -> tuple[str, "StoredWorkspace"] | None:
        number = (self.root.checked_against | self.root.pins).get(name)
        if number is None:
            return None
        other = FlowVersion.objects.get(flow__tenant_id=self.root.flow.tenant_id, flow__name=name, number=number)
        return other.source, StoredWorkspace(other, self.root)
