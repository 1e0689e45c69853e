"""A bare grpc.aio server that parses each message and sends it back: python -m benchmarks.grpc_echo PORT"""

import sys

import grpc
import uvloop
from google.protobuf.message_factory import GetMessageClass

from benchmarks.processes import FILES
from flows.message.proto.contract import compile_proto

SERVICE, METHOD = "bench.Meters", "Report"
_CONTRACT = compile_proto("meter.proto", lambda name: (FILES / name).read_bytes())
Reading = GetMessageClass(_CONTRACT.method(SERVICE, METHOD).request.descriptor)


async def echo(reading: object, _: object) -> object:
    return reading


async def serve(port: str) -> None:
    handler = grpc.unary_unary_rpc_method_handler(echo, Reading.FromString, Reading.SerializeToString)
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler(SERVICE, {METHOD: handler})])
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1]))
