"""Compiles an expression, or the filter of a package. Neither raises, whatever the text."""

from dataclasses import dataclass
from functools import lru_cache

from flows.language.expressions import tree
from flows.language.expressions.builder import Builder
from flows.language.expressions.compiled import CallUse, Compiled, Context, Evaluate, Expect, PathUse, Term
from flows.language.expressions.containers import settled
from flows.language.expressions.errors import Mistake
from flows.language.expressions.kinds import BOOLEAN, LIST, NULL, TEXT, UNKNOWN
from flows.language.expressions.values import UNSETTLED, as_text, items
from flows.language.token import EMPTY_REQUEST, Token
from flows.message.body import Body
from flows.message.values import Value
from flows.message.xml import Nodes


@lru_cache(maxsize=4096)
def compile_expression(text: str, context: Context, expect: Expect | None = None) -> Compiled:
    """The result is plain data, or XML nodes if that is all it is. `expect` asks for something else:

    "boolean" for a guard; "text" as a template would write it; "list" for the items of a loop; "held" for an assign,
    which keeps the nodes inside a list too, so that a later step can still read their children.
    """
    builder = Builder(text, context)
    node = builder.read(0, len(text))
    if expect == "boolean":
        return builder.finish(builder.guard(node), BOOLEAN)
    term = builder.term(node)
    if expect == "text":
        builder.require_writable(node, term)
        return builder.finish(builder.converted(node, term.evaluate, as_text, str), TEXT)
    if expect == "list":
        builder.require(node, term, LIST | NULL)
        return builder.finish(builder.converted(node, term.evaluate, items, list), LIST)
    return builder.finish(whole_result(term, builder.source(node), held=expect == "held"), term.kinds)


def whole_result(term: Term, source: str, *, held: bool = False) -> Evaluate:
    if term.constant or term.plain:
        return term.evaluate
    evaluate = term.evaluate

    def evaluate_whole(token: Token) -> Value:
        value = evaluate(token)
        if type(value) not in UNSETTLED:
            return value
        if type(value) is Nodes:
            return value if len(value) else None
        return value if held else settled(value, source)

    return evaluate_whole


@dataclass(frozen=True, slots=True, eq=False)
class Filter:
    """A function such as `(net, rate) => round(net * rate, 2)`, which sees nothing but its arguments."""

    parameters: tuple[str, ...]
    mistakes: list[Mistake]
    evaluate: Evaluate

    def __call__(self, *arguments: Value) -> Value:
        token = Token(Body.of_value(None), EMPTY_REQUEST, {}, {}, "", 0.0)
        token.locals = dict(zip(self.parameters, arguments, strict=True))
        return self.evaluate(token)


def compile_filter(text: str, timezone: str = "UTC") -> Filter:
    builder = Builder(text, Context(timezone))
    node = builder.read(0, len(text))
    if not isinstance(node, tree.Lambda):
        refusal = Term(lambda token: None) if builder.mistakes else builder.mistake(node, "expected `(a, b) => …`")
        return Filter((), builder.mistakes, builder.finish(refusal.evaluate, UNKNOWN).evaluate)
    builder.context = Context(timezone, locals=node.parameters)
    term = builder.term(node.body)
    outside: list[PathUse | CallUse] = [path for path in builder.paths if path.root not in node.parameters]
    outside += builder.varying_calls
    for use in outside:
        shown = tree.Node(use.start, use.end, 0)
        builder.mistake(shown, f"a filter sees only its arguments, and cannot use `{builder.source(shown)}`")
    compiled = builder.finish(whole_result(term, builder.source(node.body)), term.kinds)
    return Filter(tuple(node.parameters), compiled.mistakes, compiled.evaluate)
