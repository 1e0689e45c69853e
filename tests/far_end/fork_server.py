"""Runs `farend` in forks of a warm process, which saves most of each start-up.

The first server has imported only what does not depend on the settings, so its forks can take any environment. For its
short commands, an installation asks it for a server of its own, with Django set up.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading

LIBRARIES = """
    a2wsgi asyncssh django.contrib.admin django.contrib.auth.hashers django.core.management.commands.migrate
    django.db.backends.sqlite3.base environ farend.cli flows.engine.planner flows.language.compiler httpx
    prometheus_client psycopg uvicorn uvloop
"""


class ForkServer:
    def __init__(self, control, process=None):
        self.control = control
        self.process = process

    @classmethod
    def launch(cls, env):
        ours, theirs = socket.socketpair()
        with theirs:
            return cls(ours, subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env))

    def specialize(self, env):
        ours, theirs = socket.socketpair()
        with theirs, self._ask({"job": "serve", "env": env}, [theirs]):
            return ForkServer(ours)

    def run(self, arguments, env, cwd, stdin, timeout):
        """Gives the exit status, standard output and standard error."""
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            streams[0].write(stdin)
            streams[0].seek(0)
            request = {"job": "run", "arguments": arguments, "env": env, "cwd": cwd}
            line = stack.enter_context(self._ask(request, streams))
            line.settimeout(timeout)
            answers = stack.enter_context(line.makefile())
            pid = int(answers.readline())
            try:
                status = int(answers.readline())
            except TimeoutError:
                os.kill(pid, signal.SIGKILL)
                raise TimeoutError(f"farend {' '.join(arguments)} took more than {timeout} s") from None
            for stream in streams:
                stream.seek(0)
            return status, streams[1].read(), streams[2].read()

    def start(self, arguments, env, cwd, log):
        """Starts a command in a process group of its own."""
        with open(os.devnull) as nothing:
            request = {"job": "start", "arguments": arguments, "env": env, "cwd": str(cwd)}
            return Fork(self._ask(request, [nothing, log, log]))

    def close(self):
        self.control.close()
        if self.process:
            self.process.wait()

    def _ask(self, request, files):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.control, [b"."], [file.fileno() for file in (theirs, *files)])
        ours.sendall(json.dumps(request).encode() + b"\n")
        return ours


class Fork:
    """As much of Popen as the tests need, for a process that is not our child."""

    def __init__(self, line):
        answers = line.makefile()
        self.pid = int(answers.readline())
        self._status = None
        self._watcher = threading.Thread(target=self._watch, args=[line, answers], daemon=True)
        self._watcher.start()

    def poll(self):
        return self._status

    def wait(self, timeout):
        self._watcher.join(timeout)
        if self._status is None:
            raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
        return self._status

    def send_signal(self, number):
        if self._status is None:
            os.kill(self.pid, number)

    def _watch(self, line, answers):
        with line, answers:
            self._status = int(answers.readline())


def serve(control):
    """Returns only in a fork, with its line to the test and the files that came with the request."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 4)[1]:
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return socket.socket(fileno=descriptors[0]), descriptors[1:]
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def answer(line, descriptors):
    with line.makefile() as requests:
        request = json.loads(requests.readline())
    os.environ.clear()
    os.environ.update(request["env"], DJANGO_SETTINGS_MODULE="farend.settings")
    match request["job"]:
        case "serve":
            line.close()
            warm_up()
            answer(*serve(socket.socket(fileno=descriptors[0])))
        case "run":
            line.sendall(b"%d\n" % os.getpid())
            line.sendall(b"%d\n" % run_command(request, descriptors))
            os._exit(0)
        case "start":
            become_watched(line)
            # It ends as a new Python would, so that what hangs or complains at exit does so here too.
            sys.exit(run_command(request, descriptors))


def become_watched(line):
    """Returns in a child. Its parent tells the test its id, and then how it ended."""
    if (pid := os.fork()) == 0:
        line.close()
        os.setpgid(0, 0)
        return
    os.setpgid(pid, pid)  # Whichever of the two comes first, the group is there before the test hears of it.
    line.sendall(b"%d\n" % pid)
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    line.sendall(b"%d\n" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
    # The id stays taken until the test knows, so that a late signal meets no other process.
    line.recv(1)
    os.waitpid(pid, 0)
    os._exit(0)


def warm_up():
    import django
    from django.core.management import get_commands, load_command_class

    django.setup()
    for name, app in get_commands().items():
        if not app.startswith("django") and name != "lsp":
            # A command that cannot be imported should fail its own tests, not all of them.
            with contextlib.suppress(Exception):
                load_command_class(app, name)


def run_command(request, descriptors):
    from farend.cli import main

    for standard, descriptor in enumerate(descriptors):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(request["cwd"])
    # The inherited objects remember what kind of file they were first opened on.
    with open(0, closefd=False) as sys.stdin, open(1, "w", closefd=False) as sys.stdout:
        try:
            return main(request["arguments"])
        except SystemExit as stop:
            return stop.code or 0


def import_libraries():
    from flows.language.expressions.syntax import parse

    for library in LIBRARIES.split():
        importlib.import_module(library)
    parse("1")  # The first expression builds the parser's tables.


if __name__ == "__main__":
    import_libraries()
    answer(*serve(socket.socket(fileno=os.dup(0))))
