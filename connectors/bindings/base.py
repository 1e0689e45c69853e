"""The interface of a binding.

One in Python writes `perform`, and `poll` or `subscribe` for its triggers. A kind that speaks HTTP writes `request`,
`send`, `refusal` and `result` in its place, so that the journal, dry runs and flow tests show the very bytes.
"""

import asyncio
from collections.abc import Awaitable, Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from connectors.connection import ConnectionView
from connectors.context import Context
from connectors.file_place import FilePlace
from connectors.pool import Session
from connectors.wire import (
    ActionFailed,
    AnswerLost,
    AnswerUnusable,
    NeverSent,
    NotAllowed,
    OutboundRequest,
    Reply,
    WireError,
)
from flows.language.catalog.model import Manifest
from flows.language.steps import Pages
from flows.message import json
from flows.message.body import JSON, Body
from flows.message.values import Value

__all__ = ["Accept", "Binding", "ConnectionView", "Consumed", "Context", "Event", "Input", "Polled", "Session"]

Input = dict[str, Value]
CODE_HEADER = "farend-error-code"
_WIDER_HEADER = "farend-wider-error-code"


@dataclass(frozen=True, slots=True)
class Event:
    """`payload` is checked against the trigger's `output`. `receipt` is the binding's own, for `taken`.

    `identity` is a delivery id that is not in the payload. The flow reads `headers`, and finds `facts` in `delivery`.
    `unreadable` says what could not be decoded of it, which makes it a dead letter.
    `file_place` is set by `poll_folder`.
    """

    payload: Value | Body
    receipt: object = None
    identity: str | None = None
    headers: Sequence[tuple[str, str]] = ()
    facts: dict[str, str | int] | None = None
    unreadable: str | None = None
    file_place: FilePlace | None = None


