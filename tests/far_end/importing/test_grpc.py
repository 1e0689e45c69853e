"""A connector imported from gRPC's own test service, against a real server with protoc's message classes."""

import contextlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from flows.message.proto.contract import compile_proto
from tests.certificates import self_signed
from tests.far_end.accounts import Provider
from tests.far_end.importing.imported import Imported
from tests.support import eventually, free_port

PROTO = "grpc/testing/test.proto"
RETRY_UNAVAILABLE = (
    "manifest.yaml",
    "    idempotency: none",
    "      UNAVAILABLE: { class: retryable }\n    retry: { attempts: 2, initial: 1ms }\n    idempotency: none",
)


class Service(grpc.GenericRpcHandler):
    """Records each call, and answers with what `react(context)` gives."""

    def __init__(self, folder):
        self._pool = compile_proto(
            PROTO, lambda name: (folder / name).read_bytes() if (folder / name).exists() else None
        ).pool
        self.calls = []
        self.react = lambda context: [b""]
        self.server = grpc.server(ThreadPoolExecutor(4), [self])

    def type(self, name):
        return GetMessageClass(self._pool.FindMessageTypeByName(f"grpc.testing.{name}"))

    def start(self, credentials=None):
        address = "127.0.0.1:0"
        port = (
            self.server.add_secure_port(address, credentials) if credentials else self.server.add_insecure_port(address)
        )
        self.server.start()
        return port

    def service(self, details):
        def handle(requests, context):
            self.calls.append((details.method, list(requests), dict(details.invocation_metadata)))
            return iter(self.react(context))

        return grpc.stream_stream_rpc_method_handler(handle)


@pytest.fixture
def service(shared_data):
    service = Service(shared_data / "proto")
    yield service
    service.server.stop(0).wait()


@pytest.fixture
def imported(tenant, shared_data):
    return lambda *options, **more: Imported(tenant, shared_data / "proto" / PROTO, *options, **more)


def test_calls_carry_the_protos_messages(tenant, service, imported):
    testing = imported("--auth", "bearer").connect(f"http://127.0.0.1:{service.start()}", "--secret", "token=t0ken-1")
    assert "Left out grpc.testing.TestService/FullDuplexCall: it is a two-way stream" in testing.report
    tenant.publish(
        testing.flow("UnaryCall", "response_size", "payload"),
        testing.flow("StreamingInputCall", "messages", flow="up"),
        testing.flow("StreamingOutputCall", flow="down"),
    )

    service.react = lambda context: [service.type("SimpleResponse")(username="ana").SerializeToString()]
    result = tenant.post("call", {"response_size": 7, "payload": {"body": "AP8="}}).json()
    assert (result["username"], result["hostname"], result["payload"]) == ("ana", "", None)
    assert tenant.post("call", {"response_size": 2**31, "payload": None}).is_error
    service.react = lambda context: [b"\x08\x03"]
    parts = [{"payload": {"body": "YQ=="}}, {}]
    assert tenant.post("up", {"messages": parts}).json() == {"aggregated_payload_size": 3}
    service.react = lambda context: [b"", b""]
    assert [each["payload"] for each in tenant.post("down", {}).json()] == [None, None]

    (path, [wire], metadata), (_, streamed, _), _ = service.calls
    request = service.type("SimpleRequest")
    assert (path, metadata["authorization"]) == ("/grpc.testing.TestService/UnaryCall", "Bearer t0ken-1")
    assert request.FromString(wire) == request(response_size=7, payload={"body": b"\0\xff"})
    assert [service.type("StreamingInputCallRequest").FromString(each).payload.body for each in streamed] == [b"a", b""]


def test_codes_are_classed_by_the_manifest(tenant, service, imported):
    testing = imported(edit=[RETRY_UNAVAILABLE]).connect(f"http://127.0.0.1:{service.start()}")
    tenant.publish(testing.flow("EmptyCall", then="timeout: 500ms\nmax_size: 1KB\n"))

    def outcome(react):
        service.calls, service.react = [], react
        return tenant.show(tenant.post("call", {}))["outcome"], len(service.calls)

    def abort(code):
        return lambda context: context.abort(grpc.StatusCode[code], "No.")

    def outlast(context):
        assert context.time_remaining() < 1
        eventually(lambda: not context.is_active())
        return []

    assert outcome(abort("NOT_FOUND")) == ("failed", 1)
    assert outcome(abort("UNAVAILABLE")) == ("failed", 2)
    assert outcome(abort("INTERNAL")) == ("unknown", 1)
    assert outcome(outlast) == ("unknown", 1)
    for unusable in ([b"\xff"], [b"", b""], [b"x" * 2000]):
        assert outcome(lambda context, unusable=unusable: unusable) == ("failed", 1)
    assert outcome(lambda context: [b""]) == ("delivered", 1)


