import gc
import sys
from typing import Any

from flows.editor.lsp.server import Server
from tenants.management import base


class Command(base.Command):
    help = "Serve an editor as a language server, over standard input and output. It needs no database."
    needs_database = False

    def handle(self, *args: Any, **options: Any) -> None:
        gc.set_threshold(20_000)  # at the default, collecting takes half the time of checking a long flow
        # pygls closes what it writes to, and the command line still has sys.stdout to flush.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            Server().start_io(stdout=output)
