"""A connector for a broker that sends a JSON document a line, and is answered with the number of each that is taken."""

import asyncio
import json
from contextlib import closing

from connectors.bindings.base import Binding, Event
from connectors.wire import ActionFailed


class Lines(Binding):
    async def subscribe(self, trigger, input, accept, context):
        fields = context.connection.fields
        [address, *_] = await context.addresses(fields["host"], fields["port"])
        reader, writer = await asyncio.open_connection(address, fields["port"], limit=2**20)

        async def acknowledge(stored, number):
            await stored
            writer.write(b"%d\n" % number)

        with closing(writer):
            writer.write(context.connection.secrets["token"].encode() + b"\n")
            async with asyncio.TaskGroup() as group:
                async for line in reader:
                    if not line.startswith(b"{"):
                        raise ActionFailed("refused", line.decode().strip())
                    message = json.loads(line)
                    group.create_task(acknowledge(accept(Event(message)), message["event"]))
