"""Stops a publication from a page that would undo what the person has not seen, or end a canary unasked."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from flows.checking.batch import FlowKey
from flows.checking.checks import Publisher
from flows.checking.published import Published
from flows.checking.sources import FlowFile
from flows.models.flow import Flow, FlowVersion


@dataclass(frozen=True)
class Loss:
    """`version` is the live one or the canary that would go. Without one, an unpublished flow would be live again."""

    message: str
    version: FlowVersion | None = None


class Unconfirmed(Exception):
    """`known` is what to publish with, once the person has accepted the losses."""

    def __init__(self, losses: list[Loss], known: set[int]) -> None:
        self.losses = losses
        self.known = sorted(known)


def require_known(
    files: Sequence[FlowFile],
    publisher: Publisher,
    known: Collection[int],
    published: Published,
    edited: Flow | None = None,
) -> None:
    """A guard for `publish`. `known` are the versions that the person takes to be live, or has agreed to end."""
    losses, accepted = [], set(known)
    for key in _keys(files, publisher):
        live, canary = published.live(key), published.canary(key)
        if live is None:
            versions = FlowVersion.objects.filter(flow__tenant__slug=key[0], flow__name=key[1])
            if gone := accepted.intersection(versions.values_list("pk", flat=True)):
                losses.append(Loss(f"{'/'.join(key)} has been unpublished since you opened this page."))
                accepted -= gone
        elif live.pk not in known:
            is_another = edited is not None and edited.pk != live.flow_id
            news = "is another flow, and is live" if is_another else "has gone live since you opened this page"
            losses.append(Loss(f"{live}, by {live.author}, {news}. Publishing replaces it.", live))
        if canary is not None and canary.pk not in known:
            news = f"is a canary for {canary.flow.canary_percent}% of the traffic"
            losses.append(Loss(f"{canary}, by {canary.author}, {news}. Publishing a change ends it.", canary))
    if losses:
        raise Unconfirmed(losses, accepted.union(loss.version.pk for loss in losses if loss.version))


def _keys(files: Sequence[FlowFile], publisher: Publisher) -> list[FlowKey]:
    """Publication refuses the other files, and tells an outsider nothing."""
    keys = {(file.identity.tenant, file.identity.name) for file in files if file.identity}
    return sorted(key for key in keys if publisher.tenants is None or key[0] in publisher.tenants)
