"""All that the engine may ask of the world. A delivery, a flow test and a dry run each bring their own port."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

from connectors.calls import Call, Reply
from connectors.connection import ConnectionView
from flows.engine.plan import Plan
from flows.language.token import Token
from flows.message.values import Value


@dataclass(frozen=True, slots=True)
class Target:
    """Where detached work starts: a subflow of `flow`, or its main sequence."""

    flow: str
    subflow: str | None = None


@dataclass(frozen=True, slots=True)
class Opening:
    """A correlation to open. `deadline` is in seconds from now."""

    key: str
    state: Value
    deadline: float
    on_timeout: Target | None


class Port(Protocol):
    """Any method may raise FlowError."""

    max_size: int

    async def call(self, call: Call) -> Reply:
        """The reply of a call that succeeded, perhaps in an earlier attempt. Raises CallFailed otherwise."""

    def settle_doubt(self, place: str, found: Reply | None, by: str) -> None:
        """After CheckFirst: the write's reply, or None if it never arrived. The journal says `by` what."""

    def connection(self, connector: str, name: str) -> ConnectionView:
        """The name is empty where none was chosen: the connector needs none, or no database was there to ask."""

    def hide(self, texts: Iterable[str]) -> None:
        """These are the values of sensitive fields, which no record of the delivery may show."""

    async def kv_get(self, place: str, key: str, for_update: bool) -> Value:
        """The stored value, or the one that this delivery put. `for_update` keeps other updates out until its end.

        With that it raises Conflict, as `kv_put` does.
        """

    async def kv_put(self, key: str, value: Value, ttl: float | None) -> None:
        """Raises Conflict if the delivery has read this key, and its value has changed since."""

    def fork(self, place: str, target: Target, token: Token) -> None:
        """Queue the token's message and assigns as they are now, when this delivery commits."""

    async def open_correlation(self, place: str, opening: Opening) -> None: ...

    def cancel_correlation(self, key: str) -> None:
        """The step that opened this correlation has definitely failed."""

    def flow(self, name: str) -> tuple[Plan, dict[str, str]]:
        """Another published flow of the tenant, and its config values."""
