"""Where encrypted values are, and how they get the newest key."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from django.core.signing import BadSignature, Signer
from django.db import connection, transaction
from django.db.models import Model, Q, QuerySet
from django.db.models.functions import Length
from django_q.conf import Conf
from django_q.models import OrmQ

from connectors.models import Connection, TriggerState
from connectors.models.connection import Grant
from flows.delivery.recording.record import compressed, decode_record, encode_record
from flows.delivery.recording.redaction import BODY_LIMIT
from flows.models import Correlation, Delivery, Effect, FarEnd, Message, StoredValue
from tenants.crypto import UnsealError, has_newest_key, seal, unseal
from tenants.models import ConfigValue

BATCH_ROWS = 500
BATCH_BYTES = 16 * 2**20


def _resealed(sealed: bytes) -> bytes:
    return sealed if has_newest_key(sealed) else seal(unseal(sealed))


def _resealed_record(encoded: bytes) -> bytes:
    record = decode_record(encoded)
    if not record.rerun_data and not record.unmasked:
        return encoded
    if record.rerun_data:
        record.rerun_data = _resealed(record.rerun_data)
    if record.unmasked and not has_newest_key(record.unmasked):
        # It is a record too, with rerun data of its own.
        record.unmasked = seal(_resealed_record(unseal(record.unmasked)))
    renewed = encode_record(record)
    return compressed(renewed) if len(renewed) > BODY_LIMIT else renewed


class Column(NamedTuple):
    model: type[Model]
    name: str
    renewed: Callable[[bytes], bytes] = _resealed
    where: Q = Q()

    def __str__(self) -> str:
        return f"{self.model._meta.label}.{self.name}"


SEALED = (
    Column(ConfigValue, "stored", where=Q(secret=True)),
    Column(Connection, "sealed"),
    Column(Grant, "sealed"),
    Column(TriggerState, "watermark"),
    Column(StoredValue, "value"),
    Column(Correlation, "payload"),
    Column(FarEnd, "outage"),
    Column(Effect, "entries"),
    Column(Message, "payload"),
    Column(Message, "answer"),
    Column(Delivery, "detail", _resealed_record),
)


def reseal(column: Column) -> Counter[str]:
    """Counts the values that were `renewed`, and the `damaged` ones, which no key opens. Nodes may be running."""
    meta, quote = column.model._meta, connection.ops.quote_name
    table, key, name = quote(meta.db_table), quote(str(meta.pk.column)), quote(column.name)
    # A value that a node has changed in the meantime has the newest key already.
    swap = f"UPDATE {table} SET {name} = %s WHERE {key} = %s AND {name} = %s"
    rows = rest = column.model._base_manager.filter(column.where).order_by("pk")
    counts: Counter[str] = Counter()
    while (last := _end_of_batch(rest, column.name)) is not None:
        changes = []
        for pk, value in rest.filter(pk__lte=last).values_list("pk", column.name):
            try:
                if value and (renewed := column.renewed(bytes(value))) != value:
                    changes.append((renewed, pk, value))
            except UnsealError:
                counts["damaged"] += 1
        if changes:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.executemany(swap, changes)
            counts["renewed"] += len(changes)
        rest = rows.filter(pk__gt=last)
    return counts


@contextmanager
def signing_jobs_anew(old_key: str, new_key: str) -> Iterator[None]:
    """Change the signing key within this. django-q drops a job whose signature is not that of the present key.

    Each job is there under both keys meanwhile, so a rotation that is cut short loses none.
    """
    old, new = (Signer(key=key, salt=Conf.PREFIX, fallback_keys=[]) for key in (old_key, new_key))
    jobs = list(OrmQ.objects.all())
    for job in jobs:
        with suppress(BadSignature):
            OrmQ.objects.create(key=job.key, payload=new.sign(old.unsign(job.payload)), lock=job.lock)
    yield
    OrmQ.objects.filter(pk__in=[job.pk for job in jobs]).delete()


def _end_of_batch(rows: QuerySet[Model], name: str) -> object:
    last, total = None, 0
    for last, size in rows.values_list("pk", Length(name))[:BATCH_ROWS]:  # noqa: B007
        if (total := total + (size or 0)) >= BATCH_BYTES:
            break
    return last
