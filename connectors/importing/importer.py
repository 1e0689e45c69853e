"""From a document on disk to the files of a connector. Nothing is fetched."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from connectors.importing import yaml_writer
from connectors.importing.draft import Draft
from connectors.soap.security import SIGNING_FIELDS
from flows.language.catalog.model import AUTH_TYPES
from flows.message.errors import MessageError
from flows.message.stored_files import ReadFile

MANIFEST, BINDING = "manifest.yaml", "binding.yaml"
MAX_BYTES = 32 << 20
MAX_LEVELS_UP = 6
_HEADING = """\
# Imported from {source}. Review it before `farend connector add`.
# Its promises are cautious: a write is never repeated once its outcome is in doubt. See docs/connectors/importing.md.
"""


def draft_of(spec: Path, auth: str = "", port: str = "") -> Draft:
    """Raises MessageError."""
    content = _read(spec)
    if content is None:
        raise MessageError(f"there is no file {spec}")
    if not content.strip():
        raise MessageError(f"{spec} is empty")
    is_xml = content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")
    if port and not is_xml:
        raise MessageError("--port chooses among the ports of a WSDL, and this is not one")
    if is_xml:
        from connectors.importing import wsdl

        return _with_auth(_from_nearest_folder(spec, partial(wsdl.draft_of, port_name=port)), auth)
    if spec.suffix.lower() == ".proto":
        from connectors.importing import proto

        return _with_auth(_from_nearest_folder(spec, proto.draft_of), auth)
    from connectors.importing.openapi import document

    return _from_nearest_folder(spec, partial(document.draft_of, auth=auth))


def files_of(draft: Draft, name: str, source: str) -> dict[str, bytes]:
    manifest, binding = draft.documents(name)
    heading = _HEADING.format(source=source if source.isprintable() else ascii(source))
    texts = {MANIFEST: heading + yaml_writer.dump(manifest), BINDING: yaml_writer.dump(binding)}
    return draft.files | {file: text.encode() for file, text in texts.items()}


def _from_nearest_folder(spec: Path, make: Callable[[str, ReadFile], Draft]) -> Draft:
    """Imports may lead out of the document's folder, and a proto's start from a folder above it."""
    spec = Path(os.path.abspath(spec))
    folders = spec.parents[: MAX_LEVELS_UP + 1]
    failures: list[tuple[int, MessageError]] = []
    for folder in folders:
        files: dict[str, bytes] = {}
        try:
            draft = make(spec.relative_to(folder).as_posix(), partial(_keep, folder, files))
        except MessageError as error:
            failures.append((len(files), error))
            if _names_a_missing_file(str(error)):
                continue
            break
        except RecursionError:
            raise MessageError(f"{spec.name} is nested too deeply") from None
        if folder != folders[-1] and any("../" in why and _names_a_missing_file(why) for _, why in draft.left_out):
            continue
        draft.left_out = [(what, _reworded(why)) for what, why in draft.left_out]
        draft.files = {} if draft.kind == "http" else files
        return draft
    raise MessageError(_reworded(str(max(failures, key=lambda failure: failure[0])[1])))


def _names_a_missing_file(problem: str) -> bool:
    return "the flow" in problem


def _reworded(problem: str) -> str:
    """The readers are those that flows use."""
    return problem.replace("the flow", "the document")


def _keep(folder: Path, files: dict[str, bytes], name: str) -> bytes | None:
    if (content := _read(folder / name)) is not None:
        files[name] = content
    return content


def _read(path: Path) -> bytes | None:
    try:
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_BYTES:
            raise MessageError(f"{path.name} is larger than {MAX_BYTES >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise MessageError(f"cannot read {path}: {error.strerror}") from error


def _with_auth(draft: Draft, auth: str) -> Draft:
    """A WSDL or a proto does not say which credentials its service wants."""
    kinds = (*AUTH_TYPES, "username_token", "signature") if draft.kind == "soap" else AUTH_TYPES
    if auth and auth not in kinds:
        raise MessageError(f"--auth must be one of {', '.join(kinds)}")
    if not auth:
        draft.note(f"No credentials are sent. If the service needs some, give --auth: {', '.join(kinds[1:])}.")
    draft.manifest["auth"] = {"type": {"username_token": "basic", "signature": "none"}.get(auth, auth or "none")}
    if auth == "username_token":
        draft.binding["wsse"] = {"username_token": "text"}
    elif auth == "signature":
        draft.binding["wsse"] = {"signature": True}
        draft.manifest["connection"] = {
            name: {"type": "string", "required": True, "sensitive": True} for name in SIGNING_FIELDS
        }
    return draft
