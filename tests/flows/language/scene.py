"""Compile a text and run it on a message, as a step would."""

from flows.language.expressions.compiled import Context
from flows.language.expressions.compiler import compile_expression
from flows.language.templates.compiler import compile_template
from flows.language.token import RequestParts, Token
from flows.message import json
from flows.message.body import Body

# 2027-01-31T22:30:00Z, when it is already February in Bucharest.
STARTED = 1801434600.0


def token_for(message=None, *, xml=None, headers=(), query="", ctx=None, **fields):
    body = Body.of_bytes(xml.encode(), "application/xml") if xml else Body.of_value(message)
    token = Token(body, RequestParts(list(headers), query, {}), ctx or {}, {"id": "d1"}, "seed", STARTED)
    for name, value in fields.items():
        setattr(token, name, value)
    return token


def run(compiled, token):
    assert compiled.mistakes == []
    return compiled.evaluate(token)


def evaluate(text, message=None, *, expect=None, context=None, **scene):
    return run(compile_expression(text, context or Context(), expect), token_for(message, **scene))


def as_json(text, message=None, **scene):
    """The result as the far end would get it, so that spelling and types both count."""
    return json.encode(evaluate(text, message, **scene)).decode()


def render(text, landing, message=None, **scene):
    return run(compile_template(text, Context(), landing), token_for(message, **scene))


def refusal(text, expect=None, landing=None):
    """The only mistake in a text, and the rest of the text from where it is."""
    compiled = compile_template(text, Context(), landing) if landing else compile_expression(text, Context(), expect)
    (mistake,) = compiled.mistakes
    return mistake.message, text[mistake.offset :]
