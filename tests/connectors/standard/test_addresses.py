import posixpath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.connection import anonymous
from connectors.standard import amqp, mqtt, sftp
from connectors.wire import NotAllowed

VALUES = st.text(st.sampled_from("a/\\.+#*$~:{}\0\né \uffff"), max_size=4) | st.integers() | st.none()


def address(module, action, **input):
    input = {"body": "", "exchange": "orders", "retain": False} | input
    return module.Connector(None).request(action, input, anonymous("any")).url.partition(":")[2]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(VALUES)
def test_a_value_is_refused_or_is_one_part(value):
    def made(module, action, **input):
        try:
            return [address(module, action, params={"x": value}, **input)]
        except NotAllowed:
            return []

    for key in made(amqp, "publish", routing_key="a.{x}.b"):
        assert key.split(".") == ["orders/a", str(value), "b"] and not {"*", "#"} & set(key)
    for topic in made(mqtt, "publish", topic="{x}/b"):
        assert topic.split("/") == [str(value), "b"] and not set("+#\0\n\uffff") & set(topic) and topic[0] != "$"
    for path in made(sftp, "get", path="out/{x}/b"):
        assert posixpath.normpath(path.replace("\\", "/")).split("/") == ["out", str(value), "b"]


def test_ordinary_values_fill_their_slots():
    params = {"day": "2027-01-02", "id": 7, "queue": "amq.gen-1"}
    assert address(sftp, "get", path="out/{day}/order {id}.csv", params=params) == "out/2027-01-02/order 7.csv"
    assert address(amqp, "publish", exchange="", routing_key="{queue}", params=params) == "/amq.gen-1"


@pytest.mark.parametrize(
    ("input", "words"),
    [
        ({"routing_key": "é" * 128}, "`routing_key` is longer than 255 bytes"),
        ({"message_id": "x" * 256}, "`message_id` is longer"),
        ({"headers": {"n": 2**63}}, "does not fit 64 bits"),
        ({"headers": {"n": "x" * 2**16}}, "`headers` are larger"),
    ],
)
def test_what_amqp_cannot_carry_is_refused_before_it_is_sent(input, words):
    with pytest.raises(NotAllowed, match=words):
        address(amqp, "publish", **{"routing_key": "a"} | input)


@pytest.mark.parametrize(
    ("module", "name", "input", "argument", "words"),
    [
        (amqp, "publish", {}, "routing_key", "needs an `exchange`"),
        (mqtt, "publish", {"topic": "a/{x}"}, "topic", "add `x` to `params`"),
        (mqtt, "publish", {"topic": "a/#"}, "topic", "one topic"),
        (mqtt, "subscribe", {"topic": "a/#/b"}, "topic", "one whole level"),
        (sftp, "move", {"path": "a", "to": "b", "params": {"x": ...}}, "params", "no `{x}` in `path` or `to`"),
        (sftp, "poll", {"dir": "a", "settle": "2"}, "settle", "a duration with its unit"),
    ],
)
def test_publication_is_told_of_mistakes(module, name, input, argument, words):
    [(where, problem)] = module.Connector(None).mistakes(name, input)
    assert where == argument and words in problem
