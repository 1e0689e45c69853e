"""The key-value store's rows. A delivery that updates a value holds its row from the read to the commit."""

import time

from django.conf import settings
from django.db.models import Q
from msgspec import Struct

from flows.delivery.store import sql
from flows.delivery.store.session import Session
from flows.delivery.store.transaction import LeaseLost
from flows.message.storage import pack
from flows.models import StoredValue
from tenants.crypto import unseal


class ValueChanges(Struct):
    """`puts` are key, sealed value and time to live. `locked` are the keys that `holder` has, or may have."""

    tenant: str
    holder: str
    puts: list[tuple[bytes, bytes, float | None]]
    locked: frozenset[bytes]


def stored_value(digest: bytes) -> bytes:
    current = StoredValue.objects.filter(Q(expires=None) | Q(expires__gt=time.time()), key=digest)
    sealed = current.values_list("value", flat=True).first()
    return pack(None) if sealed is None else unseal(sealed)


def lock(session: Session, asks: list[tuple[bytes, str, str]]) -> list[bytes | None]:
    """Each ask is a key, its tenant and a delivery. Gives the packed value, or None if another delivery has it."""
    now, found = session.now, []
    for key, tenant, holder in asks:
        rows = session.query(sql.LOCK_VALUE, key, tenant, b"", holder, now + settings.FAREND_LEASE, now)
        values = [unseal(value) if expires is None or expires > now else pack(None) for value, expires in rows]
        found.append(values[0] if values else None)
    return found


def apply(session: Session, changes: list[ValueChanges]) -> None:
    """A put of a key that was never read counts as coming after any update that is under way."""
    plain, updates, unlocks = {}, [], []
    for each in changes:
        for key, value, ttl in each.puts:
            expires = None if ttl is None else session.now + ttl
            if key in each.locked:
                updates.append((key, each.holder, value, expires))
            else:
                plain[key] = (key, each.tenant, value, expires)
        unlocks += [(key, each.holder) for key in each.locked.difference(put[0] for put in each.puts)]
    if session.change(sql.UPDATE_VALUES, updates) != len(updates):
        raise LeaseLost
    session.change(sql.UNLOCK_VALUES, unlocks)
    session.change(sql.PUT_VALUES, [plain[key] for key in sorted(plain)])
