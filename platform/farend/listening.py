"""The address that a command listens on."""

import errno
import os
import socket
from argparse import ArgumentParser

from django.core.management import CommandError


def add_address_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    parser.add_argument("--port", type=int, default=8000, help="0 takes a free one (default: %(default)s)")


def listen(host: str, port: int, option: str = "--port", shared: bool = False) -> socket.socket:
    if not 0 <= port <= 65535:
        raise CommandError(f"{option} must be between 0 and 65535, not {port}")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), port), family=family, backlog=4096, reuse_port=shared)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise CommandError(
                f"port {port} on {host} is taken; stop what uses it, or choose another {option}"
            ) from error
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the host is unknown"
        raise CommandError(f"cannot listen on {host}, port {port}: {reason}") from error
