from argparse import ArgumentParser
from getpass import getuser
from pathlib import Path
from typing import Any

from django.core.management import CommandError

from connectors.catalog.adding import add
from connectors.catalog.artifacts import Refused
from connectors.catalog.folders import read_files
from connectors.catalog.listing import listed
from connectors.importing import command as importing
from flows.language.catalog.lookup import Unsupported
from flows.language.catalog.model import Manifest
from tenants.management import base


class Command(base.Command):
    help = "Add connectors and packages of filters to the catalog, list it, or import a connector."

    def add_arguments(self, parser: ArgumentParser) -> None:
        put = self.add_action(parser, "add", "Check a manifest or a package, and add it to the catalog.")
        put.add_argument("manifest", metavar="MANIFEST", type=Path)
        put.add_argument("--binding", metavar="FILE", type=Path, action="append", default=[], help="one for each kind")
        put.add_argument("--tenant", help="only this tenant may see it")
        put.add_argument("--digest", metavar="SHA256", help="refuse it unless this is its digest")
        listing = self.add_action(parser, "list", "List the catalog.", lists=True)
        listing.add_argument("--tenant", help="only what this tenant can see")
        importing.add_arguments(self.add_action(parser, "import", "Write a manifest and a binding from a document."))

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.needs_database = options["action"] != "import"
        return super().execute(*args, **options)

    def handle_import(
        self, spec: Path, name: str, out: Path, auth: str, port: str, force: bool, **options: Any
    ) -> None:
        importing.run(spec, name, out, auth, port, force, self.stdout.write)

    def handle_add(
        self, manifest: Path, binding: list[Path], tenant: str | None, digest: str | None, **options: Any
    ) -> None:
        owner = base.find_tenant(tenant) if tenant else None
        try:
            entry = read_files(manifest, binding)
            if digest is not None and digest.lower().removeprefix("sha256:") != entry.digest:
                raise CommandError(f"the digest of {manifest} is {entry.digest}, not the one that you gave")
            new = add(entry, owner, getuser())
        except Refused as refused:
            for line in refused.lines[:-1]:
                self.stderr.write(line, style_func=str)
            raise CommandError(refused.lines[-1]) from refused
        except Unsupported as error:
            raise CommandError(str(error)) from error
        whose = f" for {tenant}" if tenant else ""
        self.stdout.write(f"{'Added' if new else 'Unchanged:'} {entry}{whose} (sha256:{entry.digest}).")
        if new and isinstance(entry.content, Manifest) and entry.content.actions and not entry.bindings:
            self.stderr.write("It has no binding yet, so no flow can use its actions; add one with --binding FILE.")

    def handle_list(self, tenant: str | None, json: bool, **options: Any) -> None:
        rows = (each.summary() for each in listed(base.find_tenant(tenant) if tenant else None))
        self.listing(rows, json, ("name", "version", "kind", "bindings", "source", "tenant", "problem"))
