"""The API's own OpenAPI document."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.renderers import OpenApiJsonRenderer
from drf_spectacular.utils import OpenApiResponse, extend_schema

from flows.api import outputs
from flows.api.base import KeyAuthentication
from flows.api.inputs import Strict
from flows.delivery.answers import PROBLEM


class KeyScheme(OpenApiAuthenticationExtension):
    target_class = KeyAuthentication
    name = "key"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


class EndpointSchema(AutoSchema):
    """Reads each route's parameters and abilities from where they are enforced."""

    def get_override_parameters(self) -> list[Any]:
        form = self.view.query_form if self.method == "GET" else self.view.changing_form
        return [form] if form().fields else []

    def get_description(self) -> str:
        needed = self.view.reading_needs if self.method == "GET" else self.view.needs
        return f"Needs a key that can {' and '.join(needed) or 'do more than deliver'}."

    def _map_basic_serializer(self, serializer: Any, direction: str) -> dict[str, Any]:
        closed = {"additionalProperties": False} if isinstance(serializer, Strict) else {}
        return super()._map_basic_serializer(serializer, direction) | closed

    def get_tags(self) -> list[str]:
        return [type(self.view).__module__.rpartition(".")[2]]


def operation(
    name: str, summary: str, gives: Any = None, takes: Any = None, media_type: str = ""
) -> Callable[[Any], Any]:
    status = 200 if gives else 204
    responses = {
        (status, media_type) if media_type else status: gives,
        ("4XX", PROBLEM): OpenApiResponse(outputs.Problem, "Nothing changed."),
    }
    return extend_schema(operation_id=name, summary=summary, request=takes, responses=responses)


@cache
def _document() -> bytes:
    return OpenApiJsonRenderer().render(SchemaGenerator(urlconf="flows.api.urls").get_schema(public=True))


@require_safe
def serve(request: HttpRequest) -> HttpResponse:
    """It is the same in every installation, so it needs no key."""
    return HttpResponse(_document(), "application/json")
