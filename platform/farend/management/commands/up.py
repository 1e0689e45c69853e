import json
import multiprocessing
import secrets
import signal
import socket
import time
from argparse import ArgumentParser
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection, HTTPException
from multiprocessing.connection import Connection
from typing import Any

from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command, get_commands, load_command_class

from farend import cli, grpc_role
from farend.listening import add_address_arguments, listen
from farend.management.commands.migrate import one_at_a_time
from farend.supervisor import Child, Supervisor
from tenants import revision
from tenants.management import base
from tenants.management.database import missing_migrations, require_installation

ADMIN = "admin"
JOBS_DELAY = 3.0  # Background jobs can wait until the doors are open.
HUNG_SECONDS = 60.0  # Well beyond what the largest body can take from a worker's loop.


class Command(base.Command):
    help = "Run everything: migrate, then serve the doors and the admin, with the queue and background jobs."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)
        grpc_role.add_port_argument(parser)
        parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes that deliver (default: 1)")
        parser.add_argument("--demo", action="store_true", help="add a tenant, the example flows and a local receiver")

    def handle(self, *args: Any, **options: Any) -> None:
        if options["workers"] < 1:
            raise CommandError("--workers must be at least 1")
        with (
            listen(options["host"], options["port"]) as listener,
            grpc_role.port_for_workers(options["host"], options["grpc_port"], options["workers"]) as (grpc_port, grpc),
            Supervisor(hung_after=max(HUNG_SECONDS, settings.FAREND_LEASE)) as supervisor,
        ):
            with one_at_a_time():
                behind = missing_migrations()
            if behind:
                call_command("migrate", verbosity=0, interactive=False)
            require_installation()

            # Imported once, here, so that the children share it.
            load_command_class(get_commands()["run_all"], "run_all")
            host, port = listener.getsockname()[:2]
            address = ["--host", host, "--port", str(port), "--fd", str(listener.fileno())]
            serve = partial(cli.main, ["run_all", *address, *grpc])
            for _ in range(options["workers"]):
                supervisor.add(Child("run_all", serve, grace=settings.FAREND_SHUTDOWN_GRACE + 5))
            supervisor.add(Child("qcluster", partial(_run_jobs, listener), grace=3, background=True), JOBS_DELAY)

            self.announce(supervisor, listener, grpc_port, options["demo"])
            while not supervisor.stopping:
                supervisor.tend()
                time.sleep(0.1)
            # While the children drain, a new caller should be refused rather than left waiting.
            listener.close()

    def announce(self, supervisor: Supervisor, listener: socket.socket, grpc_port: int | None, demo: bool) -> None:
        """Say where everything is, once it works."""
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        grpc_line = [f"  gRPC:      {url.removeprefix('http://').rpartition(':')[0]}:{grpc_port}"] if grpc_port else []
        demo_lines, demo_end = multiprocessing.Pipe(duplex=False)
        if demo:
            supervisor.add(Child("demo", partial(_run_demo, listener, url, demo_end), grace=1))

        # Hashing is slow, so it is done while the children start. It is stored only when it is sure to be printed.
        password = secrets.token_hex(12)
        hashed = None if User.objects.filter(is_superuser=True).exists() else make_password(password)
        if demo and not _wait(supervisor, demo_lines.poll):
            return
        wanted = revision.current()
        if not _wait(supervisor, lambda: _served_revision(host, port) >= wanted):
            return

        url = settings.FAREND_PUBLIC_URL or url
        lines = [f"Farend is up. Its data is in {settings.FAREND_HOME}", "", *grpc_line, f"  Admin:     {url}/admin/"]
        fields = {"password": hashed, "is_staff": True, "is_superuser": True}
        if hashed and User.objects.get_or_create(username=ADMIN, defaults=fields)[1]:
            lines += [f"  User:      {ADMIN}", f"  Password:  {password}", "", "The password is shown only this once."]
        else:
            lines += ["", f"`farend changepassword {ADMIN}` replaces a lost password."]
        if demo:
            lines += ["", *demo_lines.recv()]
        self.stdout.write("\n".join(lines))
        self.stdout.flush()


def _wait(supervisor: Supervisor, done: Callable[[], bool]) -> bool:
    """False if a signal came first. What cannot start even once is an error, not a case for trying again."""
    while not supervisor.stopping:
        if done():
            return True
        supervisor.take_pulses()
        for child in supervisor.children:
            if child.died and not supervisor.stopping:
                raise CommandError(f"{child.name} ended while starting")
        time.sleep(0.02)
    return False


def _served_revision(host: str, port: int) -> int:
    connection = HTTPConnection(host, port, timeout=1)
    try:
        connection.request("GET", "/readyz")
        answer = connection.getresponse()
        return json.load(answer)["revision"] if answer.status == 200 else -1
    except (OSError, HTTPException):
        return -1
    finally:
        connection.close()


def _run_jobs(listener: socket.socket) -> int:
    listener.close()
    return cli.main(["qcluster", "--skip-checks"])


def _run_demo(listener: socket.socket, url: str, lines: Connection) -> int:
    """The demo has a process of its own because its receiver is a thread, and the supervisor must stay fit to fork."""
    listener.close()

    def run() -> None:
        from farend.demo import install

        lines.send(install(url))
        while True:
            signal.pause()

    return cli.report(run)
