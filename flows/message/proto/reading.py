"""From a protobuf message to a value: the proto's own names, every field present, and numbers as numbers."""

import math
from collections.abc import Callable
from typing import Any

from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from flows.message.errors import MessageError
from flows.message.proto import types
from flows.message.values import TOO_DEEP, Value


class TooManyFields(MessageError):
    pass


class Allowance:
    """How many fields may be made. Two bytes on the wire can stand for an object with any number of zeros."""

    __slots__ = ("left", "most")

    def __init__(self, most: float = math.inf) -> None:
        self.left = self.most = most

    def spend(self, fields: int) -> None:
        self.left -= fields
        if self.left < 0:
            raise TooManyFields(f"it has more than {self.most:,} fields, counting those that were left at zero")


Read = Callable[[Any, Allowance], Value]


class Reading:
    def __init__(self) -> None:
        self._readers = types.Converters(self._message)

    def from_wire(self, descriptor: Any) -> Callable[..., Value]:
        parse, convert = GetMessageClass(descriptor).FromString, self._readers[descriptor]

        def read(wire: bytes, allowance: Allowance | None = None) -> Value:
            try:
                message = parse(wire)
                if not message.IsInitialized():
                    raise MessageError(f"it lacks the required field {message.FindInitializationErrors()[0]}")
                return convert(message, allowance or Allowance())
            except DecodeError as error:
                raise MessageError(f"it is not a valid {descriptor.full_name}") from error
            except RecursionError:
                raise MessageError(f"it {TOO_DEEP}") from None

        return read

    def _message(self, descriptor: Any) -> Read:
        match types.special_name(descriptor):
            case None:
                return self._object(descriptor)
            case "Any":
                return self._any
            case "Timestamp" | "Duration":
                return _time
            case "FieldMask":
                return lambda mask, _: ",".join(mask.paths)
            case "Value":
                kinds = {field.name: self._field(field) or _same for field in descriptor.fields}
                return lambda value, allowance: (
                    kinds[kind](getattr(value, kind), allowance) if (kind := value.WhichOneof("kind")) else None
                )
        # A wrapper, a Struct and a ListValue stand for their only field.
        (field,) = descriptor.fields
        name, read = field.name, self._field(field) or _same
        return lambda message, allowance: read(getattr(message, name), allowance)

    def _object(self, descriptor: Any) -> Read:
        fields = [(field.name, field.has_presence, self._field(field)) for field in descriptor.fields]
        extensions = {
            field: (key, self._field(field) or _same)
            for key, field in types.fields_by_key(descriptor).items()
            if field.is_extension
        }
        cost = len(fields) + 1

        def read(message: Any, allowance: Allowance) -> Value:
            allowance.spend(cost)
            value: dict[str, Value] = {}
            for name, may_be_unset, convert in fields:
                if may_be_unset and not message.HasField(name):
                    value[name] = None
                elif convert is None:
                    value[name] = getattr(message, name)
                else:
                    value[name] = convert(getattr(message, name), allowance)
            for field, held in message.ListFields() if extensions else ():
                if field.is_extension:
                    key, convert = extensions[field]
                    value[key] = convert(held, allowance)
            return value

        return read

    def _field(self, field: Any) -> Read | None:
        """None where the library's own value serves."""
        if types.is_map(field):
            entry = self._single(field.message_type.fields_by_name["value"]) or _same
            return lambda held, allowance: {_key(key): entry(held[key], allowance) for key in sorted(held)}
        single = self._single(field)
        if not field.is_repeated:
            return single
        if single is None:
            return lambda held, _: list(held)
        return lambda held, allowance: [single(each, allowance) for each in held]

    def _single(self, field: Any) -> Read | None:
        if (descriptor := field.message_type) is not None:
            readers = self._readers
            return lambda message, allowance: readers[descriptor](message, allowance)
        if (enum := field.enum_type) is not None:
            names = {value.number: value.name for value in reversed(enum.values)}
            return lambda number, _: None if enum.full_name == types.NULL_VALUE else names.get(number, number)
        if field.type == field.TYPE_DOUBLE:
            return lambda number, _: types.double_value(number)
        if field.type == field.TYPE_FLOAT:
            return lambda number, _: types.float_value(number)
        return _text if field.type == field.TYPE_STRING else None

    def _any(self, holder: Any, allowance: Allowance) -> Value:
        descriptor = types.packed_type(holder, holder.type_url)
        if descriptor is None:
            return {"@type": holder.type_url, "value": holder.value}
        allowance.spend(len(holder.value) // 64)  # Each level of nesting is parsed, and held, once more.
        value = self._readers[descriptor](GetMessageClass(descriptor).FromString(holder.value), allowance)
        return {"@type": holder.type_url, **({"value": value} if types.special_name(descriptor) else value)}


def _same(value: Value, _: Allowance) -> Value:
    return value


def _text(text: str | bytes, _: Allowance | None = None) -> str:
    # proto2 lets any bytes into a string.
    if isinstance(text, bytes):
        raise MessageError("one of its strings is not UTF-8")
    return text


def _key(key: str | bytes | int) -> str:
    return str(key).lower() if isinstance(key, int) else _text(key)


def _time(message: Any, _: Allowance) -> str:
    """Text, because Python's own times stop at microseconds."""
    try:
        return message.ToJsonString()
    except ValueError as error:
        raise MessageError(str(error).removesuffix(".")) from error
