"""The keys of manifests and filter packages."""

import re

from flows.language.catalog.model import AUTH_TYPES, Version
from flows.language.nodes import Node
from flows.language.readers.base import Invalid, Key, Reader, Type, table
from flows.language.readers.http import RETRY
from flows.language.readers.plain import (
    BOOLEAN,
    DATA,
    DATA_MAP,
    DURATION,
    LABEL,
    TEXT,
    choice,
    list_of,
    map_of,
    matching,
    text_of,
)
from flows.language.steps import ErrorClass, ErrorTable

NAMESPACE_PATTERN = "[a-z][a-z0-9_-]{0,62}"
MEMBER_PATTERN = "[A-Za-z_][A-Za-z0-9_-]{0,199}"
_NUMBER = "(?:0|[1-9][0-9]{0,8})"

NAMESPACE = matching("name", NAMESPACE_PATTERN, "a name of lower-case letters, digits, hyphens and underscores")
MEMBER = matching("name", MEMBER_PATTERN, "a name of letters, digits, hyphens and underscores")
FORMAT = choice("1")
NODE = Type("map", lambda node, _: node)
_NAMES = list_of(LABEL)


def _version(pattern: str, expected: str) -> Type:
    spelling = matching("version", pattern, expected)
    return Type("version", lambda node, reader: Version.parse(spelling.read(node, reader)))


VERSION = _version(rf"{_NUMBER}(?:\.{_NUMBER}){{2}}", "a version of three numbers, such as 1.2.0")
LEAST_VERSION = _version(rf"{_NUMBER}(?:\.{_NUMBER}){{0,2}}", "the least version that will do, such as 1 or 1.2")


def record(keys: dict[str, Key]) -> Type:
    return Type("map", lambda node, reader: reader.read_map(node, keys), keys=keys)


def _pattern(node: Node, _: Reader) -> str:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(text_of(node, "a regular expression"), options)
    except re2.error as error:
        raise Invalid("this is not a regular expression that RE2 takes") from error
    return node.text


_CLASS = choice("retryable", "fatal", "unknown")
_ERROR_KEYS = table(
    Key("class", _CLASS, "What the code says about the call.", required=True),
    Key("description", TEXT, "What it means."),
)


def _error_class(node: Node, reader: Reader) -> ErrorClass:
    return _CLASS.read(node, reader) if node.kind == "scalar" else reader.read_map(node, _ERROR_KEYS)["class"]


def _errors(node: Node, reader: Reader) -> ErrorTable:
    classes = map_of(Type("class", _error_class)).read(node, reader)
    return ErrorTable({code.lower() if re.fullmatch(r"\dXX", code) else code: kind for code, kind in classes.items()})


ERRORS = Type("map of classes", _errors, keys=_ERROR_KEYS)


_ABOUT = (Key("title", TEXT, "What people call it."), Key("description", TEXT, "What it is for."))
_SCOPES = Key("scopes", _NAMES, "The scopes that a connection must have.")
_DATA = (
    Key("input", NODE, "What a flow gives: a map of fields, or a schema."),
    Key("output", NODE, "What a flow gets: a map of fields, or a schema."),
)

AUTH_KEYS = table(
    Key("type", choice(*AUTH_TYPES), "The credential.", required=True),
    _SCOPES,
)
FIELD_KEYS = table(
    Key("type", choice("string", "integer", "number", "boolean"), "The kind of value.", default="string"),
    Key("required", BOOLEAN, "Whether every connection must set it."),
    Key("source", choice("user", "operator"), "Who sets it."),
    Key("prompt", TEXT, "Its label in a form."),
    Key("description", TEXT, "Its help text."),
    Key("in", choice("host"), "It is part of a host name, so it can only be one label."),
    Key("pattern", Type("regular expression", _pattern), "What its text must match."),
    Key("enum", list_of(DATA), "The values that it may have."),
    Key("default", DATA, "Its value where it is not set."),
    Key("sensitive", BOOLEAN, "It is kept with the credentials."),
)
ACTION_KEYS = table(
    *_ABOUT,
    _SCOPES,
    *_DATA,
    Key("errors", ERRORS, "The class of each code, or range of codes."),
    Key("retry", RETRY, "How a retryable failure is tried again within a delivery."),
    Key("idempotency", choice("inherent", "keyed", "none"), "Whether a call may be repeated when in doubt."),
    Key("idempotency_input", LABEL, "The input that the step's `idempotency_key` fills."),
    Key("effects", choice("read", "write"), "Whether it changes anything."),
    Key("dry_run", choice("suppress", "simulate"), "`simulate` promises not to commit in a dry run."),
    Key("deterministic", BOOLEAN, "Equal input gives an equal result, so a delivery asks once."),
    Key("validated_output", BOOLEAN, "Every result is checked against `output`."),
)
TRIGGER_KEYS = table(
    Key("kind", choice("external", "poll", "subscription"), "How events arrive.", required=True),
    *_ABOUT,
    _SCOPES,
    *_DATA,
    Key("binds", LABEL, "The assign that gets the payload."),
    Key("delivery_id", LABEL, "The field by which events are deduplicated."),
    Key("correlate_on", _NAMES, "The fields that may feed a `correlation_key`."),
    Key("every", DURATION, "The usual pause between polls."),
)
FIXTURE_KEYS = table(
    Key("action", MEMBER, "The action that this is an example of.", excludes=("trigger",)),
    Key("trigger", MEMBER, "The trigger that this is an example of."),
    Key("input", DATA_MAP, "Input that it must accept."),
    Key("output", DATA, "Output that fits it."),
)
MANIFEST_KEYS = table(
    Key("manifest", FORMAT, "The version of this format.", required=True),
    Key("connector", NAMESPACE, "The namespace.", required=True),
    Key("version", VERSION, "The version of the contract.", required=True),
    *_ABOUT,
    Key("auth", record(AUTH_KEYS), "What a connection must hold."),
    Key("connection", NODE, "The settings of a connection, by name."),
    Key("schemas", NODE, "Schemas by name, for `$ref: '#/schemas/NAME'`."),
    Key("actions", NODE, "What a step can do, by name."),
    Key("triggers", NODE, "What can start a flow, by name."),
    Key("fixtures", list_of(NODE), "Examples that must fit."),
)

IDENTIFIER = matching("name", "[a-z][a-z0-9_]{0,62}", "a name of lower-case letters, digits and underscores")
FILTER_FIXTURE_KEYS = table(
    Key("filter", IDENTIFIER, "The filter to call.", required=True),
    Key("arguments", NODE, "The list of its arguments.", required=True),
    Key("gives", NODE, "What it must give.", required=True),
)
PACKAGE_KEYS = table(
    Key("package", FORMAT, "The version of this format.", required=True),
    Key("namespace", IDENTIFIER, "What stands before the dot in a call.", required=True),
    Key("version", VERSION, "The version of the package.", required=True),
    Key("description", TEXT, "What it is for."),
    Key("filters", NODE, "Each filter as `(a, b) => …`, by name.", required=True),
    Key("fixtures", list_of(NODE), "Calls that must give what they say."),
)
