import asyncio

import pytest
from pamqp.body import ContentBody
from pamqp.commands import Basic
from pamqp.frame import marshal
from pamqp.header import ContentHeader
from pamqp.heartbeat import Heartbeat

from connectors.standard.amqp.deliveries import Deliveries

BEAT = Heartbeat.marshal()


def message(tag, *pieces):
    header = ContentHeader(0, sum(map(len, pieces)), Basic.Properties(message_id=f"m{tag}"))
    frames = [Basic.Deliver("consumer", tag, False, "", "queue"), header, *map(ContentBody, pieces)]
    return [marshal(each, 1) for each in frames]


def read(stream, step, refused=None):
    """What was delivered, what failed, and what is left for the library."""
    seen, failures = [], []

    def delivered(delivery, properties, body, problems):
        if delivery.delivery_tag == refused:
            raise ValueError("refused")
        seen.append((delivery.delivery_tag, properties.message_id, body))

    async def feed():
        reader = Deliveries(delivered, failures.append)
        for start in range(0, len(stream), step):
            reader.feed_data(stream[start : start + step])
        reader.feed_eof()
        return await reader.read()

    return seen, failures, asyncio.run(feed())


@pytest.mark.parametrize("step", [1, 7, 50, 1000])
def test_messages_come_whole_and_in_order_wherever_the_stream_is_cut(step):
    cancel, split = marshal(Basic.Cancel("consumer"), 1), message(3, b"ab", b"cd")
    stream = b"".join([*message(1, b"one"), *message(2), *split[:3], BEAT, split[3], cancel])
    seen, failures, left = read(stream, step)
    assert seen == [(1, "m1", b"one"), (2, "m2", b""), (3, "m3", b"abcd")]
    assert (failures, left.replace(BEAT, b"")) == ([], cancel)


def test_a_broker_that_only_delivers_is_not_silent():
    assert read(b"".join(message(1, b"one")), 1000)[2] == BEAT


def test_nothing_is_delivered_after_a_failure():
    seen, failures, _ = read(b"".join(part for tag in (1, 2, 3) for part in message(tag, b"x")), 1000, refused=2)
    assert (seen, list(map(str, failures))) == ([(1, "m1", b"x")], ["refused"])


def test_another_protocol_is_left_to_the_library():
    answer = b"HTTP/1.1 400 Bad Request\r\n\r\n"
    assert read(answer, 3) == ([], [], answer)
