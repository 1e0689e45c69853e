"""Manifests and filter packages, as parsed. A promise that a manifest leaves out has its weakest value here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from flows.language.catalog.data import DataSpec, walk
from flows.language.expressions.compiler import Filter
from flows.language.steps import ErrorTable, Idempotency, RetryPolicy
from flows.message.values import Value

AuthType = Literal["none", "api_key", "basic", "bearer", "oauth2", "mtls"]
AUTH_TYPES = get_args(AuthType)


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    @classmethod
    def parse(cls, text: str) -> "Version":
        """`1` and `1.2` are filled up with zeros."""
        return cls(*[*map(int, text.split(".")), 0, 0][:3])

    def satisfies(self, wanted: "Version") -> bool:
        return self.major == wanted.major and self >= wanted


@dataclass(frozen=True, slots=True)
class AuthSpec:
    """`scopes` are those that every use needs. Where a credential goes is the binding's business."""

    type: AuthType = "none"
    scopes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ConnectionField:
    """One setting of a connection. A `sensitive` one is stored with the credentials, and templates never see it."""

    type: Literal["string", "integer", "number", "boolean"] = "string"
    required: bool = False
    source: Literal["user", "operator"] = "user"
    prompt: str = ""
    description: str = ""
    in_host: bool = False
    pattern: str = ""
    enum: tuple[Value, ...] = ()
    default: Value = None
    sensitive: bool = False


@dataclass(frozen=True, slots=True)
class ActionSpec:
    name: str
    input: DataSpec
    output: DataSpec
    title: str = ""
    description: str = ""
    scopes: tuple[str, ...] = ()
    errors: ErrorTable = field(default_factory=ErrorTable)
    retry: RetryPolicy = field(default_factory=RetryPolicy)
    idempotency: Idempotency = "none"
    idempotency_input: str = ""
    effects: Literal["read", "write"] = "write"
    dry_run: Literal["suppress", "simulate"] = "suppress"
    deterministic: bool = False
    validated_output: bool = False

    @property
    def writes(self) -> bool:
        return self.effects == "write"


@dataclass(frozen=True, slots=True)
class TriggerSpec:
    """`input` is what a flow says to a poll or a subscription. `every` is the usual pause between polls, in seconds."""

    name: str
    kind: Literal["external", "poll", "subscription"]
    input: DataSpec
    output: DataSpec
    title: str = ""
    description: str = ""
    scopes: tuple[str, ...] = ()
    binds: str = ""
    delivery_id: str = ""
    correlate_on: tuple[str, ...] = ()
    every: float = 60.0


@dataclass(frozen=True, slots=True)
class Manifest:
    name: str
    version: Version
    title: str = ""
    description: str = ""
    auth: AuthSpec = AuthSpec()
    connection: Mapping[str, ConnectionField] = field(default_factory=dict)
    schemas: Mapping[str, Any] = field(default_factory=dict)
    actions: Mapping[str, ActionSpec] = field(default_factory=dict)
    triggers: Mapping[str, TriggerSpec] = field(default_factory=dict)

    @property
    def needs_connection(self) -> bool:
        return self.auth.type != "none" or any(each.required for each in self.connection.values())

    @property
    def field_defaults(self) -> dict[str, Value]:
        return {name: each.default for name, each in self.connection.items() if each.default is not None}

    @property
    def regions(self) -> list[str]:
        """The places that are `connection_defined`, by the names that an overlay gives them."""
        data = [each for spec in self.actions.values() for each in (spec.input, spec.output)]
        data += [each for spec in self.triggers.values() for each in (spec.input, spec.output)]
        schemas = [*self.schemas.items(), *((each.place, each.schema) for each in data)]
        inner = (found for name, schema in schemas for found in walk(schema, name))
        return sorted({place for place, schema in inner if schema.get("connection_defined")})


@dataclass(frozen=True, slots=True)
class Package:
    """Filters, which flows call as `NAME.FILTER(…)`."""

    name: str
    version: Version
    filters: Mapping[str, Filter]
    description: str = ""

    @property
    def signatures(self) -> list[str]:
        return [f"{self.name}.{name}({', '.join(each.parameters)})" for name, each in self.filters.items()]


@dataclass(frozen=True, slots=True, eq=False)
class Entry:
    """What a catalog gives for a namespace.

    `bindings` holds each `connectors.bindings.base.Binding` by its kind; the language never looks inside one.
    `bundle` is all the content in one piece, which a published version keeps.
    """

    content: Manifest | Package
    digest: str
    bindings: Mapping[str, Any]
    bundle: bytes

    def __str__(self) -> str:
        return f"{self.content.name} {self.content.version}"

    def binding(self, kind: str = "") -> Any:
        """That of this kind, or else the first. None if there is none."""
        return self.bindings.get(kind) if kind else next(iter(self.bindings.values()), None)

    @property
    def manifest(self) -> Manifest:
        assert isinstance(self.content, Manifest)
        return self.content
