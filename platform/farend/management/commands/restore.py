from argparse import ArgumentParser
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from farend import home
from farend.backup import archive, folders, sequel, sources, tables, triage
from flows.models import Heartbeat
from tenants import keyring
from tenants.management import base

_LABELS = (
    "Queued, to be delivered",
    "Finished during the backup, and not sent again",
    "Held, since they may have been sent",
    "Held, since they finished but their forks, correlations, values or files may be missing",
)


class Command(base.Command):
    help = "Make an installation from a backup, in a fresh home and an empty database."
    needs_database = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE")
        parser.add_argument("--no-files", action="store_true", help="leave the tenants' folders as they are")
        queue = parser.add_mutually_exclusive_group()
        about = "hold the messages and pause the flows that could repeat a write; this is the default"
        queue.add_argument("--hold-all", action="store_true", help=about)
        about = "for a planned move: the old installation sent nothing after the backup, so send what was waiting"
        queue.add_argument("--send-waiting", action="store_true", help=about)

    def handle(self, *args: Any, **options: Any) -> None:
        path = options["file"]
        file, manifest = archive.open_checked(path)
        keys = keyring.parse(file.read(archive.KEYS), f"{path}:{archive.KEYS}")
        files = [] if options["no_files"] else manifest.files
        if unknown := set(manifest.migrations) - set(MigrationLoader(None).disk_migrations):
            raise CommandError(f"{path} was made by a later Farend ({'.'.join(min(unknown))} is unknown here)")
        _require_fresh(keys, bool(files))

        # One transaction, so that a restore that is cut short leaves the database empty.
        with file, connection.constraint_checks_disabled(), transaction.atomic():
            self.load_database(file, manifest)
            if not settings.FAREND_KEY_FILE.exists():
                keyring.save(settings.FAREND_KEY_FILE, keys)
            counts = triage.sort_out(manifest.sequel.ended, manifest.taken, options["send_waiting"])
            Heartbeat.objects.all().delete()
            folders.load(file, files, settings.FAREND_FILES)
            paused = {} if options["send_waiting"] else sources.pause_flows(manifest.taken, bool(files))
            not_retried = 0 if options["send_waiting"] else sources.stop_bulk_jobs()
        call_command("migrate", verbosity=0)

        rows, taken = sum(table.rows for table in manifest.tables), datetime.fromtimestamp(manifest.taken, UTC)
        self.stdout.write(f"Restored {rows:,} rows and {len(files):,} files, as of {taken:%Y-%m-%dT%H:%M:%SZ}.")
        for label, count in zip(_LABELS, counts, strict=True):
            if count:
                self.stdout.write(f"{label}: {count:,}")
        if counts.in_doubt or counts.incomplete:
            self.stdout.write("Held messages are parked. `farend dead_letters list` shows them.")
        if not_retried:
            self.stdout.write(f"Dead letters that a bulk retry had left, and that stay where they are: {not_retried:,}")
        for name, reason in paused.items():
            self.stdout.write(f"Paused {name}, because {reason}.")
        if paused:
            self.stdout.write(
                "A paused flow queues its messages and sends none. Cancel those that were sent before with "
                "`farend queue cancel`, then run `farend queue resume TENANT/FLOW`."
            )

    def load_database(self, file: ZipFile, manifest: archive.Manifest) -> None:
        """The tables are made as they were at the backup, filled, and then brought up to date."""
        executor = MigrationExecutor(connection)
        graph, applied = executor.loader.graph, set(manifest.migrations)
        order = dict.fromkeys(key for leaf in graph.leaf_nodes() for key in graph.forwards_plan(leaf))
        plan = [(graph.nodes[key], False) for key in order if key in applied]
        state = executor.migrate(manifest.migrations, plan)
        connection.check_constraints()  # This also defers again the foreign keys that a migration made immediate.
        for table in self.progress(manifest.tables, "Loading tables"):
            tables.load(file, table, state.apps.get_model(table.model))
        sequel.load(file, manifest.sequel, state.apps)
        connection.check_constraints()
        MigrationExecutor(connection).migrate(graph.leaf_nodes())


def _require_fresh(keys: keyring.Keyring, with_files: bool) -> None:
    """The backup's own keys may be there already, as a mounted secret or from a restore that was cut short."""
    if settings.FAREND_KEY_FILE.exists() and keyring.load(settings.FAREND_KEY_FILE) != keys:
        raise CommandError(
            f"{settings.FAREND_KEY_FILE} holds other keys; set FAREND_HOME to a fresh folder, without `farend migrate`"
        )
    home.create(keys=False)
    if connection.introspection.table_names():
        name = connection.settings_dict["NAME"]
        raise CommandError(f"the database {name} has tables; restore needs a fresh FAREND_HOME and an empty database")
    if with_files and any(path.is_file() for path in settings.FAREND_FILES.glob("*/**/*")):
        raise CommandError(f"{settings.FAREND_FILES} has files; empty it, or keep them with --no-files")
