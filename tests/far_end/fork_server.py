"""Runs `farend` in forks of a warm process, which saves most of each start-up.

The server has imported only what does not depend on the settings, so each fork can have an environment of its own.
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
    a2wsgi asyncssh django.contrib.admin django.core.management.commands.migrate
    django.db.backends.sqlite3.base django.db.models.sql.compiler environ farend.cli flows.engine.run
    flows.language.compiler flows.message.masking flows.message.schemas httpx jsonschema_rs prometheus_client psycopg
    ruamel.yaml uvicorn uvloop
"""


class ForkServer:
    def __init__(self, env):
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen([sys.executable, "-P", __file__], stdin=theirs, env=env)

    def runner(self, env):
        return Runner(self._fork({"env": env}))

    def start(self, arguments, env, cwd, log):
        """Starts a command in a process group of its own."""
        with open(os.devnull) as nothing:
            return Fork(self._fork({"env": env, "arguments": arguments, "cwd": str(cwd)}, [nothing, log, log]))

    def close(self):
        self._control.close()
        self._process.wait()

    def _fork(self, request, files=()):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._control, [b"."], [theirs.fileno()])
        _send(ours, request, files)
        return ours


class Runner:
    """A fork that runs commands to their end, one after another, until it is closed."""

    def __init__(self, line):
        self._line, self._answers = line, line.makefile()
        self._pid = int(self._answers.readline())

    def run(self, arguments, cwd, stdin, timeout):
        """Gives the exit status, standard output and standard error."""
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            streams[0].write(stdin)
            streams[0].seek(0)
            self._line.settimeout(timeout)
            _send(self._line, {"arguments": arguments, "cwd": cwd}, streams)
            try:
                status = self._answers.readline()
            except TimeoutError:
                os.kill(self._pid, signal.SIGKILL)
                raise TimeoutError(f"farend {' '.join(arguments)} took more than {timeout} s") from None
            for stream in streams:
                stream.seek(0)
            assert status, f"farend {' '.join(arguments)} crashed:\n{streams[2].read().decode()}"
            return int(status), streams[1].read(), streams[2].read()

    def close(self):
        self._answers.close()
        self._line.close()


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


def _send(line, request, files):
    socket.send_fds(line, [b"."], [file.fileno() for file in files])
    line.sendall(json.dumps(request).encode() + b"\n")


def _receive(line):
    """None once the test has hung up."""
    mark, descriptors, *_ = socket.recv_fds(line, 1, 3)
    with line.makefile() as requests:
        return json.loads(requests.readline()) | {"streams": descriptors} if mark else None


def _serve(control):
    """Returns only in a fork, with its line to the test."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        if os.fork() == 0:
            control.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return socket.socket(fileno=descriptors[0])
        os.close(descriptors[0])
    os._exit(0)


def _answer(line):
    request = _receive(line)
    os.environ.clear()
    os.environ.update(request["env"])
    if "arguments" in request:
        _become_watched(line)
        # It ends as a new Python would, so that what hangs or complains at exit does so here too.
        sys.exit(_run(request))
    line.sendall(b"%d\n" % os.getpid())
    while request := _receive(line):
        line.sendall(b"%d\n" % _run(request))
    os._exit(0)


def _become_watched(line):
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


def _run(request):
    from farend.cli import main

    for standard, descriptor in enumerate(request["streams"]):
        os.dup2(descriptor, standard)
        os.close(descriptor)
    os.chdir(request["cwd"])
    # The inherited objects remember what kind of file they were first opened on.
    with open(0, closefd=False) as sys.stdin, open(1, "w", closefd=False) as sys.stdout:
        try:
            return main(request["arguments"])
        except SystemExit as stop:
            return stop.code or 0


def _warm_up():
    from django.contrib.auth.hashers import PBKDF2PasswordHasher

    from flows.language.expressions.syntax import parse

    for library in LIBRARIES.split():
        importlib.import_module(library)
    parse("1")  # The first expression builds the parser's tables.
    PBKDF2PasswordHasher.iterations = 1000  # The real number is chosen to be slow.


if __name__ == "__main__":
    _warm_up()
    _answer(_serve(socket.socket(fileno=os.dup(0))))
