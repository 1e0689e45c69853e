"""What a rerun needs beyond the message and the calls in a journal row. Few deliveries have any of it."""

from msgspec import Struct, msgpack

from tenants.crypto import seal, unseal


class Forked(Struct, array_like=True, gc=False):
    """A message handed to the queue. `target` is a subflow, or else a flow."""

    place: str
    target: str
    content_type: str
    body: bytes


class Scene(Struct, array_like=True, gc=False):
    """It is stored encrypted, as an array: add fields only at the end, with a default.

    The first six are as in Incoming. `reads` and `puts` are the key-value store's, packed, by key.
    """

    params: dict[str, str] = {}
    facts: dict[str, str | int] | None = None
    assigns: bytes | None = None
    correlation: bytes | None = None
    subflow: str | None = None
    scope: bytes | None = None
    reads: dict[str, bytes] = {}
    puts: dict[str, bytes] = {}
    forks: list[Forked] = []

    def sealed(self, limit: int) -> bytes:
        """Empty if it is larger than `limit`."""
        encoded = _encode(self)
        return seal(encoded) if len(encoded) <= limit else b""


_encode = msgpack.Encoder().encode
_decode = msgpack.Decoder(Scene).decode


def stored_scene(sealed: bytes) -> Scene:
    return _decode(unseal(sealed))
