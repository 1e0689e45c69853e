"""`farend` with a bug that strikes when a call has been answered."""

import os
import sys

import django

from farend import cli

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "farend.settings"
    django.setup()
    from connectors.executor import Executor

    dispatch = Executor.dispatch

    async def dispatch_and_fail(*arguments):
        await dispatch(*arguments)
        raise ZeroDivisionError

    Executor.dispatch = dispatch_and_fail
    sys.exit(cli.main())
