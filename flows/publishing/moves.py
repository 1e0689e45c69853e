"""Moves a flow's live reference without a new version: back to an earlier one, or to none."""

from django.db import transaction

from flows.models.flow import Flow, FlowVersion
from flows.publishing.gate import Publisher, check
from flows.publishing.published import Overtaken, Published, as_file, live_versions
from tenants import revision


class CannotMove(Exception):
    """The live reference stays where it is, for the reason given."""


def rollback(flow: Flow, publisher: Publisher, number: int | None = None) -> FlowVersion:
    """Make version `number` live, or else the one that the live version replaced. It passes the gate again."""
    while True:
        try:
            return _try_rollback(flow, publisher, number)
        except Overtaken:
            continue


def _try_rollback(flow: Flow, publisher: Publisher, number: int | None) -> FlowVersion:
    published = Published()
    target = _target(flow, published.live((flow.tenant.slug, flow.name)), number)
    published.keep_pins(target)
    check([as_file(target)], publisher, published)
    with published.moving():
        Flow.objects.filter(pk=flow.pk).update(live=target)
    return target


def _target(flow: Flow, live: FlowVersion | None, number: int | None) -> FlowVersion:
    advice = f"`farend versions {flow}` lists them"
    if number is not None:
        if version := flow.versions.filter(number=number).first():
            return version
        raise CannotMove(f"{flow} has no version {number}; {advice}")
    if live is None:
        raise CannotMove(f"{flow} is not published; name a version with --to ({advice})")
    if live.replaced is None:
        raise CannotMove(f"no version of {flow} was live before v{live.number}; name one with --to ({advice})")
    return live.replaced


@transaction.atomic
def unpublish(flow: Flow) -> None:
    """Close the flow's doors. Its versions and its journal stay."""
    revision.bump()
    others = (version for version in live_versions(flow.tenant.slug) if version.flow_id != flow.pk)
    if callers := [version.flow.name for version in others if flow.name in version.calls]:
        raise CannotMove(f"{flow} is called by {', '.join(callers)}; change or unpublish the callers first")
    Flow.objects.filter(pk=flow.pk).update(live=None)
