"""Real installations for tests: a home, a database, commands and processes."""

import contextlib
import itertools
import json
import os
import re
import secrets
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import threading
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tests.far_end.fork_server import ForkServer
from tests.support import ROOT, eventually, free_port

FAREND = [sys.executable, "-m", "farend"]
SERVE_HTTP = {"up", "run_all", "run_web"}
# These leave nothing behind in their process, so an installation runs them in one that it keeps.
SHARE_A_PROCESS = {
    *("audit", "compare", "config", "connection", "connector", "dead_letters", "dry_run", "journal", "key", "member"),
    *("promote", "publish", "rollback", "tenant", "trigger", "unpublish", "verify", "versions", "queue", "far_ends"),
}


def clean_environment():
    """This process's environment without its Farend settings, and with this checkout on the path."""
    ours = ("FAREND_", "DATABASE_URL", "DJANGO_SETTINGS_MODULE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return env | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "platform")])}


class Workshop:
    """Makes installations under `folder`: on SQLite, or each with a new database on the PostgreSQL server named."""

    def __init__(self, folder, database_server=None):
        self.folder = Path(folder)
        self.database_server = database_server
        self._fork_servers = {}
        self._installations = []

    def installation(self, migrated=True, **env):
        installation = Installation(self, self._template if migrated else None, env)
        self._installations.append(installation)
        return installation

    def fork_server(self, env):
        """One for each set of the variables that Python reads as it starts."""
        early = frozenset(pair for pair in env.items() if pair[0].startswith(("PYTHON", "LC_", "LANG")))
        if early not in self._fork_servers:
            self._fork_servers[early] = ForkServer(clean_environment() | dict(early))
        return self._fork_servers[early]

    @cached_property
    def _template(self):
        template = self.installation(migrated=False)
        template.run("migrate")
        return template

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for installation in self._installations:
            installation.close()
        for server in self._fork_servers.values():
            server.close()


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    def rows(self):
        return [json.loads(line) for line in self.stdout.splitlines()]


class Installation:
    def __init__(self, workshop, template, env):
        self.workshop = workshop
        self.folder = Path(tempfile.mkdtemp(prefix="installation-", dir=workshop.folder))
        self.home = self.folder / "home"
        self.env = clean_environment() | {"FAREND_HOME": str(self.home)} | _texts(env)
        self.processes = []
        self.client = httpx.Client(trust_env=False, verify=False, timeout=30, limits=httpx.Limits(max_connections=None))
        self.database = None
        self._numbers = itertools.count(1)
        self._kept, self._kept_for, self._keeping = None, None, threading.Lock()
        if template:
            shutil.copytree(template.home, self.home)
        if workshop.database_server:
            self.database = f"farend_test_{secrets.token_hex(6)}"
            self.env["DATABASE_URL"] = urlsplit(workshop.database_server)._replace(path=f"/{self.database}").geturl()
            origin = template.database if template else "template1"
            _postgres(workshop.database_server, f"CREATE DATABASE {self.database} TEMPLATE {origin}")

    def run(self, *arguments, stdin="", check=True, real=False, env=None, cwd=None, timeout=60):
        """Run a command to its end. It must succeed, unless `check` is off. `real` starts a new Python."""
        arguments, cwd = list(map(str, arguments)), str(cwd or self.folder)
        stdin = stdin.encode() if isinstance(stdin, str) else stdin
        env = self.env | _texts(env or {})
        if real:
            done = subprocess.run(
                FAREND + arguments, input=stdin, capture_output=True, env=env, cwd=cwd, timeout=timeout
            )
            status, stdout, stderr = done.returncode, done.stdout, done.stderr
        else:
            with self._runner(arguments[0], env) as runner:
                status, stdout, stderr = runner.run(arguments, cwd, stdin, timeout)
        result = Result(status, stdout.decode(), stderr.decode())
        assert status == 0 or not check, f"farend {' '.join(arguments)} failed:\n{result.stdout}{result.stderr}"
        return result

    def refused(self, *arguments, **options):
        """Run a command that must fail cleanly, and give its standard error."""
        result = self.run(*arguments, check=False, **options)
        assert result.status == 1, result
        assert "Traceback" not in result.stderr and "farend: unexpected" not in result.stderr, result.stderr
        return result.stderr

    def start(self, command="run_all", *arguments, port=None, env=None, wait=True, program=FAREND, grpc_port="off"):
        """Start `up` or a role. One that serves HTTP gets a free port, and is ready when this returns."""
        if command in SERVE_HTTP:
            port = port or free_port()
            arguments = (*arguments, "--port", port)
        if command in ("up", "run_all") and grpc_port:
            arguments = (*arguments, "--grpc-port", grpc_port)
        log = self.folder / f"{command}-{next(self._numbers)}.log"
        arguments, env = [command, *map(str, arguments)], self.env | _texts(env or {})
        # `up` always starts as it does for a user, so that some tests do see every import happen.
        if command == "up" or program != FAREND:
            process = Process([*program, *arguments], env, log, port)
        else:
            process = Process(arguments, env, log, port, self.workshop.fork_server(env).start)
        process.grpc_port = grpc_port
        self.processes.append(process)
        if port and wait:
            eventually(lambda: self._revision_of(process) is not None, 60, f"{command} to be ready")
        return process

    @property
    def servers(self):
        return [process for process in self.processes if process.port and process.running]

    @property
    def url(self):
        """The address of the newest server that is running."""
        return self.servers[-1].url

    def settle(self):
        """Wait until every server has taken in all changes so far."""
        [(wanted,)] = self.sql("SELECT revision FROM tenants_installation")
        for server in self.servers:
            eventually(lambda server=server: (self._revision_of(server) or 0) >= wanted, what=f"revision {wanted}")

    def sql(self, statement):
        """Run a statement on the installation's database, and give its rows."""
        if self.database:
            return _postgres(self.env["DATABASE_URL"], statement)
        database = sqlite3.connect(self.home / "farend.sqlite3", timeout=20, isolation_level=None)
        with contextlib.closing(database):
            return database.execute(statement).fetchall()

    def tenant(self, receiver=None):
        """A new tenant with a key. It may call loopback, and `ctx.RECEIVER` is the receiver's address."""
        slug = f"tenant-{next(self._numbers)}"
        self.run("tenant", "add", slug, "--allow", "127.0.0.1")
        if receiver:
            self.run("config", "set", slug, "RECEIVER", receiver.url)
        key = self.run("key", "add", slug).stdout.strip()
        self.settle()
        return Tenant(self, slug, key)

    def close(self):
        for process in self.processes:
            process.kill()
        self.client.close()
        if self._kept:
            self._kept.close()
        if self.database:
            _postgres(self.workshop.database_server, f"DROP DATABASE {self.database} WITH (FORCE)")
            self.database = None

    @contextlib.contextmanager
    def _runner(self, command, env):
        """The kept one if it is free, and has read these settings and keys. Otherwise a new one."""
        server, keys = self.workshop.fork_server(env), self.home / "keys.json"
        if command in SHARE_A_PROCESS and keys.exists() and self._keeping.acquire(blocking=False):
            try:
                if (wanted := (env, keys.read_bytes())) != self._kept_for:
                    if self._kept:
                        self._kept.close()
                    self._kept = server.runner(env)
                self._kept_for = None  # A command that crashes or hangs takes its process with it.
                yield self._kept
                self._kept_for = wanted
            finally:
                self._keeping.release()
        else:
            with contextlib.closing(server.runner(env)) as runner:
                yield runner

    def _revision_of(self, process):
        assert process.running, f"the server has ended:\n{process.log}"
        with contextlib.suppress(httpx.TransportError):
            answer = self.client.get(f"{process.url}/readyz")
            return answer.json()["revision"] if answer.status_code == 200 else None


def _popen(command, env, cwd, log):
    return subprocess.Popen(
        command, env=env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
    )


class Process:
    """A command in a process group of its own, with both its outputs in a log."""

    def __init__(self, command, env, log_file, port, launch=_popen):
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.log_file = log_file
        with log_file.open("wb") as log:
            self.popen = launch(command, env, log_file.parent, log)
        self.pid = self.popen.pid

    @property
    def running(self):
        return self.popen.poll() is None

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def wait_for(self, pattern, timeout=30):
        """Gives the match once the log has one."""

        def look():
            running, found = self.running, re.search(pattern, self.log)
            assert found or running, f"the process ended without printing {pattern!r}:\n{self.log}"
            return found

        return eventually(look, timeout, f"{pattern!r} in {self.log_file}")

    def signal(self, number):
        """Signal the first process only, as `kill PID` does."""
        self.popen.send_signal(number)

    def freeze(self):
        """SIGSTOP. The other threads run on until the one that gets it has had its turn, so this waits for them."""

        def frozen():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A thread has just ended.
                return all(") T " in stat.read_text() for stat in Path(f"/proc/{self.pid}/task").glob("*/stat"))

        self.signal(signal.SIGSTOP)
        eventually(frozen, what="every thread to stop")

    def wait(self, timeout=30):
        return self.popen.wait(timeout)

    def stop(self, timeout=30):
        """Ask it to end, and give its exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def kill(self):
        """`kill -9` the whole group."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()


@dataclass
class Tenant:
    installation: Installation
    slug: str
    key: str

    def write(self, *flows, files=None):
        """Save flows and their files in a new folder, and give it. `tenant:` is put on the line after `flow:`."""
        folder = Path(tempfile.mkdtemp(prefix="flows-", dir=self.installation.folder))
        contents = dict(files or {})
        for flow in flows:
            text = re.sub(r"(?m)^tenant:.*\n", "", textwrap.dedent(flow).lstrip("\n"), count=1)
            line = re.search(r"(?m)^flow: *([\w-]+).*\n", text)
            contents[f"{line[1]}.flow.md"] = f"{text[: line.end()]}tenant: {self.slug}\n{text[line.end() :]}"
        for name, content in contents.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    def publish(self, *flows, files=None, arguments=(), check=True):
        """Publish, and wait until it is live."""
        result = self.installation.run("publish", self.write(*flows, files=files), *arguments, check=check)
        self.installation.settle()
        return result

    def config(self, name, value, secret=False):
        self.installation.run("config", "set", self.slug, name, *["--secret"] * secret, stdin=value)
        self.installation.settle()

    def url(self, flow, server=None):
        return f"{server.url if server else self.installation.url}/in/{self.slug}/{flow}"

    def post(self, flow, body=None, *, content_type="application/json", method="POST", headers=(), server=None, **rest):
        """Send a message, and give httpx's response. `flow` may go on with a path and a query.

        Bytes, text and iterators go as they are, other bodies as JSON. `key` replaces the tenant's; None sends none.
        """
        headers = httpx.Headers(headers)
        if key := rest.pop("key", self.key):
            headers.setdefault("Authorization", f"Bearer {key}")
        if body is not None and content_type:
            headers.setdefault("Content-Type", content_type)
        content = json.dumps(body, separators=(",", ":")) if isinstance(body, dict | list) else body
        return self.installation.client.request(
            method, self.url(flow, server), content=content, headers=headers, **rest
        )

    def journal(self, *filters):
        return self.installation.run("journal", "list", "--tenant", self.slug, "--json", *filters).rows()

    def show(self, delivery):
        """One delivery in full, by its id or by the response that names it."""
        if isinstance(delivery, httpx.Response):
            delivery = delivery.headers["Farend-Delivery-Id"]
        return json.loads(self.installation.run("journal", "show", delivery, "--json").stdout)

    def outcome(self, accepted):
        """What the Location of a 202 says now."""
        address = self.installation.url + accepted.headers["Location"]
        return self.installation.client.get(address, headers={"Authorization": f"Bearer {self.key}"}).json()

    def ended(self, accepted):
        """The same, once the message has left the queue."""
        eventually(lambda: self.outcome(accepted)["outcome"] != "queued", what="the message to end")
        return self.outcome(accepted)

    def dead_letters(self, flow=""):
        return self.installation.run("dead_letters", "list", "--tenant", self.slug, "--flow", flow, "--json").rows()


def _texts(env):
    return {name: str(value) for name, value in env.items()}


def _postgres(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else []
