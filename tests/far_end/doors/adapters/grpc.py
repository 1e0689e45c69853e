import grpc

from tests.far_end.doors.door import Door, Told
from tests.far_end.grpc_calls import bearer, channel_to, keys_for, message_class
from tests.support import free_port

PROTO = """syntax = "proto3"; package shop;
message Order { string id = 1; string note = 2; string password = 3; }
service Orders { rpc Place(Order) returns (Order); }"""
VERDICTS = {
    "INVALID_ARGUMENT": "rejected",
    "UNAVAILABLE": "failed",
    "UNAUTHENTICATED": "unauthorized",
    "PERMISSION_DENIED": "forbidden",
    "RESOURCE_EXHAUSTED": "too_large",
}


class Adapter(Door):
    name = "grpc"
    frontmatter = keys_for("orders.proto", "shop.Orders", "Place")
    files = {"orders.proto": PROTO}

    @classmethod
    def start(cls, installation):
        return installation.start("run_all", grpc_port=free_port())

    def send(self, message, key):
        order = message_class(PROTO, "shop.Order")
        with channel_to(self.server.grpc_port) as channel:
            place = channel.unary_unary("/shop.Orders/Place", order.SerializeToString, order.FromString)
            try:
                return Told("delivered", str(place(order(**message), metadata=bearer(key), timeout=30)))
            except grpc.RpcError as error:
                return Told(VERDICTS[error.code().name], error.details())
