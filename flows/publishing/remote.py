"""Publishes through another installation's API. Needs no home and no database here."""

import base64
import posixpath
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flows.checking.batch import Candidate
from flows.checking.lint import lint
from flows.language.catalog.lookup import PINS
from flows.language.findings import Finding
from flows.message import json

MOST_BYTES = 32 * 2**20
ANSWER_SECONDS = 600


class RemoteError(Exception):
    """`findings` are lines to print before it."""

    def __init__(self, message: str, findings: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


def publish(paths: Iterable[str | Path], server: str, key: str, canary: int | None) -> tuple[list[str], list[str]]:
    """Gives the warnings, and a line for each flow. Raises RemoteError."""
    # Compiling shows which files the flows name, so that nothing else in their folders is sent. The server judges.
    candidates = lint(paths)
    tenants = sorted({each.key[0] for each in candidates if each.file.identity})
    if not tenants:
        findings = (finding.render(each.file.label) for each in candidates for finding in sorted(each.findings))
        raise RemoteError("nothing was published: no file says whose flow it is", findings)
    if len(tenants) > 1:
        raise RemoteError(f"a key publishes for one tenant, and these flows are for {', '.join(tenants)}")
    body = json.encode(_upload(candidates) | ({"canary": canary} if canary else {}))
    if len(body) > MOST_BYTES:
        raise RemoteError(f"these files make a request of more than {MOST_BYTES // 2**20} MiB; publish fewer at once")
    answer = _post(f"{server.rstrip('/').removesuffix('/api/v1')}/api/v1/tenants/{tenants[0]}/publish", key, body)
    return _rendered(answer["findings"]), [*(flow["summary"] for flow in answer["flows"]), *answer["notes"]]


def _upload(candidates: list[Candidate]) -> dict[str, Any]:
    def file(name: str, content: str | bytes) -> dict[str, str]:
        if isinstance(content, str):
            return {"name": name, "text": content}
        return {"name": name, "base64": base64.b64encode(content).decode()}

    flows, files = [], {}
    for candidate in candidates:
        label = candidate.file.label.encode(errors="replace").decode()
        flows.append(file(label, candidate.file.content))
        for name, content in candidate.passed.files.items():
            if not name.startswith(PINS):
                files[posixpath.normpath(posixpath.join(posixpath.dirname(label), name))] = content
    return {"flows": flows, "files": [file(name, content) for name, content in files.items()]}


def _post(url: str, key: str, body: bytes) -> Any:
    import httpx  # which a local publication does not need

    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    try:
        response = httpx.post(url, content=body, headers=headers, timeout=httpx.Timeout(ANSWER_SECONDS, connect=10))
    except (httpx.UnsupportedProtocol, httpx.InvalidURL) as error:
        raise RemoteError("--server takes an address such as https://farend.example") from error
    except (httpx.ConnectError, httpx.ConnectTimeout) as error:
        raise RemoteError(f"nothing was published: cannot reach the server: {error}") from error
    except httpx.HTTPError as error:
        raise RemoteError(f"the server's answer was lost ({error}); it is safe to publish again") from error
    try:
        answer = response.json()
    except ValueError:
        answer = None
    match answer:
        case {"flows": _, "findings": _, "notes": _} if response.is_success:
            return answer
        case {"detail": detail} if response.is_client_error:
            raise RemoteError(f"nothing was published: {detail}", _rendered(answer.get("findings", ())))
        case {"detail": detail}:
            raise RemoteError(f"{detail} It is safe to publish again.")
    moved = f", and points to {response.headers['Location']}" if response.has_redirect_location else ""
    raise RemoteError(f"the server answered {response.status_code}, but not as Farend's API does{moved}")


def _rendered(findings: Iterable[dict[str, Any]]) -> list[str]:
    return [
        Finding(each["line"], each["column"], each["message"], each["severity"]).render(each["file"])
        for each in findings
    ]
