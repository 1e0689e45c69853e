import base64

import pytest

from flows.delivery.recording.record import Part
from flows.journal.description import describe
from flows.journal.terminal import in_full
from tests.flows.journal.rows import add_row

pytestmark = [pytest.mark.django_db, pytest.mark.database]


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        (b'{ "b":1.50,\r\n"a":9007199254740993}', "application/json", '{ "b":1.50,\r\n"a":9007199254740993}'),
        (b"Bucure\xbati", "text/plain; charset=ISO-8859-2", "Bucureşti"),
    ],
)
def test_a_body_is_decoded_and_never_respelled(body, content_type, text):
    row = describe(add_row(body=body, content_type=content_type))
    assert row["received"]["body"] == text
    assert text in in_full(row)


def test_bytes_that_are_not_text_are_kept_whole():
    received = describe(add_row(body=b"\x89PNG\xff", content_type="image/png"))["received"]
    assert (received["body"], base64.b64decode(received["base64"])) == (r"\x89PNG\xff", b"\x89PNG\xff")


def test_a_cut_body_shows_its_size_and_digest():
    shown = in_full(describe(add_row(part=Part([], "text/plain", b"abc", size=70_000, digest="d1g"))))
    assert "70,000 bytes, cut to the first 3; SHA-256 d1g" in shown


def test_a_caller_cannot_steer_the_terminal():
    shown = in_full(describe(add_row(body=b"\x1b[2J\rhidden", dedup_key="\x1b]0;title\x07")))
    assert r"\x1b[2J\rhidden" in shown
    assert "\x1b" not in shown
