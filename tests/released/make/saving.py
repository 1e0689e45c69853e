"""Runs the history under the released code, and saves what it leaves. `__main__.py` starts this."""

import json
import lzma
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from tests.far_end.installation import Workshop
from tests.far_end.receiver import Receiver
from tests.released.make import completeness
from tests.released.make.history import History
from tests.released.outside import ENVIRONMENT, FIXTURES, PORT, listings

# Small bodies are then enough for journal rows that are cut or compressed.
SETTINGS = ENVIRONMENT | {"FAREND_JOURNAL_BODY_LIMIT": "4KiB"}


def make(folder, postgresql):
    made = folder / "made"
    made.mkdir()
    with Workshop(folder) as workshop, Workshop(folder, postgresql) as on_postgresql:
        site = workshop.installation(**SETTINGS)
        with Receiver(PORT) as receiver:
            history = History(site, receiver)
            try:
                history.live(made / "backup.zip")
            finally:
                print(*(process.log for process in site.processes), sep="", end="")
        save_home(site, made / "home.tar.xz")
        site.run("backup", folder / "at-rest.zip")
        save_dump(on_postgresql.installation(migrated=False), folder / "at-rest.zip", made / "postgresql.sql.xz")
        restored = workshop.installation(migrated=False, **SETTINGS)
        restored.run("restore", made / "backup.zip")

        key = history.notes["keys"]["reader"]
        expected = {"notes": history.notes, "migrate": seen_in(site, key), "restore": seen_in(restored, key)}
        manifest = json.loads(zipfile.Path(made / "backup.zip", "farend-backup.json").read_text())
        completeness.check(site, expected["migrate"]["tables"], manifest["sequel"])
    (made / "expected.json.xz").write_bytes(lzma.compress(json.dumps(expected, indent=1).encode()))
    shutil.copytree(made, FIXTURES, dirs_exist_ok=True)


def save_home(site, path):
    site.sql("VACUUM")
    with tarfile.open(path, "w:xz") as archive:
        for name in ("keys.json", "farend.sqlite3", "files"):
            archive.add(
                site.home / name, name, filter=lambda each: each.replace(uid=0, gid=0, uname="", gname="", deep=False)
            )


def save_dump(site, backup, path):
    """The same rows, in the tables that the release makes on PostgreSQL."""
    in_shell(site, f"import pathlib; release.load_unchanged(pathlib.Path({str(backup)!r}))")
    options = ["--no-owner", "--no-privileges", "--rows-per-insert=1000"]
    lines = subprocess.check_output(["pg_dump", *options, site.env["DATABASE_URL"]]).splitlines(keepends=True)
    # Only psql knows these two commands.
    path.write_bytes(lzma.compress(b"".join(x for x in lines if not x.startswith((b"\\restrict", b"\\unrestrict")))))


def seen_in(site, key):
    tables = json.loads(in_shell(site, "release.print_tables()"))
    files = {
        str(path.relative_to(site.home)): path.read_text() for path in site.home.glob("files/**/*") if path.is_file()
    }
    site.start("run_web")
    return {"tables": tables, "files": files, "listings": listings(site, key)}


def in_shell(site, code):
    code, env = f"from tests.released.make import release; {code}", {"PYTHONPATH": os.environ["PYTHONPATH"]}
    return site.run("shell", "--no-imports", "--command", code, env=env).stdout


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder), sys.argv[1])
