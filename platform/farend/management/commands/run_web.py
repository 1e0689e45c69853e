import socket
from argparse import SUPPRESS, ArgumentParser
from functools import partial
from typing import Any

from farend import roles, web
from farend.listening import add_address_arguments, listen
from tenants.management import base


class Command(base.Command):
    help = "Serve the HTTP door and the admin."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        # `up` listens once, and hands the socket to each of its processes.
        parser.add_argument("--fd", type=int, help=SUPPRESS)

    def handle(self, *args: Any, **options: Any) -> None:
        roles.run(*self.services(options))

    def services(self, options: dict[str, Any]) -> list[roles.Service]:
        fd = options["fd"]
        listener = listen(options["host"], options["port"]) if fd is None else socket.socket(fileno=fd)
        return [partial(web.serve, listener=listener)]
