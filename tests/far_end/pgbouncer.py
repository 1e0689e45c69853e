"""A real PgBouncer in transaction mode, in front of all databases of a server."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from tests.far_end.installation import Process
from tests.support import free_port

PGBOUNCER = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
needs_pgbouncer = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")


class PgBouncer:
    """It runs inside a `with` block. Transactions take its sessions in turn, so a client seldom gets the same twice."""

    def __init__(self, server, sessions):
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="farend-pgbouncer-"))
        password = f"password={server.password}" if server.password else ""
        (self._folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server.port} user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {sessions}\nserver_round_robin = 1\n"
        )

    def __enter__(self):
        as_user = ["--user", "nobody"] if os.geteuid() == 0 else []  # It refuses to run as root.
        self._process = Process([PGBOUNCER, *as_user, "ini"], {}, self._folder / "log", None)
        self._process.wait_for("process up")
        return self

    def __exit__(self, *_):
        self._process.kill()
        shutil.rmtree(self._folder)
