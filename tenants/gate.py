"""Who may send what. Every door asks here, once per message, so nothing in this module does I/O."""

import math
import time
from base64 import b64decode
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tenants.egress import EgressRules

DELIVER = "deliver"


class TenantView(Struct, frozen=True):
    """`config` holds true values, and `unreadable` says why a name that has been set is not among them."""

    id: int
    slug: str
    enabled: bool
    retention_days: int
    egress: EgressRules
    config: dict[str, str]
    secrets: tuple[str, ...]
    unreadable: dict[str, str]
    folder: Path | None = None  # Where its files are. The tenant of a flow test has none.

    def __repr__(self) -> str:
        return f"<TenantView {self.slug}>"


class KeyView(Struct, frozen=True):
    """A key that is not revoked, of an enabled tenant. With no `flows` it serves them all."""

    prefix: str
    tenant: str
    flows: frozenset[str] = frozenset()
    can: frozenset[str] = frozenset({DELIVER})
    expires: float | None = None

    def covers(self, tenant: str, flow: str) -> bool:
        """Whether it may send this flow a message."""
        return DELIVER in self.can and tenant == self.tenant and (not self.flows or flow in self.flows)


class Directory(Struct, frozen=True):
    """Tenants by slug, and keys by digest."""

    tenants: dict[str, TenantView]
    keys: dict[bytes, KeyView]


class Policy(Struct, frozen=True):
    """What a flow asks of the gate. `rate_limit` is so many messages in so many seconds."""

    max_size: int
    auth: Literal["key", "public", "signature"] = "key"
    rate_limit: tuple[int, float] | None = None


class Refusal(Struct, frozen=True):
    """`reason` is a short fixed word to count by, `detail` a sentence for the caller."""

    status: int
    reason: str
    detail: str
    retry_after: int | None = None


UNAUTHORIZED = Refusal(401, "unauthorized", "The request has no valid credential.")
FORBIDDEN = Refusal(403, "forbidden", "This key may not use this address.")
CANNOT_DELIVER = Refusal(403, "forbidden", "This needs a key that can deliver.")
NOT_FOUND = Refusal(404, "not_found", "No flow of this name is published.")
OVER_BUDGET = Refusal(503, "memory", "The server holds too many bodies at the moment. Nothing was sent; try again.", 1)
STALE = Refusal(503, "stale", "The server cannot reach its database. Nothing was sent; try again.", 2)
DISK_FULL = Refusal(503, "disk_full", "The server's disk is full. Nothing was sent; try again later.", 30)
STOPPING = Refusal(503, "stopping", "The server is stopping; call again.", 1)


def too_large(max_size: int) -> Refusal:
    return Refusal(413, "too_large", f"The body is larger than this flow's max_size of {max_size} bytes.")


def key_digest(key: str) -> bytes:
    # Keys are long and random, so a fast hash is enough, and timing a look-up by it tells nothing.
    return sha256(key.encode(errors="replace")).digest()


def credential(authorization: str | None) -> str | None:
    """The key in an Authorization header: a bearer token, or the password of Basic."""
    scheme, _, value = (authorization or "").partition(" ")
    scheme = scheme.lower()
    if scheme == "bearer":
        return value.strip() or None
    if scheme == "basic":
        try:
            return b64decode(value).partition(b":")[2].decode() or None
        except ValueError:
            return None
    return None


class Gate:
    """One per process, used from its event loop. It outlives snapshots, so a publication resets no rate limit."""

    __slots__ = ("_allowances", "_clock", "in_flight", "memory_budget")

    def __init__(self, memory_budget: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.memory_budget = memory_budget
        self.in_flight = 0
        self._clock = clock
        self._allowances: dict[tuple[str, str], tuple[float, float]] = {}

    @staticmethod
    def identify(directory: Directory, key: str | None) -> KeyView | None:
        holder = directory.keys.get(key_digest(key)) if key else None
        if holder is None or (holder.expires is not None and holder.expires <= time.time()):
            return None
        return holder

    def admit(
        self, directory: Directory, key: str | None, tenant: str, flow: str, policy: Policy | None, size: int | None
    ) -> Refusal | None:
        """Judge a request before its body is read. `policy` is None if there is no such flow, `size` if not announced.

        A request to a flow with a signature must pass `admit_signed` too, once its body is there.
        """
        if policy is not None and policy.auth != "key":
            owner = directory.tenants.get(tenant)
            if owner is None or not owner.enabled:
                policy = None  # To every caller, the open flows of a disabled tenant look like no flow at all.
        if policy is None or policy.auth == "key":
            holder = self.identify(directory, key)
            if holder is None:
                return UNAUTHORIZED
            if not holder.covers(tenant, flow):
                return FORBIDDEN if DELIVER in holder.can else CANNOT_DELIVER
            if policy is None:
                return NOT_FOUND
        if (
            policy.rate_limit
            and policy.auth != "signature"
            and (refusal := self._spend(tenant, flow, policy.rate_limit))
        ):
            return refusal
        if size is not None and size > policy.max_size:
            return too_large(policy.max_size)
        return None

    def admit_signed(self, tenant: str, flow: str, policy: Policy, verified: bool) -> Refusal | None:
        """Only a good signature counts towards the rate limit, or a stranger could use it up."""
        if not verified:
            return UNAUTHORIZED
        return self._spend(tenant, flow, policy.rate_limit) if policy.rate_limit else None

    def reserve(self, size: int, held: int = 0) -> Refusal | None:
        """Claim memory for a body, or for one more piece of a body that already has `held` bytes.

        A body that is alone always fits: one within its ceiling but over the budget could otherwise never be sent.
        """
        if self.in_flight + size > self.memory_budget and self.in_flight > held and size:
            return OVER_BUDGET
        self.in_flight += size
        return None

    def release(self, size: int) -> None:
        self.in_flight -= size

    def _spend(self, tenant: str, flow: str, limit: tuple[int, float]) -> Refusal | None:
        """A token bucket that holds one period's worth."""
        count, period = limit
        now = self._clock()
        left, since = self._allowances.get((tenant, flow), (count, now))
        left = min(count, left + (now - since) * count / period)
        if left < 1:
            wait = math.ceil((1 - left) * period / count)
            return Refusal(429, "rate_limit", f"This flow's rate_limit is {count} in {period:g} s.", wait)
        self._allowances[tenant, flow] = (left - 1, now)
        return None
