"""Whether there is an installation to work on."""

from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import CommandError
from django.db import connection

from tenants.crypto import check_fingerprint


def missing_migrations() -> set[tuple[str, str]]:
    """Compares names only, which is far quicker than loading Django's migration graph."""
    wanted = {
        (app.label, path.stem) for app in apps.get_app_configs() for path in Path(app.path).glob("migrations/[0-9]*.py")
    }
    if "django_migrations" not in connection.introspection.table_names():
        return wanted
    with connection.cursor() as cursor:
        cursor.execute("SELECT app, name FROM django_migrations")
        return wanted - set(cursor.fetchall())


def require_installation() -> None:
    if not settings.FAREND_KEY_FILE.exists():
        raise CommandError(
            f"there is no installation in {settings.FAREND_HOME}; "
            "make one with `farend up` or `farend migrate`, or set FAREND_HOME"
        )
    if missing_migrations():
        raise CommandError("the database is not up to date; run `farend migrate`")
    check_fingerprint()
