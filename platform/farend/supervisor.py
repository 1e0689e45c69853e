"""Keeps child processes running. They are forks of this one, so they start at once and share most of its memory."""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.process import BaseProcess

from django.db import connections

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
HEALTHY_AFTER = 10.0


@dataclass
class Child:
    """`run` gives the exit status, and `grace` is how long it may take to end after SIGTERM.

    A `background` child has low priority, and a process group that is killed with it.
    """

    name: str
    run: Callable[[], int]
    grace: float
    background: bool = False
    due: float = 0.0
    started: float = 0.0
    pause: float = 0.0
    process: BaseProcess | None = None

    @property
    def died(self) -> bool:
        return self.process is not None and not self.process.is_alive()


class Supervisor:
    """A context in which SIGINT and SIGTERM set `stopping`. Leaving it stops every child."""

    def __init__(self) -> None:
        self.children: list[Child] = []
        self.stopping = False
        # Only this process holds the writing end, so the children read an end of file when it dies, however it dies.
        self._lifeline, self._held_end = os.pipe()

    def __enter__(self) -> "Supervisor":
        for number in STOP_SIGNALS:
            signal.signal(number, self._note_signal)
        return self

    def __exit__(self, *_: object) -> None:
        asked = time.monotonic()
        running = [(child, child.process) for child in self.children if child.process]
        for _child, process in running:
            process.terminate()
        for child, process in running:
            process.join(max(0, asked + child.grace - time.monotonic()))
            self._bury(child)

    def add(self, child: Child, delay: float = 0) -> None:
        child.due = time.monotonic() + delay
        self.children.append(child)
        if not delay:
            self._start(child)

    def tend(self) -> None:
        """Start what is due, and give each child that has died a later time: the later, the more often it dies."""
        now = time.monotonic()
        for child in self.children:
            if child.died:
                status = self._bury(child)
                healthy = now - child.started > HEALTHY_AFTER
                child.pause = 0 if healthy else min(max(child.pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
                child.due = now + child.pause
                logger.warning("%s ended with status %s; starting it again in %g s", child.name, status, child.pause)
            if child.process is None and child.due <= now and not self.stopping:
                self._start(child)

    def _note_signal(self, *_: object) -> None:
        self.stopping = True

    def _start(self, child: Child) -> None:
        connections.close_all()
        # The collector would otherwise write to, and so copy, every page that the child inherits.
        gc.freeze()
        child.started = time.monotonic()
        child.process = multiprocessing.get_context("fork").Process(target=self._be, args=[child], name=child.name)
        # Held back until the child has dropped our handler, which would swallow a signal meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            child.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _be(self, child: Child) -> None:
        os.close(self._held_end)
        if child.background:
            os.setsid()
            os.nice(10)
        # Ctrl-C reaches the whole group. Children listen to the supervisor alone.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=self._follow_parent, args=[child], daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        sys.exit(child.run())

    def _follow_parent(self, child: Child) -> None:
        os.read(self._lifeline, 1)
        if child.background:
            os.killpg(0, signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(child.grace)
        os._exit(1)

    @staticmethod
    def _bury(child: Child) -> int | None:
        process, child.process = child.process, None
        assert process and process.pid
        process.kill()
        if child.background:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        process.join()
        return process.exitcode
