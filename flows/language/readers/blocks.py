"""The body of each kind of block."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, cast

from flows.language import steps
from flows.language.drafts import BRANCH, CALL, FORK, INCLUDE, Draft, Link, LinkKind, Name
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.expressions.paths import ROOTS
from flows.language.nodes import Node
from flows.language.readers.base import Example, Invalid, Key, Reader, Type, Values, table, unexpected
from flows.language.readers.plain import REFERENCE, integer, list_of, required
from flows.language.readers.statements import quoted_text, split_outside_quotes, statements
from flows.language.readers.templated import expression, is_moment
from flows.language.sections import Fence
from flows.language.templates.compiler import guess_landing
from flows.language.workspace import relative_name

_ASSIGNMENT = re.compile(r"""([\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')\s*(\?=|\+=|=(?![=>]))""")

_TAKEN_NAMES = frozenset({*ROOTS, "index", "true", "false", "null", "and", "or", "not", "in"})


def is_loop_name(name: str) -> bool:
    return name.isascii() and name.isidentifier() and name not in _TAKEN_NAMES


def _loop_name(node: Node, _: Reader) -> str:
    if not is_loop_name(node.text):
        raise unexpected(node, "a name of letters, digits and underscores that has no other meaning in expressions")
    return node.text


FOREACH_KEYS = table(
    Key("over", expression("list"), "The list to go through.", required=True),
    Key("do", REFERENCE, "The subflow or flow to run for each element.", required=True),
    Key("as", Type("name", _loop_name), "The name of the element.", default="item"),
    Key("concurrency", integer(1, 256), "How many elements run side by side.", default="1"),
)
SPLIT_KEYS = table(Key("branches", list_of(REFERENCE), "The subflows or flows to run.", required=True))


@dataclass(slots=True)
class BlockSite:
    """A block, with the step round it. `resolve` finds the subflow or flow that a name means."""

    fence: Fence
    reader: Reader
    draft: Draft
    values: Values
    resolve: Callable[[LinkKind, Node], Link]

    def link(self, kind: LinkKind, node: Node) -> Link:
        link = self.resolve(kind, node)
        self.draft.links.append(link)
        return link

    def only_line(self, expected: str) -> Node:
        lines = statements(self.fence.body)
        if len(lines) != 1:
            raise Invalid(f"expected one line, with {expected}", lines[1] if lines else self.fence.tag)
        return lines[0]

    def each_line(self, read: Callable[[Node], Any], expected: str) -> list[Any]:
        lines = statements(self.fence.body)
        if not lines:
            raise Invalid(f"the block is empty; expected lines of {expected}", self.fence.tag)
        line_type = Type("line", lambda line, _: read(line))
        values = [self.reader.read(line, line_type) for line in lines]
        return [required(value) for value in values]

    def whole_expression(self) -> Node:
        if not self.fence.body.text.strip():
            raise Invalid("the block is empty; expected an expression", self.fence.tag)
        return self.fence.body.part()


@dataclass(frozen=True)
class BlockType:
    """A block that `makes` a body can be sent by a call. One with a `result` can be kept with `into`."""

    name: str
    read: Callable[[BlockSite], steps.Block]
    doc: str
    example: Example
    makes: bool = False
    result: bool = False
    step_keys: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()
    keys: Mapping[str, Key] = field(default_factory=dict)


def read_validate(site: BlockSite) -> steps.Validate:
    expected = '`rule | "message" | syntactic` or `semantic`'

    def read_rule(line: Node) -> steps.Rule:
        parts = split_outside_quotes(line, "|")
        if len(parts) != 3:
            raise unexpected(line, expected)
        rule, message, kind = parts
        holds = site.reader.expression(rule, "boolean").evaluate
        text = quoted_text(message, "a message in double quotes")
        if kind.text not in ("syntactic", "semantic"):
            raise unexpected(kind, "`syntactic` or `semantic`", suggestion(kind.text, ("syntactic", "semantic")))
        if "{{" in text:
            site.reader.source.warning(message, "a rule's message is fixed text, so `{{ }}` is shown as it stands")
        return steps.Rule(holds, text, kind.text == "syntactic", rule.text)

    return steps.Validate(tuple(site.each_line(read_rule, expected)))


def read_condition(site: BlockSite) -> steps.Condition:
    return steps.Condition(site.reader.expression(site.whole_expression(), "boolean").evaluate)


def read_route(site: BlockSite) -> steps.Route:
    expected = "`expression -> step`"
    otherwise: list[str] = []

    def read_arm(line: Node) -> steps.Arm | str:
        parts = split_outside_quotes(line, "->")
        if len(parts) != 2 or not all(part.text for part in parts):
            raise unexpected(line, expected)
        guard, target = parts
        site.draft.targets.append(target)
        if otherwise:
            raise Invalid("this line is never tried, because `else` comes before it")
        if guard.text == "else":
            otherwise.append(target.text)
            return target.text
        return steps.Arm(site.reader.expression(guard, "boolean").evaluate, target.text, guard.text)

    arms = site.each_line(read_arm, expected)
    if not otherwise:
        raise Invalid("a route needs a last line `else -> step`, or `else -> end`", site.fence.tag)
    return steps.Route(tuple(arms[:-1]), otherwise[0])


def read_compose(site: BlockSite) -> steps.Compose:
    return steps.Compose(site.reader.expression(site.whole_expression()).evaluate)


def read_ntd(site: BlockSite) -> steps.Ntd:
    fence = site.fence
    body = fence.body
    if fence.indent:
        body = replace(body, text=re.sub(rf"(?m)^[ \t]{{0,{fence.indent}}}", "", body.text), style="")
    format = cast(Literal["json", "xml", "text"], fence.argument.text or guess_landing(body.text))
    if format != "text":
        # An XML declaration must be the very first thing.
        body = body.part() if body.style == "raw" else replace(body, text=body.text.strip())
    return steps.Ntd(format, site.reader.template(body, format).evaluate)


def read_xslt(site: BlockSite) -> steps.Xslt:
    from flows.message.errors import StylesheetError
    from flows.message.xslt import compile_stylesheet

    body, files = site.fence.body.part(), site.reader.files
    name = ""
    if not body.text.startswith("<"):
        body = site.only_line("the name of a stylesheet's file; or a stylesheet")
        name = relative_name(body.text)

    def place(line: int) -> Node:
        lines = body.text.split("\n")
        index = 0 if name else max(0, min(line, len(lines)) - 1)
        start = sum(len(each) + 1 for each in lines[:index])
        return body.part(start, start + len(lines[index]))

    # The text is UTF-8 by now, whatever a pasted declaration says.
    inline = re.sub(r"""\A(<\?xml[^>]*?encoding\s*=\s*["'])[^"']*""", r"\1UTF-8", body.text)
    try:
        stylesheet = compile_stylesheet(files.require(name) if name else inline.encode(), files.read, name)
    except StylesheetError as error:
        raise Invalid(f"{name}:{error.line}: {error}" if name else str(error), place(error.line)) from error
    site.draft.effects += [(effect, place(line)) for effect, line in stylesheet.effects.items()]
    for given in _keys_of(site, "params"):
        if given.text not in stylesheet.params:
            hint = suggestion(given.text, stylesheet.params)
            site.reader.source.error(given, f"the stylesheet has no xsl:param `{excerpt(given.text)}`{hint}")
    return steps.Xslt(stylesheet, site.values.get("params"))


def read_assign(site: BlockSite) -> steps.Assign:
    expected = "`name = expression`, `name ?= expression` or `name += expression`"

    def read_assignment(line: Node) -> steps.Assignment:
        found = _ASSIGNMENT.match(line.text)
        if found is None:
            hint = "; the name stands alone, without `assigns.`" if line.text.startswith("assigns") else ""
            raise unexpected(line, expected, hint)
        name = found[1] if found[1][0] not in "\"'" else quoted_text(line.part(0, found.end(1)), "a name")
        site.draft.writes.setdefault(name, line.end)
        value = site.reader.expression(line.part(found.end()), "held")
        site.draft.holds_moment.append((name, found[2] != "+=" and is_moment(value)))
        return steps.Assignment(name, cast(Literal["=", "?=", "+="], found[2]), value.evaluate)

    return steps.Assign(tuple(site.each_line(read_assignment, expected)))


def read_include(site: BlockSite) -> steps.Include:
    link = site.link(INCLUDE, site.only_line("the name of a library"))
    library = required(link.outline and link.outline.program)
    return steps.Include(library.name, library.main)


def read_call_flow(site: BlockSite) -> steps.CallFlow:
    return steps.CallFlow(_callee_with_assigns(site, CALL), site.values.get("with"))


def read_fork(site: BlockSite) -> steps.Fork:
    return steps.Fork(_callee_with_assigns(site, FORK), site.values.get("with"))


def read_foreach(site: BlockSite) -> steps.Foreach:
    values = site.reader.read_keys(site.fence.entries, FOREACH_KEYS, site.fence.tag, "a foreach block")
    link = site.link(BRANCH, required(values.get("do")))
    link.gives = frozenset({Name("local", values["as"]), Name("local", "index")})
    link.shares_assigns = values["concurrency"] == 1
    return steps.Foreach(required(values.get("over")), link.callee, values["as"], values["concurrency"])


def read_split(site: BlockSite) -> steps.Split:
    values = site.reader.read_keys(site.fence.entries, SPLIT_KEYS, site.fence.tag, "a split block")
    branches: dict[str, steps.Callee] = {}
    for node in required(values.get("branches")):
        if node.text in branches:
            site.reader.source.error(node, f"the branch `{excerpt(node.text)}` is repeated")
        branches[node.text] = site.link(BRANCH, node).callee
    if not branches:
        raise Invalid("a split needs at least one branch", site.fence.entries["branches"].value)
    return steps.Split(branches)


def _callee_with_assigns(site: BlockSite, kind: LinkKind) -> steps.Callee:
    link = site.link(kind, site.only_line("the name of a subflow or a flow"))
    link.gives = frozenset(Name("assign", key.text) for key in _keys_of(site, "with"))
    return link.callee


def _keys_of(site: BlockSite, step_key: str) -> list[Node]:
    entry = site.draft.section.entries.get(step_key)
    return [inner.key for inner in entry.value.entries.values()] if entry else []
