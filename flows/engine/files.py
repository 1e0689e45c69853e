"""A step's `file`. To the port it is a call like any other, so the ledger, the journal and tests treat it as one."""

from connectors.calls import FILE_SCHEME, OVERWRITE, WRITE_FILE, Call, CallFailed, Contract
from flows.engine.errors import FlowError
from flows.engine.frame import Frame, Part
from flows.language.program import FileWrite
from flows.message.body import Body

_CONTRACT = Contract(writes=True, idempotency="inherent")


def write_file(file: FileWrite) -> Part:
    async def part(frame: Frame, result: Body) -> Body:
        token = frame.token
        headers = [("content-type", result.content_type), *([OVERWRITE] if file.overwrite else [])]
        call = Call(token.place, _CONTRACT, WRITE_FILE, FILE_SCHEME + file.path(token), headers, result.raw)
        try:
            await frame.run.port.call(call)
        except CallFailed as failed:
            raise FlowError.of_call(failed) from failed
        return result

    return part
