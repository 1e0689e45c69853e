"""A connector has one kind of credential, and an OpenAPI document may offer several."""

from typing import Any, NamedTuple
from urllib.parse import urljoin

from connectors.importing.draft import Document, without_empty
from connectors.importing.openapi.schemas import listed, mapping
from connectors.importing.openapi.source import Source
from flows.language.catalog.model import AUTH_TYPES
from flows.message.errors import MessageError


class Scheme(NamedTuple):
    """`type` is the manifest's, and `options` are the binding's `auth`."""

    name: str
    type: str
    options: Document


class Security:
    """`wanted` is a scheme's name or an auth type. Without it, the scheme that serves most operations is chosen."""

    def __init__(self, source: Source, operations: list[Document], address: str, wanted: str) -> None:
        self._default = listed(source.root, "security")
        declared = mapping(mapping(source.root, "components"), "securitySchemes")
        found = [_scheme(name, source.follow(each), address) for name, each in declared.items()]
        self.schemes = [scheme for scheme in found if scheme]
        candidates = [scheme for scheme in self.schemes if wanted in ("", scheme.name, scheme.type)]
        if wanted and not candidates and wanted not in AUTH_TYPES:
            names = ", ".join([*(scheme.name for scheme in self.schemes), *AUTH_TYPES])
            raise MessageError(f"--auth must be one of {names}")
        self.chosen = max(
            candidates,
            key=lambda scheme: sum(self._scopes(operation, scheme.name) is not None for operation in operations),
            default=Scheme("", wanted or "none", {}),
        )
        self._is_imposed = bool(wanted) and not candidates

    def scopes(self, operation: Document) -> list[str]:
        """Raises MessageError if the chosen scheme does not open this operation."""
        ways = self._ways(operation)
        scopes = self._scopes(operation, self.chosen.name)
        if scopes is None and ways and all(ways) and not self._is_imposed:
            needed = " or ".join(" with ".join(way) for way in ways)
            usable = any([scheme.name] == list(way) for scheme in self.schemes for way in ways)
            but = f"and the connector uses {self.chosen.name}; --auth chooses" if usable else "which is not supported"
            raise MessageError(f"it needs the security scheme {needed}, {but}")
        return scopes or [] if self.chosen.type == "oauth2" else []

    def _ways(self, operation: Document) -> list[Document]:
        ways = listed(operation, "security") if "security" in operation else self._default
        return [way for way in ways if isinstance(way, dict)]

    def _scopes(self, operation: Document, name: str) -> list[str] | None:
        way = next((way for way in self._ways(operation) if list(way) == [name]), None)
        return None if way is None else [str(scope) for scope in listed(way, name) if str(scope).strip()]


def _scheme(name: str, declared: Any, address: str) -> Scheme | None:
    match declared:
        case {"type": "apiKey", "in": "header" | "query" | "cookie" as place, "name": str(key)} if key.strip():
            return Scheme(name, "api_key", {"in": place, "name": key})
        case {"type": "http", "scheme": str(scheme)} if scheme.lower() in ("basic", "bearer"):
            return Scheme(name, scheme.lower(), {})
        case {"type": "oauth2"}:
            flows = mapping(declared, "flows")
            by_consent = mapping(flows, "authorizationCode")
            addresses = {
                "token_url": (by_consent or mapping(flows, "clientCredentials")).get("tokenUrl"),
                "authorize_url": by_consent.get("authorizationUrl"),
            }
            whole = {key: _joined(address, url) for key, url in addresses.items() if isinstance(url, str) and url}
            return Scheme(name, "oauth2", without_empty({key: url for key, url in whole.items() if "://" in url}))
        case {"type": "openIdConnect"}:
            return Scheme(name, "oauth2", {})
        case {"type": "mutualTLS"}:
            return Scheme(name, "mtls", {})
    return None


def _joined(address: str, url: str) -> str:
    try:
        return urljoin(address, url)
    except ValueError:
        return ""
