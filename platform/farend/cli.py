"""The `farend` command: Django's management commands, with every error as one line and status 1."""

import gc
import io
import os
import re
import sys
from collections.abc import Callable, Sequence
from difflib import get_close_matches

import django
from django.core.exceptions import ImproperlyConfigured, ValidationError
from django.core.management import BaseCommand, CommandError, get_commands, load_command_class
from django.db import DatabaseError, InterfaceError, connections

from farend import home
from farend.usage import overview, version
from flows.delivery.store.disk import make_room_to_open
from tenants.keyring import KeyringError

HELP = ("help", "--help", "-h")
CREATE_HOME = ("migrate", "up")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "farend.settings")
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding == "ascii":
        sys.stdout.reconfigure(encoding="utf-8")  # as Python itself does in the C locale, unless it is told not to
    rest = [argument for argument in arguments if argument != "--traceback"]
    return report(lambda: _dispatch(rest), show_traceback=rest != arguments)


def report(work: Callable[[], None], show_traceback: bool = False) -> int:
    """Do the work, tell the user if it fails, and give the exit status."""
    try:
        work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has had enough, as `head` does. Python would complain again while flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if show_traceback:
            raise
        print(f"farend: {_explain(error)}", file=sys.stderr)
        return 1
    return 0


def _dispatch(arguments: list[str]) -> None:
    for place, argument in enumerate(arguments, 1):
        # Python keeps bytes that it cannot decode as lone surrogates. Only a file's name may have them.
        if re.search("[\\udc80-\\udcff]", argument) and not os.path.exists(argument):
            raise CommandError(f"argument {place} is not {sys.getfilesystemencoding()} text")
    match arguments:
        case ["--version" | "version"]:
            print(version())
        case ["help", name, *rest] if name not in HELP:
            _run(name, [*rest, "--help"])
        case [name, *rest] if name not in HELP:
            _run(name, rest)
        case _:
            print(overview())


def _run(name: str, arguments: list[str]) -> None:
    # The settings read the keys, so those come first.
    if name in CREATE_HOME and not {"--help", "-h"}.intersection(arguments):
        home.create()
    # Importing makes many objects and no garbage: looking for some takes a fifth of a short command's time.
    gc.disable()
    try:
        django.setup()
        command = _find(name)
    finally:
        gc.freeze()
        gc.enable()
    try:
        options = vars(command.create_parser("farend", name).parse_args(arguments))
    except CommandError as error:
        raise CommandError(f"{str(error).removeprefix('Error: ')} (see `farend {name} --help`)") from error
    make_room_to_open()
    try:
        command.execute(*options.pop("args", ()), **options)
    finally:
        connections.close_all()


def _find(name: str) -> BaseCommand:
    commands = get_commands()
    if name not in commands:
        similar = get_close_matches(name, commands, n=1)
        advice = f"did you mean `farend {similar[0]}`?" if similar else "`farend --help` lists them"
        raise CommandError(f"there is no command {name!r}; {advice}")
    return load_command_class(commands[name], name)


def _explain(error: Exception) -> str:
    match error:
        case CommandError() | ImproperlyConfigured() | KeyringError():
            return str(error)
        case ValidationError():
            return " ".join(error.messages)
        case DatabaseError() | InterfaceError():
            return f"the database cannot be used: {' '.join(str(error).split())}"
        case OSError(filename=str(path), strerror=str(reason)):
            return f"{path}: {reason}"
        case _:
            return f"unexpected {type(error).__name__}: {' '.join(str(error).split())} (--traceback shows where)"
