"""One class for each door. To put another door through the harness, add a Sender to SENDERS."""

import http.client
import json
import time

import grpc

from tests.far_end.folders import Directory
from tests.far_end.grpc_calls import bearer, channel_to, keys_for, message_class


class Sender:
    """Each caller has an instance to itself. `kinds` are the flows of traffic.py that the door can carry.

    `share` is how many messages its callers get, beside those of other doors.
    """

    door: str
    kinds = ("sync", "queued", "ordered")
    share = 1.0

    def __init__(self, tenant):
        self.tenant = tenant

    @staticmethod
    def frontmatter(kind):
        """Lines that open this door in a flow."""
        return ""

    @staticmethod
    def files():
        """What to publish beside the flows, by name."""
        return {}

    def send(self, message, node):
        """Try once. Gives None if the caller must send it again, or PARKED, or an answer that a duplicate must get."""
        raise NotImplementedError

    def close(self):
        """Let go of any connection."""


PARKED = "parked"
# gRPC itself cancels a call that reaches a server just as it stops.
_SEND_AGAIN = ("ABORTED", "UNAVAILABLE", "UNKNOWN", "DEADLINE_EXCEEDED", "CANCELLED")


class HttpSender(Sender):
    """http.client takes a fraction of the processor time that httpx would, and the nodes need it."""

    door = "http"

    def __init__(self, tenant):
        super().__init__(tenant)
        self._connections = {}
        self._headers = {"Authorization": f"Bearer {tenant.key}", "Content-Type": "application/json"}

    def send(self, message, node):
        if node not in self._connections:
            self._connections[node] = http.client.HTTPConnection("127.0.0.1", node.port, timeout=90)
        connection, path = self._connections[node], f"/in/{self.tenant.slug}/{message.flow}"
        try:
            connection.request("POST", path, json.dumps(message.body).encode(), self._headers)
            response = connection.getresponse()
            body = response.read()
        except (OSError, http.client.HTTPException):
            connection.close()
            return None
        if response.status in (200, 202):
            return response.status, body
        assert response.status in (409, 502, 503, 504), f"{message} got {response.status}: {body}"
        return PARKED if json.loads(body)["kind"] == "parked" else None

    def close(self):
        for connection in self._connections.values():
            connection.close()


class FileSender(Sender):
    """A partner who puts down a file for each message, and waits until it has been taken in."""

    door = "files"
    kinds = ("queued", "ordered")
    share = 0.25

    def __init__(self, tenant):
        super().__init__(tenant)
        self._waiting_for = None

    @staticmethod
    def frontmatter(kind):
        return f"files: {{dir: {kind}, settle: 1ms, each: {'row' if kind == 'ordered' else 'file'}}}"

    def send(self, message, node):
        inbox = Directory.of(self.tenant, message.kind)
        if self._waiting_for is None:
            self._waiting_for = inbox.path / "done" / f"{message.number}-{time.monotonic_ns()}.json"
            inbox.drop(self._waiting_for.name, json.dumps(message.body))
        refusal = inbox.path / "failed" / f"{self._waiting_for.name}.error.txt"
        for _ in range(50):
            if refusal.exists():
                assert "waits for a person" in refusal.read_text(), refusal.read_text()
                self._waiting_for = None
                return PARKED
            if self._waiting_for.exists():
                self._waiting_for = None
                return "done"
            time.sleep(0.02)
        return None


class GrpcSender(Sender):
    door = "grpc"
    proto = """syntax = "proto3"; package chaos; import "google/protobuf/struct.proto";
    message Order { int64 number = 1; string account = 2; google.protobuf.Value receipt = 3; }
    service Orders {
      rpc sync(Order) returns (Order); rpc queued(Order) returns (Order); rpc ordered(Order) returns (Order);
    }"""

    def __init__(self, tenant):
        super().__init__(tenant)
        self._channels = {}
        self._order = message_class(self.proto, "chaos.Order")

    @staticmethod
    def frontmatter(kind):
        return keys_for("orders.proto", "chaos.Orders", kind)

    @staticmethod
    def files():
        return {"orders.proto": GrpcSender.proto}

    def send(self, message, node):
        # A channel goes on dialling a dead node's port, which may be someone else's by now.
        for dead in [known for known in self._channels if not known.running]:
            self._channels.pop(dead).close()
        if node not in self._channels:
            self._channels[node] = channel_to(node.grpc_port)
        method = self._channels[node].unary_unary(f"/chaos.Orders/{message.kind}", self._order.SerializeToString)
        try:
            answer, call = method.with_call(self._order(**message.body), timeout=90, metadata=bearer(self.tenant.key))
        except grpc.RpcError as error:
            assert error.code().name in _SEND_AGAIN, (message, error)
            return PARKED if ("farend-error-kind", "parked") in error.trailing_metadata() else None
        return answer, dict(call.trailing_metadata()).get("location")

    def close(self):
        for channel in self._channels.values():
            channel.close()


SENDERS = [GrpcSender, FileSender, HttpSender]
