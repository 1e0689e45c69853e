"""A compiled proto: its services, and each method with the conversions of its two messages."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool

from flows.message.errors import MessageError
from flows.message.proto.protoc import descriptor_set
from flows.message.proto.reading import Reading
from flows.message.proto.types import special_name
from flows.message.proto.writing import Writing
from flows.message.stored_files import ReadFile
from flows.message.values import Value


@dataclass(frozen=True, slots=True)
class MessageType:
    """`read(wire, allowance=None)` gives a value, and `write(value, root="$")` bytes. Both raise MessageError."""

    descriptor: Any
    read: Callable[..., Value]
    write: Callable[..., bytes]

    def empty(self) -> bytes:
        """The message with no field set. Raises MessageError if the type has a required one."""
        return b"" if special_name(self.descriptor) else self.write({})


@dataclass(frozen=True, slots=True)
class Method:
    """`service` is the full name, and `path` is /PACKAGE.SERVICE/METHOD, as calls name it."""

    contract: "Contract"
    service: str
    path: str
    request: MessageType
    response: MessageType
    client_streaming: bool
    server_streaming: bool


class Contract:
    """`files` are FileDescriptorProtos with their comments, each after those that it imports.

    The pool is its own, so that two versions or two tenants may give one name different meanings.
    """

    def __init__(self, files: list[Any]) -> None:
        self.files = files
        self.pool: Any = DescriptorPool()
        try:
            described = [self.pool.AddSerializedFile(file.SerializeToString()) for file in files]
        except TypeError as error:
            raise MessageError(f"{files[-1].name} cannot be used: {error}") from error
        self.services = {service.full_name: service for file in described for service in file.services_by_name.values()}
        self._reading, self._writing = Reading(), Writing()

    def method(self, service: str, name: str) -> Method:
        """Raises KeyError."""
        found = self.services[service].methods_by_name[name]
        request, response = self.message_type(found.input_type), self.message_type(found.output_type)
        path = f"/{service}/{name}"
        return Method(self, service, path, request, response, found.client_streaming, found.server_streaming)

    def message_type(self, descriptor: Any) -> MessageType:
        return MessageType(descriptor, self._reading.from_wire(descriptor), self._writing.to_wire(descriptor))


def compile_proto(name: str, read_file: ReadFile) -> Contract:
    """Raises MessageError: a ProtoError if the fault is inside a file."""
    return _contract(descriptor_set(name, read_file))


@lru_cache(maxsize=256)
def _contract(descriptors: bytes) -> Contract:
    return Contract(list(FileDescriptorSet.FromString(descriptors).file))
