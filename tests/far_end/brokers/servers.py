"""This machine's RabbitMQ and Mosquitto, of which a test uses only what it makes, and an SFTP server of its own."""

import asyncio
import secrets
import socket
import ssl
import threading
from contextlib import ExitStack, suppress

import aiormq
import asyncssh
import pytest
from paho.mqtt import client as mqtt

from tests.far_end.accounts import add_connection
from tests.support import eventually

PASSWORD = "a p%41ss/word:@#é"


def require(name, port):
    try:
        socket.create_connection(("127.0.0.1", port), 2).close()
    except OSError:
        pytest.skip(f"{name} is not listening on 127.0.0.1:{port}")


def own_name():
    return f"farend-test-{secrets.token_hex(6)}"


def trigger_error(tenant, flow, text):
    def look():
        rows = tenant.installation.run("trigger", "list", tenant.slug, "--json").rows()
        return any(row["flow"] == flow and text in (row["error"] or "") for row in rows)

    eventually(look, what=f"{flow} to fail with {text!r}")


class Background(ExitStack):
    """An event loop in a thread."""

    def __init__(self):
        super().__init__()
        self.loop = asyncio.new_event_loop()
        thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        thread.start()
        self.callback(self.loop.close)
        self.callback(thread.join)
        self.callback(self.loop.call_soon_threadsafe, self.loop.stop)

    def run(self, work):
        async def awaited():
            return await work()

        return asyncio.run_coroutine_threadsafe(awaited(), self.loop).result(30)


class Rabbit(Background):
    port = 5672

    def __init__(self):
        require("RabbitMQ", self.port)
        super().__init__()
        connection = self.run(lambda: aiormq.connect(f"amqp://guest:guest@127.0.0.1:{self.port}/"))
        self.callback(self.run, connection.close)
        self.channel = self.run(connection.channel)

    def connect(self, tenant, name="main", password="guest", **settings):
        settings = {"host": "127.0.0.1", "port": self.port, "user": "guest", "tls": "none"} | settings
        add_connection(tenant, "amqp", name, settings=settings, secrets={"password": password})

    def queue(self, name=None, **arguments):
        name = name or own_name()
        arguments["x-expires"] = 600_000
        self.run(lambda: self.channel.queue_declare(name, durable=True, arguments=arguments))
        self.callback(self.delete, name)
        return name

    def delete(self, queue):
        self.run(lambda: self.channel.queue_delete(queue))

    def exchange(self, **queues_by_key):
        """It goes when its queues have."""
        name = own_name()
        self.run(lambda: self.channel.exchange_declare(name, exchange_type="topic", auto_delete=True))
        for key, queue in queues_by_key.items():
            self.run(lambda key=key, queue=queue: self.channel.queue_bind(queue, name, key))
        return name

    def send(self, queue, *bodies, **properties):
        def publish(body):
            made = aiormq.spec.Basic.Properties(**properties)
            return self.channel.basic_publish(body, routing_key=queue, properties=made)

        self.run(lambda: asyncio.gather(*map(publish, bodies)))

    def take(self, queue):
        taken = []
        while (message := self.run(lambda: self.channel.basic_get(queue, no_ack=True))).delivery_tag:
            taken.append(message)
        return taken

    def state(self, queue):
        return self.run(lambda: self.channel.queue_declare(queue, passive=True))


class Mosquitto(ExitStack):
    port = 1883

    def __init__(self):
        require("Mosquitto", self.port)
        super().__init__()
        self.topic, self.seen = own_name(), []
        self.client = self._client("")
        self.client.on_message = lambda _, __, message: self.seen.append(message)
        self._subscribe(self.client, f"{self.topic}/out/#")
        self.callback(self._leave, self.client)

    def connect(self, tenant, name="main", **settings):
        settings = {"host": "127.0.0.1", "port": self.port, "tls": "none"} | settings
        add_connection(tenant, "mqtt", name, settings=settings)

    def session(self, topic):
        """The id of a session that keeps what is sent to this topic from now on."""
        name = own_name()
        client = self._client(name, clean=False)
        self._subscribe(client, f"{self.topic}/{topic}")
        self._leave(client)
        self.callback(lambda: self._leave(self._client(name)))
        return name

    def send(self, topic, *bodies, **options):
        if options.get("retain") and any(bodies):
            self.callback(self.send, topic, b"", retain=True)
        for sent in [self.client.publish(f"{self.topic}/{topic}", body, **{"qos": 1} | options) for body in bodies]:
            sent.wait_for_publish(20)

    def _client(self, name, clean=True):
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        eventually(client.is_connected)
        return client

    def _subscribe(self, client, topic):
        granted = []
        client.on_subscribe = lambda *_: granted.append(True)
        client.subscribe(topic, 1)
        eventually(lambda: granted)

    def _leave(self, client):
        client.disconnect()
        client.loop_stop()


class Sftp(Background):
    """It serves `root` to the user `partner`. `before_rename(old, new)` is called in the server's thread."""

    def __init__(self, root):
        super().__init__()
        self.root, self.connections = root, []
        self.host_key, self.user_key = (asyncssh.generate_private_key("ssh-ed25519") for _ in range(2))
        self.before_rename = lambda old, new: None
        outer = self

        class Logins(asyncssh.SSHServer):
            def connection_made(self, connection):
                outer.connections.append(connection)

            def password_auth_supported(self):
                return True

            def public_key_auth_supported(self):
                return True

            def validate_password(self, user, password):
                return (user, password) == ("partner", PASSWORD)

            def validate_public_key(self, user, key):
                return key.public_data == outer.user_key.public_data

        class Files(asyncssh.SFTPServer):
            def rename(self, old, new):
                outer.before_rename(old, new)
                super().rename(old, new)

        server = self.run(
            lambda: asyncssh.listen(
                "127.0.0.1",
                0,
                server_factory=Logins,
                server_host_keys=[self.host_key],
                sftp_factory=lambda channel: Files(channel, bytes(root)),
            )
        )
        self.port = server.get_port()
        self.callback(self.run, lambda: self._close(server))

    def connect(self, tenant, name="main", secrets=None, **settings):
        pinned = self.host_key.export_public_key().decode()
        settings = {"host": "127.0.0.1", "port": self.port, "user": "partner", "host_key": pinned} | settings
        add_connection(tenant, "sftp", name, settings=settings, secrets=secrets or {"password": PASSWORD})

    def drop(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content)

    def names(self, folder):
        return sorted(path.name for path in (self.root / folder).glob("*") if path.is_file())

    def cut(self):
        for connection in self.connections:
            connection.abort()

    async def hang_up(self):
        self.cut()
        await asyncio.gather(*(each.wait_closed() for each in self.connections))

    async def _close(self, server):
        server.close()
        await self.hang_up()
        await server.wait_closed()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


class TlsFront(Background):
    """Speaks TLS in front of a port."""

    def __init__(self, port, pem_file):
        super().__init__()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem_file)
        writers = []

        async def copy(reader, writer):
            writers.append(writer)
            with suppress(OSError):
                while data := await reader.read(2**16):
                    writer.write(data)
            writer.transport.abort()

        async def serve(reader, writer):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

        async def close():
            server.close()
            for writer in writers:
                writer.transport.abort()
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

        server = self.run(lambda: asyncio.start_server(serve, "127.0.0.1", 0, ssl=context))
        self.port = server.sockets[0].getsockname()[1]
        self.callback(self.run, close)
