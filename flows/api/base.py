"""What every route inherits: the key and what it may do, JSON with exact numbers, and the limits."""

import hmac
from collections.abc import Mapping
from typing import IO, Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from rest_framework.authentication import BaseAuthentication
from rest_framework.parsers import BaseParser
from rest_framework.renderers import BaseRenderer
from rest_framework.request import Request
from rest_framework.serializers import Serializer
from rest_framework.views import APIView

from flows.api.inputs import Strict
from flows.api.problems import Problem, as_problem, not_found
from flows.message import json
from flows.message.errors import MessageError
from flows.models import Flow
from tenants import audit
from tenants.gate import UNAUTHORIZED, credential, key_digest
from tenants.models import Key, Tenant


class KeyAuthentication(BaseAuthentication):
    """It asks the database, so a key stops working at the moment it is revoked."""

    def authenticate(self, request: Request) -> tuple[None, Key]:
        text = credential(request.headers.get("Authorization")) or ""
        keys = Key.objects.select_related("tenant").filter(tenant__enabled=True)
        key = keys.filter(prefix=text[: Key.PREFIX_LENGTH]).first() if text.isprintable() else None
        if not key or key.state != "active" or not hmac.compare_digest(key.digest, key_digest(text)):
            raise Problem(UNAUTHORIZED.status, UNAUTHORIZED.reason, UNAUTHORIZED.detail)
        return None, key


class ExactJsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            return json.decode(stream.read())
        except MessageError as error:
            raise Problem(400, "invalid", f"The body cannot be read: {error}") from error


class ExactJsonRenderer(BaseRenderer):
    media_type = "application/json"
    format = "json"
    charset = None

    def render(self, data: Any, accepted_media_type: Any = None, renderer_context: Any = None) -> bytes:
        return b"" if data is None else json.encode(data)


class Endpoint(APIView):
    """A key must have the abilities in `needs` for a request that is not a GET, and those in `reading_needs` for one.

    A GET's parameters are checked by `query_form`, and any other request's by `changing_form`.
    """

    authentication_classes = [KeyAuthentication]
    permission_classes = ()
    parser_classes = [ExactJsonParser]
    renderer_classes = [ExactJsonRenderer]
    http_method_names = ["get", "head", "post", "put", "delete"]

    reading_needs: tuple[str, ...] = (Key.Ability.READ,)
    needs: tuple[str, ...] = tuple(Key.Ability)
    query_form: type[Serializer] = Strict
    changing_form: type[Serializer] = Strict
    most_bytes = 2**20

    @property
    def key(self) -> Key:
        return self.request.auth

    @property
    def tenant(self) -> Tenant:
        return self.key.tenant

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        with audit.acting(lambda: str(self.key), "api"):
            response = super().dispatch(request, *args, **kwargs)
        response["Cache-Control"] = "no-store"
        return response

    def handle_exception(self, exc: Exception) -> HttpResponse:
        return as_problem(exc).response()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method not in self.allowed_methods:
            self.http_method_not_allowed(request)
        reading = request.method in ("GET", "HEAD")
        self.check_key(self.reading_needs if reading else self.needs)
        self.check_body(request.headers)
        self.query = checked(self.query_form if reading else self.changing_form, request.query_params.dict(), request)

    def check_key(self, needed: tuple[str, ...]) -> None:
        if set(self.key.can) <= {Key.Ability.DELIVER}:
            raise Problem(403, "forbidden", "This key can only deliver; `farend key add --can` makes one for the API.")
        if self.kwargs.get("tenant", self.tenant.slug) != self.tenant.slug:
            raise Problem(403, "forbidden", f"This key is for the tenant {self.tenant} alone.")
        if lacking := [ability for ability in needed if ability not in self.key.can]:
            raise Problem(403, "forbidden", f"This needs a key that can {' and '.join(lacking)}.")

    def check_body(self, headers: Mapping[str, str]) -> None:
        # Django would take a chunked body for an empty one.
        if "Transfer-Encoding" in headers:
            raise Problem(411, "length_required", "Send the body with a Content-Length.")
        if int(headers.get("Content-Length") or 0) > self.most_bytes:
            raise Problem(413, "too_large", f"The body is larger than {self.most_bytes // 2**20} MiB.")
        if headers.get("Content-Encoding", "").lower() not in ("", "identity"):
            raise Problem(415, "encoding", "Send the body uncompressed, without a Content-Encoding.")

    def body(self, form: type[Serializer]) -> dict[str, Any]:
        return checked(form, self.request.data, self.request)

    def visible(self, rows: QuerySet[Any], column: str = "flow") -> QuerySet[Any]:
        """Of the tenant's rows, those of the flows that the key serves."""
        return rows.filter(**{f"{column}__in": self.key.flows}) if self.key.flows else rows

    def flows(self) -> QuerySet[Flow]:
        flows = Flow.objects.filter(tenant=self.tenant).select_related("tenant", "live", "canary")
        return self.visible(flows.defer("live__source", "canary__source"), "name")

    def flow(self) -> Flow:
        return one(self.flows().filter(name=self.kwargs["flow"]), "flow")


def checked(form: type[Serializer], data: Any, request: Request) -> dict[str, Any]:
    given = form(data=data, context={"path": request.path})
    given.is_valid(raise_exception=True)
    return given.validated_data


def one(rows: QuerySet[Any], what: str) -> Any:
    if (row := rows.first()) is None:
        raise not_found(what)
    return row
