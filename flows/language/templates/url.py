"""Templates that make an address. The message may fill in its path and query, and never choose where it goes."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, cast
from urllib.parse import quote

from flows.language.expressions import tree
from flows.language.expressions.compiled import Evaluate
from flows.language.expressions.errors import Malformed, Unfit
from flows.language.expressions.values import as_text
from flows.language.templates.landing import MARK, Finish, TextLanding, refuse_in_text, written
from flows.language.templates.syntax import For, If, Output, Text
from flows.language.token import Token
from flows.message.values import Value

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

# In this order, so that a value which some way leads into the origin counts as being there.
ORIGIN, PATH = "origin", "path"
_WHOLE_ORIGIN = re.compile(r"(?:[^/?#]*://)?[^/?#]*[^/?#:][/?#]")
_GOOD_START = re.compile(rf"https?://(?![/?#])|(?:h|ht|htt|https?|https?:|https?:/)?(?:{MARK}|\Z)", re.IGNORECASE)
_ADDRESS = re.compile(r"https?://[^/?#\\\x00-\x20\x7f]+(?:[/?#][^\x01-\x1f\x7f]*)?", re.IGNORECASE)
_NOT_IN_ADDRESS = re.compile(r"[\\\x00-\x1f\x7f]|%(?![0-9a-fA-F]{2})")
_UNRESERVED = re.compile(r"[\w.~-]*", re.ASCII)
_NO_SEGMENT = re.compile(r"(?:\.|%2e){0,2}", re.IGNORECASE)
_THEN_A_SLASH = re.compile(r"[\s)]*}}/")
_NEEDS_SCHEME = "an address begins with `http://` or `https://` and a host, or with a `ctx` value that does"


class UrlLanding(TextLanding):
    """The state is the text so far, with a mark for each value, or None once the scheme, host and port are over."""

    start: str | None = ""

    def spot(self, state: str | None) -> str:
        return PATH if state is None else ORIGIN

    def after_text(self, state: str | None, text: Text) -> str | None:
        refuse_in_text(_NOT_IN_ADDRESS, text, "an address holds no line break or backslash, and `%` is written `%25`")
        if state is None:
            return None
        state += text.text
        if not _GOOD_START.match(state):
            raise Malformed(text.start, _NEEDS_SCHEME, text.start + len(text.text))
        return None if _WHOLE_ORIGIN.match(state) else state

    def after_output(self, state: str | None, output: Output) -> str | None:
        return None if state is None else state.removesuffix(MARK) + MARK

    def end(self, state: str | None, offset: int) -> None:
        if state is not None and MARK not in state and not _ADDRESS.fullmatch(state):
            raise Malformed(0, _NEEDS_SCHEME, offset)

    def check_block(self, block: If | For, before: set[str], after: set[str]) -> None:
        if isinstance(block, For) and ORIGIN in before and after != {PATH}:
            raise Malformed(block.start, "a loop cannot make the scheme, host or port of an address", block.start + 2)

    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        if spot == PATH:
            return written(builder, node, _segment)
        term = builder.term(node)
        if term.trusted:
            builder.require_writable(node, term)
        else:
            builder.mistake(
                node,
                f"`{builder.source(node)}` could choose the host; the scheme, host and port come from literals and "
                "`ctx` alone, and any other value goes after a `/` or `?`",
            )
        text = builder.converted(node, term.evaluate, as_text, str)
        return (
            _without_last_slash(term.evaluate, text)
            if _THEN_A_SLASH.match(builder.text, builder.shift + node.end)
            else text
        )

    def finish(self, has_blocks: bool) -> Finish:
        return _checked_address


class PathLanding(UrlLanding):
    """The path and query alone, to be put after an address."""

    start = None

    def finish(self, has_blocks: bool) -> Finish:
        return _checked_segments


def _without_last_slash(evaluate: Evaluate, text: Evaluate) -> Evaluate:
    """A base address is typed with a last slash as often as without, and `//orders` is another path."""

    def base(token: Token) -> str:
        if type(value := evaluate(token)) is not str:
            return cast(str, text(token))
        return value[:-1] if value[-1:] == "/" and value[-2:] != "//" else value

    return base


def _segment(value: Value) -> str:
    text = as_text(value)
    return MARK + (text if _UNRESERVED.fullmatch(text) else quote(text, safe=""))


@lru_cache(maxsize=1024)
def _checked_start(address: str) -> str:
    if not _ADDRESS.fullmatch(address):
        raise Unfit(f"{_NEEDS_SCHEME}; check the config value, also for spaces and line breaks")
    return address


def _checked_address(marked: str) -> str:
    if MARK not in marked:
        return _checked_start(marked)
    # A config value may be empty or cut short, so the origin must be seen to be over before the first other value.
    start = _checked_start(marked[: marked.index(MARK)])
    if not _WHOLE_ORIGIN.match(start):
        raise Unfit(_NEEDS_SCHEME)
    return _checked_segments(marked)


def _checked_segments(marked: str) -> str:
    for segment in marked.partition("?")[0].partition("#")[0].split("/"):
        if MARK in segment and _NO_SEGMENT.fullmatch(segment.replace(MARK, "")):
            raise Unfit("a value in an address's path is empty, `.` or `..`, which would name another path")
    return marked.replace(MARK, "")
