"""The installation's folder: its keys, its SQLite database and the tenants' files."""

import os
from pathlib import Path

from tenants import keyring


def folder() -> Path:
    return Path(os.environ.get("FAREND_HOME") or ".farend").expanduser().resolve()


def key_file() -> Path:
    return Path(os.environ.get("FAREND_KEY_FILE") or folder() / "keys.json").expanduser().resolve()


def sqlite_file() -> Path:
    return folder() / "farend.sqlite3"


def create(keys: bool = True) -> None:
    """Make whatever is missing, for this user alone. Any number of processes may do so at once."""
    home = folder()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # A folder that holds other things is not ours to close; our files in it are private either way.
    if not any(home.iterdir()) and home.stat().st_uid == os.getuid():
        home.chmod(0o700)
    if keys:
        keyring.create(key_file())
    if not os.environ.get("DATABASE_URL") and not sqlite_file().exists():
        sqlite_file().touch(mode=0o600)
