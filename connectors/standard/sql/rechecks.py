"""How far a poll has read, and when it reads a stretch again for the rows that were committed late."""

import time
from dataclasses import dataclass, field

from connectors.values import Value

# The values of the watermark and key columns. The empty position is before all rows.
Position = list[Value]


@dataclass
class Recheck:
    """All up to `checked` was read again. The stretch up to `mark` follows when `due`, and no `rounds` are left.

    A round ends when the transactions that were open at its start have. Those still open are `awaited`.
    """

    checked: Position
    mark: Position | None = None
    due: int = 0
    rounds: int = 0
    awaited: list[str] = field(default_factory=list)

    def note_open(self, transactions: set[str]) -> None:
        self.awaited = sorted(transactions.intersection(self.awaited))
        if self.rounds and not self.awaited:
            self.rounds -= 1
            if self.rounds and transactions:
                self.awaited = sorted(transactions)
            else:
                self.rounds = 0

    def note_read(self, until: Position | None) -> None:
        """None is the end of the stretch."""
        assert self.mark is not None
        self.checked, self.mark = (self.mark, None) if until is None else (until, self.mark)


@dataclass
class Progress:
    """All up to `head` was read. `last` is the recheck that nothing escapes. `early` only brings late rows sooner."""

    head: Position
    last: Recheck
    early: Recheck

    @classmethod
    def of(cls, stored: Value, start: Position) -> "Progress":
        if stored is None:
            return cls(start, Recheck(start), Recheck(start))
        last = dict(stored)
        head, early = last.pop("head"), last.pop("early", None)
        if early is None:
            # The first release did not look at transactions, so its stretch is marked anew.
            return cls(head, Recheck(last["checked"]), Recheck(last["checked"]))
        return cls(head, Recheck(**last), Recheck(**early))

    def stored(self) -> Value:
        return {"head": self.head, **vars(self.last), "early": vars(self.early)}

    @property
    def is_unchecked(self) -> bool:
        return self.last.checked != self.head or self.early.mark is not None

    def due(self) -> Recheck | None:
        for recheck in (self.early, self.last):
            if recheck.mark is not None and not recheck.rounds and time.time() >= recheck.due:
                return recheck
        return None

    def note_open(self, transactions: set[str] | None, seconds: int, before: Position) -> None:
        """`transactions` were open after `head` was read, on from `before`. If that is not known, everything waits."""
        if transactions is None:
            return
        last, early, awaited = self.last, self.early, sorted(transactions)
        last.note_open(transactions)
        early.note_open(transactions)
        if last.mark is None and last.checked != self.head:
            # The seconds are for a time that a client took before it began. The second round is for work that goes
            # on under another name: a statement as its transaction, or a transaction as a prepared one.
            self.last = Recheck(last.checked, self.head, int(time.time()) + 1 + seconds, 2 if awaited else 0, awaited)
        if early.mark is None and early.checked != self.head:
            # What earlier polls have read, they read while the transactions that it waited for were open.
            may_lack_rows = awaited or early.checked != before
            self.early = (
                Recheck(early.checked, self.head, 0, int(bool(awaited)), awaited)
                if may_lack_rows
                else Recheck(self.head)
            )
