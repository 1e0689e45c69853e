"""The backup file: a zip archive, whose checksums and closing directory give damage away."""

import os
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec
from django.core.management import CommandError

from tenants.keyring import sync_folder

MANIFEST = "farend-backup.json"
KEYS = "keys.json"
FORMAT: Literal[1] = 1


class Table(msgspec.Struct):
    model: str
    fields: list[str]
    rows: int
    member: str


class File(msgspec.Struct):
    """`path` is below the tenants' folders. It is bytes because a file's name need not be text."""

    member: str
    path: bytes
    modified: float


class Ended(msgspec.Struct):
    """A message's row once it has ended. With no `state` the row is gone."""

    id: str
    state: str | None = None
    mode: str = ""
    attempts: int = 0
    expires: float | None = None
    last_delivery: str | None = None
    outcome: str | None = None
    reason: str | None = None
    answer: bytes | None = None


class Sequel(msgspec.Struct):
    """`moved` are the messages that changed and have not ended. `tables` has their later rows."""

    moved: list[str]
    ended: list[Ended]
    tables: list[Table]


class Manifest(msgspec.Struct):
    """`taken` is on the database's clock."""

    format: Literal[1]
    taken: float
    migrations: list[tuple[str, str]]
    tables: list[Table]
    files: list[File]
    sequel: Sequel


@contextmanager
def creating(path: Path) -> Iterator[ZipFile]:
    """The file appears whole or not at all, and only its owner can read it."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}-", suffix=".partial") as draft:
        with ZipFile(draft, "w", ZIP_DEFLATED, compresslevel=1) as archive:
            yield archive
        draft.flush()
        os.fsync(draft.fileno())
        os.link(draft.name, path)
    sync_folder(path.parent)


def sync(archive: ZipFile) -> None:
    if archive.fp is not None:
        archive.fp.flush()
        os.fsync(archive.fp.fileno())


def finish(archive: ZipFile, manifest: Manifest) -> None:
    archive.writestr(MANIFEST, msgspec.json.encode(manifest))


def open_checked(path: Path) -> tuple[ZipFile, Manifest]:
    """Reads all of the file once, so that damage is found before anything is made from it."""
    with path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    foreign = CommandError(f"{path} is not a file that `farend backup` made")
    if not is_zip:
        raise foreign
    try:
        archive = ZipFile(path)
        if MANIFEST not in archive.namelist():
            raise foreign
        if member := archive.testzip():
            raise BadZipFile(f"{member} fails its checksum")
        manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
        tables = manifest.tables + manifest.sequel.tables
        members = {KEYS, *(table.member for table in tables), *(file.member for file in manifest.files)}
        if missing := members - set(archive.namelist()):
            raise BadZipFile(f"{min(missing)} is missing")
        if any({b"", b".."} & set(file.path.split(b"/")) for file in manifest.files):
            raise BadZipFile("it names a file outside the tenants' folders")
    except (BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError) as error:
        raise CommandError(f"{path} is damaged or cut short: {error}") from error
    except msgspec.DecodeError as error:
        raise CommandError(f"{path} was not made by this version of Farend or an earlier one: {error}") from error
    return archive, manifest
