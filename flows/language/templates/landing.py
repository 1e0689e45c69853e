"""What a template is made for: how its values are written, and how its result is checked."""

import html
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from flows.language.expressions import tree
from flows.language.expressions.compiled import Evaluate
from flows.language.expressions.errors import Malformed, Unfit
from flows.language.expressions.values import as_text
from flows.language.templates.skeleton import DeadEnd, Language
from flows.language.templates.syntax import Output, Text
from flows.message.values import Value

if TYPE_CHECKING:
    from flows.language.expressions.builder import Builder

Finish = Callable[[str], str]

# Stands before each value that came from outside, until the whole address or path has been checked.
MARK = "\0"
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f]")


class TextLanding(Language):
    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        """The closure that gives the text of one `{{ }}`."""
        return written(builder, node, as_text, str)

    def finish(self, has_blocks: bool) -> Finish | None:
        """The check that the whole text needs, if any."""
        return None


def written(builder: "Builder", node: tree.Node, write: Callable[[Value], str], fits: type | None = None) -> Evaluate:
    term = builder.term(node)
    builder.require_writable(node, term)
    return builder.converted(node, term.evaluate, write, fits)


def refuse_in_text(pattern: re.Pattern[str], text: Text, message: str) -> None:
    if found := pattern.search(text.text):
        raise Malformed(text.start + found.start(), message, text.start + found.end())


class HtmlLanding(TextLanding):
    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        return written(builder, node, lambda value: html.escape(as_text(value)))


class HeaderLanding(TextLanding):
    def after_text(self, state: None, text: Text) -> None:
        refuse_in_text(_CONTROL, text, "a header cannot hold a line break or another control character")

    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        return written(builder, node, _header_text)


def _header_text(value: Value) -> str:
    text = as_text(value)
    if _CONTROL.search(text):
        raise Unfit("a header cannot hold a line break or another control character")
    return text


_NOT_IN_FILE_NAME = re.compile(r"[/\\\x00-\x1f\x7f]")
_NOT_IN_FILE_PATH = re.compile(r"[\\\x00-\x1f\x7f]")
_BAD_FILE_PATH = "a file's path lies inside the tenant's folder, and no part of it is empty, `.` or `..`"


class FileLanding(TextLanding):
    """The state is the part of the path since its last slash."""

    start = ""

    def after_text(self, state: str, text: Text) -> str:
        refuse_in_text(_NOT_IN_FILE_PATH, text, "a file's path holds no control character, and its separator is `/`")
        *folders, name = (state + text.text).split("/")
        if any(folder in ("", "..") for folder in folders):
            raise DeadEnd(text.start, _BAD_FILE_PATH, text.start + len(text.text))
        return name[:3]

    def after_output(self, state: str, output: Output) -> str:
        return "x"

    def end(self, state: str, offset: int) -> None:
        if state in ("", ".", ".."):
            raise DeadEnd(offset, _BAD_FILE_PATH)

    def writer(self, builder: "Builder", node: tree.Node, spot: str) -> Evaluate:
        return written(builder, node, _file_name)

    def finish(self, has_blocks: bool) -> Finish:
        return _checked_file_path


def _file_name(value: Value) -> str:
    text = as_text(value)
    if _NOT_IN_FILE_NAME.search(text):
        raise Unfit(
            "a value is one part of a file's path, so it cannot hold a slash, a backslash or a control character"
        )
    return MARK + text


def _checked_file_path(marked: str) -> str:
    for part in marked.split("/"):
        name = part.replace(MARK, "")
        if name in ("", "..") or (name == "." and MARK in part):
            raise Unfit(_BAD_FILE_PATH)
    return marked.replace(MARK, "")
