from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import CommandError
from django.db import connection
from django.db.migrations.recorder import MigrationRecorder

from farend.backup import archive, folders, sequel, tables
from flows.delivery.store.session import Session
from tenants import keyring
from tenants.management import base
from tenants.revision import Installation


class Command(base.Command):
    help = "Save the keys, the database and the tenants' folders in one file. Farend may be running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--no-files", action="store_true", help="leave out the tenants' folders")

    def handle(self, *args: Any, **options: Any) -> None:
        path: Path = options["file"]
        _check_place(path)
        keys = keyring.load(settings.FAREND_KEY_FILE)
        # Not within the transaction, where a session would limit how long it may be idle.
        taken = Session().now
        with archive.creating(path) as file:
            with tables.one_moment():
                _check_keys(keys)
                file.writestr(archive.KEYS, keyring.text_of(keys))
                # Files come first, to be as close as they can to the moment that the database is seen at.
                files = [] if options["no_files"] else folders.dump(file, settings.FAREND_FILES)
                saved = [tables.dump(file, model) for model in self.progress(tables.stored_models(), "Saving tables")]
                migrations = list(MigrationRecorder(connection).applied_migrations())
                watch = sequel.Watch()
            # What is sent after the second look goes unrecorded, so nothing slow may follow it.
            archive.sync(file)
            with watch.later_moment():
                _check_keys(keys)
                since = watch.dump(file)
            archive.finish(file, archive.Manifest(archive.FORMAT, taken, migrations, saved, files, since))
        rows = sum(table.rows for table in saved)
        self.stdout.write(f"Saved {rows:,} rows and {len(files):,} files in {path}.")
        self.stdout.write("It holds the installation's keys: whoever can read it can read every secret.")


def _check_keys(keys: keyring.Keyring) -> None:
    if Installation.objects.get().fingerprint not in map(keyring.fingerprint, keys.sealing):
        raise CommandError("the key was rotated just now; take the backup again")


def _check_place(path: Path) -> None:
    if path.exists():
        raise CommandError(f"{path} exists, and a backup replaces nothing; name a new file")
    if not path.parent.is_dir():
        raise CommandError(f"there is no folder {path.parent}")
    tenants_folders = [settings.FAREND_FILES, *settings.FAREND_FILES.glob("*")]
    if any(path.resolve().is_relative_to(folder.resolve()) for folder in tenants_folders):
        raise CommandError(f"{path} is among the tenants' folders, where a flow could read the keys in it")
