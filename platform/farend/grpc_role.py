"""How commands open the gRPC port."""

import logging
import socket
import ssl
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.management import CommandError

from farend.listening import listen

if TYPE_CHECKING:
    from farend.roles import Service
    from flows.doors.grpc.port import Tls

log = logging.getLogger(__name__)
DEFAULT_PORT = 50051
OFF = "off"


def add_port_argument(parser: ArgumentParser) -> None:
    help = f"the gRPC door's port; 0 takes a free one, and `off` none (default: {DEFAULT_PORT}, if it is free)"
    parser.add_argument("--grpc-port", type=_port, metavar="PORT", help=help)
    parser.add_argument("--share-grpc-port", action="store_true", help=SUPPRESS)


def services(options: dict[str, Any]) -> list["Service"]:
    shared = options["share_grpc_port"]
    listener = _listen(options["host"], options["grpc_port"], shared)
    return [service(listener, shared)] if listener else []


def service(listener: socket.socket, shared: bool = False) -> "Service":
    from flows.doors.grpc.port import serve

    return partial(serve, listener=listener, tls=_tls(), shared=shared)


@contextmanager
def port_for_workers(host: str, wanted: int | str | None, workers: int) -> Iterator[tuple[int | None, list[str]]]:
    """For `up`: the port, if there is one, and the arguments that make a worker serve it.

    The library cannot inherit a socket, so each worker opens its own, and several must share the port.
    """
    listener = _listen(host, wanted)
    if listener is None:
        yield None, ["--grpc-port", OFF]
        return
    with listener:
        _tls()
        family, address = listener.family, listener.getsockname()
    arguments = ["--grpc-port", str(address[1])]
    if workers == 1:
        # The default port may yet be taken before the worker opens it, which must not stop the worker.
        yield address[1], [] if wanted is None else arguments
        return
    # Bound but not listening, this takes no calls and keeps a second installation from joining in.
    with socket.socket(family) as claim:
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        claim.bind(address)
        claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
        yield address[1], [*arguments, "--share-grpc-port"]


def _port(text: str) -> int | str:
    if text != OFF and not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is neither a number nor `off`")
    return text if text == OFF else int(text)


def _listen(host: str, wanted: int | str | None, shared: bool = False) -> socket.socket | None:
    if wanted == OFF:
        return None
    try:
        return listen(host, DEFAULT_PORT if wanted is None else int(wanted), "--grpc-port", shared)
    except CommandError as error:
        if wanted is not None:
            raise
        log.warning("The gRPC door stays closed: %s.", error)
        return None


def _tls() -> "Tls | None":
    """Checked here, since the library would only say that it could not open the port."""
    chain, key, authority = settings.FAREND_GRPC_CERT, settings.FAREND_GRPC_KEY, settings.FAREND_GRPC_CLIENT_CA
    if not (chain or key or authority):
        return None
    if not (chain and key):
        raise CommandError("TLS for gRPC needs both FAREND_GRPC_CERT and FAREND_GRPC_KEY")
    tls = Path(chain).read_bytes(), Path(key).read_bytes(), Path(authority).read_bytes() if authority else None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    problem = "FAREND_GRPC_CERT and FAREND_GRPC_KEY must be PEM files of a certificate and its key, with no passphrase"
    try:
        context.load_cert_chain(chain, key, password="")
        problem = "FAREND_GRPC_CLIENT_CA must be a PEM file of certificates"
        if authority:
            context.load_verify_locations(authority)
    except ssl.SSLError as error:
        raise CommandError(problem) from error
    return tls
