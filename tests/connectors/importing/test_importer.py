"""What an import writes, what it leaves out, and that the catalog accepts the result."""

import copy
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from connectors.catalog.artifacts import Refused, read_artifact
from connectors.connection import ConnectionView
from connectors.importing import command, importer, yaml_writer
from flows.language.source import Source
from flows.language.yaml import parse_yaml
from flows.message.errors import MessageError

LOCAL = ConnectionView("api", base_url="http://127.0.0.1:1")
PET = {
    "type": "object",
    "required": ["id", "name"],
    "properties": {"id": {"readOnly": True}, "name": {"type": "string"}},
}
JSON_PET = {"content": {"application/json": {"schema": {"$ref": "#/components/schemas/Pet"}}}}
API = {
    "openapi": "3.1.0",
    "servers": [{"url": "https://{region}.pets.example/v1", "variables": {"region": {"default": "eu"}}}],
    "security": [{"key": []}],
    "paths": {
        "/pets/{id}": {
            "parameters": [{"name": "id", "in": "path", "schema": {"type": "integer", "minimum": 1}}],
            "get": {"operationId": "get pet", "responses": {"200": JSON_PET}},
            "put": {"operationId": "put", "requestBody": JSON_PET},
        },
        "/pets": {"post": {"operationId": "add", "requestBody": JSON_PET}},
    },
    "components": {"schemas": {"Pet": PET}, "securitySchemes": {"key": {"type": "apiKey", "in": "query", "name": "k"}}},
}
WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:s="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:t" xmlns:d="urn:d" targetNamespace="urn:t">
<types>
  <x:schema targetNamespace="urn:t"><x:import namespace="urn:d" schemaLocation="../shared/d.xsd"/>
    <x:element name="ask"><x:complexType><x:sequence><x:element name="n" type="d:small"/></x:sequence></x:complexType>
    </x:element>
  </x:schema>
  <x:schema targetNamespace="urn:t"><x:element name="when" type="x:date"/></x:schema>
</types>
<message name="ask"><part name="a" element="t:ask"/></message>
<message name="bare"><part name="a" element="t:when"/></message>
<portType name="P">
  <operation name="ask"><input message="t:ask"/></operation><operation name="bare"><input message="t:bare"/></operation>
  <operation name="notify"><output message="t:ask"/></operation>
</portType>
<binding name="B" type="t:P"><s:binding transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="ask"><input><s:body/></input></operation><operation name="bare"><input><s:body/></input></operation>
  <operation name="notify"><output><s:body/></output></operation>
