"""A real nginx in front of a port, where an application may be listening or not."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.far_end.installation import Process
from tests.support import eventually, free_port

NGINX = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
needs_nginx = pytest.mark.skipif(not NGINX, reason="nginx is not installed")
_TEMPORARY = "".join(f"{kind}_temp_path tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))


class Nginx:
    """It ends with the installation."""

    def __init__(self, site):
        self.port, self.backend = free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = folder = Path(tempfile.mkdtemp(dir=site.folder))
        server = f"listen 127.0.0.1:{self.port}; location / {{ proxy_pass http://127.0.0.1:{self.backend}; }}"
        http = f"log_format calls '$request_method $status'; access_log calls calls; {_TEMPORARY} server {{ {server} }}"
        (folder / "conf").write_text(f"daemon off; master_process off; pid pid; events {{}} http {{ {http} }}")
        site.processes.append(Process([NGINX, "-p", folder, "-c", "conf", "-e", "stderr"], {}, folder / "log", None))
        eventually((folder / "pid").exists, what="nginx to start")

    def calls(self):
        return (self._folder / "calls").read_text().splitlines()
