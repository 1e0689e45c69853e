"""From a value to a protobuf message. A value that does not fit is an error that names its place."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from google.protobuf.message import EncodeError
from google.protobuf.message_factory import GetMessageClass

from flows.message.errors import MessageError
from flows.message.proto import scalars, types
from flows.message.proto.scalars import Misfit, wrong_kind
from flows.message.values import TOO_DEEP, Value

# Puts a value into a message, or into the message's list or map.
Fill = Callable[[Any, Value], None]

_INSTANT = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9})0*)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_DURATION = re.compile(r"(-?)(\d{1,12})(?:\.(\d{1,9})0*)?s", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_DURATION = 315_576_000_000


class Writing:
    def __init__(self) -> None:
        self._writers = types.Converters(self._message)

    def to_wire(self, descriptor: Any) -> Callable[..., bytes]:
        new, fill = GetMessageClass(descriptor), self._writers[descriptor]

        def write(value: Value, root: str = "$") -> bytes:
            message = new()
            try:
                fill(message, value)
                return _serialised(message)
            except Misfit as misfit:
                problem = f"{root}{misfit.path} {misfit}"
            except (RecursionError, EncodeError):
                problem = f"{root} {TOO_DEEP}"
            raise MessageError(f"it does not fit {descriptor.full_name}: {problem}")

        return write

    def _message(self, descriptor: Any) -> Fill:
        match types.special_name(descriptor):
            case None:
                return self._object(descriptor)
            case "Any":
                return self._any
            case "Timestamp":
                return _timestamp
            case "Duration":
                return _duration
            case "FieldMask":
                return lambda mask, value: mask.paths.extend(filter(None, scalars.text(value).split(",")))
            case "Value":
                kinds = {field.name: self._field(field) for field in descriptor.fields}
                return lambda message, value: kinds[_kind_in_value(value)](message, value)
        # A wrapper, a Struct and a ListValue stand for their only field.
        return self._field(descriptor.fields[0])

    def _object(self, descriptor: Any) -> Fill:
        fields = {
            key: (self._field(field), _holds_null(field), field.containing_oneof and field.containing_oneof.name)
            for key, field in types.fields_by_key(descriptor).items()
        }

        def fill(message: Any, value: Value) -> None:
            if not isinstance(value, dict):
                raise wrong_kind(value, f"the message {descriptor.full_name}")
            for key, held in value.items():
                if key not in fields:
                    hint = scalars.nearest(key, list(fields))
                    raise Misfit(f"is not a field of {descriptor.full_name}{hint}", f".{key[:100]}")
                put, holds_null, oneof = fields[key]
                if held is None and (oneof or not holds_null):
                    continue
                try:
                    if oneof and (other := message.WhichOneof(oneof)):
                        raise Misfit(f"is set beside `{other}`, but the oneof `{oneof}` takes only one")
                    put(message, held)
                except Misfit as misfit:
                    misfit.path = f".{key}{misfit.path}"
                    raise

        return fill

    def _field(self, field: Any) -> Fill:
        name, descriptor, writers = field.name, field.message_type, self._writers
        if descriptor is None and not field.is_repeated:
            convert = scalars.scalar_of(field)
            if field.is_extension:
                return lambda message, value: message.Extensions.__setitem__(field, convert(value))
            return lambda message, value: setattr(message, name, convert(value))

        def one(child: Any, value: Value) -> None:
            child.SetInParent()
            writers[descriptor](child, value)

        fill = self._map(descriptor) if types.is_map(field) else self._list(field) if field.is_repeated else one
        if field.is_extension:
            return lambda message, value: fill(message.Extensions[field], value)
        return lambda message, value: fill(getattr(message, name), value)

    def _list(self, field: Any) -> Fill:
        descriptor, writers = field.message_type, self._writers
        convert = None if descriptor else scalars.scalar_of(field)

        def fill(held: Any, value: Value) -> None:
            if not isinstance(value, list):
                raise wrong_kind(value, "a repeated field")
            try:
                for index, each in enumerate(value):  # noqa: B007
                    if convert:
                        held.append(convert(each))
                    else:
                        writers[descriptor](held.add(), each)
            except Misfit as misfit:
                misfit.path = f"[{index}]{misfit.path}"
                raise

        return fill

    def _map(self, entry: Any) -> Fill:
        key_of, field = scalars.map_key_of(entry.fields_by_name["key"]), entry.fields_by_name["value"]
        descriptor, writers = field.message_type, self._writers
        convert = None if descriptor else scalars.scalar_of(field)

        def fill(held: Any, value: Value) -> None:
            if not isinstance(value, dict):
                raise wrong_kind(value, "a map")
            for name, each in value.items():
                key = key_of(name)
                try:
                    if convert:
                        held[key] = convert(each)
                    else:
                        writers[descriptor](held[key], each)
                except Misfit as misfit:
                    misfit.path = f".{name[:100]}{misfit.path}"
                    raise

        return fill

    def _any(self, holder: Any, value: Value) -> None:
        if not isinstance(value, dict) or not isinstance(value.get("@type"), str):
            raise Misfit("must be an object with an `@type`, since the proto has an Any")
        fields = dict(value)
        holder.type_url = fields.pop("@type")
        descriptor = types.packed_type(holder, holder.type_url)
        in_value = descriptor is None or types.special_name(descriptor)
        if in_value and fields.keys() != {"value"}:
            why = "is well known" if descriptor else "is not in the proto"
            raise Misfit(f"must hold `value` and nothing else beside its `@type`, which {why}")
        if descriptor is None:
            holder.value = scalars.binary(fields["value"])
            return
        packed = GetMessageClass(descriptor)()
        self._writers[descriptor](packed, fields["value"] if in_value else fields)
        holder.value = _serialised(packed)


def _serialised(message: Any) -> bytes:
    if not message.IsInitialized():
        raise Misfit("is required", f".{message.FindInitializationErrors()[0]}")
    return message.SerializeToString()


def _holds_null(field: Any) -> bool:
    kind = field.message_type
    return kind is not None and types.special_name(kind) == "Value" and not field.is_repeated


def _kind_in_value(value: Value) -> str:
    match value:
        case None:
            return "null_value"
        case bool():
            return "bool_value"
        case int() | Decimal():
            return "number_value"
        case dict():
            return "struct_value"
        case list():
            return "list_value"
    return "string_value"


def _timestamp(message: Any, value: Value) -> None:
    found = _INSTANT.fullmatch(scalars.text(value)) if isinstance(value, str | datetime) else None
    try:
        if found is None:
            raise ValueError(value)
        moment = datetime.fromisoformat(found[1] + found[3]).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Misfit("is not an instant such as 2027-01-31T08:00:00Z, where the proto has a Timestamp") from None
    message.seconds, message.nanos = (moment - _EPOCH) // timedelta(seconds=1), _nanos(found[2])


def _duration(message: Any, value: Value) -> None:
    found = _DURATION.fullmatch(value) if isinstance(value, str) else None
    if found is None or int(found[2]) > _LONGEST_DURATION:
        raise Misfit("is not a number of seconds such as `1.5s`, where the proto has a Duration")
    sign = -1 if found[1] else 1
    message.seconds, message.nanos = sign * int(found[2]), sign * _nanos(found[3])


def _nanos(fraction: str | None) -> int:
    return int((fraction or "").ljust(9, "0"))
