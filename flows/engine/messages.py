"""Making messages, and deciding whose fault it is when one cannot be used."""

import asyncio

from flows.engine.errors import FlowError
from flows.engine.lost import or_empty
from flows.language.expressions.errors import ExpressionError
from flows.message import charsets
from flows.message.body import Body, ReadOptions
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.formats.multipart import Multipart
from flows.message.formats.plain import Bytes
from flows.message.media import media_of
from flows.message.schemas import Schema, SchemaError
from flows.message.tables import CsvOptions


class ReplyOptions(ReadOptions):
    """How a far end's reply is read. It also marks the body as one."""

    __slots__ = ()


def retyped(body: Body, content_type: str) -> Body:
    """The same message as another content type. Its bytes are kept wherever they can be."""
    wanted = media_of(content_type)
    old, new = FORMATS[body.format], FORMATS[wanted.format]
    is_text = old.is_json and new.is_plain and isinstance(body.value, str)
    converts = old is not new and not (old.is_plain or new.is_plain)
    if is_text or converts or type(new) is Multipart:
        return Body.of_value(body.value, content_type)
    charset = body.options.charset_of(body.raw, body.content_type)
    if wanted.charset is None:
        needs_label = charset and charsets.lookup(charset).name != "utf-8"
        return Body.of_bytes(body.raw, f"{content_type}; charset={charset}" if needs_label else content_type)
    if type(old) is Bytes or charsets.lookup(charset).name == charsets.lookup(wanted.charset).name:
        return Body.of_bytes(body.raw, content_type)
    if old is new and old.embeds_charset:
        return Body.of_value(body.value, content_type)
    return Body.of_bytes(charsets.encode(body.text, wanted.charset), content_type)


def unreadable(body: Body, incoming: Body | None) -> FlowError | None:
    try:
        or_empty(body).value  # noqa: B018
    except MessageError as cause:
        return blame(body, incoming, "unreadable", f"cannot be read: {cause}")
    return None


def explain(cause: Exception, incoming: Body | None, *bodies: Body) -> FlowError:
    """Any exception as a FlowError. `bodies` are those that were being read."""
    if isinstance(cause, FlowError):
        return cause
    error = None
    if isinstance(cause, MessageError):
        for body in bodies:
            error = error or unreadable(body, incoming)
        error = error or FlowError("message", str(cause))
    elif isinstance(cause, ExpressionError):
        error = FlowError("expression", str(cause))
    else:
        # The text of an exception that nobody foresaw may hold anything, and this message reaches the caller.
        error = FlowError("internal", f"an unexpected {type(cause).__name__} in Farend")
    error.__cause__ = cause
    return error


async def checked(schema: Schema, body: Body, incoming: Body | None, coerce: bool, csv: CsvOptions | None) -> Body:
    try:
        if schema.heavy(body):
            return await asyncio.to_thread(schema.check, body, coerce, csv)
        return schema.check(body, coerce, csv)
    except SchemaError as cause:
        problem = f"does not fit its schema: {'; '.join(cause.failures)}"
        raise blame(body, incoming, "schema", problem, tuple(cause.failures)) from cause
    except Exception as cause:
        raise explain(cause, incoming, body) from cause


def blame(body: Body, incoming: Body | None, kind: str, problem: str, failures: tuple[str, ...] = ()) -> FlowError:
    if body is incoming:
        return FlowError(kind, f"the message {problem}", status=400, outcome="rejected", failures=failures)
    if type(body.options) is ReplyOptions:
        return FlowError(kind, f"the far end's reply {problem}", status=502, failures=failures, far_body=body)
    return FlowError(kind, f"the result {problem}", failures=failures)
