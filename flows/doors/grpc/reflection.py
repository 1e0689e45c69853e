"""Server reflection, of the flows that the caller's key may use. It is worked out anew for every question."""

from collections.abc import Iterator
from copy import deepcopy
from functools import lru_cache
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc import StatusCode
from grpc_health.v1 import health_pb2
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest, ServerReflectionResponse

from flows.doors.grpc import health
from flows.doors.grpc.door import Door, read_metadata
from flows.message.proto.contract import Contract

# The two versions have the same messages.
PATHS = [f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo" for version in ("v1", "v1alpha")]
_HEALTH = Contract([FileDescriptorProto.FromString(health_pb2.DESCRIPTOR.serialized_pb)])


async def converse(door: Door, context: Any) -> None:
    key, _ = read_metadata(context.invocation_metadata())
    door.holder(key)
    while (request := await door.read(context, ServerReflectionRequest)) is not None:
        methods = door.methods(door.holder(key))
        # Where flows were published with different editions of one proto, the latest describes the service.
        services = {method.service: method.contract for method in methods} | {health.SERVICE: _HEALTH}
        response = ServerReflectionResponse(valid_host=request.host, original_request=request)
        _answer(request, response, _kept_apart(tuple(services.items())))
        await context.write(response.SerializeToString())


def _answer(request: Any, response: Any, services: dict[str, Contract]) -> None:
    question = request.WhichOneof("message_request")
    if question == "list_services":
        for name in sorted(services):
            response.list_services_response.service.add(name=name)
        return
    owner = services.get(request.file_containing_symbol)
    for contract in [owner] if owner else dict.fromkeys(services.values()):
        try:
            if question == "all_extension_numbers_of_type":
                extended = contract.pool.FindMessageTypeByName(request.all_extension_numbers_of_type)
                numbers = response.all_extension_numbers_response
                numbers.base_type_name = extended.full_name
                numbers.extension_number.extend(each.number for each in contract.pool.FindAllExtensions(extended))
            else:
                files = _with_imports(contract, _file_asked_for(request, question, contract.pool))
                response.file_descriptor_response.file_descriptor_proto.extend(files)
            return
        except KeyError:
            continue
    response.error_response.error_code = StatusCode.NOT_FOUND.value[0]
    response.error_response.error_message = "not found"


def _file_asked_for(request: Any, question: str | None, pool: Any) -> str:
    """Raises KeyError."""
    if question == "file_by_filename":
        return pool.FindFileByName(request.file_by_filename).name
    if question == "file_containing_extension":
        asked = request.file_containing_extension
        return pool.FindExtensionByNumber(
            pool.FindMessageTypeByName(asked.containing_type), asked.extension_number
        ).file.name
    try:
        return pool.FindFileContainingSymbol(request.file_containing_symbol).name
    except KeyError:
        return pool.FindMethodByName(request.file_containing_symbol).containing_service.file.name


def _with_imports(contract: Contract, name: str) -> Iterator[bytes]:
    wanted = {name}
    for file in reversed(contract.files):
        if file.name in wanted:
            wanted.update(file.dependency)
            yield file.SerializeToString()


@lru_cache(maxsize=64)
def _kept_apart(services: tuple[tuple[str, Contract], ...]) -> dict[str, Contract]:
    """Clients remember files by name, so two different files of one name must not both keep it."""
    named: dict[str, Any] = {}
    shown: dict[Contract, Contract] = {}
    for service, contract in services:
        if contract not in shown:
            if any(named.get(file.name, file) != file for file in contract.files):
                shown[contract] = _in_folder(contract, service)
            else:
                shown[contract] = contract
            named |= {file.name: file for file in shown[contract].files}
    return {service: shown[contract] for service, contract in services}


def _in_folder(contract: Contract, folder: str) -> Contract:
    def moved(name: str) -> str:
        return name if name.startswith("google/protobuf/") else f"{folder}/{name}"

    files = deepcopy(contract.files)
    for file in files:
        file.name, file.dependency[:] = moved(file.name), [moved(name) for name in file.dependency]
    return Contract(files)
