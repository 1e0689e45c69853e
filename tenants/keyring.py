"""The installation's key file."""

import hashlib
import json
import os
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


class KeyringError(Exception):
    """The key file is missing or damaged."""


@dataclass(frozen=True)
class Keyring:
    signing: str
    digest: bytes
    sealing: tuple[bytes, ...]  # Newest first. The others only open what they sealed.


def fingerprint(key: bytes) -> str:
    return hashlib.sha256(b"farend key fingerprint" + key).hexdigest()[:32]


def load(path: Path) -> Keyring:
    try:
        return parse(path.read_bytes(), path)
    except OSError as error:
        raise KeyringError(f"the key file {path} cannot be read: {error.strerror}") from error


def parse(text: bytes, origin: Path | str) -> Keyring:
    try:
        stored = json.loads(text)
        keys = Keyring(stored["signing"], bytes.fromhex(stored["digest"]), tuple(map(bytes.fromhex, stored["sealing"])))
    except (KeyError, TypeError, ValueError):
        keys = None
    if not keys or not keys.sealing or any(len(key) != 32 for key in (keys.digest, *keys.sealing)):
        raise KeyringError(f"the key file {origin} is damaged; put back a copy of it")
    return keys


def text_of(keys: Keyring) -> str:
    stored = {"signing": keys.signing, "digest": keys.digest.hex(), "sealing": [key.hex() for key in keys.sealing]}
    return json.dumps(stored, indent=2)


def create(path: Path) -> None:
    """Write new keys unless there are some. Of two processes that race, one wins."""
    if not path.exists():
        keys = Keyring(secrets.token_urlsafe(48), secrets.token_bytes(32), (secrets.token_bytes(32),))
        with suppress(FileExistsError):
            _write(path, keys, os.link)


def save(path: Path, keys: Keyring) -> None:
    _write(path, keys, os.replace)


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _write(path: Path, keys: Keyring, put_in_place: Callable[[str, Path], None]) -> None:
    """The file appears whole, and only its owner can read it. If root replaces it, it keeps that owner."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".keys-")
    try:
        with open(descriptor, "w") as draft:
            if path.exists():
                os.fchown(descriptor, path.stat().st_uid, -1)
            draft.write(text_of(keys))
            draft.flush()
            os.fsync(descriptor)
        put_in_place(name, path)
    finally:
        Path(name).unlink(missing_ok=True)
    sync_folder(path.parent)
