"""A step's HTTP call."""

from collections.abc import Awaitable, Callable
from hashlib import sha256

from connectors.calls import Call, CallFailed, Contract, Reply
from connectors.http.request import with_query
from flows.engine.errors import FlowError
from flows.engine.frame import CachedRead, Frame
from flows.engine.lost import response_of
from flows.engine.places import step_of
from flows.language.expressions.values import as_text
from flows.language.program import Program
from flows.language.steps import CHECK, Action, Endpoint, Step
from flows.language.token import Response, Token
from flows.message.body import Body

Prepare = Callable[[Token, Body], Call]
Send = Callable[[Frame, Call], Awaitable[Reply]]


def contract_of(program: Program, step: Step, call: Endpoint | Action) -> Contract:
    writes = step.footprint().writes
    return Contract(
        writes=writes,
        idempotency=call.idempotency,
        timeout=call.timeout,
        max_size=call.max_size,
        accept=call.accept if isinstance(call, Endpoint) else frozenset(),
        retry=call.retry,
        errors=call.errors,
        idempotency_window=call.idempotency_window or program.idempotency_window,
        check_after=step.on_unknown.after if step.on_unknown else None,
        optional=not writes and step.on_error != "halt_flow",
        swallows=step.on_error != "halt_flow",
    )


def preparer(contract: Contract, endpoint: Endpoint) -> Prepare:
    """The address and headers see the message as the step found it; the body is the step's result so far."""
    method, url, query, key = endpoint.method, endpoint.url, endpoint.query, endpoint.idempotency_key
    named = [(name.lower(), value) for name, value in endpoint.headers]
    sends_body = endpoint.sends_body
    labels_body = sends_body and "content-type" not in dict(named)
    refresh = endpoint.cache == "force"

    def prepare(token: Token, body: Body) -> Call:
        address = url(token)
        if query:
            address = with_query(address, _query_pairs(endpoint, token))
        headers = [(name, value(token)) for name, value in named] if named else []
        if labels_body and body.content_type:
            headers.append(("content-type", body.content_type))
        raw = body.raw if sends_body else None
        return Call(token.place, contract, method, address, headers, raw, key(token) if key else None, refresh)

    return prepare


def _query_pairs(endpoint: Endpoint, token: Token) -> list[tuple[str, str]]:
    pairs = []
    for name, evaluate in endpoint.query:
        given = evaluate(token)
        for value in given if isinstance(given, list) else [given]:
            if value is None:
                # Leaving a filter out would quietly ask the far end for everything.
                raise FlowError("expression", f'query `{name}` is null; add `?? ""`, or `?? []` to leave it out')
            pairs.append((name, as_text(value)))
    return pairs


async def send(frame: Frame, call: Call) -> Reply:
    try:
        reply = await frame.run.port.call(call)
    except CallFailed as failed:
        frame.token.response = Response(failed.reply.status, failed.reply.headers) if failed.reply else None
        raise FlowError.of_call(failed) from failed
    except FlowError:
        frame.token.response = None
        raise
    frame.token.response = response_of(reply)
    return reply


def through(connection: str, send: Send) -> Send:
    """Sends with the credentials of an `http` connection."""

    def connected(frame: Frame, call: Call) -> Awaitable[Reply]:
        call.connection = frame.run.port.connection("http", connection)
        return send(frame, call)

    return connected


async def send_cached(frame: Frame, call: Call) -> Reply:
    run = frame.run
    if CHECK in call.place:
        return await send(frame, call)  # What was read before the write says nothing about it.
    account, action = call.connection, call.action
    through = (account and (account.connector, account.name), action and action.spec.name)
    request = repr((call.method, call.url, call.headers, call.body, sorted(call.contract.accept), through))
    digest = sha256(request.encode()).hexdigest()
    if run.cache is None:
        run.cache = {}
    cached = run.cache.setdefault(digest, CachedRead())
    async with cached.turn:
        if cached.reply is None or call.refresh:
            if frame.group is not None and not call.refresh:
                # Which of several branches gets here first varies, and the next attempt must find this read again.
                call.place = f"{step_of(call.place)}#{digest[:24]}"
            cached.reply = await send(frame, call)
    frame.token.response = response_of(cached.reply)
    return cached.reply
