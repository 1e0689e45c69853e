"""Spares a busy flow one commit for each message: the intent of its first write goes to disk with the claim.

That is done only while its messages are seen to reach that write at once, and to succeed, so that a connection is open.
A message that does not get there as quickly takes the intent back: see `Ledger.expect`.
"""

from time import monotonic

# Less than a connection is kept open for.
_FRESH_SECONDS = 0.5


class FirstWrites:
    def __init__(self) -> None:
        self._seen: dict[int, tuple[str, float]] = {}

    def note(self, version_id: int, place: str | None) -> None:
        """After a first attempt. `place` is the unsafe write with which it began, if it did and all went well."""
        if place is None:
            self._seen.pop(version_id, None)
        else:
            self._seen[version_id] = place, monotonic() + _FRESH_SECONDS

    def expected(self, version_id: int) -> str | None:
        seen = self._seen.get(version_id)
        return seen[0] if seen and monotonic() < seen[1] else None
