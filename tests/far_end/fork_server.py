"""Runs `farend` commands in forks of a warm process, which saves most of each one's start-up.

The first server has only imported libraries. Each installation asks it for a server of its own, with Django set up.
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
import traceback

LIBRARIES = ["django.contrib.admin", "django.core.management.commands.migrate", "django.db.migrations", "farend.cli"]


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
        with theirs, self._ask({"env": env}, [theirs]):
            return ForkServer(ours)

    def run(self, arguments, cwd, stdin, timeout):
        """Gives the exit status, standard output and standard error."""
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            streams[0].write(stdin)
            streams[0].seek(0)
            line = stack.enter_context(self._ask({"arguments": arguments, "cwd": cwd}, streams))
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


def serve(control):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    gc.freeze()
    while descriptors := socket.recv_fds(control, 1, 4)[1]:
        if os.fork() == 0:
            try:
                control.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                answer(socket.socket(fileno=descriptors[0]), descriptors[1:])
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def answer(line, descriptors):
    request = json.loads(line.makefile().readline())
    if "env" in request:
        os.environ.clear()
        os.environ.update(request["env"], DJANGO_SETTINGS_MODULE="farend.settings")
        warm_up()
        serve(socket.socket(fileno=descriptors[0]))
    else:
        line.sendall(b"%d\n" % os.getpid())
        for standard, descriptor in enumerate(descriptors):
            os.dup2(descriptor, standard)
        os.chdir(request["cwd"])
        line.sendall(b"%d\n" % run_command(request["arguments"]))


def warm_up():
    import django
    from django.core.management import get_commands, load_command_class

    django.setup()
    for name, app in get_commands().items():
        if not app.startswith("django"):
            # A command that cannot be imported should fail its own tests, not all of them.
            with contextlib.suppress(Exception):
                load_command_class(app, name)


def run_command(arguments):
    from farend.cli import main

    # The inherited objects remember what kind of file they were first opened on.
    with open(0, closefd=False) as sys.stdin, open(1, "w", closefd=False) as sys.stdout:
        try:
            return main(arguments)
        except SystemExit as stop:
            return stop.code or 0


if __name__ == "__main__":
    for library in LIBRARIES:
        importlib.import_module(library)
    serve(socket.socket(fileno=os.dup(0)))
