"""A write to a broker, a file server or a mail server is in doubt only once it can take effect."""

import socket
from contextlib import ExitStack, suppress

import httpx
import pytest

from tests.far_end.accounts import add_connection
from tests.far_end.brokers.flows import acting
from tests.far_end.proxy import Proxy
from tests.far_end.standard.test_smtp import HELLO, Mailbox, serving
from tests.support import eventually


@pytest.mark.database
def test_a_kill_parks_a_write_that_went_out_and_none_that_was_connecting(rabbit, mosquitto, sftp, new_installation):
    site, mailbox, queue = new_installation(FAREND_LEASE=1), Mailbox(), rabbit.queue()
    tenant = site.tenant()
    writes = {
        "amqp": ("amqp.publish", {"routing_key": queue, "body": "{{ $.n }}"}),
        "mqtt": ("mqtt.publish", {"topic": f"{mosquitto.topic}/out", "body": "{{ $.n }}"}),
        "sftp": ("sftp.put", {"path": "{n}", "params": {"n": "{{ $.n }}"}, "body": "a"}),
        "smtp": ("smtp.send", HELLO | {"text": "{{ $.n }}"}),
    }
    with ExitStack() as stack:
        ports = rabbit.port, mosquitto.port, sftp.port, stack.enter_context(serving(mailbox))
        silent = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        silent.settimeout(20)
        proxies = {name: stack.enter_context(Proxy(silent.getsockname()[1])) for name in writes}
        for name, server in (("amqp", rabbit), ("mqtt", mosquitto), ("sftp", sftp)):
            server.connect(tenant, port=proxies[name].port)
        mail = {"host": "127.0.0.1", "port": proxies["smtp"].port, "tls": "none", "from": "shop@example.org"}
        add_connection(tenant, "smtp", "main", settings=mail)
        tenant.publish(*(acting(name, *write, mode="queue") for name, write in writes.items()))

        node = site.start()
        accepted = [tenant.post(name, {"n": "first"}) for name in writes]
        for _ in writes:
            stack.enter_context(silent.accept()[0])
        node.kill()
        for proxy, port in zip(proxies.values(), ports, strict=True):
            proxy.target_port = port
        node = site.start()
        assert [tenant.ended(each)["outcome"] for each in accepted] == ["delivered"] * 4

        # Each far end now takes a write, and its answer is held back.
        held = ("amqp", "mqtt", "smtp")
        for name in held:
            proxies[name].hold_after(b"second")
            tenant.post(name, {"n": "second"})
        eventually(lambda: len(mosquitto.seen) == len(mailbox.envelopes) == rabbit.state(queue).message_count == 2)
        sftp.before_rename = lambda old, new: node.kill()
        with suppress(httpx.TransportError):
            tenant.post("sftp", {"n": "second"})
        eventually(lambda: not node.running)
        site.start()
        eventually(lambda: [letter["state"] for letter in tenant.dead_letters()] == ["parked"] * 4)
    both = [b"first", b"second"]
    assert [each.body for each in rabbit.take(queue)] == [each.payload for each in mosquitto.seen] == both
    assert [each.content.split()[-1] for each in mailbox.envelopes] == both
    assert sftp.names("") == ["first", "second"]
