"""Moves a flow's live reference without a new version: back to an earlier one, or to none."""

from contextlib import suppress

from django.db import transaction

from flows.checking.checks import Publisher, check
from flows.checking.published import Overtaken, Published, as_file, live_versions
from flows.delivery.runtime.canary import withdraw
from flows.models.flow import Flow, FlowVersion
from tenants import audit, revision


class CannotMove(Exception):
    """The live reference stays where it is, for the reason given."""


def rollback(flow: Flow, publisher: Publisher, number: int | None = None) -> FlowVersion:
    """Make version `number` live, or else the one that the live version replaced. It is checked again.

    With a canary and no number, the canary is withdrawn and the live version stays.
    """
    flow = Flow.objects.get(pk=flow.pk)
    if number is None and flow.live and flow.canary:
        if not withdraw(flow.pk, flow.canary.pk, f"v{flow.canary.number} was withdrawn by {publisher.name}"):
            raise CannotMove(f"the canary of {flow} has just changed; `farend versions {flow}` shows how")
        return flow.live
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
        Flow.objects.filter(pk=flow.pk).update(live=target, canary=None)
        _record(flow, "rolled_back", f"to v{target.number}")
    return target


def promote(flow: Flow, publisher: Publisher) -> FlowVersion:
    """Make the canary live. It is checked again."""
    while True:
        flow, published = Flow.objects.get(pk=flow.pk), Published()
        if (canary := flow.canary) is None:
            raise CannotMove(f"{flow} has no canary" + (f": {flow.canary_note}" if flow.canary_note else ""))
        published.keep_pins(canary)
        check([as_file(canary)], publisher, published)
        with suppress(Overtaken), published.moving():
            if Flow.objects.filter(pk=flow.pk, canary=canary).update(live=canary, canary=None):
                _record(flow, "promoted", f"v{canary.number}")
                return canary
            raise CannotMove(f"the canary of {flow} has just changed; `farend versions {flow}` shows how")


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
    others = (version for version in live_versions(flow.tenant.slug, canaries=True) if version.flow_id != flow.pk)
    if callers := sorted({version.flow.name for version in others if flow.name in version.calls}):
        raise CannotMove(f"{flow} is called by {', '.join(callers)}; change or unpublish the callers first")
    if Flow.objects.filter(pk=flow.pk, live__isnull=False).update(live=None, canary=None):
        _record(flow, "unpublished")


def _record(flow: Flow, verb: str, detail: str = "") -> None:
    audit.record(flow.tenant, f"flow.{verb}", flow.name, detail, flow.name)
