"""A proxy that retires its connections parks no call, and a call that a server has seen is never sent again."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from tests.far_end.flow_text import call, flow
from tests.far_end.nginx import Nginx, needs_nginx
from tests.far_end.notes_service import Notes, notes_connector

pytestmark = needs_nginx
RETIRING = "listen PORT http2; keepalive_requests 20; location / { grpc_pass BACKEND; }"


@pytest.fixture
def notes(tenant):
    notes = Notes()
    with notes.serving() as port:
        nginx = Nginx(tenant.installation, RETIRING, port)
        tenant.publish(notes_connector(tenant).connect(nginx.url).flow("Add", "text"))
        yield notes
        nginx.process.kill()


def post_all(tenant, texts):
    with ThreadPoolExecutor(64) as pool:
        answers = list(pool.map(lambda text: tenant.post("call", {"text": text}), texts))
    assert [answer.text for answer in answers if answer.status_code != 200] == []


def test_grpc_calls_that_nginx_turned_away_arrive_once(tenant, notes):
    # The library would keep only the first 256 KiB of a call for sending again.
    texts = [f"{number:03}" for number in range(200)], [f"{number:03}".ljust(300_000) for number in range(200, 260)]
    for each in texts:
        post_all(tenant, each)
    assert sorted(text[:3] for text in notes.seen) == [f"{number:03}" for number in range(260)]


@pytest.mark.parametrize("words", ["Busy", "Stream removed (GOAWAY received; Error code: 0)"])
def test_a_grpc_call_that_the_server_saw_is_not_repeated_although_it_asks_for_that(tenant, notes, words):
    def ask_for_it_again(context):
        context.set_trailing_metadata([("grpc-retry-pushback-ms", "1")])
        context.abort(grpc.StatusCode.UNAVAILABLE, words)

    notes.react = ask_for_it_again
    assert (tenant.post("call", {"text": "a"}).json()["kind"], notes.seen) == ("unknown", ["a"])


def test_http_calls_arrive_once_too(tenant, receiver):
    server = "listen PORT; keepalive_requests 3; location / { proxy_pass http://BACKEND; }"
    nginx = Nginx(tenant.installation, server, receiver.port)
    tenant.config("RECEIVER", nginx.url)
    tenant.publish(flow("call", call("note")))
    post_all(tenant, range(100))
    nginx.process.kill()
    assert sorted(body["text"] for body in receiver.bodies()) == list(range(100))
