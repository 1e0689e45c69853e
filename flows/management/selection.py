"""How commands choose messages: by their ids, or by filters."""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any

from django.core.management import CommandError
from django.db.models import QuerySet

from flows.models import Flow
from tenants.management import base


def add_flow_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--tenant")
    parser.add_argument("--flow", help="FLOW or TENANT/FLOW")


def flow_conditions(options: dict[str, Any]) -> dict[str, Any]:
    """For a query of messages."""
    if options["tenant"]:
        base.find_tenant(options["tenant"])
    flow_field = "lane" if "/" in (options["flow"] or "") else "flow"
    return {field: value for field, value in (("tenant", options["tenant"]), (flow_field, options["flow"])) if value}


def flows(options: dict[str, Any]) -> QuerySet[Flow]:
    slug, _, name = (options["flow"] or "").rpartition("/")
    wanted = {"tenant__slug": slug or options["tenant"], "name": name}
    return Flow.objects.filter(**{field: value for field, value in wanted.items() if value}).select_related("tenant")


def is_filtered(options: dict[str, Any], filters: Sequence[str], what: str) -> bool:
    """An empty filter is refused: an unset variable in a script must not widen the choice."""
    for name in filters:
        if options[name] == "":
            raise CommandError(f"--{name} is empty")
    filtered = bool(options["all"]) or any(options[name] is not None for name in filters)
    if filtered == bool(options["ids"]):
        raise CommandError(f"name {what} either by their ids, or by filters or --all")
    return filtered
