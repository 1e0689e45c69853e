"""A PostgreSQL server of a test's own, which it may stop."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support import eventually, free_port

NO_PROGRAMS = "PostgreSQL's server programs (initdb and postgres) are not installed"


def programs():
    """The folder of the server's programs, or None. Debian keeps it off the path."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Cluster:
    """It runs inside a `with` block, on loopback only, and leaves nothing behind."""

    def __init__(self):
        self.port = free_port()
        self.url = f"postgres://farend@127.0.0.1:{self.port}/postgres"
        self._folder = Path(tempfile.mkdtemp(prefix="farend-cluster-"))
        self._options = {"cwd": self._folder, "stdin": subprocess.DEVNULL}
        self._server = None
        self._as_user = []
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self._folder, user.pw_uid, user.pw_gid)
            # Popen's own `user` needs a full fork, which gRPC's threads in this process can make crash.
            self._as_user = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]

    def __enter__(self):
        options = ["--username=farend", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        command = [*self._as_user, programs() / "initdb", *options, "data"]
        subprocess.run(command, check=True, capture_output=True, **self._options)
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self._folder)

    def start(self):
        """Returns once it takes connections. It may be running already."""
        if self._server is None:
            command = [programs() / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
            command = self._as_user + command
            with (self._folder / "log").open("ab") as log:
                self._server = subprocess.Popen(command, stdout=log, stderr=log, process_group=0, **self._options)
            eventually(self._ready, 60, "PostgreSQL to start")

    def crash(self):
        """Stop with no checkpoint and no word to clients, so that the next start has to recover."""
        if self._server is not None:
            self._server.send_signal(signal.SIGQUIT)
            self._server.wait(30)
            self._server = None

    def _ready(self):
        assert self._server.poll() is None, (self._folder / "log").read_text()
        return subprocess.run([programs() / "pg_isready", "--quiet", "--dbname", self.url]).returncode == 0
