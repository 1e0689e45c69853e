"""Which live flows need a connection."""

from contextlib import suppress

from connectors.models import Connection
from flows.delivery.versions import BrokenVersion, load_program
from flows.publishing.published import live_versions


def flows_needing(connection: Connection) -> list[str]:
    names = []
    for version in live_versions(connection.tenant.slug):
        with suppress(BrokenVersion):
            if (connection.connector, connection.name) in load_program(version.pk).connections:
                names.append(version.flow.name)
    return names
