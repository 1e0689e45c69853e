"""A step's `file`. To the port it is a call like any other, so the ledger, the journal and tests treat it as one."""

from connectors.calls import FILE_SCHEME, FIND_FILE, OVERWRITE, WRITE_FILE, Call, CallFailed, Contract, Reply
from flows.engine.errors import CheckFirst, FlowError
from flows.engine.frame import Frame, Part
from flows.language.steps import CHECK, FileWrite
from flows.message.body import Body

_LOOKING = Contract(writes=False, idempotency="inherent", accept=frozenset({404}))


def write_file(file: FileWrite) -> Part:
    contract = Contract(
        writes=True, idempotency=file.idempotency, check_after=0 if file.idempotency == "none" else None
    )

    async def part(frame: Frame, result: Body) -> Body:
        token, port = frame.token, frame.run.port
        headers = [("content-type", result.content_type), *([OVERWRITE] if file.overwrite else [])]
        call = Call(token.place, contract, WRITE_FILE, FILE_SCHEME + file.path(token), headers, result.raw)
        try:
            try:
                await port.call(call)
            except CheckFirst:
                await _require_file(frame, call)
                port.settle_doubt(call.place, Reply(201, [], b""), "a look at the file")
                await port.call(call)
        except CallFailed as failed:
            raise FlowError.of_call(failed) from failed
        return result

    return part


async def _require_file(frame: Frame, write: Call) -> None:
    """A file that is there proves the write. One that is not proves nothing, since its reader may have taken it."""
    look = Call(f"{write.place}{CHECK}/find", _LOOKING, FIND_FILE, write.url, write.headers[:1], write.body)
    why, retryable = "it is not there now, but its reader may have collected it", False
    try:
        if (await frame.run.port.call(look)).status == 200:
            return
    except CallFailed as failed:
        why, retryable = str(failed), failed.failure == "retryable"
    text = f"the file may have been written, so it is not written again: {why}"
    raise FlowError("check", text, status=504, outcome="unknown", retryable=retryable, parks=True, in_doubt=True)
