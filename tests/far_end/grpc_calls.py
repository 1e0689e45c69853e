"""Calling the gRPC door as a client would."""

import importlib
import subprocess
import sys
from contextlib import contextmanager
from unittest import mock

import grpc
import pytest

# Each channel has a connection of its own, straight to the server.
OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.max_receive_message_length", -1),
]


def channel_to(port, credentials=None):
    address = f"127.0.0.1:{port}"
    return (
        grpc.secure_channel(address, credentials, OPTIONS) if credentials else grpc.insecure_channel(address, OPTIONS)
    )


def bearer(key):
    return [("authorization", f"Bearer {key}")] if key else []


def keys_for(proto, service, method):
    package, _, name = service.rpartition(".")
    return f"grpc_proto: {proto}\ngrpc_package: {package}\ngrpc_service: {name}\ngrpc_method: {method}"


def generated(proto, folder):
    """The message module and the stub module that protoc writes."""
    outputs = [f"--python_out={folder}", f"--grpc_python_out={folder}"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{proto.parent}", *outputs, proto.name], check=True)
    with mock.patch.object(sys, "path", [str(folder), *sys.path]):
        return [importlib.import_module(f"{proto.stem}_{suffix}") for suffix in ("pb2", "pb2_grpc")]


def message_class(source, name):
    """For senders that have no folder to generate code in."""
    from google.protobuf.message_factory import GetMessageClass

    from flows.message.proto.contract import compile_proto

    return GetMessageClass(compile_proto("main.proto", lambda _: source.encode()).pool.FindMessageTypeByName(name))


@contextmanager
def failing(code, detail=""):
    """Gives pytest's record of the error, which must have this code."""
    with pytest.raises(grpc.RpcError) as raised:
        yield raised
    assert (raised.value.code().name, detail in raised.value.details()) == (code, True), raised.value
