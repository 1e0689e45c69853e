"""Finds the `:name` parameters of a statement, outside its quotes and comments, and writes them as an engine does."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from connectors.values import suggestion

POSTGRESQL, MARIADB = ENGINES = ("postgresql", "mariadb")
_COMMENTS = {POSTGRESQL: r"--[^\n]*|/\*.*?(?:\*/|\Z)", MARIADB: r"(?:--\s|\#)[^\n]*|/\*(?!M?!).*?(?:\*/|\Z)"}
_ESCAPED = r"{0}(?:[^{0}\\]|\\.?|{0}{0})*+{0}?"
_QUOTED = {
    POSTGRESQL: (
        "[Ee]" + _ESCAPED.format("'"),
        "'[^']*'?",
        '"[^"]*"?',
        r"(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)",
    ),
    MARIADB: (_ESCAPED.format("'"), _ESCAPED.format('"'), "`[^`]*`?"),
}
_TOKENS = {
    engine: re.compile(
        rf"(?P<blank>\s+|{_COMMENTS[engine]})|{'|'.join(_QUOTED[engine])}|(?<![\w\]]):(?P<name>[^\W\d]\w*)|::|\w[\w$]*|.",
        re.DOTALL,
    )
    for engine in ENGINES
}
# What these leave behind would meet the next message that gets the session.
_SESSION_WORDS = frozenset(
    {"BEGIN", "START", "COMMIT", "END", "ROLLBACK", "SAVEPOINT", "XA", "SET", "RESET", "USE", "LOCK", "DISCARD"}
    | {"PREPARE", "EXECUTE", "DEALLOCATE", "DECLARE", "LISTEN"}
)
# These may stand anywhere in a statement, so they are allowed, and the session is not used again.
_LEAVES_STATE = {
    POSTGRESQL: re.compile(
        r"\bPG_(TRY_)?ADVISORY_LOCK|\b(CREATE|INTO|REPLACE|LOCAL|GLOBAL) TEMP(ORARY)?\b|\bPG_TEMP\b"
    ),
    MARIADB: re.compile(r"\bGET_LOCK\b|\bTEMPORARY TABLE\b|(?<!@ )@(?! @)"),
}


class Statement(NamedTuple):
    """`names` are those of the server's parameters, in order. `bare` is the flow's text without a final semicolon."""

    text: str
    names: tuple[str, ...]
    bare: str
    mistake: str
    verb: str
    leaves_state: bool


@lru_cache(maxsize=1024)
def parse(text: str, engine: str) -> Statement:
    tokens = list(_TOKENS[engine].finditer(text))
    while tokens and (tokens[-1]["blank"] or tokens[-1][0] == ";"):
        tokens.pop()
    names: list[str] = []
    parts = []
    for token in tokens:
        name = token["name"]
        if name and (engine == MARIADB or name not in names):
            names.append(name)
        parts.append(token[0] if not name else "?" if engine == MARIADB else f"${names.index(name) + 1}")
    words = [token[0].upper() for token in tokens if not token["blank"]]
    bare = text[: tokens[-1].end()] if tokens else ""
    mistake, verb = _mistake(words, engine, text), words[0] if words else ""
    return Statement("".join(parts), tuple(names), bare, mistake, verb, _leaves_state(words, engine))


def _leaves_state(words: list[str], engine: str) -> bool:
    code = " ".join(word for word in words if word[-1] not in "'\"`")
    # A setting ends with its transaction if the last argument is true.
    return bool(_LEAVES_STATE[engine].search(code)) or words.count("SET_CONFIG") > code.count(", TRUE )")


def _mistake(words: list[str], engine: str, text: str) -> str:
    if not words or "\0" in text:
        return "the statement is empty, or holds a NUL character"
    if words[0] in _SESSION_WORDS:
        return f"each statement is a transaction of its own on a shared session, so it cannot begin with {words[0]}"
    if words[0] in ("COPY", "LOAD"):
        return f"{words[0]} works with files and streams, which this connector has none of"
    if ";" in words and words[0] != "CREATE":
        return "this is more than one statement; give each a step, or put them in a procedure"
    if ("?" if engine == MARIADB else "$") in words:
        return "a parameter is written as :name"
    return ""


def mistake_in(text: str, engine: str, given: Collection[str] | None) -> str:
    """`given` are the names in `parameters`, or None if only a message can tell."""
    statement = parse(text, engine)
    if statement.mistake or given is None:
        return statement.mistake
    for name in statement.names:
        if name not in given:
            return f"`parameters` has no value for :{name}{suggestion(name, given)}"
    for name in given:
        if name not in statement.names:
            return f"the statement has no :{name} outside its quotes and comments"
    return ""
