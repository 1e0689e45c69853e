"""Runs protoc over stored files. It sees a folder that holds those and nothing else, and the well-known types."""

import posixpath
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from flows.message import charsets
from flows.message.errors import MessageError
from flows.message.stored_files import ReadFile, read_stored

MAX_FILES = 500
TIME_LIMIT = 20

# protoc reports on standard error only, so it needs a process. Its own launcher takes several times as long to start.
_LAUNCHER = (
    "import os, sys; sys.path.append(sys.argv[1]); from grpc_tools._protoc_compiler import run_main;"
    "sys.exit(run_main([os.fsencode(each) for each in sys.argv[1:]]))"
)
_TOKEN = re.compile(rb"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|\w+|\S""", re.DOTALL)
_PLAIN_NAME = re.compile(r"\w[\w .+-]*(/\w[\w .+-]*)*")
_NOT_FOUND = re.compile(r'Import "(.*)" was not found or had errors\.')


class ProtoError(MessageError):
    """Each of `problems` begins with its file, line and column."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems


class _Source(NamedTuple):
    imported_as: str
    stored_as: str
    content: bytes


def descriptor_set(name: str, read_file: ReadFile) -> bytes:
    """A serialised FileDescriptorSet, with comments, in which `name` comes last. Raises MessageError."""
    if not _PLAIN_NAME.fullmatch(name):
        raise MessageError(f"`{name}` cannot name a proto: use letters, digits, `_`, `-`, `.` and `/`")
    try:
        return _run(_gather(name, read_file))
    except subprocess.TimeoutExpired:
        raise MessageError(f"compiling {name} took more than {TIME_LIMIT} s") from None
    except OSError as error:
        raise MessageError(f"cannot compile {name}: {error.strerror or error}") from error


def _gather(root: str, read_file: ReadFile) -> tuple[_Source, ...]:
    """An import is looked for in the flow's folder, and in each folder from there down to the first file's."""
    parts = root.split("/")
    folders = ["/".join(parts[:depth]) for depth in range(len(parts))]
    sources = [_Source(root, root, _plain(read_stored(root, read_file)))]
    seen = {root}
    for source in sources:
        for name in _imports(source.content):
            if name in seen or not _PLAIN_NAME.fullmatch(name) or name in _well_known():
                continue
            seen.add(name)
            if len(seen) > MAX_FILES:
                raise MessageError(f"{root} imports more than {MAX_FILES} files")
            for stored_as in (posixpath.join(folder, name) for folder in folders):
                if (content := read_file(stored_as)) is not None:
                    sources.append(_Source(name, stored_as, _plain(content)))
                    break
    return tuple(sources)


def _plain(content: bytes) -> bytes:
    """protoc takes UTF-8 only, and a comment runs on until it meets a line feed."""
    if content.startswith(charsets.BYTE_ORDER_MARKS):
        content = charsets.decode(content).encode()
    return b"\n".join(content.splitlines())


def _imports(content: bytes) -> list[str]:
    names = []
    expected = False
    for found in _TOKEN.finditer(content):
        token = found[0]
        if expected and token.startswith((b'"', b"'")):
            names.append(token[1:-1].decode(errors="replace"))
        if not token.startswith((b"//", b"/*")):
            expected = token == b"import" or (expected and token in (b"public", b"weak", b"option"))
    return names


@lru_cache(maxsize=256)
def _run(sources: tuple[_Source, ...]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="farend-proto-") as scratch:
        folder, output = Path(scratch, "sources"), Path(scratch, "descriptors")
        for source in sources:
            path = folder / source.imported_as
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(source.content)
        command = [sys.executable, "-I", "-S", "-c", _LAUNCHER, str(_tools().parent), "-I.", f"-I{_tools() / '_proto'}"]
        command += ["--include_imports", "--include_source_info", f"-o{output}", sources[0].imported_as]
        done = subprocess.run(command, input=b"", cwd=folder, capture_output=True, timeout=TIME_LIMIT, check=False)
        if done.returncode:
            raise ProtoError(_problems(done.stderr.decode(errors="replace"), sources))
        return output.read_bytes()


def _problems(report: str, sources: Sequence[_Source]) -> list[str]:
    stored_as = {source.imported_as: source.stored_as for source in sources}
    problems = []
    for file, place, text in re.findall(r"(?m)^([^:\n]+)((?::\d+){0,2}): (?!warning: )(.*)$", report):
        missing = _NOT_FOUND.fullmatch(text)
        if file not in stored_as or (missing and missing[1] in stored_as):
            continue
        if missing:
            text = f"there is no file `{missing[1]}` in the flow's folder; save a copy there"
        problems.append(f"{stored_as[file]}{place}: {text.removesuffix('.')}")
    return problems or [f"{sources[0].stored_as}: protoc could not compile it"]


@cache
def _tools() -> Path:
    spec = find_spec("grpc_tools")
    assert spec and spec.origin
    return Path(spec.origin).parent


@cache
def _well_known() -> frozenset[str]:
    folder = _tools() / "_proto"
    return frozenset(path.relative_to(folder).as_posix() for path in folder.rglob("*.proto"))
