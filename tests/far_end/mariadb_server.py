"""A MariaDB server of a test's own, which it may make read-only."""

import getpass
import shutil
import subprocess
from contextlib import contextmanager

from tests.far_end.installation import Process
from tests.support import free_port

MARIADBD = shutil.which("mariadbd") or shutil.which("/usr/sbin/mariadbd")


@contextmanager
def mariadb_server(folder):
    """Gives its address. It listens on loopback only."""
    port = free_port()
    options = ["--no-defaults", f"--datadir={folder / 'data'}", f"--user={getpass.getuser()}"]
    options += ["--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--debug-no-sync"]
    install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal", "--skip-test-db"]
    subprocess.run(install, check=True, capture_output=True)
    listen = ["--bind-address=127.0.0.1", f"--port={port}", "--socket=socket"]
    server = Process([MARIADBD, *options, *listen], {}, folder / "log", None)
    try:
        server.wait_for("ready for connections", 60)
        yield f"mysql://root@127.0.0.1:{port}/mysql"
    finally:
        server.kill()
