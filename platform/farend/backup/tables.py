"""Every table as batches of rows, which either database can take."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any
from zipfile import ZipFile

from django.apps import apps
from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import connection, connections
from django.db.models import Model, QuerySet
from msgspec import Raw, msgpack

from farend.backup.archive import Table

BATCH_BYTES = 4 * 2**20
# Rows may hold whole bodies, so few are fetched at a time.
FETCH_ROWS = 100
_NEED_CONVERSION = ("DateTimeField", "JSONField", "GenericIPAddressField")


@contextmanager
def one_moment() -> Iterator[None]:
    """Reads see the database as it is at the first of them. `atomic` would take SQLite's write lock."""
    postgres = connection.vendor == "postgresql"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY" if postgres else "BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def stored_models(registry: Apps = apps) -> list[type[Model]]:
    return [model for model in registry.get_models(include_auto_created=True) if not model._meta.proxy]


def dump(
    archive: ZipFile, model: type[Model], folder: str = "tables", only: Iterable[QuerySet[Any]] | None = None
) -> Table:
    label = model._meta.label_lower
    table = Table(label, [field.attname for field in model._meta.concrete_fields], 0, f"{folder}/{label}")
    parts = [model._base_manager.all()] if only is None else only
    rows = (row for part in parts for row in part.order_by().values_list(*table.fields).iterator(FETCH_ROWS))
    with archive.open(table.member, "w", force_zip64=True) as member:
        while batch := _next_batch(rows):
            encoded = msgpack.encode(batch)
            member.write(len(encoded).to_bytes(8) + encoded)
            table.rows += len(batch)
    return table


def load(archive: ZipFile, table: Table, model: type[Model], merge: bool = False) -> None:
    """With `merge`, the rows that are there stay.

    Not through `bulk_create`, which would give every `auto_now` field the time of the restore.
    """
    database = connections["default"]
    by_name = {field.attname: field for field in model._meta.concrete_fields}
    fields = [by_name[name] for name in table.fields]
    converted = [(place, field) for place, field in enumerate(fields) if field.get_internal_type() in _NEED_CONVERSION]
    quote = database.ops.quote_name
    name, columns = quote(model._meta.db_table), ", ".join(quote(str(field.column)) for field in fields)
    insert = f"INSERT INTO {name} ({columns}) VALUES ({', '.join(['%s'] * len(fields))})"
    with archive.open(table.member) as member, database.cursor() as cursor:
        if merge:
            insert += " ON CONFLICT DO NOTHING"
        else:
            cursor.execute(f"DELETE FROM {name}")  # A migration may have put rows there.
        for batch in _batches(member):
            for place, field in converted:
                for row in batch:
                    row[place] = field.get_db_prep_save(row[place], database)
            cursor.executemany(insert, batch)
        for statement in database.ops.sequence_reset_sql(no_style(), [model]):
            cursor.execute(statement)


def _next_batch(rows: Iterator[tuple[Any, ...]]) -> list[Raw]:
    batch, size = [], 0
    for row in rows:
        encoded = msgpack.encode(row)
        batch.append(Raw(encoded))
        if (size := size + len(encoded)) >= BATCH_BYTES:
            break
    return batch


def _batches(member: IO[bytes]) -> Iterator[list[list[Any]]]:
    while size := member.read(8):
        yield msgpack.decode(member.read(int.from_bytes(size)))
