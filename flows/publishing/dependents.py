"""Which flows need a connection, for their live version or their canary."""

from contextlib import suppress

from connectors.models import Connection
from flows.checking.published import live_versions
from flows.delivery.runtime.versions import BrokenVersion, load_program


def flows_needing(connection: Connection) -> list[str]:
    names = set()
    for version in live_versions(connection.tenant.slug, canaries=True):
        with suppress(BrokenVersion):
            if (connection.connector, connection.name) in load_program(version.pk).connections:
                names.add(version.flow.name)
    return sorted(names)
