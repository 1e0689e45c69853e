"""Reads what a person enters for a connection. No message here repeats a secret."""

import re
from decimal import Decimal
from typing import Any
from urllib.parse import urlsplit

import re2

from connectors.connections.schemes import OPTIONS, SECRETS
from connectors.http.request import origin_of
from connectors.wire import WireError
from flows.language.catalog.data import DataSpec
from flows.language.catalog.model import ConnectionField, Manifest
from flows.language.expressions.errors import suggestion
from flows.language.source import Source
from flows.language.yaml import parse_yaml
from flows.message.errors import MessageError
from flows.message.text import text_of
from flows.message.values import Value

_HOST_LABEL = re.compile(r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?")
_HEADER_NAME = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z\[\]]+")
_NUMBERS = {"integer": (r"-?[0-9]{1,30}", int), "number": (r"-?[0-9]{1,30}(\.[0-9]{1,30})?", Decimal)}
_BOOLEANS = {"true": True, "false": False}


class Invalid(Exception):
    """`name` is the setting to blame, or empty."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(f"{name}: {message}" if name else message)
        self.name = name
        self.message = message


def typed(name: str, text: str, field: ConnectionField) -> Value:
    text = text.strip().replace("\r\n", "\n")
    value: Value = text
    if field.type in _NUMBERS:
        pattern, convert = _NUMBERS[field.type]
        if not re.fullmatch(pattern, text):
            raise Invalid(name, "expected a whole number" if convert is int else "expected a number, such as 2.5")
        value = convert(text)
    elif field.type == "boolean" and (value := _BOOLEANS.get(text.lower())) is None:
        raise Invalid(name, "expected true or false")
    if field.in_host and not _HOST_LABEL.fullmatch(text):
        raise Invalid(name, "this is one part of a host name, so it takes only letters, digits and hyphens")
    if field.pattern and not re2.search(field.pattern, text):
        raise Invalid(name, f"it does not match {field.pattern}")
    if field.enum and value not in field.enum:
        raise Invalid(name, f"expected one of {', '.join(text_of(each, '') for each in field.enum)}")
    return value


def secret(name: str, text: str, field: ConnectionField | None) -> str:
    text = text.replace("\r\n", "\n")
    if field is not None:
        typed(name, text, field)
    # Spaces may be part of a password. Round anything else, they came along when it was copied.
    text = text.strip("\n") if name == "password" or field else text.strip()
    if field is None and not (text and (SECRETS[name].multiline or text.isprintable())):
        raise Invalid(name, "it is blank, or holds a line break or another invisible character")
    if field is None and name == "username" and ":" in text:
        raise Invalid(name, "Basic authentication has no way to send a user name with a colon")
    return text


def option(name: str, text: str) -> str:
    text, choices = text.strip().replace("\r\n", "\n"), OPTIONS[name].choices
    if choices and text not in choices:
        raise Invalid(name, f"expected one of {', '.join(choices)}")
    if name in ("key_name", "key_prefix") and not _HEADER_NAME.fullmatch(text):
        raise Invalid(name, "expected one word, with no space or colon")
    return address(name, text) if name.endswith("_url") else text


def address(name: str, text: str, base: bool = False) -> str:
    text = text.strip()
    try:
        origin_of(text)
    except WireError as error:
        raise Invalid(name, "expected an http or https address, such as https://api.example") from error
    if "@" in urlsplit(text).netloc:
        raise Invalid(name, "an address takes no user name or password; give those as secrets")
    if len(text) > 2000 or re.search(r"[\s#?]" if base else r"[\s#]", text) or not text.isprintable():
        raise Invalid(name, f"it is too long, or holds a space{', a query' if base else ''} or a fragment")
    return text.rstrip("/") if base else text


def overlay(text: str | bytes, manifest: Manifest) -> dict[str, Any]:
    """YAML or JSON, with a schema for each region."""
    if not text.strip():
        return {}
    source = Source(text)
    node = parse_yaml(source)
    if source.failed:
        first = min(source.findings)
        raise Invalid("overlay", f"line {first.line}: {first.message}")
    regions = node.value
    if not isinstance(regions, dict) or not all(isinstance(schema, dict) for schema in regions.values()):
        raise Invalid("overlay", "expected a map with a JSON Schema for each region")
    known = [*manifest.regions, *(region.rpartition(".")[2] for region in manifest.regions)]
    for region, schema in regions.items():
        if region not in known:
            hint = suggestion(region, known) or f"; it marks {', '.join(manifest.regions) or 'none'}"
            raise Invalid("overlay", f"the manifest does not mark `{region}` as connection_defined{hint}")
        try:
            DataSpec(region, schema, manifest.schemas).for_paths({})
        except MessageError as error:
            raise Invalid("overlay", f"`{region}`: {error}") from error
    return regions
