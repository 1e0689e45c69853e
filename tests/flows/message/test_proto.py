import re
import struct
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from google.protobuf import text_format
from google.protobuf.message_factory import GetMessageClass
from hypothesis import given
from hypothesis import strategies as st

from flows.message import json
from flows.message.errors import MessageError
from flows.message.proto.contract import compile_proto
from flows.message.proto.protoc import ProtoError
from flows.message.proto.reading import Allowance, TooManyFields

IMPORTS = "".join(
    f'import "google/protobuf/{name}.proto";'
    for name in ("any", "duration", "field_mask", "struct", "timestamp", "wrappers")
)
EVERYTHING = f"""syntax = "proto3"; package t; {IMPORTS}
enum Colour {{ NONE = 0; RED = 1; }}
message Part {{ int32 in_stock = 1; optional int32 reserved_count = 2; }}
message All {{
  int32 small = 1; int64 big = 2; uint64 huge = 3; double wide = 4; float narrow = 5; bool flag = 6; string label = 7;
  bytes blob = 8; Colour colour = 9; Part part = 10; repeated Part parts = 11; map<int32, Part> by_number = 12;
  map<bool, string> by_flag = 13; repeated sint32 numbers = 14; All inner = 15;
  oneof payment {{ string card = 16; int32 cash = 17; }}
  google.protobuf.Timestamp at = 20; google.protobuf.Duration lasts = 21; google.protobuf.Int64Value count = 22;
  google.protobuf.Struct extra = 23; google.protobuf.FieldMask mask = 24; repeated google.protobuf.Any things = 25;
}}"""
OLD = """syntax = "proto2"; package t;
message All { required int32 id = 1; optional string name = 2 [default = "x"]; extensions 100 to 199; }
extend All { optional int32 grade = 100; }"""


def compiled(files, root="main.proto"):
    return compile_proto(root, lambda name: files[name].encode() if name in files else None)


def all_of(source):
    contract = compiled({"main.proto": source})
    return contract.message_type(contract.pool.FindMessageTypeByName("t.All"))


@pytest.fixture(scope="module")
def everything():
    return all_of(EVERYTHING)


def message_of(kind, text):
    return text_format.Parse(text, GetMessageClass(kind.descriptor)(), descriptor_pool=kind.descriptor.file.pool)


def test_zeros_are_present_and_what_can_be_unset_is_null(everything):
    value = everything.read(message_of(everything, "part {}").SerializeToString())
    assert value["part"] == {"in_stock": 0, "reserved_count": None}
    zeros = ("small", "wide", "flag", "label", "blob", "colour", "parts", "by_number")
    assert [value[name] for name in zeros] == [0, 0, False, "", b"", "NONE", [], {}]
    assert {value[name] for name in ("inner", "card", "cash", "at", "count", "extra")} == {None}


@pytest.mark.parametrize(
    ("text", "field", "spelled"),
    [
        ("big: -9223372036854775808", "big", "-9223372036854775808"),
        ("huge: 18446744073709551615", "huge", "18446744073709551615"),
        ("wide: 0.1", "wide", "0.1"),
        ("wide: -inf", "wide", '"-Infinity"'),
        ("narrow: 0.1", "narrow", "0.1"),
        ("narrow: 3.4028235e38", "narrow", "3.4028235e+38"),
        (r'blob: "\377\000"', "blob", '"/wA="'),
        ("colour: RED", "colour", '"RED"'),
        ("colour: 7", "colour", "7"),
        ("cash: 0", "cash", "0"),
        ("parts { reserved_count: 0 }", "parts", '[{"in_stock":0,"reserved_count":0}]'),
        ("by_number { key: -1 value {} }", "by_number", '{"-1":{"in_stock":0,"reserved_count":null}}'),
        ('by_flag { key: true value: "y" }', "by_flag", '{"true":"y"}'),
        ("at { seconds: -1 nanos: 123456789 }", "at", '"1969-12-31T23:59:59.123456789Z"'),
        ("lasts { nanos: -500000000 }", "lasts", '"-0.500s"'),
        ("count {}", "count", "0"),
        ('mask { paths: "in_stock" paths: "a.b" }', "mask", '"in_stock,a.b"'),
        (
            'extra { fields { key: "a" value { list_value { values {null_value: 0} values {struct_value {}} } } } }',
            "extra",
            '{"a":[null,{}]}',
        ),
        (
            "things { [x/t.Part] { in_stock: 2 } }",
            "things",
            '[{"@type":"x/t.Part","in_stock":2,"reserved_count":null}]',
        ),
        ('things { type_url: "x/other" value: "a" }', "things", '[{"@type":"x/other","value":"YQ=="}]'),
    ],
)
def test_a_field_is_read_exactly_and_written_back_from_its_json(everything, text, field, spelled):
    message = message_of(everything, text)
    value = everything.read(message.SerializeToString())
    assert json.encode(value[field]).decode() == spelled
    assert message.FromString(everything.write(json.decode(json.encode(value)))) == message


@given(st.floats(allow_nan=False), st.floats(width=32, allow_nan=False))
def test_every_floating_number_comes_back_bit_for_bit(everything, wide, narrow):
    new = GetMessageClass(everything.descriptor)
    value = json.decode(json.encode(everything.read(new(wide=wide, narrow=narrow).SerializeToString())))
    back = new.FromString(everything.write(value))
    assert struct.pack("df", back.wide, back.narrow) == struct.pack("df", wide, narrow)


