"""A message as a door hands it in, and as it waits on disk."""

from msgspec import Struct, msgpack

from connectors.calls import HeaderPairs
from flows.language.program import Program
from flows.language.token import RequestParts, Token
from flows.message.body import DEFAULT_OPTIONS, Body
from flows.message.storage import unpack
from flows.message.values import Value
from tenants.crypto import seal, unseal


class Incoming(Struct, array_like=True, gc=False):
    """It is stored as an array: add fields only at the end, with a default.

    `headers` hold no credentials. `facts` join the token's `delivery`. `assigns`, `correlation` and `scope` (the loop
    item and the error that a fork began with) are packed values.
    `internal` marks a body that a flow made, to which the flow's `format` and `charset` do not apply.
    `unkeyed` marks one that was queued although its keys could not be read.
    `identity` is what its source knows it by, such as a file's id and a row's number.
    `unreadable` is what its trigger could not decode. It runs only once a person has retried it.
    """

    door: str
    content_type: str
    body: bytes
    headers: HeaderPairs = []
    method: str = ""
    path: str = ""
    query: str = ""
    params: dict[str, str] = {}
    facts: dict[str, str | int] | None = None
    assigns: bytes | None = None
    correlation: bytes | None = None
    subflow: str | None = None
    parent: str | None = None
    internal: bool = False
    unkeyed: bool = False
    scope: bytes | None = None
    identity: str | None = None
    unreadable: str | None = None

    def sealed(self) -> bytes:
        return seal(_encode(self))

    def token(self, program: Program, ctx: dict[str, str], delivery: dict[str, Value], seed: str, now: float) -> Token:
        body = Body.of_bytes(self.body, self.content_type, DEFAULT_OPTIONS if self.internal else program.read_options)
        token = Token(body, RequestParts(self.headers, self.query, self.params), ctx, delivery, seed, now)
        if self.facts:
            delivery.update(self.facts)
        if self.assigns:
            token.assigns = unpack(self.assigns)
        if self.correlation:
            token.correlation = unpack(self.correlation)
        if self.scope:
            scope = unpack(self.scope)
            token.locals, token.error = scope["locals"], scope["error"]
        return token


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Incoming).decode


def unsealed(payload: bytes | memoryview) -> Incoming:
    return _decode(unseal(payload))
