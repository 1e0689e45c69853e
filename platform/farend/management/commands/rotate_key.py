import secrets
from collections import Counter
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from farend import rotation
from farend.management.commands.migrate import one_at_a_time
from flows.delivery.store.session import Session
from flows.models import Heartbeat
from flows.monitoring.heartbeats import SILENT_SECONDS
from tenants import crypto, keyring
from tenants.management import base
from tenants.revision import Installation


class Command(base.Command):
    help = "Encrypt everything with a new key, and forget the old one. Stop every node first."

    def handle(self, *args: Any, **options: Any) -> None:
        path = settings.FAREND_KEY_FILE
        with one_at_a_time():
            keys = _switch_key()
        self.stdout.write(f"The new key is in {path}. Copy that file to every other machine; nodes may then start.")
        self.stdout.flush()

        total: Counter[str] = Counter()
        # Until a whole pass finds nothing: a node may have copied an old value to a row that was already passed.
        while (found := self.one_pass())["renewed"]:
            total += found
        with one_at_a_time():
            if keyring.load(path) == keys:
                keyring.save(path, replace(keys, sealing=keys.sealing[:1]))
        self.stdout.write(f"Encrypted {total['renewed']:,} values anew, and took the old key out of {path}.")
        if found["damaged"]:
            self.stdout.write(f"Left as they were, because neither key opens them: {found['damaged']:,}.")
        self.stdout.write("Copy that file to the other machines once more, and take a new backup.")

    def one_pass(self) -> Counter[str]:
        return sum(map(rotation.reseal, self.progress(rotation.SEALED, "Encrypting")), Counter())


def _switch_key() -> keyring.Keyring:
    """A key file with two keys is a rotation that was cut short, and goes on from where it was."""
    keys = keyring.load(settings.FAREND_KEY_FILE)
    if len(keys.sealing) == 1 or Installation.objects.get().fingerprint != keyring.fingerprint(keys.sealing[0]):
        _require_no_nodes()
    if len(keys.sealing) == 1:
        signing = secrets.token_urlsafe(48)
        with rotation.signing_jobs_anew(keys.signing, signing):
            keys = replace(keys, signing=signing, sealing=(secrets.token_bytes(32), *keys.sealing))
            keyring.save(settings.FAREND_KEY_FILE, keys)
    # From here on, a node that lacks the new key refuses to start.
    Installation.objects.update(fingerprint=keyring.fingerprint(keys.sealing[0]))
    crypto.forget_keys()
    return keys


def _require_no_nodes() -> None:
    alive = Heartbeat.objects.filter(seen__gt=Session().now - SILENT_SECONDS)
    if processes := sorted(set(alive.values_list("process", flat=True))):
        raise CommandError(
            f"a running node would go on with the old key; stop {', '.join(processes)} first "
            f"(one that was killed counts as running for {SILENT_SECONDS:.0f} s)"
        )
