"""`farend` with a ledger that writes nothing until an attempt ends, which is wrong only if the process dies first."""

import os
import sys

import django

from farend import cli


async def _flush_nothing(self):
    pass


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "farend.settings"
    django.setup()
    from flows.delivery.ledger.ledger import Ledger

    Ledger.flush = _flush_nothing
    sys.exit(cli.main())
