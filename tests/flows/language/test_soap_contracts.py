import pytest
from lxml import etree

from flows.language.compiler import compile_flow
from flows.message.body import Body
from flows.message.errors import MessageError
from flows.message.schemas import SchemaError
from flows.message.wsdl.generated import build
from tests.flows.language.folder import Folder

ADDRESS = "https://farend.example/soap/acme/main"
WSDL = '<definitions xmlns="http://schemas.xmlsoap.org/wsdl/">{}</definitions>'
FILES = {
    "remote.wsdl": WSDL.format('<import location="https://partner.example/more.wsdl"/>'),
    "outside.wsdl": WSDL.format('<import location="../more.wsdl"/>'),
    "empty.wsdl": WSDL.format(""),
    "page.wsdl": "<html/>",
    "order.xsd": """<schema xmlns="http://www.w3.org/2001/XMLSchema"><element name="Order" type="string"/>
        <element name="Receipt"><complexType><sequence>
          <element name="id" type="int"/><element name="note" type="string" nillable="true"/>
        </sequence></complexType></element></schema>""",
}


def compiled(keys, files=FILES, step="log: hello"):
    return compile_flow(f"flow: main\ntenant: acme\n{keys}\n## Step: a\n{step}", Folder(files))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("auth: wsse", "needs `soap`"),
        ("auth: wsse\nsoap: false", "needs `soap`"),
        ("soap: yes", "expected `true`, `false`, or a map"),
        ("soap: true\nlibrary: true", "has no door"),
        ("soap: true\npath: /orders/{id}", "no path"),
        ("soap: true\nformat: bytes", "read as XML"),
        ("soap: { operation: a b }", "a name such as"),
        ("soap: { namespace: orders }", "a URI such as"),
        ("soap: { wsdl: none.wsdl }", "no file none.wsdl"),
        ("soap: { wsdl: remote.wsdl }", "save a copy beside the flow"),
        ("soap: { wsdl: outside.wsdl }", "outside the flow's folder"),
        ("soap: { wsdl: page.wsdl }", "not a WSDL 1.1"),
        ("soap: { wsdl: empty.wsdl }", "no operation"),
        ("soap: { operation: Ordr }\nschema: order.xsd", "did you mean `Order`"),
        ("soap: true\nschema: { type: string }", "an object or a list"),
        ("soap: true\nschema: { properties: { unit price: {} } }", "`unit price` cannot be the name"),
        ("soap: true\nschema: { properties: { main: { type: object }, id: {} } }", "choose another `operation`"),
        (
            'soap: true\nschema: { properties: { id: {} } }\ncoerce: true\ndedup_key: "{{ $.main.id }}"',
            "leave `main` out",
        ),
    ],
)
def test_a_mistake_is_refused_with_its_cause(keys, cause):
    [finding] = compiled(keys).findings
    assert cause in finding.render("main")


def test_each_sample_wsdl_is_served_with_our_address_and_its_imports(shared_data):
    folder = shared_data / "wsdl"
    files = {str(path.relative_to(folder)): path.read_text(encoding="utf-8") for path in folder.rglob("*.[wx]sd*")}
    names = [name for name in files if name.endswith(".wsdl") and not name.endswith("_import.wsdl")]
    assert len(names) >= 8
    for name in names:
        contract = compiled(f"soap: {{ wsdl: {name} }}", files).program.soap
        roots = [etree.fromstring(contract.document(file, ADDRESS)) for file in contract.files]
        addresses = {text for root in roots for text in root.xpath("//@location | //*/@schemaLocation")}
        assert ADDRESS in addresses
        assert addresses <= {ADDRESS, f"{ADDRESS}?wsdl", *(f"{ADDRESS}?wsdl={file}" for file in contract.files)}
        with pytest.raises(MessageError, match="no operation whose request is"):
            contract.answer_to("{urn:other}unheard-of")


def test_an_rpc_answer_has_unqualified_parts_in_a_wrapper(shared_data):
    files = {"a.wsdl": (shared_data / "wsdl" / "tradetracker.wsdl").read_text(encoding="utf-8")}
    answers = compiled("soap: { wsdl: a.wsdl }", files).program.soap.answers
    [(request, form)] = [(tag, form) for tag, form in answers.items() if tag.endswith("}getCampaigns")]
    written = etree.fromstring(form.write({"campaigns": "none"}))
    assert (written.tag, written[0].tag) == (f"{request}Response", "campaigns")


def test_a_composed_answer_is_checked_as_the_element_of_its_xsd():
    schema = compiled("soap: true\nschema: order.xsd\nresponse_schema: order.xsd").program.response_schema
    schema.check(Body.of_value({"note": None, "id": 7}))
    with pytest.raises(SchemaError, match="'id'"):
        schema.check(Body.of_value({"id": "seven", "note": ""}))


@pytest.mark.filterwarnings("ignore")  # spyne's imports warn of their age
@pytest.mark.parametrize(
    "schema",
    [
        "{ type: array, items: { type: integer } }",
        "{ type: object }",
        '{ properties: { "@id": { type: string }, "@any": {}, parts: { type: array, items: { $ref: "#" } } } }',
        "{ properties: { a: { properties: { a: { properties: { Attributes: {}, class: { type: boolean } } } } } } }",
        '{ properties: { a: { $ref: "#/$defs/p" }, b: { $ref: "#/$defs/p" } }, $defs: { p: { required: [x] } } }',
    ],
)
def test_a_generated_wsdl_holds_a_valid_schema_and_is_built_once_for_equal_contracts(schema):
    keys = f"soap: {{ operation: place-order.v2 }}\nschema: {schema}\nresponse_schema: {schema}"
    first, second = compiled(keys).program.soap, compiled(keys, step="log: other").program.soap
    assert build(first.outline) is build(second.outline)
    types = etree.fromstring(first.document("", ADDRESS)).find("{*}types/{*}schema")
    validator = etree.XMLSchema(etree.fromstring(etree.tostring(types)))
    request = "{urn:farend:acme:main}place-order.v2"
    assert validator(etree.Element(request)) and validator(etree.Element(f"{request}Response"))
