"""Makes the contract of a flow's SOAP door from its frontmatter."""

from collections.abc import Mapping

from flows.language.expressions.errors import suggestion
from flows.language.nodes import Entry
from flows.language.readers.base import Reader, Values
from flows.language.workspace import relative_name
from flows.message.errors import MessageError
from flows.message.schemas.shapes import ANYTHING, Shape
from flows.message.wsdl import documents
from flows.message.wsdl.contract import ANY_REQUEST, Contract, contract_of_wsdl, forms_in
from flows.message.wsdl.forms import Form, WrittenFirst
from flows.message.wsdl.outline import Message, Outline, Records, is_record


def read_contract(values: Values, entries: Mapping[str, Entry], reader: Reader) -> Values:
    """The values that take the place of those that were read: `soap` becomes the contract."""
    source = reader.source
    if "path" in values and values["path"].names:
        source.error(entries["path"].key, "a SOAP request has no path to fill `params` from; remove `path` or `soap`")
    if values.get("format", "xml") in ("text", "bytes"):
        source.error(entries["format"].value, "a SOAP envelope is read as XML, so `format` cannot be text or bytes")
    try:
        if name := values["soap"].get("wsdl"):
            return _values_with(contract_of_wsdl(documents.load(name, reader.files.read)), values)
        if "flow" in values and "tenant" in values:
            return _values_with(_Generator(values, entries, reader).contract(), values)
    except MessageError as error:
        source.error(entries["soap"].value, f"`soap`: {error}")
    return {}


def _values_with(contract: Contract, values: Values) -> Values:
    """An `.xsd` describes XML, so a composed answer is checked as the element that the door will make of it."""
    schema, forms = values.get("response_schema"), [form for form in contract.answers.values() if form]
    if schema is None or schema.json is not None or len(forms) != 1:
        return {"soap": contract}
    return {"soap": contract, "response_schema": WrittenFirst(schema, forms[0])}


class _Generator:
    def __init__(self, values: Values, entries: Mapping[str, Entry], reader: Reader) -> None:
        self.values = values
        self.entries = entries
        self.reader = reader
        self.namespace = values["soap"].get("namespace") or f"urn:farend:{values['tenant']}:{values['flow']}"
        self.files: dict[str, bytes] = {}
        self.records = Records()

    def contract(self) -> Contract:
        chosen = self.values["soap"].get("operation")
        if declared := self._declared("schema"):
            if chosen and chosen not in declared:
                raise MessageError(f"the schema has no global element `{chosen}`{suggestion(chosen, declared)}")
            operation = chosen or next(iter(declared))
            request = self._imported("schema", declared[operation])
            accepted = declared[operation].tag
        else:
            flow = self.values["flow"].replace("-", "_")
            operation = chosen or (f"_{flow}" if flow[0].isdigit() else flow)
            request, accepted = self.records.message(self._form("schema", operation)), ANY_REQUEST
            if self.values["coerce"] and "schema" in self.values:
                self.values["schema"].dropped_root = operation
        form, answer = (None, None) if self.values["mode"] == "queue" else self._answer(operation, request)
        outline = Outline(self.namespace, operation, request, answer, tuple(self.records.found))
        return Contract({accepted: form}, self.files, outline=outline)

    def _answer(self, operation: str, request: Message) -> tuple[Form, Message]:
        name = f"{operation}Response"
        declared = self._declared("response_schema")
        if not declared:
            form = self._form("response_schema", name)
            if not (is_record(form.shape) or form.shape.is_list):
                form = form._replace(holder="result")  # zeep cannot read an untyped element right inside the Body
            return form, self.records.message(form)
        others = [form for form in declared.values() if (form.namespace, form.name) != request[:2]]
        form = declared.get(name) or (others or list(declared.values()))[0]
        return form, self._imported("response_schema", form)

    def _declared(self, key: str) -> dict[str, Form]:
        """The global elements in an XSD's own namespace. Empty for a JSON Schema."""
        if key not in self.values or self.values[key].json is not None:
            return {}
        name = self._file(key)
        files = documents.load(name, self.reader.files.read)
        self.files |= files
        namespace = documents.parse(name, files[name]).get("targetNamespace", "")
        declared = {form.name: form for form in forms_in(files).values() if form.namespace == namespace}
        if not declared:
            raise MessageError(f"{name} declares no global element for the Body to hold")
        return declared

    def _imported(self, key: str, form: Form) -> Message:
        return Message(form.namespace, form.name, file=self._file(key))

    def _file(self, key: str) -> str:
        return relative_name(self.entries[key].value.text)

    def _form(self, key: str, name: str) -> Form:
        shape: Shape = self.values[key].shape if key in self.values else ANYTHING
        if key == "schema" and shape.is_scalar:
            raise MessageError("`schema` must describe an object or a list")
        # A JSON Schema may describe the element itself, rather than what it holds.
        if name in shape.properties and not shape.properties[name].is_scalar:
            if len(shape.properties) > 1:
                raise MessageError(f"`{name}` is also a property of `{key}`; choose another `operation`")
            shape = shape.properties[name]
        return Form(self.namespace, name, shape, self.namespace)
