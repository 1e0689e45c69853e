"""`farend` with a database clock that stands at whatever time the file in CLOCK_FILE holds."""

import os
import sys
from pathlib import Path

import django

from farend import cli

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "farend.settings"
    django.setup()
    from flows.delivery.store.session import Session
    from flows.doors import schedule

    begin, fire = Session.__init__, schedule._fire

    def begin_at_the_set_time(session, *arguments):
        begin(session, *arguments)
        session.now = float(Path(os.environ["CLOCK_FILE"]).read_text())

    Session.__init__ = begin_at_the_set_time
    # The scheduler sleeps by the real clock, so it is told to look again at once.
    schedule._fire = lambda *arguments: min(fire(*arguments), 0)
    sys.exit(cli.main())