</binding></definitions>"""
XSD = """<schema xmlns="http://www.w3.org/2001/XMLSchema" targetNamespace="urn:d">
<simpleType name="small"><restriction base="int"><maxInclusive value="9"/></restriction></simpleType></schema>"""


def saved(folder, files):
    """The path of the first file."""
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder / next(iter(files))


def accepted(draft, old=b"", new=b""):
    files = importer.files_of(draft, "api", "spec")
    binding = files["binding.yaml"].replace(old, new)
    return read_artifact("manifest.yaml", files["manifest.yaml"], [("binding.yaml", binding, files.get)])


def test_promises_are_cautious(tmp_path):
    draft = importer.draft_of(saved(tmp_path, {"api.json": API}))
    read, put, add = accepted(draft).manifest.actions.values()
    assert (read.name, read.effects, read.idempotency, read.errors.classify("502")) == (
        "get_pet",
        "read",
        "inherent",
        "retryable",
    )
    for write in (put, add):
        assert (write.effects, write.idempotency, write.validated_output) == ("write", "none", False)
        assert [write.errors.classify(code) for code in ("400", "429", "503")] == ["fatal", "retryable", None]
    assert (list(put.input.fields), list(add.input.fields)) == (["id", "body"], ["name"])
    assert draft.binding == {"base_url": "https://eu.pets.example/v1", "auth": {"in": "query", "name": "k"}}


@pytest.mark.parametrize(
    ("operation", "reason"),
    [
        ({"parameters": [{"name": "c", "in": "cookie", "required": True}]}, "the cookie parameter `c`"),
        ({"parameters": [{"name": "f", "in": "query", "required": True, "schema": {"type": "object"}}]}, "an object"),
        ({"parameters": [{"$ref": "https://pets.example/p.json"}]}, "outside the document's folder"),
        (
            {"requestBody": {"content": {"application/json": {"schema": {"items": {"$ref": "#/no"}}}}}},
            "#/no leads to nothing",
        ),
        ({"requestBody": {"content": {"multipart/mixed": {}}}}, "multipart/mixed"),
        ({"requestBody": {"$ref": "#/paths/~1odd/post/requestBody"}}, "leads only to itself"),
        ({"servers": [{"url": "https://files.pets.example"}]}, "a server of its own"),
        ({"security": [{"key": [], "other": []}]}, "key with other, which is not supported"),
    ],
)
def test_an_operation_that_is_left_out_has_its_reason(tmp_path, operation, reason):
    draft = importer.draft_of(
        saved(tmp_path, {"api.json": API | {"paths": API["paths"] | {"/odd": {"post": operation}}}})
    )
    [(what, why)] = draft.left_out
    assert what == "POST /odd" and reason in why
    assert len(accepted(draft).manifest.actions) == 3


def test_yaml_is_read_as_version_12_across_files(tmp_path):
    spec = """
    openapi: 3.0.3
    x-base: &base { in: query, required: true }
    paths:
      /a:
        get:
          parameters:
            - { <<: *base, name: on, schema: { type: string, enum: [NO, 2027-01-31, 010], nullable: true } }
            - { name: price, in: query, schema: { minimum: 0.10, exclusiveMinimum: true, default: 5 } }
          responses:
            200: { content: { application/json: { schema: { $ref: "../common/node.yaml" } } } }
    """
    files = {"api/api.yaml": spec, "common/node.yaml": "properties: { next: { $ref: node.yaml } }"}
    action = accepted(importer.draft_of(saved(tmp_path, files))).manifest.actions["get_a"]
    assert action.input.required == {"on"} and list(action.output.fields) == ["next"]
    assert action.input.fields == {
        "on": {"type": ["string", "null"], "enum": ["NO", "2027-01-31", "010", None]},
        "price": {"exclusiveMinimum": Decimal("0.10")},
    }


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"swagger": "2.0"}', "Swagger 2.0"),
        ("a.json", '{"openapi": "3.1.0",}', "line 1, column"),
        ("a.yaml", "openapi: 4.0.0", "3.0 and 3.1 are supported"),
        ("a.yaml", "a: [", "line 2: not valid YAML"),
        ("a.yaml", "a: " + "[" * 100_000, "nest(ed|ing)"),
        (
            "a.yaml",
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases repeat",
        ),
        ("a.txt", "hello", "not an OpenAPI document"),
        ("a.wsdl", '<description xmlns="http://www.w3.org/ns/wsdl"/>', "not a WSDL 1.1"),
        ("a.wsdl", WSDL.replace("../shared", "https://pets.example"), "line 4: https://pets.example/d.xsd is outside"),
        ("a.wsdl", WSDL.replace(' schemaLocation="../shared/d.xsd"', ""), "line 5: .*urn:d"),
        ("a.proto", 'syntax = "proto3";\nmessage A { B b = 1; }', 'a.proto:2:13: "B" is not defined'),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(MessageError, match=cause):
        importer.draft_of(saved(tmp_path, {name: content}))


def test_a_wsdls_schemas_may_be_spread_over_files_and_are_enforced(tmp_path):
    draft = importer.draft_of(saved(tmp_path, {"wsdl/a.wsdl": WSDL, "shared/d.xsd": XSD}))
    assert draft.left_out == [("notify", "it has no input: the service sends it, and nobody calls it")]
    binding = accepted(draft).bindings["soap"]
    assert b"<n>9</n>" in binding.request("ask", {"n": 9}, LOCAL).body
    assert b">2027-01-31</tns:when>" in binding.request("bare", {"when": "2027-01-31"}, LOCAL).body
    for action, wrong in (("ask", {"n": 10}), ("ask", {"n": 1, "m": 2}), ("ask", {}), ("bare", {"when": "31.01.2027"})):
        with pytest.raises(MessageError, match="does not fit the WSDL"):
            binding.request(action, wrong, LOCAL)
    with pytest.raises(Refused, match=r"binding.yaml:\d+:\d+: .*no operation `asks`; did you mean `ask`"):
        accepted(draft, b"operation: ask", b"operation: asks")


def test_a_protos_own_promises_are_kept(tmp_path):
    proto = """syntax = "proto3"; import "google/protobuf/wrappers.proto"; message A { repeated A children = 1; }
    service S { rpc Get(google.protobuf.StringValue) returns (A) { option idempotency_level = NO_SIDE_EFFECTS; }
                rpc Set(A) returns (A); }"""
    draft = importer.draft_of(saved(tmp_path, {"a.proto": proto}))
    get, put = accepted(draft).manifest.actions.values()
    assert (get.effects, list(get.input.fields), put.effects, put.idempotency) == ("read", ["value"], "write", "none")
    with pytest.raises(Refused, match="no method `S/Gets`; did you mean `S/Get`"):
        accepted(draft, b"S/Get", b"S/Gets")


SCALARS = st.none() | st.booleans() | st.integers() | st.text() | st.text("01e.-_ :#ony~{}") | st.just(Decimal("0.10"))
VALUES = st.recursive(SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


@given(st.dictionaries(st.text(), VALUES, min_size=1, max_size=3))
def test_what_is_written_as_yaml_reads_back_the_same(document):
    source = Source(yaml_writer.dump(document))
    assert parse_yaml(source).value == document and not source.failed


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield value, key
        yield from places(child)


@settings(max_examples=80)
@given(st.data())
def test_a_damaged_document_is_refused_or_gives_a_connector_that_is_accepted(tmp_path_factory, data):
    document = copy.deepcopy(API)
    found = list(places(document))
    holder, key = found[data.draw(st.integers(0, len(found) - 1))]
    holder[key] = data.draw(st.sampled_from([None, True, -1, "", "a b'\"{{", [], [[]], [{}], {}, {"a": []}]))
    try:
        draft = importer.draft_of(saved(tmp_path_factory.getbasetemp(), {"damaged.json": document}))
    except MessageError as error:
        assert "damaged.json" in str(error)
    else:
        assert not draft.actions or accepted(draft).manifest.actions.keys() == draft.actions.keys()


def one_operation(tmp_path, path="/p", **declared):
    document = {"openapi": "3.1.0", "paths": {path: {"post": {"operationId": "op", **declared}}}}
    document["components"] = {
        "securitySchemes": {"o": {"type": "oauth2", "flows": {"clientCredentials": {"tokenUrl": "http://[x"}}}}
    }
    entry = accepted(importer.draft_of(saved(tmp_path, {"api.json": document})))
    (action,) = entry.manifest.actions.values()

    def request(**input):
        assert action.input.failures(input) == []
        return entry.binding().request(action.name, input, LOCAL)

    return request


def body_of(media, **properties):
    return {"content": {media: {"schema": {"properties": properties}}}}


def test_the_parameters_of_a_media_type_are_sent(tmp_path):
    request = one_operation(tmp_path, requestBody=body_of("application/json; version=2", a={}))(a=1)
    assert (dict(request.headers)["content-type"], request.body) == ("application/json; version=2", b'{"a":1}')


def test_a_file_as_openapi_3_1_declares_it_is_sent_as_one(tmp_path):
    scan = {"type": "string", "contentMediaType": "image/png"}
    send = one_operation(tmp_path, requestBody=body_of("multipart/form-data", scan=scan))
    assert b'filename="a.png"' in send(scan={"filename": "a.png", "content_type": "image/png", "content": "x"}).body


def test_a_sloppy_document_still_makes_files_that_the_catalog_takes(tmp_path):
    body = body_of("application/json", **{"a\nb": {"multipleOf": 0}})
    send = one_operation(tmp_path, "/100%/%2F", operationId="x" * 300, security=[{"o": [""]}], requestBody=body)
    request = send(a_b=3)
    assert (request.url, request.body) == ("http://127.0.0.1:1/100%25/%2F", b'{"a\\nb":3}')


def test_a_server_without_a_host_keeps_its_path_in_the_advice(tmp_path):
    draft = importer.draft_of(saved(tmp_path, {"api.json": API | {"servers": [{"url": "/api/v3"}]}}))
    assert "--base-url https://HOST/api/v3" in draft.notes[0]


def test_a_manifest_that_is_too_large_is_told_at_the_import(tmp_path):
    body = body_of("application/json", **{f"field{number}": {"description": "word " * 30} for number in range(100)})
    paths = {f"/p{number}": {"post": {"requestBody": body}} for number in range(70)}
    said = []
    command.run(saved(tmp_path, {"api.json": API | {"paths": paths}}), "api", tmp_path, "", "", False, said.append)
    assert "manifest.yaml is larger than the 1 MiB that the catalog takes" in said[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name="when"', 'name="when" substitutionGroup="t:when"', "circular"),
        ('ref="t:when"', 'type="d:small"', "name"),
        ("../shared/d.xsd", "http://[x", "outside the document's folder"),
    ],
)
def test_a_broken_schema_in_a_wsdl_is_refused(tmp_path, old, new, message):
    wsdl = WSDL.replace('name="n" type="d:small"', 'ref="t:when"').replace(old, new)
    with pytest.raises(MessageError, match=message):
        importer.draft_of(saved(tmp_path, {"w/a.wsdl": wsdl, "shared/d.xsd": XSD}))
