"""The process that runs transforms: one job after another, until its parent goes."""

import contextlib
import fcntl
import os
import re
import resource
import signal
import socket
import time
from collections.abc import Callable
from typing import Any

from flows.message.errors import MessageError, TransformError
from flows.message.xml import parse
from flows.message.xslt import libxslt
from flows.message.xslt.protocol import EXHAUSTED, FAILED, RESULT, UNREADABLE, Param, Request, Sheet, frame, take_frames

BASE_MEMORY = 256 << 20
MEMORY_PER_INPUT_BYTE = 100
# libxslt may carry on after an allocation fails, and leave a part of its result out. So the kernel's limit is this
# many times ours, and a job whose peak passed ours has failed, whatever it says.
HEADROOM = 3
TOO_QUICK_TO_FILL = 0.01  # seconds
MAX_MESSAGE = 1000  # characters of a failure's text; xsl:message can make it as long as it likes

_MEDIA_TYPES = {"html": "text/html", "xhtml": "application/xhtml+xml", "json": "application/json"}
_MEDIA_TYPES |= dict.fromkeys(("text", "adaptive"), "text/plain")
_OPENS_AS_HTML = re.compile(rb"\s*(?:<!--.*?-->\s*)?(?:<!DOCTYPE html|<html)(?![^>]*xmlns=)[\s>]", re.I | re.S)

Transformer = Callable[[Any, dict[str, Param]], bytes]


class Worker:
    def __init__(self, engine: str) -> None:
        self._compile: Callable[[Sheet], Transformer] = libxslt.Transformer
        if engine == "saxon":
            from flows.message.xslt.saxon import Saxon

            self._compile = Saxon()
        self._sheets: dict[bytes, tuple[Transformer, dict[str, str]]] = {}
        self._ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        is_watched = engine == "lxml" and os.path.exists("/proc/self/status")
        self._status = os.open("/proc/self/status", os.O_RDONLY) if is_watched else None

    def answer(self, job: Request) -> tuple[Any, ...]:
        # The parent holds the time limit. This ends the process if the parent cannot.
        signal.alarm(int(job.timeout) + 5)
        memory, started = self._limit_memory(len(job.raw or b"")), time.monotonic()
        with contextlib.suppress(MemoryError):
            reply = self._run(job)
            if time.monotonic() - started < TOO_QUICK_TO_FILL or self._peak_memory() <= memory:
                return reply
        return EXHAUSTED, f"it needs more than {memory >> 20:,} MiB of memory"

    def _run(self, job: Request) -> tuple[Any, ...]:
        try:
            if job.new_sheet:
                sheet = Sheet(*job.new_sheet)
                self._sheets[job.digest] = self._compile(sheet), sheet.output
            if job.raw is None:
                return (RESULT,)
            transformer, output = self._sheets[job.digest]
            result = transformer(parse(job.raw, "utf-8").element.getroottree(), job.params)
        except TransformError as error:
            return FAILED, str(error) if job.raw is None else str(error)[:MAX_MESSAGE]
        except MessageError as error:
            return UNREADABLE, str(error)
        if len(result) > job.max_size:
            return FAILED, f"its result of {len(result):,} bytes is over the limit of {job.max_size:,} (`max_size`)"
        return RESULT, _content_type(output, result), result

    def _limit_memory(self, input_size: int) -> int:
        memory = BASE_MEMORY + MEMORY_PER_INPUT_BYTE * input_size
        if self._ceiling != resource.RLIM_INFINITY:
            memory = min(memory, self._ceiling // HEADROOM)
        resource.setrlimit(resource.RLIMIT_DATA, (memory * HEADROOM, self._ceiling))
        return memory

    def _peak_memory(self) -> int:
        """Of the process's whole life; the pool keeps no worker that has had a large message."""
        status = b"" if self._status is None else os.pread(self._status, 8192, 0)
        peak = re.search(rb"VmHWM:\s*(\d+) kB", status)
        return int(peak[1]) << 10 if peak else 0


def _content_type(output: dict[str, str], result: bytes) -> str:
    method = output.get("method") or ("html" if _OPENS_AS_HTML.match(result, 0, 1000) else "xml")
    media_type = output.get("media-type") or _MEDIA_TYPES.get(method, "application/xml")
    encoding = output.get("encoding", "utf-8").lower().removesuffix("-sig")
    goes_without_saying = encoding == "utf-8" and not media_type.startswith("text/")
    return media_type if goes_without_saying or "charset=" in media_type else f"{media_type}; charset={encoding}"


def _follow_parent() -> None:
    """Standard input is a pipe that only the parent holds: its closing sends SIGIO, which ends even a busy process."""
    fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
    # A signal to the whole process group asks the parent to finish its deliveries, for which it needs us.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _forbid_opening() -> None:
    """From here on the kernel lets this process open no file and no socket, whatever an engine might try."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, 0))


def serve(engine: str, descriptor: int) -> None:
    _follow_parent()
    channel = socket.socket(fileno=descriptor)
    worker = Worker(engine)
    _forbid_opening()
    received = bytearray()
    while chunk := channel.recv(1 << 17):
        received += chunk
        for job in take_frames(received):
            channel.sendall(frame(*worker.answer(Request(*job))))
        signal.alarm(0)