Accept = Callable[[Event], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Polled:
    """`watermark` is stored once the events are, and is handed to the next poll. With `more` that follows at once."""

    events: Sequence[Event]
    watermark: Value = None
    more: bool = False


@dataclass(frozen=True, slots=True)
class Consumed:
    """Two flows compete if their `place` is equal, and some name fits the `patterns` of both.

    The second is refused with: the flow `first` takes WHAT too; ADVICE.
    """

    place: Hashable
    what: str
    advice: str
    patterns: Sequence[str] = ("*",)


class Binding:
    """One instance serves every tenant of a process, so it keeps nothing of theirs: `Context.pooled` does.

    What goes wrong is told by raising ActionFailed, with a code for the manifest's table, or NotAllowed, NeverSent or
    AnswerLost. Any other exception counts as a lost answer.

    `auth` says where credentials go: `in`, `name` and `prefix` for an API key; `token_url` and `authorize_url`.
    `libraries` maps each module that it imports when it runs to what pip must install for it.
    With `announces_sending`, a write is in doubt only from `context.about_to_send()`, and not while it connects.
    With `returns_data`, results are stored data such as rows or files, and are not searched for the credentials.
    """

    kind = "python"
    needs_base_url = False
    announces_sending = False
    returns_data = False
    auth: Mapping[str, str] = {}
    libraries: Mapping[str, str] = {}

    def __init__(self, manifest: Manifest) -> None:
        self.manifest = manifest

    def unsupported(self, name: str) -> str | None:
        """Why this action or trigger cannot run here, such as a missing extra. Publication asks."""
        for module, requirement in self.libraries.items():
            if find_spec(module) is None:
                return f"`{self.manifest.name}` needs {module}, which is not installed: pip install '{requirement}'"
        return None

    def mistakes(self, name: str, input: Input) -> Iterable[tuple[str, str]]:
        """Arguments that cannot work, each with the reason. Publication asks, with `...` in place of each template."""
        return ()

    def base_url(self, connection: ConnectionView) -> str:
        """Where an HTTP kind sends its requests, which is the only origin that gets the credentials."""
        return connection.base_url

    async def perform(self, action: str, input: Input, context: Context) -> Value | Body:
        """The whole result. `input` is checked, and has its defaults. A Body keeps its bytes and content type."""
        raise NotAllowed(f"the binding of `{self.manifest.name}` has no action `{action}`")

    async def poll(self, trigger: str, input: Input, watermark: Value, context: Context) -> Polled:
        """What is new since `watermark`, which is None the first time."""
        raise NotAllowed(f"the binding of `{self.manifest.name}` cannot poll for `{trigger}`")

    async def taken(self, trigger: str, input: Input, events: Sequence[Event], context: Context) -> None:
        """These polled events are on disk, so their source may let go of them."""

    async def subscribe(self, trigger: str, input: Input, accept: Accept, context: Context) -> None:
        """Run until cancelled. What `accept` gives is done once the event is on disk: acknowledge it only then.

        Call it for many events without waiting for the earlier ones, which then share a commit and keep their order.
        If it fails, or the connection is lost, raise: the subscription is made again after a pause.
        """
        raise NotAllowed(f"the binding of `{self.manifest.name}` cannot subscribe to `{trigger}`")

    def paces_itself(self, trigger: str) -> bool:
        """Whether this poll is run by `subscribe`, which then asks its source every `context.listener.every`."""
        return False

    def consumes(self, trigger: str, input: Input, connection: ConnectionView) -> Consumed | None:
        """What this trigger takes away from other flows. Publication asks, with templates as text and no secrets."""
        return None

    def simulates(self, action: str) -> bool:
        """Whether a dry run may send this write, with `Context.simulate`."""
        return self.manifest.actions[action].dry_run == "simulate"

    def pages(self, action: str) -> Pages | None:
        return None

    def request(self, action: str, input: Input, connection: ConnectionView) -> OutboundRequest:
        """What would be sent, without credentials. Equal input must give an equal request: the ledger compares."""
        return OutboundRequest("ACTION", f"{self.manifest.name}.{action}", [("content-type", JSON)], json.encode(input))

    def key_header(self, action: str) -> str | None:
        """The header that carries the key of a `keyed` action, if one does."""
        return None

    async def send(self, action: str, input: Input, request: OutboundRequest, context: Context) -> Reply:
        """Raises a WireError. The ledger keeps the reply, so `result` must need nothing else."""
        if not self.announces_sending:
            await context.about_to_send()
        try:
            async with asyncio.timeout(context.seconds_left):
                result = await self.perform(action, input, context)
            body = result if isinstance(result, Body) else Body.of_value(result)
            reply = Reply(200, [("content-type", body.content_type)], body.raw)
        except ActionFailed as failed:
            reply = failure_reply(failed)
        except (NeverSent, NotAllowed) as error:
            if context.has_posted:
                raise AnswerLost(
                    f"{error}, after an earlier request of this action had gone out", error.detail
                ) from error
            raise
        except WireError:
            raise
        except TimeoutError as error:
            raise AnswerLost("the far end did not answer in time (timeout)", timed_out=True) from error
        except Exception as error:
            problem = f"the connector `{self.manifest.name}` failed with an unexpected {type(error).__name__}"
            raise AnswerLost(problem, str(error)) from error
        if len(reply.body) > context.ceiling:
            raise AnswerUnusable(f"the result is larger than the ceiling of {context.ceiling} bytes (max_size)", 200)
        return reply

    def refusal(self, action: str, reply: Reply) -> ActionFailed | None:
        """What the reply says went wrong, or None for a success."""
        if 200 <= reply.status < 300:
            return None
        if code := reply.header(CODE_HEADER):
            return ActionFailed(code, json.decode(reply.body)["message"], wider=reply.header(_WIDER_HEADER) or "")
        return ActionFailed(str(reply.status))

    def result(self, action: str, body: Body) -> Body:
        """The action's result, from the body of a reply that succeeded, or from the list that its pages gave."""
        return body


def failure_reply(failed: ActionFailed) -> Reply:
    """A refusal that did not come over HTTP, in the form that the journal and a flow's `error` have for all."""
    headers = [("content-type", JSON), (CODE_HEADER, failed.code)]
    if failed.wider:
        headers.append((_WIDER_HEADER, failed.wider))
    if failed.retry_after is not None:
        headers.append(("retry-after", str(round(failed.retry_after + 0.5))))
    return Reply(502, headers, json.encode({"code": failed.code, "message": failed.reason}))
