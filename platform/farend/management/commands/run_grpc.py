from argparse import ArgumentParser
from typing import Any

from farend import grpc_role, roles
from farend.listening import add_address_arguments, listen
from tenants.management import base


class Command(base.Command):
    help = "Serve the gRPC door."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        parser.set_defaults(port=grpc_role.DEFAULT_PORT)

    def handle(self, *args: Any, **options: Any) -> None:
        listener = listen(options["host"], options["port"])
        service = grpc_role.service(listener)
        self.stdout.write(f"Serving gRPC on {options['host']}, port {listener.getsockname()[1]}.")
        self.stdout.flush()
        roles.run(service)
