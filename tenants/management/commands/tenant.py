from argparse import ArgumentParser
from typing import Any

from django.core.management import CommandError
from django.db import transaction

from tenants.egress import normalize_target
from tenants.management import base
from tenants.models import Tenant

RETENTION_HELP = "how long the journal keeps a finished delivery"


class Command(base.Command):
    help = "Add, list, enable and disable tenants, and say which private hosts they may call."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add = self.add_action(parser, "add", "Add a tenant.")
        add.add_argument("slug", metavar="SLUG")
        add.add_argument("--allow", action="append", default=[], metavar="HOST_OR_CIDR", help="may be repeated")
        add.add_argument("--retention-days", type=int, default=30, metavar="DAYS", help=RETENTION_HELP)
        for name, summary in [
            ("allow", "Let flows call a host that is not public."),
            ("disallow", "Take a rule away."),
        ]:
            action = self.add_action(parser, name, summary)
            action.add_argument("slug", metavar="SLUG")
            action.add_argument("targets", nargs="+", metavar="HOST_OR_CIDR")
        self.add_action(parser, "enable", "Take messages again.").add_argument("slug", metavar="SLUG")
        self.add_action(parser, "disable", "Refuse messages, and pause the queue.").add_argument("slug", metavar="SLUG")
        alerts = self.add_action(parser, "alerts", "Name the flow that is told of incidents and dead letters.")
        alerts.add_argument("slug", metavar="SLUG")
        choice = alerts.add_mutually_exclusive_group(required=True)
        choice.add_argument("flow", nargs="?", metavar="FLOW")
        choice.add_argument("--off", action="store_true", help="send no more alerts")
        self.add_action(parser, "list", "List the tenants.", lists=True)

    @transaction.atomic
    def handle_add(self, slug: str, allow: list[str], retention_days: int, **options: Any) -> None:
        if Tenant.objects.filter(slug=slug).exists():
            raise CommandError(f"the tenant {slug} already exists")
        tenant = Tenant(slug=slug, retention_days=retention_days)
        base.save(tenant)
        for target in _normalized(allow):
            tenant.egress_rules.get_or_create(target=target)
        self.stdout.write(f"Added the tenant {slug}. `farend key add {slug}` gives it a key.")

    @transaction.atomic
    def handle_allow(self, slug: str, targets: list[str], **options: Any) -> None:
        tenant = base.find_tenant(slug)
        for target in _normalized(targets):
            tenant.egress_rules.get_or_create(target=target)
            self.stdout.write(f"{slug} may call {target}.")

    @transaction.atomic
    def handle_disallow(self, slug: str, targets: list[str], **options: Any) -> None:
        rules = base.find_tenant(slug).egress_rules
        targets = _normalized(targets)
        for target in targets:
            if not rules.filter(target=target).exists():
                raise CommandError(f"{slug} has no rule {target}; `farend tenant list` shows its rules")
        rules.filter(target__in=targets).delete()
        self.stdout.write(f"Removed from the rules of {slug}: {', '.join(targets)}.")

    def handle_enable(self, slug: str, **options: Any) -> None:
        Tenant.objects.filter(pk=base.find_tenant(slug).pk).update(enabled=True)
        self.stdout.write(f"{slug} is enabled.")

    def handle_disable(self, slug: str, **options: Any) -> None:
        Tenant.objects.filter(pk=base.find_tenant(slug).pk).update(enabled=False)
        self.stdout.write(f"{slug} is disabled.")

    @transaction.atomic
    def handle_alerts(self, slug: str, flow: str | None, **options: Any) -> None:
        tenant = base.find_tenant(slug)
        tenant.alert_flow = flow or ""
        base.save(tenant)
        self.stdout.write(f"New dead letters of {slug} are reported to {flow or 'no flow'}.")

    def handle_list(self, json: bool, **options: Any) -> None:
        rows = (
            {
                "slug": tenant.slug,
                "enabled": tenant.enabled,
                "retention_days": tenant.retention_days,
                "allow": [rule.target for rule in tenant.egress_rules.all()],
            }
            for tenant in Tenant.objects.prefetch_related("egress_rules")
        )
        self.listing(rows, json, empty="There are no tenants yet. `farend tenant add SLUG` makes one.")


def _normalized(targets: list[str]) -> list[str]:
    try:
        return [normalize_target(target) for target in targets]
    except ValueError as error:
        raise CommandError(str(error)) from error
