from email import message_from_bytes

import pytest
from hypothesis import assume, example, given
from hypothesis import strategies as st

from flows.message import xml
from flows.message.body import Body, ReadOptions
from flows.message.errors import MessageError
from flows.message.formats import FORMATS

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"


def read_back(body):
    return Body.of_bytes(body.raw, body.content_type).value


@pytest.mark.parametrize(
    ("raw", "content_type", "options", "value"),
    [
        (b'{"a":1}', "Application/Problem+JSON; charset=UTF-8", {}, {"a": 1}),
        (b"", "application/json", {}, None),
        (b"\xef\xbb\xbfsku,qty\n1,2", "text/csv", {}, [{"sku": "1", "qty": "2"}]),
        (b"a=1&a=2&b=x+%C4%83&c", FORM, {}, {"a": ["1", "2"], "b": "x ă", "c": ""}),
        (b"a=%BA", f"{FORM}; charset=iso-8859-2", {}, {"a": "ş"}),
        (b"\xba", 'text/plain; charset="ISO-8859-2"', {}, "ş"),
        (b'"\xba"', "application/json", {"charset": "iso-8859-2"}, "ş"),
        ('"ş"'.encode(), "application/json", {"charset": "iso-8859-2"}, "ş"),
        ('"ş"'.encode(), "text/plain", {"charset": "iso-8859-2", "format": "json"}, "ş"),
        (b'"s"', "application/json", {"charset": "utf-16"}, "s"),
        ('"s"'.encode("utf-16-le"), "application/json", {"charset": "utf-16"}, "s"),
        ("ééé".encode(), "text/plain", {}, "ééé"),
        ("ééé".encode(), "text/plain; charset=utf-8", {"charset": "iso-8859-2"}, "ééé"),
        (b"\xff", "", {}, b"\xff"),
        (b'{"a":1}', FORM, {"format": "json"}, {"a": 1}),
        (b"a\n1", "application/vnd.ms-excel", {"format": "csv"}, [{"a": "1"}]),
        (b"[1]", "application/json", {"format": "csv"}, [1]),
        (b"[1]", "application/json", {"format": "text"}, "[1]"),
    ],
)
def test_the_content_type_and_then_the_flow_say_how_to_read(raw, content_type, options, value):
    body = Body.of_bytes(raw, content_type, ReadOptions(**options))
    assert body.value == value
    assert (body.raw, body.content_type) == (raw, content_type)


@pytest.mark.parametrize(
    ("raw", "content_type", "cause"),
    [
        (b"a\n\xba", "text/csv", "0xBA on line 2 is not utf-8"),
        (b"a=%BA", FORM, "0xBA"),
        (b"a", "text/plain; charset=klingon", "'klingon' is not known"),
        (b'{"a":1}', FORM, "looks like JSON"),
        (b"--x--", MULTIPART, "boundary"),
        (
            b'--x\r\nContent-Disposition: form-data; name="a"\r\n\r\ncut',
            f"{MULTIPART}; boundary=x",
            "not a valid multi",
        ),
    ],
)
def test_an_unreadable_body_fails_only_when_it_is_read(raw, content_type, cause):
    body = Body.of_bytes(raw, content_type)
    assert body.raw == raw
    with pytest.raises(MessageError, match=cause):
        _ = body.value


@pytest.mark.parametrize(
    ("value", "content_type", "raw"),
    [
        ({"a": "ş"}, "text/xml; charset=iso-8859-2", b'<?xml version="1.0" encoding="iso-8859-2"?><a>\xba</a>'),
        ("<a/>", "application/xml", b"<a/>"),
        ([{"a": 1, "b": 2}], "text/tab-separated-values", b"a\tb\r\n1\t2\r\n"),
        ({"a": [1, True], "b c": "&"}, FORM, b"a=1&a=true&b+c=%26"),
        ("a", "text/plain", b"a"),
        ("a", "application/json", b'"a"'),
        (b"\xff", "image/png", b"\xff"),
    ],
)
def test_the_content_type_picks_the_encoder(value, content_type, raw):
    assert Body.of_value(value, content_type).raw == raw


def test_a_value_without_a_content_type_keeps_its_nature():
    values = [{"a": 1}, b"\xff", xml.parse("<a><b/></a>").child("a")]
    assert [Body.of_value(value).format for value in values] == ["json", "bytes", "xml"]


@pytest.mark.parametrize(
    ("value", "content_type", "cause"),
    [
        ("ş", "text/plain; charset=windows-1252", "'ş' cannot be written in windows-1252"),
        ({"a": 1}, "text/plain", "cannot be an object"),
        ({"a": {"b": 1}}, FORM, "the field 'a' cannot be an object"),
        ({"f": {"content": "", "content_type": "a/b\r\nX: y"}}, MULTIPART, "line break"),
    ],
)
def test_what_cannot_be_written_is_refused(value, content_type, cause):
    with pytest.raises(MessageError, match=cause):
        _ = Body.of_value(value, content_type).raw


names = st.text(st.sampled_from('ab é"\\;=&\r\n'), min_size=1, max_size=5)


@given(st.dictionaries(names, st.text() | st.lists(st.text(), min_size=2, max_size=3), min_size=1))
@pytest.mark.parametrize("content_type", [FORM, MULTIPART])
@example(fields={"a": "\ufeffb"})
def test_fields_read_back_the_same(content_type, fields):
    # A part of a multipart body is often a saved file, and loses its byte order mark as one does.
    assume(content_type == FORM or "\\ufeff" not in ascii(fields))
    assert read_back(Body.of_value(fields, content_type)) == fields


@given(names, st.binary())
def test_a_file_reads_back_the_same_and_is_always_the_same_bytes(filename, content):
    value = {"upload": {"filename": filename, "content_type": "image/png", "content": content}}
    assert read_back(Body.of_value(value, MULTIPART)) == value
    assert Body.of_value(value, MULTIPART).raw == Body.of_value(value, MULTIPART).raw


def test_another_reader_understands_our_multipart():
    body = Body.of_value({"f": {"filename": "a.csv", "content_type": "text/csv", "content": [{"a": 1}]}}, MULTIPART)
    (part,) = message_from_bytes(f"Content-Type: {body.content_type}\r\n\r\n".encode() + body.raw).get_payload()
    assert (part.get_filename(), part.get_payload(decode=True)) == ("a.csv", b"a\r\n1\r\n")


def test_a_form_value_that_begins_like_a_byte_order_mark_keeps_its_charset():
    assert Body.of_bytes(b"a=%FF%FEab", f"{FORM}; charset=windows-1252").value == {"a": "ÿþab"}


def test_a_byte_order_mark_is_no_part_of_a_form():
    assert Body.of_bytes(b"\xef\xbb\xbfid=1&b=2", FORM).value == {"id": "1", "b": "2"}
    assert read_back(Body.of_value({"a": "b"}, f"{FORM}; charset=utf-16")) == {"a": "b"}


def test_no_two_formats_claim_an_ending_or_a_media_type():
    claims = [claim for each in FORMATS.values() for claim in (*each.endings, *each.media_types)]
    assert len(claims) == len(set(claims)) > 10
