"""A flow with `each: row` never sees a table, so a test or a dry run that is given one runs one of its rows."""

from msgspec.structs import replace

from flows.delivery.incoming import Incoming
from flows.language.program import Program
from flows.message import json
from flows.message.body import JSON, Body
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.media import as_table


def takes_rows(program: Program) -> bool:
    return program.files is not None and program.files.by_row


def one_row(program: Program, incoming: Incoming) -> Incoming:
    """The row that the fact `row` names, or else the first. Any other message stays as it is. Raises MessageError."""
    table = Body.of_bytes(incoming.body, as_table(incoming.content_type), program.read_options)
    if not takes_rows(program) or incoming.subflow or not FORMATS[table.format].is_table:
        return incoming
    facts = incoming.facts or {}
    rows = dict(table.numbered_rows())  # A mistake in any row refuses the whole file.
    if not rows:
        raise MessageError("the table has no rows")
    if (number := facts.get("row", min(rows))) not in rows:
        raise MessageError(f"the table has no row {number}; its rows go from {min(rows)} to {max(rows)}")
    body = json.encode(rows[int(number)])
    return replace(incoming, content_type=JSON, body=body, facts=facts | {"row": number}, internal=True)
