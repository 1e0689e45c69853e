"""Every error of the API, as an RFC 9457 document like those of the doors."""

import logging
from collections.abc import Iterator
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse
from rest_framework.exceptions import APIException, ValidationError
from rest_framework.settings import api_settings

from flows.delivery.answers import problem

log = logging.getLogger(__name__)
MOST_ERRORS = 20


class Problem(Exception):
    def __init__(self, status: int, kind: str, detail: str, **members: Any) -> None:
        super().__init__(detail)
        self.status, self.kind, self.members = status, kind, members

    def response(self) -> HttpResponse:
        answer = problem("refused", self.status, self.kind, str(self), **self.members)
        headers = dict(answer.headers) | ({"WWW-Authenticate": "Bearer"} if self.status == 401 else {})
        return HttpResponse(answer.body, answer.content_type, answer.status, headers=headers)


def not_found(what: str) -> Problem:
    return Problem(404, "not_found", f"There is no such {what}.")


def as_problem(error: Exception) -> Problem:
    """Raises again what nobody expected."""
    match error:
        case Problem():
            return error
        case ValidationError():
            errors = [{"field": field, "message": message} for field, message in _flattened(error.detail, "")]
            detail = ": ".join(filter(None, errors[0].values()))
            return Problem(400, "invalid", detail, errors=errors[:MOST_ERRORS])
        case APIException():
            return Problem(error.status_code, error.default_code, str(error.detail))
        case OperationalError() | InterfaceError():
            log.warning("The API cannot use the database: %s", error)
            return Problem(503, "unavailable", "The database is unavailable; try again.", retry_after=2)
    raise error


def _flattened(detail: Any, field: str) -> Iterator[tuple[str, str]]:
    if isinstance(detail, str):
        yield field, str(detail)
        return
    for name, inner in detail.items() if isinstance(detail, dict) else enumerate(detail):
        own = name == api_settings.NON_FIELD_ERRORS_KEY or isinstance(inner, str)
        yield from _flattened(inner, field if own else f"{field}.{name}".lstrip("."))


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return Problem(400, "invalid", "The request is malformed, or names a host that is not this server's.").response()


def no_route(request: HttpRequest, exception: Http404) -> HttpResponse:
    return Problem(404, "not_found", "The API has no such address; /api/v1/schema lists them.").response()


def failure(request: HttpRequest) -> HttpResponse:
    return Problem(500, "internal", "The server failed; its log says why.").response()
