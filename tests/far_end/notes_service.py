"""A gRPC service of one method, and its connector."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.protobuf.wrappers_pb2 import StringValue

from tests.far_end.importing.imported import Imported

PROTO = """
syntax = "proto3";
package notes;
message Note { string text = 1; }
service Notes { rpc Add(Note) returns (Note); }
"""


def notes_connector(tenant, *options, **more):
    return Imported(tenant, tenant.write(files={"notes.proto": PROTO}) / "notes.proto", *options, **more)


class Notes:
    """`seen` has the text of each call. `react(context)` may end it otherwise."""

    def __init__(self):
        self.seen, self.react = [], lambda context: None

    @contextmanager
    def serving(self, credentials=None):
        server, address = grpc.server(ThreadPoolExecutor(4)), "127.0.0.1:0"
        methods = {"Add": grpc.unary_unary_rpc_method_handler(self._add, StringValue.FromString)}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("notes.Notes", methods)])
        port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
        server.start()
        try:
            yield port
        finally:
            server.stop(0).wait()

    def _add(self, note, context):
        self.seen.append(note.value)
        self.react(context)
        return b""
