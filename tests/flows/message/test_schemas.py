import datetime
import json
from decimal import Decimal

import pytest

from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas import SchemaError, compile_schema

ORDER = {
    "type": "object",
    "required": ["id"],
    "properties": {
        "id": {"type": "string", "maxLength": 5},
        "email": {"type": "string", "format": "email"},
        "due": {"type": "string", "format": "date"},
        "address1": {"type": "string"},
        "extra": {"type": "object", "properties": {"note": {}}, "additionalProperties": True},
        "lines": {"type": "array", "items": {"$ref": "#/$defs/line"}},
    },
    "$defs": {
        "line": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "unit price": {"type": "number", "multipleOf": Decimal("0.01")},
                "quantity": {"type": "integer", "maximum": 9007199254740992},
                "parts": {"type": "array", "items": {"$ref": "#/$defs/line"}},
            },
        }
    },
}


def schema_of(source, **files):
    return compile_schema(source, {f"{name}.json": json.dumps(file).encode() for name, file in files.items()}.get)


def failures(schema, value):
    with pytest.raises(SchemaError) as refusal:
        schema.check(Body.of_value(value))
    return refusal.value.failures


def test_a_body_that_fits_comes_back_untouched():
    body = Body.of_bytes(b'{ "id":"A",  "lines":[{"unit price":19.99}] }', "application/json")
    assert schema_of(ORDER).check(body) is body


def test_every_failure_is_reported_with_its_path():
    lines = [{"unit price": Decimal("0.0100000000000000000001")}, {"quantity": 9007199254740993}]
    assert sorted(failures(schema_of(ORDER), {"email": "nobody", "lines": lines})) == [
        '$.email: it is not a "email"',
        '$.lines[0]["unit price"]: it is not a multiple of 0.01',
        "$.lines[1].quantity: it is greater than the maximum of 9007199254740992",
        '$: "id" is a required property',
    ]


def test_a_large_value_is_not_echoed():
    found = failures(schema_of(ORDER), {"id": "x" * 100_000, "lines": [{"y" * 100_000: 1}]})
    assert len(found) == 2
    assert all(len(failure) < 500 and "xx" not in failure for failure in found)


@pytest.mark.parametrize("count", [200, 200_000])
def test_the_number_of_failures_is_bounded(count):
    found = failures(schema_of({"type": "array", "items": {"type": "integer"}}), [None] * count)
    assert [failure.split(":")[0] for failure in found] == [*(f"$[{n}]" for n in range(50)), "there may be more"]


def test_scattered_failures_in_a_long_list_are_all_found():
    numbers = [None if n in (7, 30_000) else n for n in range(40_000)]
    found = failures(schema_of({"type": "array", "minItems": 500, "items": {"type": "integer"}}), numbers)
    assert [failure.split(":")[0] for failure in found] == ["$[7]", "$[30000]"]


def test_a_very_large_object_reports_its_first_failure():
    found = failures(schema_of(ORDER), {"id": "A", "lines": [1] * 20_000})
    assert found == ['$.lines[0]: it is not of type "object"', "there may be more"]


def test_the_branch_of_the_right_type_explains_a_failure():
    schema = schema_of(
        {"properties": {"tags": {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}]}}}
    )
    assert failures(schema, {"tags": ["a", 1]}) == ['$.tags[1]: it is not of type "string"']
    assert failures(schema, {"tags": 1}) == ["$.tags: it fits none of the alternatives that the schema offers"]
    assert "$.tags is too large to say where" in failures(schema, {"tags": [1] * 500_000})[0]


def test_a_composed_date_is_checked_as_it_would_be_sent():
    body = Body.of_value({"id": "A", "due": datetime.date(2027, 3, 4)})
    assert schema_of(ORDER).check(body) is body
    assert failures(schema_of(ORDER), {"id": datetime.date(2027, 3, 4)}) == ["$.id: it is longer than 5 characters"]


@pytest.mark.parametrize("identity", [{}, {"$id": "https://schemas.example/v1/order.json"}])
def test_references_reach_the_files_beside_the_schema(identity):
    files = {
        "s/order": {**identity, "properties": {"total": {"$ref": "common/money.json#/$defs/amount"}}},
        "s/common/money": {"$defs": {"amount": {"$ref": "../whole.json"}}},
        "s/whole": {"type": "integer"},
    }
    schema = schema_of("s/order.json", **files)
    assert failures(schema, {"total": None}) == ['$.total: it is not of type "integer"']
    assert schema.check(Body.of_value({"total": "5"}), coerce=True).value == {"total": 5}


def test_references_reach_nothing_else(tmp_path):
    (tmp_path / "real.json").write_text("{}")
    for reference in ((tmp_path / "real.json").as_uri(), str(tmp_path / "real.json"), "../real.json"):
        with pytest.raises(MessageError, match="outside the flow's folder"):
            schema_of({"$ref": reference}, real={})


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ({"properties": {"a": {"type": "int"}}}, 'properties/a/type is "int", not one of string, integer'),
        ({"properties": {"a": {"required": True}}}, "at properties/a/required"),
        ({"$ref": "#/$defs/nope"}, "nope"),
        ({"$ref": "gone.json"}, "there is no file gone.json"),
        ({"items": {"requried": ["a"]}}, "did you mean `required`"),
        ({"sku": {"type": "string"}}, "put its fields under `properties`"),
        ({"pattern": "("}, "regex"),
        ("gone.json", "there is no file gone.json"),
        ("list.json", "list.json is not a JSON Schema"),
    ],
)
def test_a_faulty_schema_is_refused_when_compiled(source, told):
    with pytest.raises(MessageError, match=told):
        schema_of(source, list=[])


@pytest.mark.parametrize(
    "path",
    [
        ["id"],
        ["lines", "*", "parts", 0, "parts", 3, "quantity"],
        ["unlisted", "anything"],
        ["address2"],
        ["extra", "notes"],
        ["id", "@scheme"],
        [0, "id"],
    ],
)
def test_a_path_that_a_valid_message_could_have_fits(path):
    assert schema_of(ORDER).lacks(path) is None


@pytest.mark.parametrize(
    ("path", "told"),
    [
        (["idd"], "no `idd` in $; did you mean `id`?"),
        (["Email"], "did you mean `email`?"),
        (["lines", "*", "qantity"], "no `qantity` in $.lines[*]; did you mean `quantity`?"),
        (["lines", 0, "colour"], "only parts, quantity, unit price"),
        (["id", "x"], "$.id is of type string"),
    ],
)
def test_a_mistaken_path_is_explained(path, told):
    assert told in schema_of(ORDER).lacks(path)


def test_only_a_large_body_is_heavy():
    schema = schema_of(ORDER)
    assert [schema.heavy(Body.of_value({"id": "x" * size})) for size in (10, 100_000)] == [False, True]
