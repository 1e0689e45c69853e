"""A message that the client cannot decode is a dead letter with its body, and the others arrive once."""

import socket

import aiormq

from tests.far_end.brokers.flows import relaying
from tests.support import eventually

MICROSECONDS = (1_800_000_000_000_000).to_bytes(8)
LATIN = b"caf\xe9"


def sized(width, data):
    return len(data).to_bytes(width) + data


class RawProperties(aiormq.spec.Basic.Properties):
    """Properties by their names, as the bytes that go on the wire."""

    def __init__(self, **given):
        super().__init__()
        self.given = given

    def marshal(self):
        names = [name for name in self.attributes() if name in self.given]
        return sum(self.flags[name] for name in names).to_bytes(2) + b"".join(self.given[name] for name in names)


class LatinText(str):
    def encode(self, *_):
        return super().encode("latin-1")


def table(*entries):
    return sized(4, b"".join(sized(1, name) + value for name, value in entries))


def check(tenant, receiver, good, causes):
    """`causes` has the words for each bad body. Retrying shows that a dead letter has kept its body."""
    receiver.wait_for(len(good))
    eventually(lambda: len(tenant.dead_letters()) == len(causes), what="the dead letters")
    letters = tenant.dead_letters()
    assert sorted(request.body for request in receiver.seen()) == sorted(good)
    for body, words in causes.items():
        [letter] = [each for each in letters if f"cannot be decoded: {words}" in each["reason"]]
        assert tenant.installation.run("journal", "show", letter["id"]).stdout.count(body.decode())
    tenant.installation.run("dead_letters", "retry", *(letter["id"] for letter in letters))
    everything = [*good, *causes]
    assert sorted(request.body for request in receiver.wait_for(len(everything))) == sorted(everything)
    assert len(tenant.journal("--outcome", "queued")) == len(everything)


def test_amqp(rabbit, tenant, receiver):
    queue = rabbit.queue()
    exchange = rabbit.exchange(**{"#": queue})
    who = b"who", b"S" + sized(4, b"Ana")
    texts = ("correlation_id", "message_id", "reply_to", "app_id", "content_encoding", "content_type")
    bad = {f"its `{name}` is not UTF-8": {name: sized(1, LATIN)} for name in texts} | {
        "its `type` is not UTF-8": {"message_type": sized(1, LATIN)},
        "its `timestamp` is 1800000000000000": {"timestamp": MICROSECONDS},
        "its `timestamp` is 18446744073709551615": {"timestamp": b"\xff" * 8},
        "the name of a header is not UTF-8": {"headers": table((LATIN, b"t\1"), who)},
        "its header `at` is 1800000000000000": {"headers": table((b"at", b"T" + MICROSECONDS), who)},
        "its header `inner` holds": {"headers": table((b"inner", b"F" + table((LATIN, b"t\1"))), who)},
        "its header `times` holds": {"headers": table((b"times", b"A" + sized(4, b"T" + MICROSECONDS)), who)},
        "its routing key is not UTF-8": {},
    }
    odd = [
        {"headers": table((b"trace", b"S" + sized(4, LATIN)), (b"\0\n", b"S" + sized(4, b"\0\r\n")), who)},
        {"message_id": sized(1, "\0\ufeff".encode()), "timestamp": (1_800_000_000_000).to_bytes(8)},
        {"content_type": sized(1, b"application/json; charset=no-such")},
    ]
    good, causes = [], {}

    def send(body, key="a", **given):
        properties = RawProperties(**{"headers": table(who)} | given)
        rabbit.run(
            lambda: rabbit.channel.basic_publish(body, exchange=exchange, routing_key=key, properties=properties)
        )
        return body

    for number, (words, given) in enumerate(bad.items()):
        good.append(send(b'"good %d"' % number, **odd[number] if number < len(odd) else {}))
        causes[send(b'"bad %d"' % number, "a" if given else LatinText("café"), **given)] = words
    good.append(send(b'"last"'))
    rabbit.connect(tenant)
    tenant.publish(relaying("in", "amqp.subscribe", {"queue": queue}, {"x-who": "{{ headers.who }}"}))
    check(tenant, receiver, good, causes)
    assert {request.header("x-who") for request in receiver.seen()} == {"Ana"}
    tenant.installation.run("tenant", "disable", tenant.slug)
    eventually(lambda: not rabbit.state(queue).consumer_count)
    assert rabbit.take(queue) == []


def test_mqtt(mosquitto, tenant, receiver):
    def user(name, value):
        return b"\x26" + sized(2, name.encode()) + sized(2, value.encode())

    bad = {
        "its user property `note` holds U+FEFF": user("note", "\ufeffhello"),
        "the name of a user property holds U+FEFF": user("\ufeffnote", "hello"),
        "its content type holds U+FEFF": b"\x03" + sized(2, "application/json; a=\ufeff".encode()),
        "its response topic holds U+FEFF": b"\x02\0\0\1\0\x09" + sized(2, LATIN) + b"\x08" + sized(2, b"\xef\xbb\xbf"),
        "its properties are not those of MQTT 5 (PayloadFormatIndicator": b"\x01\x02",
    }
    arguments = {"topic": f"{mosquitto.topic}/in/#", "client_id": mosquitto.session("in/#"), "session_expiry": 60}
    good, causes = [], {}
    with socket.create_connection(("127.0.0.1", mosquitto.port), 20) as sender, sender.makefile("rb") as answers:

        def ask(kind, packet):
            assert len(packet) < 128
            sender.sendall(kind + sized(1, packet))
            return answers.read(answers.read(2)[1])

        def send(body, properties=b"", level="a"):
            topic = sized(2, f"{mosquitto.topic}/in/{level}".encode())
            assert ask(b"\x32", topic + b"\0\1" + sized(1, properties + user("who", "Ana")) + body) == b"\0\1"
            return body

        ask(b"\x10", sized(2, b"MQTT") + b"\5\2\0\0\0" + sized(2, b""))
        for number, (words, properties) in enumerate(bad.items()):
            good.append(send(b'"good %d"' % number))
            causes[send(b'"bad %d"' % number, properties)] = words
        good.append(send(b'"last"', level="\ufeff\u2028"))
    mosquitto.connect(tenant)
    tenant.publish(relaying("in", "mqtt.subscribe", arguments, {"x-who": "{{ headers.who }}"}))
    check(tenant, receiver, good, causes)
    assert {request.header("x-who") for request in receiver.seen()} == {"Ana"}
    tenant.installation.run("tenant", "disable", tenant.slug)
    tenant.installation.settle()
