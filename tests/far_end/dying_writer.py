"""`farend`, but it dies as soon as a `file` step's file has appeared."""

import os
import signal
import sys

import django

from farend import cli

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "farend.settings"
    django.setup()
    from connectors.files.local import LocalFolder

    place = LocalFolder.place

    def place_and_die(*arguments):
        place(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    LocalFolder.place = place_and_die
    sys.exit(cli.main())
