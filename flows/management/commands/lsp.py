from typing import Any

from flows.editor.lsp.server import Server
from tenants.management import base


class Command(base.Command):
    help = "Serve an editor as a language server, over standard input and output. It needs no database."
    needs_database = False

    def handle(self, *args: Any, **options: Any) -> None:
        Server().start_io()
