"""The installation's key file."""

import hashlib
import json
import os
import secrets
import tempfile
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
        stored = json.loads(path.read_bytes())
        keys = Keyring(stored["signing"], bytes.fromhex(stored["digest"]), tuple(map(bytes.fromhex, stored["sealing"])))
    except OSError as error:
        raise KeyringError(f"the key file {path} cannot be read: {error.strerror}") from error
    except (KeyError, TypeError, ValueError):
        keys = None
    if not keys or not keys.sealing or any(len(key) != 32 for key in (keys.digest, *keys.sealing)):
        raise KeyringError(f"the key file {path} is damaged; put back a copy of it")
    return keys


def create(path: Path) -> None:
    """Write new keys unless there are some. The file appears whole, and of two that race, one wins."""
    if path.exists():
        return
    keys = {"signing": secrets.token_urlsafe(48), "digest": secrets.token_hex(32), "sealing": [secrets.token_hex(32)]}
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".keys-") as draft:
        json.dump(keys, draft, indent=2)
        draft.flush()
        os.fsync(draft.fileno())
        try:
            os.link(draft.name, path)
        except FileExistsError:
            return
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
