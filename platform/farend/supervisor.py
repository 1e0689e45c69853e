"""Keeps child processes running. They are forks of this one, so they start at once and share most of its memory."""

import contextlib
import gc
import logging
import mmap
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess

from django.db import connections

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 30.0
HEALTHY_AFTER = 10.0
# Seconds without a pulse, after which a child is taken to be stopped.
SILENT_AFTER = 3.0
_own_pulse: mmap.mmap | None = None


def pulse() -> None:
    """A child that has called this once must go on to do so every second. Without a supervisor it does nothing."""
    if _own_pulse is not None:
        _own_pulse[0] = _own_pulse[0] % 255 + 1


@dataclass
class Child:
    """`run` gives the exit status, and `grace` is how long it may take to end after SIGTERM.

    A `background` child has low priority, and a process group that is killed with it. `pulse` is a byte that the child
    changes and both can see; it has been `last_pulse` for `silence` seconds.
    """

    name: str
    run: Callable[[], int]
    grace: float
    background: bool = False
    due: float = 0.0
    started: float = 0.0
    pause: float = 0.0
    process: BaseProcess | None = None
    pulse: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, 1))
    last_pulse: int = 0
    silence: float = 0.0

    @property
    def died(self) -> bool:
        return self.process is not None and not self.process.is_alive()


class Supervisor:
    """A context in which SIGINT and SIGTERM set `stopping`. Leaving it stops every child.

    A child that gives no pulse for `hung_after` seconds is killed.
    """

    def __init__(self, hung_after: float) -> None:
        self._hung_after, self._tended = hung_after, time.monotonic()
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
        for child, process in running:
            process.terminate()
            _send(child, signal.SIGCONT)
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
        self.take_pulses()
        for child in self.children:
            if child.died:
                status = self._bury(child)
                healthy = now - child.started > HEALTHY_AFTER
                child.pause = 0 if healthy else min(max(child.pause * 2, FIRST_PAUSE), LONGEST_PAUSE)
                child.due = now + child.pause
                logger.warning("%s ended with status %s; starting it again in %g s", child.name, status, child.pause)
            if child.process is None and child.due <= now and not self.stopping:
                self._start(child)

    def take_pulses(self) -> None:
        now = time.monotonic()
        # Time for which this process stood still too, as after Ctrl-Z, is not held against a child.
        passed, self._tended = min(now - self._tended, 1), now
        for child in self.children:
            if child.process is not None and not child.died:
                self._take_pulse(child, passed)

    def _take_pulse(self, child: Child, passed: float) -> None:
        """Waking a stopped child loses nothing, whereas killing it would leave its writes in doubt."""
        if child.pulse[0] != child.last_pulse:
            child.last_pulse, child.silence = child.pulse[0], 0
            return
        before, child.silence = child.silence, child.silence + passed
        if child.silence // SILENT_AFTER > before // SILENT_AFTER:
            if child.last_pulse and before < SILENT_AFTER:
                logger.warning(
                    "%s has been silent for %g s; waking it, in case it was stopped", child.name, SILENT_AFTER
                )
            _send(child, signal.SIGCONT)
        if child.last_pulse and before < self._hung_after <= child.silence:
            logger.error("%s has hung for %g s; killing it", child.name, self._hung_after)
            _send(child, signal.SIGKILL)

    def _note_signal(self, *_: object) -> None:
        self.stopping = True

    def _start(self, child: Child) -> None:
        connections.close_all()
        # The collector would otherwise write to, and so copy, every page that the child inherits.
        gc.freeze()
        child.started = time.monotonic()
        child.pulse[0] = child.last_pulse = child.silence = 0
        child.process = multiprocessing.get_context("fork").Process(target=self._be, args=[child], name=child.name)
        # Held back until the child has dropped our handler, which would swallow a signal meant for it.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            child.process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _be(self, child: Child) -> None:
        global _own_pulse
        _own_pulse = child.pulse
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
        _send(child, signal.SIGKILL)
        process, child.process = child.process, None
        assert process
        process.join()
        return process.exitcode


def _send(child: Child, number: int) -> None:
    process = child.process
    assert process and process.pid
    if process.is_alive():
        os.kill(process.pid, number)
    if child.background:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
