"""What the commands that publish and move flows share."""

from argparse import ArgumentParser
from collections.abc import Iterable

from django.core.management.base import CommandError

from flows.checking.batch import Candidate, rendered_findings
from flows.language.expressions.errors import suggestion
from flows.models.flow import Flow
from tenants.management import base


class Command(base.Command):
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
