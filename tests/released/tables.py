"""Every row of an installation as plain data, with each encrypted or packed value opened and each field named.

This runs in `farend shell`, under the release and under today's code alike, so it imports neither.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal

from django.apps import apps
from lxml import etree
from msgspec import msgpack


@dataclass
class Reader:
    """One version's means to open what is stored. All names in the result are the released ones.

    `structs` are classes by their released names. `renamed` maps "Struct.released_field" to the field's name now.
    """

    structs: dict[str, type]
    unseal: Callable
    unpack: Callable
    decode_record: Callable
    renamed: dict[str, str] = field(default_factory=dict)

    def print_tables(self):
        models = [model for model in apps.get_models(include_auto_created=True) if not model._meta.proxy]
        print(json.dumps({model._meta.db_table: self._rows(model) for model in models}))

    def _rows(self, model):
        table, columns = model._meta.db_table, {each.attname: each.column for each in model._meta.concrete_fields}
        rows = {}
        for row in model._base_manager.values():
            plain = table == "tenants_configvalue" and not row["secret"]
            rows[row[model._meta.pk.attname]] = {
                columns[name]: self._value("" if plain else f"{table}.{columns[name]}", value)
                for name, value in row.items()
            }
        return rows

    def _value(self, place, value):
        value = bytes(value) if isinstance(value, memoryview) else value
        return self._plain(self._opened(place, value) if value else value)

    def _opened(self, place, value):
        match place:
            case "flows_message.payload":
                return self._unsealed(value, self.structs["Incoming"])
            case "flows_message.answer":
                return self._unsealed(value, self.structs["Answer"])
            case "flows_effect.entries":
                entry = self.structs["Entry"]
                return self._unsealed(value, list[entry])
            case "connectors_grant.sealed":
                return self._unsealed(value, self.structs["Tokens"])
            case "connectors_connection.sealed":
                return self._unsealed(value, dict)
            case "Record.scene":
                return self._unsealed(value, self.structs["Scene"])
            case "flows_delivery.detail":
                return self.decode_record(value)
            case "Record.unmasked":
                return self.decode_record(self.unseal(value))
            case "tenants_configvalue.stored":
                return self.unseal(value)
            case "flows_correlation.payload" | "flows_storedvalue.value" | "connectors_triggerstate.watermark":
                return self.unpack(self.unseal(value))
            case "Incoming.assigns" | "Incoming.correlation" | "Incoming.scope":
                return self.unpack(value)
            case "Scene.assigns" | "Scene.correlation" | "Scene.scope":
                return self.unpack(value)
            case "Scene.reads" | "Scene.puts":
                return {key: self.unpack(packed) for key, packed in value.items()}
        return value

    def _unsealed(self, sealed, kind):
        return msgpack.decode(self.unseal(sealed), type=kind)

    def _plain(self, value):
        for name, kind in self.structs.items():
            if isinstance(value, kind):
                return {"struct": name, **self._fields(name, value)}
        match value:
            case None | bool() | int() | float() | str():
                return value
            case bytes():
                return {"bytes": value.decode("latin-1")}
            case Decimal():
                return {"decimal": str(value), "spelling": getattr(value, "spelling", None)}
            case datetime():
                return {"instant": value.isoformat(), "zone": getattr(value.tzinfo, "key", None)}
            case date():
                return {"date": value.isoformat()}
            case dict():
                return {key: self._plain(item) for key, item in value.items()}
            case list() | tuple():
                return [self._plain(item) for item in value]
            case frozenset():
                return sorted(value)
            case etree._ElementTree():
                return {"document": etree.tostring(value, encoding=str)}
            case etree._Element():
                return {"element": etree.tostring(value, encoding=str)}
        return {"nodes": self._plain(value.nodes)}

    def _fields(self, struct, value):
        released = {now: then.partition(".")[2] for then, now in self.renamed.items() if then.startswith(f"{struct}.")}
        names = {released.get(now, now): now for now in type(value).__match_args__}
        return {then: self._value(f"{struct}.{then}", getattr(value, now)) for then, now in names.items()}
