"""What a PostgreSQL type is made of. A domain counts as its base type, also within an array or another domain."""

from typing import NamedTuple

from psycopg import postgres
from psycopg.adapt import AdaptersMap
from psycopg.pq import Format
from psycopg.types import TypeInfo
from psycopg.types.array import register_array

from connectors.standard.sql.postgresql_link import Link

# Some types have a `typelem` without being arrays, such as `point`.
_CATALOG = b"""
    WITH RECURSIVE wanted(oid) AS (
        SELECT unnest($1::oid[])
        UNION SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END
        FROM pg_catalog.pg_type JOIN wanted USING (oid)
    )
    SELECT t.oid::int8, t.typbasetype::int8, element.oid::int8, t.typdelim::text, t.typcategory = 'S'
    FROM wanted JOIN pg_catalog.pg_type t USING (oid)
    LEFT JOIN pg_catalog.pg_type element ON element.oid = t.typelem AND element.typarray = t.oid
"""


class Type(NamedTuple):
    """`oid` is never that of a domain. Only an array has an `element`."""

    oid: int
    is_text: bool = False
    element: "Type | None" = None
    delimiter: bytes = b","


def _built_in() -> dict[int, Type]:
    types = {}
    for info in postgres.types:
        types[info.oid] = Type(info.oid, info.name in ("text", "varchar", "bpchar", "name"))
        if info.array_oid:
            types[info.array_oid] = Type(info.array_oid, False, types[info.oid], info.delimiter.encode())
    return types


_BUILT_IN = _built_in()


class Types:
    """Those that one session has met. Its `adapters` learn to read each."""

    def __init__(self, adapters: AdaptersMap) -> None:
        self._adapters = adapters
        self._known = dict(_BUILT_IN)

    def __getitem__(self, oid: int) -> Type:
        return self._known[oid]

    async def learn(self, oids: set[int], link: Link) -> None:
        if unknown := oids - self._known.keys():
            rows = await link.select(_CATALOG, b"{%s}" % b",".join(b"%d" % oid for oid in unknown))
            catalog = {oid: rest for oid, *rest in rows}
            for oid in unknown:
                self._add(oid, catalog)

    def _add(self, oid: int, catalog: dict[int, list]) -> Type:
        if oid in self._known:
            return self._known[oid]
        base, element, delimiter, is_text = catalog[oid]
        if base:
            type = self._add(base, catalog)
            if loader := self._adapters.get_loader(base, Format.TEXT):
                self._adapters.register_loader(oid, loader)
        elif element:
            type = Type(oid, False, self._add(element, catalog), delimiter.encode())
            register_array(TypeInfo("element", element, oid, delimiter=delimiter), self._adapters)
        else:
            type = Type(oid, is_text)
        self._known[oid] = type
        return type
