"""Every check that needs no database."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings

from flows.checking.batch import Candidate, FlowKey, check_claims, compile_batch
from flows.checking.sources import FlowFile, from_disk, from_paths, is_flow_file
from flows.language.catalog.lookup import Catalog


def lint(paths: Iterable[str | Path]) -> list[Candidate]:
    """Other flows are looked for among these files, then beside the file that names them."""
    flows_in = cache(flows_in_folder)
    candidates = [Candidate(file) for file in from_paths(paths)]
    compile_batch(candidates, lambda key, asker: flows_in(Path(asker.label).parent).get(key), catalog_beside)
    check_claims(candidates, lambda tenant: {})
    return candidates


def catalog_beside(file: FlowFile) -> Catalog:
    from connectors.catalog.sources import workspace_catalog  # few flows need it

    return workspace_catalog(Path(file.label).parent, settings.FAREND_CATALOGS)


def flows_in_folder(folder: Path) -> dict[FlowKey, FlowFile]:
    flows: dict[FlowKey, FlowFile] = {}
    for path in filter(is_flow_file, sorted(folder.iterdir())):
        with suppress(PermissionError):
            file = from_disk(path)
            if file.identity:
                flows.setdefault((file.identity.tenant, file.identity.name), file)
    return flows
