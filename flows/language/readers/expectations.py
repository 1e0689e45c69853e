"""What a Test section gives a flow, and what it expects."""

from datetime import UTC, datetime

from flows.language.nodes import Node
from flows.language.program import Answer
from flows.language.readers.base import Invalid, Key, Reader, Type, Values, table, unexpected
from flows.language.readers.http import HEADER_NAME, METHOD, STATUS
from flows.language.readers.plain import DATA, DATA_MAP, TEXT, choice, integer, list_of, map_of, text_of

HEADER_VALUES = map_of(TEXT, HEADER_NAME)

ANSWER_KEYS = table(
    Key("status", STATUS, "The status of the reply.", default="200"),
    Key("headers", HEADER_VALUES, "Its headers."),
    Key("body", DATA, "Its body."),
)
SENT_KEYS = table(
    Key("method", METHOD, "The method of the call."),
    Key("url", TEXT, "Its address."),
    Key("query", DATA_MAP, "Parameters that it must have."),
    Key("headers", HEADER_VALUES, "Headers that it must have."),
    Key("body", DATA, "Its body."),
)
FORK_KEYS = table(Key("to", TEXT, "The subflow or flow."), Key("body", DATA, "Its message."))
CORRELATION_KEYS = table(
    Key("state", DATA, "What the opening step stored.", required=True),
    Key("key", TEXT, "Its key, where the flow has no `correlation_key` to give it."),
)
DELIVERY_KEYS = table(
    Key("door", TEXT, "The door that the message came by.", default="http"),
    Key("file", TEXT, "The file's name."),
    Key("row", integer(1, 10**12), "The row's number."),
    Key("due", TEXT, "The instant at which a schedule was due."),
)
_FAILURE = choice("timeout", "refused")


def _answer(node: Node, reader: Reader) -> Answer:
    if node.kind == "scalar":
        return Answer(failure=_FAILURE.read(node, reader))
    return Answer(**reader.read_map(node, ANSWER_KEYS))


def _sent(node: Node, reader: Reader) -> Values:
    return reader.read_map(node, SENT_KEYS)


def _instant(node: Node, _: Reader) -> datetime:
    expected = "an instant with its offset, such as 2027-03-01T09:00:00Z"
    try:
        instant = datetime.fromisoformat(text_of(node, expected))
        if instant.tzinfo is not None:
            return instant.astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise unexpected(node, expected) from error
    raise Invalid(f"`{node.text}` has no offset; expected {expected}")


ANSWERS = map_of(list_of(Type("replies", _answer, keys=ANSWER_KEYS)))
SENT = map_of(list_of(Type("calls", _sent, keys=SENT_KEYS)))
FORKS = list_of(Type("forks", lambda node, reader: reader.read_map(node, FORK_KEYS), keys=FORK_KEYS))
CORRELATION = Type("map", lambda node, reader: reader.read_map(node, CORRELATION_KEYS), keys=CORRELATION_KEYS)
DELIVERY = Type("map", lambda node, reader: reader.read_map(node, DELIVERY_KEYS), keys=DELIVERY_KEYS)
INSTANT = Type("instant", _instant)
OUTCOME = choice("delivered", "filtered", "rejected", "failed", "unknown")
