"""What the commands that publish and move flows share."""

from argparse import ArgumentParser
from collections.abc import Iterable
from typing import Any

from django.core.management.base import CommandError

from flows.checking.batch import Candidate, Refused, rendered_findings
from flows.checking.sources import SourceError
from flows.language.expressions.errors import suggestion
from flows.models.flow import Flow
from tenants.management import base


class Command(base.Command):
    when_refused = "nothing was published"

    def execute(self, *args: Any, **options: Any) -> str | None:
        try:
            return super().execute(*args, **options)
        except SourceError as error:
            raise CommandError(error) from error
        except Refused as refusal:
            self.report(refusal.candidates)
            raise CommandError(f"{self.when_refused}: {refusal}") from refusal

    def add_flow_argument(self, parser: ArgumentParser) -> None:
        parser.add_argument("flow", metavar="TENANT/FLOW")

    def report(self, candidates: Iterable[Candidate]) -> None:
        self.print_findings(rendered_findings(candidates))

    def print_findings(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.stderr.write(line, style_func=str)


def find_flow(address: str) -> Flow:
    slug, slash, name = address.partition("/")
    if not slash:
        raise CommandError(f"found {address!r}; expected TENANT/FLOW")
    flows = Flow.objects.filter(tenant=base.find_tenant(slug)).select_related("tenant")
    flow = flows.filter(name=name).first()
    if flow is None:
        raise CommandError(f"{slug} has no flow {name!r}{suggestion(name, flows.values_list('name', flat=True))}")
    return flow
