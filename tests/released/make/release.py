"""The counterpart of `today.py`. These names are those of 0691c69: leave them out of any renaming."""

from pkgutil import resolve_name

from tests.released.tables import Reader

_MODULES = {
    "connectors.calls": ["Reply"],
    "connectors.models.connection": ["Tokens"],
    "connectors.wire": ["Loss"],
    "flows.delivery.answers": ["Answer"],
    "flows.delivery.incoming": ["Incoming"],
    "flows.delivery.ledger": ["Entry"],
    "flows.delivery.record": ["CallRecord", "ErrorRecord", "Notes", "Part", "Record"],
    "flows.delivery.scene": ["Forked", "Scene"],
    "flows.message.xml": ["Leaf"],
}
_FUNCTIONS = ("tenants.crypto:unseal", "flows.message.storage:unpack", "flows.delivery.record:decode_record")
STRUCT_NAMES = {name for names in _MODULES.values() for name in names}


def print_tables():
    structs = {name: resolve_name(f"{module}:{name}") for module, names in _MODULES.items() for name in names}
    Reader(structs, *map(resolve_name, _FUNCTIONS)).print_tables()


def load_unchanged(backup):
    """The first half of `restore`: the tables as they were, with no message held."""
    file, manifest = resolve_name("farend.backup.archive:open_checked")(backup)
    with file, resolve_name("django.db.transaction:atomic")():
        resolve_name("farend.management.commands.restore:Command")().load_database(file, manifest)