def test_other_exact_spellings_are_taken(everything):
    at = datetime(2027, 1, 1, tzinfo=UTC)
    value = {"small": Decimal("2.0"), "big": "7", "wide": Decimal("0.10000000000000001"), "at": at, "label": at}
    expected = 'small: 2 big: 7 wide: 0.1 at { seconds: 1798761600 } label: "2027-01-01T00:00:00Z"'
    assert everything.write(value) == message_of(everything, expected).SerializeToString()


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ('{"small":1.5}', "$.small has a fraction"),
        ('{"small":2147483648}', "$.small is outside the range of an int32"),
        ('{"small":true}', "$.small is a boolean"),
        ('{"huge":-1}', "$.huge is outside the range"),
        ('{"big":"007"}', "$.big is text"),
        ('{"wide":9007199254740993}', "$.wide has more digits than a double holds"),
        ('{"wide":1e-400}', "$.wide is outside the range"),
        ('{"narrow":16777217}', "$.narrow has more digits than a float holds"),
        ('{"narrow":1e39}', "$.narrow is outside the range"),
        ('{"label":5}', "$.label is a number, where the proto has a string"),
        ('{"blob":"not base64!"}', "$.blob is text that is not base64"),
        ('{"colour":"red"}', "did you mean `RED`?"),
        ('{"parts":[{},{"inStock":1}]}', "$.parts[1].inStock is not a field of t.Part; did you mean `in_stock`?"),
        ('{"numbers":[1,null]}', "$.numbers[1] is null"),
        ('{"by_number":{"x":{}}}', "$.by_number has a key that is text"),
        ('{"card":"a","cash":0}', "the oneof `payment` takes only one"),
        ('{"at":"2027-01-01T00:00:00"}', "$.at is not an instant"),
        ('{"at":"2027-01-01T00:00:00.1234567891Z"}', "$.at is not an instant"),
        ('{"lasts":5}', "$.lasts is not a number of seconds"),
        ('{"extra":{"id":9007199254740993}}', "$.extra.id has more digits"),
        ('{"things":[{"@type":"x/other","a":1}]}', "is not in the proto"),
        ("[]", "$ is a list"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_with_its_place(everything, answer, problem):
    with pytest.raises(MessageError, match=re.escape(problem)):
        everything.write(json.decode(answer))


def test_proto2_keeps_its_required_fields_and_extensions():
    old = all_of(OLD)
    wire = message_of(old, "id: 1 [t.grade]: 3").SerializeToString()
    assert old.read(wire) == {"id": 1, "name": None, "[t.grade]": 3}
    assert old.write(old.read(wire)) == wire
    with pytest.raises(MessageError, match=r"\$\.id is required"):
        old.write({})
    with pytest.raises(MessageError, match="lacks the required field id"):
        old.read(b"")


def test_damaged_bytes_and_a_flood_of_empty_messages_are_refused(everything):
    with pytest.raises(MessageError, match=r"not a valid t\.All"):
        everything.read(b"\xff\xff")
    with pytest.raises(TooManyFields):
        everything.read(b"\x5a\x00" * 1000, Allowance(1000))


@pytest.mark.parametrize("written", ["protos/common.proto", "common.proto"])
def test_an_import_is_found_from_the_flow_or_beside_the_proto(written):
    main = f'\ufeffsyntax = "proto3";\r\n// import "gone.proto";\r\nimport /**/ public "{written}";'
    common = 'syntax = "proto3"; package p; message M {} service S { rpc Go(M) returns (stream M); }'
    method = compiled({"protos/main.proto": main, "protos/common.proto": common}, "protos/main.proto").method(
        "p.S", "Go"
    )
    assert (method.path, method.client_streaming, method.server_streaming) == ("/p.S/Go", False, True)


@pytest.mark.parametrize(("charset", "line_end"), [("utf-16", "\r\n"), ("latin-1", "\n"), ("utf-8", "\r")])
def test_a_proto_may_be_saved_in_any_usual_way(charset, line_end):
    source = line_end.join(["// Café", 'syntax = "proto3";', "service S {}"]).encode(charset)
    assert list(compile_proto("main.proto", lambda _: source).services) == ["S"]


def test_an_error_has_the_line_of_the_file_that_holds_it():
    files = {
        "a/main.proto": 'syntax = "proto3";\nimport "part.proto";',
        "a/part.proto": 'syntax = "proto3";\n\nmessage M { Gone gone = 1; }',
    }
    with pytest.raises(ProtoError) as raised:
        compiled(files, "a/main.proto")
    assert raised.value.problems == ['a/part.proto:3:13: "Gone" is not defined']


@pytest.mark.parametrize("climb", ["", "../../../../../../../.."])
def test_an_import_reaches_no_file_on_the_disk(tmp_path, climb):
    (tmp_path / "private.proto").write_text('syntax = "proto3";')
    with pytest.raises(ProtoError, match=r"main\.proto:2:1: there is no file"):
        compiled({"main.proto": f'syntax = "proto3";\nimport "{climb}{tmp_path}/private.proto";'})
