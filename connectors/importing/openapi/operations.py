"""One OpenAPI operation as an action's input and output, and the request that carries them."""

import re
from typing import Any
from urllib.parse import quote

from connectors.importing.draft import Document, field_map, free_name, marked, summary, without_empty
from connectors.importing.openapi.schemas import Schemas, listed, mapping
from connectors.importing.openapi.source import Source
from flows.language.nodes import Node
from flows.language.readers.base import Reader, Type
from flows.language.readers.http import MEDIA_TYPE, SETTABLE_HEADER
from flows.language.source import Source as Text
from flows.message.errors import MessageError

_JSON = re.compile(r"application/([\w.-]+\+)?json|\*/\*")
_PLAIN_JSON = re.compile(r"application/json *(; *charset=utf-8)?", re.IGNORECASE)
_FORM, _MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_SEPARATORS = {"form": ",", "simple": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
# OpenAPI says to ignore the first three as parameters, and the client writes the others.
_OWN_HEADERS = ("accept", "content-type", "authorization", "content-length", "host")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_IN_PATH = re.compile(rf"{_PLACEHOLDER.pattern}|[\\\x00-\x1f\x7f]|%(?![0-9a-fA-F]{{2}})")


class Operation:
    """Raises MessageError, with the reason, for one that cannot be an action. `dropped` are optional parts left out."""

    def __init__(self, source: Source, schemas: Schemas, method: str, path: str, credential: tuple[str, str]) -> None:
        self._source, self._schemas = source, schemas
        self._method, self._path, self._credential = method, path.partition("#")[0], credential
        self._fields: dict[str, tuple[Any, Document]] = {}
        self._required: set[str] = set()
        self._places: dict[str, dict[str, str]] = {"path": {}, "query": {}, "header": {}}
        self._body: Document = {}
        self._answers: list[Any] = []
        self.dropped: list[str] = []

    def read(self, declared: Document, shared_parameters: list[Any]) -> None:
        parameters = map(self._source.follow, [*shared_parameters, *listed(declared, "parameters")])
        by_place = {(str(each.get("in")), str(each.get("name"))): each for each in parameters if isinstance(each, dict)}
        for (place, name), parameter in by_place.items():
            is_ours = place == "header" and name.lower() in _OWN_HEADERS
            if not is_ours and (place, name.lower()) != self._credential:
                self._parameter(place, name, parameter)
        if missing := [name for name in _PLACEHOLDER.findall(self._path) if name not in self._places["path"]]:
            raise MessageError(f"no parameter declares {{{missing[0]}}} in its path")
        if not self._path.startswith("/") or re.search("[{}]", _PLACEHOLDER.sub("", self._path)):
            raise MessageError("its path is malformed")
        self._request_body(self._source.follow(declared.get("requestBody")))
        self._responses(mapping(declared, "responses"))
        for schema in (*self._answers, *(schema for schema, _ in self._fields.values())):
            self._schemas.reach(schema)

    def input(self) -> Document:
        fields = {
            name: marked(name, self._schemas.convert(schema)) | more for name, (schema, more) in self._fields.items()
        }
        return field_map(fields, self._required)

    def output(self) -> Document:
        schemas = [self._schemas.convert(schema) for schema in self._answers]
        if not schemas or not all(schemas):
            return {}
        if len(schemas) == 1 and schemas[0].keys() & {"type", "$ref", "allOf", "anyOf"}:
            return schemas[0]
        return {"anyOf": schemas}

    def request(self) -> Document:
        path = _IN_PATH.sub(lambda found: self._places["path"].get(found[1]) or quote(found[0]), self._path)
        request = {"method": self._method.upper(), "path": path}
        return without_empty(request | {"query": self._places["query"], "headers": self._places["header"]}) | self._body

    def _field(self, name: str, schema: Any, required: bool, description: Any = None) -> str:
        """The expression that reads it."""
        is_quotable = name.isprintable() and re.fullmatch(r"[^\"'\\{}]+", name)
        name = free_name(name if is_quotable else re.sub(r"\W", "_", name), self._fields)
        description = description or (schema.get("description") if isinstance(schema, dict) else None)
        self._fields[name] = schema, without_empty({"description": summary(description)})
        if required:
            self._required.add(name)
        return f"input.{name}" if _NAME.fullmatch(name) else f"input['{name}']"

    def _parameter(self, place: str, name: str, parameter: Document) -> None:
        required = place == "path" or parameter.get("required") is True
        schema, kind = parameter.get("schema"), self._kind(parameter.get("schema"))
        style = str(parameter.get("style", "form" if place == "query" else "simple"))
        if not name or place not in self._places or (place == "header" and not _fits(SETTABLE_HEADER, name)):
            return self._drop(f"the {place} parameter `{name}`", required)
        if "content" in parameter:
            return self._drop(f"the parameter `{name}`, which is written in a media type,", required)
        if kind == "object" or style not in _SEPARATORS:
            what = "an object" if kind == "object" else "written"
            return self._drop(f"the parameter `{name}`, which is {what} in the style {style},", required)
        value = self._field(name, schema, required, parameter.get("description"))
        if kind == "array" and not (place == "query" and parameter.get("explode", style == "form")):
            joined = f"join({value}, '{_SEPARATORS[style]}')"
            value = joined if required else f"{value} == null ? null : {joined}"
        self._places[place][name] = _template(value)
        return None

    def _request_body(self, body: Any) -> None:
        content, required = mapping(body, "content"), isinstance(body, dict) and body.get("required") is True
        if self._method not in ("get", "head", "delete"):
            self._body = {"body": None}
        if not content or (list(content) == [_FORM] and self._is_empty(mapping(content[_FORM], "schema"))):
            return None
        if self._method in ("get", "head"):
            return self._drop(f"a body in a {self._method.upper()}", required)
        media = min(content, key=_preference)
        schema = mapping(content, media).get("schema")
        bare, fields = _bare(media), self._schemas.fields(schema)
        is_range = "*" in bare and bare != "*/*"
        if is_range or not _fits(MEDIA_TYPE, media) or (bare.startswith("multipart/") and bare != _MULTIPART):
            raise MessageError(f"a body of the type {media} is not supported")
        if bare in (_FORM, _MULTIPART):
            self._body = {"body": self._form(fields, mapping(content[media], "encoding"), bare)}
        elif not _JSON.fullmatch(bare):
            self._body = {"body": _template(self._field("body", {}, required, f"The content, as {media}."))}
        elif fields and not fields[0].keys() & self._fields.keys():
            self._body = {"body": self._spread(*fields)}
        else:
            self._body = {"body": _template(self._field("body", schema, required))}
        if bare != "*/*" and not _PLAIN_JSON.fullmatch(media):
            self._body = {"content_type": media if bare != _MULTIPART else bare, **self._body}
        return None

    def _is_empty(self, schema: Document) -> bool:
        followed = self._source.follow(schema)
        return (
            isinstance(followed, dict) and followed.get("properties") == {} and not followed.get("additionalProperties")
        )

    def _form(self, fields: tuple[Document, set[str]] | None, encodings: Document, media: str) -> Document:
        if fields is None:
            raise MessageError(f"its {media} body does not list its fields")
        properties, required = fields
        usable = {}
        for name, schema in properties.items():
            followed, encoding = self._source.follow(schema), mapping(encodings, name)
            item = mapping(followed, "items") if self._kind(schema) == "array" else followed
            is_repeated = encoding.get("explode", encoding.get("style", "form") == "form")
            if self._kind(item) in ("object", "array") or (item is not followed and not is_repeated):
                self._drop(f"the form field `{name}`, which is not plain values,", name in required)
            elif media == _MULTIPART and _is_file(item):
                usable[name] = {"description": "A file, as {filename, content_type, content}."}
            else:
                usable[name] = schema
        return self._spread(usable, required)

    def _spread(self, properties: Document, required: set[str]) -> Document:
        return {
            name: _template(self._field(name, schema, name in required))
            for name, schema in properties.items()
            if not self._schemas.has(schema, "readOnly")
        }

    def _responses(self, responses: Document) -> None:
        for code in [code for code in responses if code.startswith("2")] or ["default"]:
            content = mapping(self._source.follow(responses.get(code)), "content")
            if content and _JSON.fullmatch(_bare(media := min(content, key=_preference))):
                self._places["header"].setdefault("Accept", media)
                if code != "default" and (schema := mapping(content, media).get("schema")) not in self._answers:
                    self._answers.append(schema)

    def _kind(self, given: Any, depth: int = 0) -> str:
        """`object` or `array` if it may be one."""
        schema = self._source.follow(given)
        if not isinstance(schema, dict) or depth > 3:
            return ""
        kinds = [schema.get("type"), *listed(schema, "type"), "object" if "properties" in schema else ""]
        kinds += [self._kind(each, depth + 1) for key in ("allOf", "anyOf", "oneOf") for each in listed(schema, key)]
        return next((kind for kind in ("object", "array") if kind in kinds), "")

    def _drop(self, what: str, required: bool) -> None:
        if required:
            raise MessageError(f"{what} is not supported")
        self.dropped.append(f"{what} is optional, and is left out")


def _is_file(schema: Any) -> bool:
    """OpenAPI 3.0 says so by a format, and 3.1 by a media type."""
    keys = schema if isinstance(schema, dict) else {}
    return keys.get("format") == "binary" or ("contentMediaType" in keys and "contentEncoding" not in keys)


def _fits(type: Type, text: str) -> bool:
    return Reader(Text("")).read(Node.raw(text, 0), type) is not None


def _template(expression: str) -> str:
    return f"{{{{ {expression} }}}}"


def _bare(media: str) -> str:
    return media.partition(";")[0].strip().lower()


def _preference(media: str) -> tuple[bool, ...]:
    bare = _bare(media)
    return bare != "application/json", not _JSON.fullmatch(bare), bare != _FORM, bare != _MULTIPART
