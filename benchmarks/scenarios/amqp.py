"""The meter flow fed by this machine's RabbitMQ, timed from the release of a full queue to the last delivery."""

import asyncio
import time
from collections.abc import Iterator
from secrets import token_hex

import aiormq

from benchmarks.messages import reading
from benchmarks.processes import FILES, InvalidRun, wait_until
from benchmarks.rig import Rig
from benchmarks.table import Row, Sample

MESSAGES_A_SECOND = 3000


def run(rig: Rig) -> Iterator[Row]:
    queue, count, body = f"farend-bench-{token_hex(6)}", MESSAGES_A_SECOND * rig.seconds, reading().body.encode()
    call = rig.enter_context(asyncio.Runner()).run
    try:
        connection = call(aiormq.connect("amqp://guest:guest@127.0.0.1:5672/?heartbeat=0"))
    except OSError as error:
        raise InvalidRun("it needs RabbitMQ on 127.0.0.1:5672, with the user guest.") from error
    rig.callback(lambda: call(connection.close()))
    channel = call(connection.channel())
    rig.callback(lambda: call(channel.queue_delete(queue)))

    farend = rig.install("meter-queued")
    settings = ("--set", "host=127.0.0.1", "--set", "tls=none", "--set", "user=guest", "--secret", "password=guest")
    farend.command("connection", "add", "bench", "amqp", "main", *settings)
    farend.command("config", "set", "bench", "QUEUE", queue)
    farend.command("publish", str(FILES / "meter-amqp.flow.md"))
    rig.enter_context(farend.running())

    async def fill() -> aiormq.abc.AbstractChannel:
        """A new queue that serves only its first consumer, which holds the messages back while they are sent."""
        holder = await connection.channel()
        await holder.basic_qos(prefetch_count=1)
        await holder.queue_delete(queue)
        # If the name is back at once, RabbitMQ may keep Farend as a consumer, tell it nothing and send it nothing.
        await asyncio.sleep(0.1)
        await holder.queue_declare(queue, durable=True, arguments={"x-single-active-consumer": True})
        await holder.basic_consume(queue, lambda _: None)
        for start in range(0, count, 500):
            await asyncio.gather(*(send() for _ in range(start, min(start + 500, count))))
        return holder

    async def send() -> None:
        properties = aiormq.spec.Basic.Properties(content_type="application/json", delivery_mode=2)
        await channel.basic_publish(body, routing_key=queue, properties=properties)

    def released_and_drained() -> Sample:
        holder = call(fill())
        wait_until(lambda: call(channel.queue_declare(queue, passive=True)).consumer_count == 2, "Farend to subscribe")
        before, started = rig.receiver.count(), time.perf_counter()
        call(holder.close())
        rig.receiver.wait_for(before + count)
        return Sample(count / (time.perf_counter() - started))

    rounds = rig.alternate(
        lambda: rig.journalled(farend, released_and_drained),
        lambda: rig.queue_rate(farend, "meter-queued", reading()),
    )
    yield Row("AMQP in, HTTP out", "the queued flow", "0.7x", rounds)
