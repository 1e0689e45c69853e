"""`farend connector import`."""

import re
import shlex
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path

from django.core.management.base import CommandError

from flows.language.catalog.keys import NAMESPACE_PATTERN
from flows.language.source import MAX_FILE_SIZE
from flows.message.errors import MessageError

_REASONS_SHOWN = 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("spec", type=Path, help="an OpenAPI 3.0 or 3.1 document, a WSDL or a .proto file")
    parser.add_argument("--name", required=True, help="the connector's name, as flows will write it")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="the folder to write to")
    parser.add_argument(
        "--auth", default="", metavar="KIND", help="the kind of credential, or a security scheme's name"
    )
    parser.add_argument("--port", default="", metavar="NAME", help="the WSDL's port to use")
    parser.add_argument("--force", action="store_true", help="replace files that differ")


def run(spec: Path, name: str, out: Path, auth: str, port: str, force: bool, say: Callable[[str], None]) -> None:
    from connectors.importing import importer

    if not re.fullmatch(NAMESPACE_PATTERN, name):
        raise CommandError("--name takes lower-case letters, digits, `_` and `-`, and begins with a letter")
    try:
        draft = importer.draft_of(spec, auth, port)
    except MessageError as error:
        raise CommandError(_printable(str(error))) from error
    if not draft.actions:
        raise CommandError(_printable(f"{spec.name} has no operation that can be imported{_reasons(draft.left_out)}"))
    files = importer.files_of(draft, name, spec.name)
    _write(out, files, force)
    manifest, binding = out / importer.MANIFEST, out / importer.BINDING
    say(f"Imported {len(draft.actions)} of {len(draft.actions) + len(draft.left_out)} operations.")
    for what, why in draft.left_out:
        say(_printable(f"Left out {what}: {why}."))
    for note in draft.notes:
        say(_printable(note))
    if large := [file for file in (importer.MANIFEST, importer.BINDING) if len(files[file]) > MAX_FILE_SIZE]:
        say(
            f"{out / large[0]} is larger than the 1 MiB that the catalog takes. "
            "Remove the operations that you do not need from a copy of the document, and import that."
        )
        return
    adding = ["farend", "connector", "add", str(manifest), "--binding", str(binding)]
    say(f"Review the files, then: {shlex.join(adding)}")


def _reasons(left_out: list[tuple[str, str]]) -> str:
    by_reason: dict[str, list[str]] = {}
    for what, why in left_out:
        by_reason.setdefault(why, []).append(what)
    return "".join(
        f"; {first}{f' and {len(others)} more' if others else ''}: {why}"
        for why, (first, *others) in list(by_reason.items())[:_REASONS_SHOWN]
    )


def _write(folder: Path, files: dict[str, bytes], force: bool) -> None:
    try:
        for name, content in files.items():
            if not force and (folder / name).exists() and (folder / name).read_bytes() != content:
                raise CommandError(f"{folder / name} exists and differs; choose another --out, or give --force")
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    except OSError as error:
        raise CommandError(f"cannot write {error.filename}: {error.strerror}") from error


def _printable(text: str) -> str:
    """The document's author must not be able to steer the terminal."""
    return "".join(each if each.isprintable() else " " for each in text)
