import asyncio
import os
import signal
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

import httpx
from django.conf import settings
from django.core.management import CommandError

from connectors.files import remote
from connectors.files.local import open_folder
from tenants.management import base


class Command(base.Command):
    help = "Take files from the directories that flows name, and queue their messages."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--server", metavar="URL", help="post to this installation, with the key in FAREND_KEY")
        parser.add_argument("--folder", type=Path, metavar="PATH", help="with --server: the tenant's folder here")

    def execute(self, *args: Any, **options: Any) -> str | None:
        self.needs_database = options["server"] is None
        return super().execute(*args, **options)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["server"] is not None:
            asyncio.run(_serve_remotely(options["server"], options["folder"]))
        elif options["folder"]:
            raise CommandError("--folder needs --server; on the installation itself, FAREND_FILES moves the folders")
        else:
            # These load the whole engine, which a remote connector does without.
            from farend import roles
            from flows.doors import files

            roles.run(files.serve)


async def _serve_remotely(url: str, folder: Path | None) -> None:
    key = os.environ.get("FAREND_KEY", "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise CommandError("--server needs a key in FAREND_KEY; `farend key add TENANT` makes one")
    if not url.startswith(("http://", "https://")):
        raise CommandError("--server takes an address such as https://farend.example")
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    try:
        await remote.serve(
            url, key, lambda slug: open_folder(folder or settings.FAREND_FILES / slug), settings.FAREND_LEASE, stopping
        )
    except (remote.DoorError, httpx.InvalidURL) as error:
        raise CommandError(str(error)) from error
