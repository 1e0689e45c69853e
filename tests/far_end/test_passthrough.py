"""What goes in at the HTTP door is what the far end sees, and the other way round."""

import gzip
import json
from xml.etree import ElementTree

import pytest

from tests.far_end.flow_text import call, flow, step
from tests.far_end.receiver import Answer, Receiver

NUMBERS = b'{"id":9007199254740993,"a":98765432.10,"b":0.12345678901234567891,"c":0.0000001}'
FLOWS = [
    flow("pass", call("pass")),
    flow("read", step("look", "assign text = json($)"), call("read")),
    flow("queued", call("queued"), mode="queue"),
    flow("composed", call("composed", "compose {id: $.id, a: $.a, b: $.b, c: $.c}"), dedup_key="{{ $.id }}"),
    flow(
        "templates",
        call("json", 'ntd json {"bare": {{ $.v }}, "quoted": "<{{ $.v }}>"}', into="a"),
        call("xml", 'ntd xml <m a="{{ $.v }}">{{ $.v }}</m>', into="b"),
        call("text", "ntd text {{ $.v }}"),
    ),
    flow("links", call("links"), step("tell", 'compose response.headers["Link"][*]')),
    flow("places", call("places", 'compose {header: headers["X-Site"], query: query["X-Site"]}')),
    flow("address", call("address", endpoint="{{ ctx.RECEIVER }}/a%20b/{{ $.k }}")),
    flow("inert", call("inert", "compose {class: $.name.__class__}", into="a"), call("text", "ntd text {{ $.name }}")),
    flow("header", call("header", headers={"X-Name": "{{ $.name }}"})),
]


@pytest.mark.parametrize("name", ["pass", "read", "queued"])
def test_sample_documents_arrive_byte_for_byte(shop, far_end, shared_data, name):
    files = [*shared_data.glob("json-valid/*.json"), *shared_data.glob("webhooks/**/*.json")]
    documents = [file.read_bytes() for file in files]
    assert len(documents) > 100
    if name == "read":
        documents.remove(ambiguous := b'{"a":"b","a":"c"}')
        assert "twice" in shop.post(name, ambiguous).json()["detail"]
    far_end.answer(lambda request: Answer(body=request.body, headers={"Content-Type": "application/json"}))
    for document in documents:
        answer = shop.post(name, document)
        assert answer.status_code == 202 or answer.content == document
    assert sorted(request.body for request in far_end.wait_for(len(documents))) == sorted(documents)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/octet-stream", bytes(range(256))),
        ("text/csv; charset=ISO-8859-2", b"name\r\n\xba\r\n"),
        ("application/vnd.shop+json; v=2", b"{not json"),
        ("application/xml", b"\xef\xbb\xbf<a  b='1' ><!-- c --></a>"),
        (None, b"unlabelled"),
    ],
)
def test_any_body_keeps_its_bytes_and_its_type(shop, far_end, content_type, body):
    assert shop.post("pass", body, content_type=content_type).status_code == 200
    assert (far_end.only().header("content-type"), far_end.only().body) == (content_type, body)


@pytest.mark.database
def test_numbers_keep_their_digits_at_the_far_end_in_the_key_and_in_the_journal(shop, far_end):
    row = shop.show(shop.post("composed", NUMBERS))
    assert far_end.only().body == NUMBERS
    assert (row["dedup_key"], row["calls"][0]["sent"]["body"]) == ("9007199254740993", NUMBERS.decode())

    # As floats, the two ids would be one.
    shop.post("composed", NUMBERS.replace(b"993", b"992"))
    assert [body["id"] for body in far_end.bodies()] == [9007199254740993, 9007199254740992]


def test_a_value_is_escaped_for_the_language_that_it_lands_in(shop, far_end):
    value = 'a/"b"<c>&\nd'
    assert shop.post("templates", {"v": value}).status_code == 200
    assert json.loads(far_end.only("/json").body) == {"bare": value, "quoted": f"<{value}>"}
    element = ElementTree.fromstring(far_end.only("/xml").body)
    assert (element.get("a"), element.text) == (value, value)
    assert far_end.only("/text").body.decode().removesuffix("\n") == value


def test_a_compressed_answer_is_inflated_and_no_longer_marked_also_when_replayed(shop, far_end):
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    far_end.answer(Answer(body=gzip.compress(b'{"n":1}'), headers=headers))
    for answer in (shop.post("composed", {"id": "zipped"}), shop.post("composed", {"id": "zipped"})):
        assert (answer.content, answer.headers["Content-Length"]) == (b'{"n":1}', "7")
        assert "Content-Encoding" not in answer.headers
    far_end.only()


def test_a_compressed_request_is_passed_on_inflated(shop, far_end):
    shop.post("pass", gzip.compress(NUMBERS), headers={"Content-Encoding": "gzip"})
    assert (far_end.only().body, far_end.only().header("content-encoding")) == (NUMBERS, None)


def test_both_lines_of_a_repeated_header_can_be_read(shop, far_end):
    far_end.answer(Answer(headers=[("Link", "</a>; rel=next"), ("Link", "</b>; rel=last")]))
    assert shop.post("links", {}).json() == ["</a>; rel=next", "</b>; rel=last"]


def test_a_query_and_a_header_of_one_name_stay_apart(shop, far_end):
    shop.post("places?X-Site=south", {}, headers={"X-Site": "north"})
    assert far_end.only().json() == {"header": "north", "query": "south"}


def test_no_header_crosses_in_either_direction_and_no_cookie_is_kept(shop, far_end):
    far_end.answer(Answer(headers={"Set-Cookie": "s=1", "X-Internal": "db-7", "Farend-Delivery-Id": "theirs"}))
    sent_in = {"Cookie": "c=1", "Farend-Delivery-Id": "mine", "X-Forwarded-For": "x", "Idempotency-Key": "k"}
    for _ in range(2):
        answer = shop.post("pass?a=1", {}, headers=sent_in)
        assert not {"set-cookie", "x-internal"} & set(answer.headers)
        assert shop.show(answer)["outcome"] == "delivered"
    for request in far_end.seen():
        names = {"host", "user-agent", "accept", "accept-encoding", "content-type", "content-length"}
        assert (request.target, set(dict(request.headers))) == ("/pass", names)


def test_a_redirect_is_not_followed(shop, far_end):
    with Receiver() as elsewhere:
        far_end.answer(Answer(307, headers={"Location": elsewhere.url}))
        answer = shop.post("pass", {})
        assert (answer.status_code, elsewhere.connections) == (502, [])
    assert "redirects are not followed" in answer.json()["detail"]


def test_an_address_is_encoded_once(shop, far_end):
    shop.post("address", {"k": "A/B &c+ă#1"})
    assert far_end.only().target == "/a%20b/A%2FB%20%26c%2B%C4%83%231"


def test_a_message_is_only_ever_data(shop, far_end):
    shop.post("inert", {"name": "{{ 2 + 2 }}"})
    assert far_end.only("/inert").json() == {"class": None}
    assert far_end.only("/text").body.strip() == b"{{ 2 + 2 }}"


def test_a_line_break_cannot_add_a_header(shop, far_end):
    assert shop.post("header", {"name": "a\r\nX-Admin: yes"}).status_code == 500
    assert far_end.seen() == []


def test_a_page_from_the_far_end_cannot_run_in_the_origin_of_the_admin(shop, far_end):
    far_end.answer(Answer(body="<script></script>", headers={"Content-Type": "text/html"}))
    assert shop.post("pass", {}).headers["Content-Security-Policy"] == "sandbox"
