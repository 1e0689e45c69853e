"""The files in the tenants' folders. Senders write there, so no link below a tenant's folder is followed."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile

from farend.backup.archive import File


def dump(archive: ZipFile, top: Path) -> list[File]:
    files: list[File] = []
    for path, descriptor in _opened(top):
        with open(descriptor, "rb") as source:
            file = File(f"files/{len(files)}", os.fsencode(path), os.fstat(descriptor).st_mtime)
            with archive.open(file.member, "w", force_zip64=True) as member:
                shutil.copyfileobj(source, member)
        files.append(file)
    return files


def load(archive: ZipFile, files: list[File], top: Path) -> None:
    for file in files:
        path = top / os.fsdecode(file.path)
        path.parent.mkdir(parents=True, exist_ok=True)
        with archive.open(file.member) as member, path.open("xb") as target:
            shutil.copyfileobj(member, target)
        # Files are taken oldest first.
        os.utime(path, (file.modified, file.modified))
    if files:
        os.sync()


def _opened(top: Path) -> Iterator[tuple[Path, int]]:
    for tenant in sorted(filter(Path.is_dir, top.glob("*"))):
        real = tenant.resolve()
        for folder, _, names, inside in os.fwalk(real, onerror=_unless_gone):
            for name in names:
                path = Path(folder, name)
                try:
                    if stat.S_ISREG(os.lstat(name, dir_fd=inside).st_mode):
                        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=inside)
                        yield tenant.name / path.relative_to(real), descriptor
                except OSError as error:
                    error.filename = str(path)
                    _unless_gone(error)


def _unless_gone(error: OSError) -> None:
    """Connectors go on moving files while we copy."""
    if error.errno != errno.ENOENT:
        raise error