def test_a_broken_connection_is_a_lost_answer_and_a_refused_one_is_not(tenant, service, imported):
    def pipe(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def cut(context):
        near.shutdown(socket.SHUT_RDWR)
        return [b""]

    port, service.react = free_port(), cut
    tenant.publish(imported(edit=[RETRY_UNAVAILABLE]).connect(f"http://127.0.0.1:{port}").flow("EmptyCall"))
    refused = tenant.post("call", {})
    assert tenant.show(refused)["outcome"] == "failed" and "cannot be reached" in refused.text

    with socket.create_server(("127.0.0.1", port)) as listener, ThreadPoolExecutor() as threads:
        listener.settimeout(20)
        response = threads.submit(tenant.post, "call", {})
        with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", service.start())) as far:
            threading.Thread(target=pipe, args=(far, near), daemon=True).start()
            pipe(near, far)
        assert tenant.show(response.result())["outcome"] == "unknown"
    assert len(service.calls) == 1


def test_tls_checks_the_servers_name_and_presents_the_clients_certificate(tenant, service, imported):
    (certificate, key), (client_certificate, client_key) = self_signed("localhost"), self_signed("client")
    port = service.start(
        grpc.ssl_server_credentials([(key.encode(), certificate.encode())], client_certificate.encode(), True)
    )
    secrets = ["--secret", f"client_cert={client_certificate}", "--secret", f"client_key={client_key}"]
    trust = ["--set", f"ca_cert={certificate}"]
    testing = imported("--auth", "mtls")
    cases = {"stranger": ("localhost", []), "misnamed": ("127.0.0.1", trust), "trusted": ("localhost", trust)}
    for name, (host, options) in cases.items():
        testing.connect(f"https://{host}:{port}", *secrets, *options, name=name)
    tenant.publish(*(testing.flow("EmptyCall", flow=name, then=f"connection: {name}\n") for name in cases))
    for name in cases:
        accepted = name == "trusted"
        assert tenant.post(name, {}).is_success == accepted
        assert len(service.calls) == accepted


def test_only_allowed_addresses_are_dialled_and_no_proxy_is_used(new_installation, receiver, service, shared_data):
    site = new_installation(grpc_proxy=receiver.url, http_proxy=receiver.url, no_proxy="", no_grpc_proxy="")
    site.start("run_web")
    tenant = site.tenant()
    testing = Imported(tenant, shared_data / "proto" / PROTO).connect(f"http://127.0.0.1:{service.start()}")
    assert testing.call("EmptyCall", {}).is_success
    site.sql("DELETE FROM tenants_egressrule")
    site.run("config", "set", tenant.slug, "CHANGED", "yes")
    site.settle()
    assert "not allowed for this tenant" in tenant.post("call", {}).text
    assert len(service.calls) == 1 and not receiver.connections


def test_an_answer_that_repeats_the_token_is_withheld(tenant, service, imported):
    testing = imported("--auth", "bearer")
    testing.connect(f"http://127.0.0.1:{service.start()}", "--secret", "token=tok-4be07a91")
    tenant.publish(testing.flow("UnaryCall"))
    service.react = lambda context: [b"\x12\x0ctok-4be07a91"]  # as its `username`
    answer = tenant.post("call", {})
    assert answer.json()["kind"] == "echo" and "4be07a91" not in answer.text + str(tenant.show(answer))
    assert len(service.calls) == 1


def test_an_oauth_token_is_renewed_once_when_the_service_rejects_it(tenant, service, imported, receiver):
    provider = Provider(receiver)
    client = ("--secret", "client_id=farend", "--secret", "client_secret=s3cret-of-the-client")
    testing = imported("--auth", "bearer", edit=[("manifest.yaml", "bearer", "oauth2")])
    testing.connect(f"http://127.0.0.1:{service.start()}", *client, "--set", f"token_url={receiver.url}/token")
    tenant.publish(testing.flow("EmptyCall"))

    def guard(context):
        given = dict(context.invocation_metadata())["authorization"]
        if given != f"Bearer {provider.access}" or refusing:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"Not {given}.")
        return [b""]

    service.react, refusing = guard, False
    assert [tenant.post("call", {}).status_code for _ in range(2)] == [200, 200]
    provider.access = "revoked"
    assert tenant.post("call", {}).status_code == 200
    refusing = True
    refused = tenant.post("call", {})

    assert [metadata["authorization"][-1] for _, _, metadata in service.calls] == ["1", "1", "1", "2", "2", "3"]
    shown = tenant.show(refused)
    assert (refused.status_code, shown["outcome"]) == (502, "failed")
    assert "UNAUTHENTICATED" in refused.text and "access-token-" not in refused.text + str(shown)
