"""Where today's code keeps what the release stored. When a name moves, this is the only file here to change."""

from connectors.calls import Decided, Reply
from connectors.files.offers import Item
from connectors.models.connection import Tokens
from connectors.wire import Loss
from flows.delivery.answers import Answer
from flows.delivery.incoming import Incoming
from flows.delivery.ledger.entries import Entry
from flows.delivery.recording.record import (
    CallRecord,
    ErrorRecord,
    Forked,
    Notes,
    Part,
    Record,
    RerunData,
    decode_record,
)
from flows.message.storage import unpack
from flows.message.xml import Leaf
from tenants.crypto import unseal
from tests.released.tables import Reader

# The texts are the released names, and never change.
STRUCTS = {
    "Answer": Answer,
    "CallRecord": CallRecord,
    "Entry": Entry,
    "ErrorRecord": ErrorRecord,
    "Forked": Forked,
    "Incoming": Incoming,
    "Leaf": Leaf,
    "Loss": Loss,
    "Notes": Notes,
    "Part": Part,
    "Record": Record,
    "Reply": Reply,
    "Scene": RerunData,
    "Tokens": Tokens,
}
# The released name of a field, and its name now.
RENAMED_FIELDS = {"Record.scene": "rerun_data"}
NEVER_STORED = {Item}
# Added since storage format 1, so its fixtures cannot hold them. The next release's fixtures must.
NEWER_STRUCTS = {Decided}
NEWER_TABLES = {"connectors_turns", "flows_decision", "flows_farend", "flows_incident"}
# What `restore` writes itself, as the release worded it and as it reads now.
REWORDED = {"it has a write whose `idempotency` is none": "it has a write that is not safe to repeat"}

READER = Reader(STRUCTS, unseal, unpack, decode_record, RENAMED_FIELDS)
