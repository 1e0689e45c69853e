"""What a flow holds in place of a reply that nobody has. It can be passed along; reading it stops the flow."""

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from connectors.calls import LostReply, Reply
from flows.language.token import Response, Token
from flows.message.body import DEFAULT_OPTIONS, Body, ReadOptions
from flows.message.values import Value


class LostBody(Body):
    __slots__ = ("reply",)

    def __init__(self, reply: LostReply) -> None:
        super().__init__(None, None, "", DEFAULT_OPTIONS)
        self.reply = reply

    @property
    def raw(self) -> NoReturn:
        raise self.reply.needed()

    @property
    def value(self) -> NoReturn:
        raise self.reply.needed()


class LostResponse(Response):
    __slots__ = ("reply",)

    def __init__(self, reply: LostReply) -> None:
        self.reply = reply

    @property
    def value(self) -> NoReturn:
        raise self.reply.needed()


class PartialAssigns(dict[str, Value]):
    """Assigns without those that `into` took from a lost reply, until a step sets them anew.

    Expressions read by `get`, subscript and `values`. The journal reads by `items`, and shows what there is.
    """

    __slots__ = ("gaps",)

    def __init__(self, known: Mapping[str, Value], gaps: Mapping[str, LostReply]) -> None:
        super().__init__(known)
        self.gaps = gaps

    def __missing__(self, name: str) -> NoReturn:
        raise self.gaps[name].needed() if name in self.gaps else KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self.gaps else super().get(name, default)

    def values(self) -> Any:
        require_whole(self)
        return super().values()

    def copy(self) -> "PartialAssigns":
        return PartialAssigns(self, self.gaps)


def assign_lost(token: Token, name: str, body: LostBody) -> None:
    assigns = token.assigns
    token.assigns = PartialAssigns(
        assigns, {**(assigns.gaps if isinstance(assigns, PartialAssigns) else {}), name: body.reply}
    )
    token.assigns.pop(name, None)


def known_of(assigns: dict[str, Value], names: Iterable[str]) -> dict[str, Value]:
    gaps = assigns.gaps if isinstance(assigns, PartialAssigns) else {}
    return {name: assigns.get(name) for name in names if name in assigns or name not in gaps}


def require_whole(assigns: dict[str, Value]) -> None:
    if isinstance(assigns, PartialAssigns):
        for name, reply in assigns.gaps.items():
            if name not in assigns:
                raise reply.needed()


def body_of(reply: Reply, options: ReadOptions) -> Body:
    if type(reply) is LostReply:
        return LostBody(reply)
    return Body.of_bytes(reply.body, reply.header("content-type") or "", options)


def response_of(reply: Reply) -> Response:
    return LostResponse(reply) if type(reply) is LostReply else Response(reply.status, reply.headers)


def or_empty(body: Body) -> Body:
    """For the caller's answer and the journal, which need no reply."""
    return Body.of_bytes(b"", "") if type(body) is LostBody else body
