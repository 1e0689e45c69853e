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
    """It ends with the installation. In `server`, PORT and BACKEND stand for the two addresses."""

    def __init__(self, site, server="listen PORT; location / { proxy_pass http://BACKEND; }", backend=None):
        self.port, self.backend = free_port(), backend or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = folder = Path(tempfile.mkdtemp(dir=site.folder))
        server = server.replace("PORT", f"127.0.0.1:{self.port}").replace("BACKEND", f"127.0.0.1:{self.backend}")
        http = f"log_format calls '$request_method $status'; access_log calls calls; {_TEMPORARY} server {{ {server} }}"
        (folder / "conf").write_text(f"daemon off; master_process off; pid pid; events {{}} http {{ {http} }}")
        self.process = Process([NGINX, "-p", folder, "-c", "conf", "-e", "stderr"], {}, folder / "log", None)
        site.processes.append(self.process)
        eventually((folder / "pid").exists, what="nginx to start")

    def calls(self):
        return (self._folder / "calls").read_text().splitlines()
