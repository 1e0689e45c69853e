"""The shape of an XSD. Names are local, as in paths; an element that may repeat is a list."""

from collections.abc import Iterator
from typing import Any

from flows.message.schemas.shapes import ANYTHING, TEXT_KEY, Shape

XS = "{http://www.w3.org/2001/XMLSchema}"

_BUILT_IN = {
    "boolean": "boolean",
    **dict.fromkeys(("decimal", "double", "float"), "number"),
    **dict.fromkeys(("byte", "short", "int", "long", "integer"), "integer"),
    **dict.fromkeys(("unsignedByte", "unsignedShort", "unsignedInt", "unsignedLong"), "integer"),
    **dict.fromkeys(("negativeInteger", "nonNegativeInteger", "nonPositiveInteger", "positiveInteger"), "integer"),
}
_KINDS = {"complexType": "type", "simpleType": "type"}


def _kind(node: Any) -> str:
    return node.tag.removeprefix(XS)


def _namespace(declaration: Any) -> str:
    """The namespace that an element or an attribute has in a message."""
    schema = next(declaration.iterancestors(XS + "schema"))
    form = declaration.get("form") or schema.get(f"{_kind(declaration)}FormDefault")
    return schema.get("targetNamespace", "") if form == "qualified" or declaration.getparent() is schema else ""


class XsdShapes:
    def __init__(self, schemas: list[Any]) -> None:
        self._globals: dict[tuple[str, str], list[Any]] = {}
        for schema in schemas:
            for node in schema.iterchildren(XS + "*"):
                if name := node.get("name"):
                    self._globals.setdefault((_KINDS.get(_kind(node), _kind(node)), name), []).append(node)
        self._elements = [node for (kind, _), nodes in self._globals.items() if kind == "element" for node in nodes]
        self._substitutes: dict[Any, list[Any]] = {}
        for element in self._elements:
            if head := element.get("substitutionGroup"):
                self._substitutes.setdefault(self._find("element", element, head), []).append(element)
        # With these, a message may hold more than its declared types list.
        self._is_open = any(schema.find(XS + "redefine") is not None for schema in schemas)
        self._extended = {
            self._find("type", node, node.get("base", ""))
            for schema in schemas
            for node in schema.iter(XS + "extension")
        }
        self._subtypes: dict[Any, list[Any]] = {}
        for schema in schemas:
            for node in schema.iterfind(f"{XS}complexType[@name]/*/{XS}extension[@base]"):
                base = self._find("type", node, node.get("base"))
                self._subtypes.setdefault(base, []).append(node.getparent().getparent())
        self._shapes: dict[Any, Shape] = {}
        self._unfilled: list[Any] = []

    def of_document(self) -> Shape:
        root = Shape({"object"}, is_closed=True)
        for element in self._elements:
            root.properties.setdefault(element.get("name"), self._declared(element))
        return self._filled(root)

    def of_elements(self) -> dict[tuple[str, str], Shape]:
        """The global elements, by namespace and name."""
        return {(_namespace(element), element.get("name")): self.of_declaration(element) for element in self._elements}

    def of_declaration(self, declaration: Any) -> Shape:
        """Of an element, or of anything else that names its `type`."""
        return self._filled(self._declared(declaration))

    def _filled(self, shape: Shape) -> Shape:
        while self._unfilled:
            definition = self._unfilled.pop()
            self._fill(self._shapes[definition], definition, repeats=False, within=())
            self._shapes[definition].subtypes = self._extensions_of(definition)
        return shape

    def _extensions_of(self, definition: Any) -> dict[str, Shape]:
        found, pending = {}, list(self._subtypes.get(definition, ()))
        while pending:
            if (subtype := pending.pop()).get("name") not in found:
                found[subtype.get("name")] = self._defined(subtype)
                pending += self._subtypes.get(subtype, ())
        return found

    def _find(self, kind: str, referrer: Any, name: str) -> Any:
        """The global definition that a name means, or None for one that is built in."""
        prefix, _, local_name = name.rpartition(":")
        namespace = referrer.nsmap.get(prefix or None)
        found = self._globals.get((kind, local_name), [])
        exact = [node for node in found if node.getparent().get("targetNamespace") == namespace]
        return next(iter(exact if f"{{{namespace}}}" == XS else exact or found), None)

    def _declared(self, declaration: Any) -> Shape:
        """The shape of an element or an attribute."""
        if name := declaration.get("type"):
            return self._named(declaration, name)
        definition = next(declaration.iterchildren(XS + "complexType", XS + "simpleType"), None)
        return ANYTHING if definition is None else self._defined(definition)

    def _named(self, referrer: Any, name: str) -> Shape:
        if (definition := self._find("type", referrer, name)) is not None:
            return self._defined(definition)
        built_in = name.rpartition(":")[2]
        return ANYTHING if built_in == "anyType" else Shape({_BUILT_IN.get(built_in, "string")})

    def _defined(self, definition: Any) -> Shape:
        if _kind(definition) == "simpleType":
            restriction = definition.find(XS + "restriction")
            if restriction is None:
                return Shape({"string"})
            base = restriction.get("base")
            return self._named(restriction, base) if base else self._declared(restriction)
        if definition not in self._shapes:
            is_closed = not self._is_open and definition not in self._extended and definition.get("mixed") != "true"
            self._shapes[definition] = Shape({"object"}, is_closed=is_closed)
            self._unfilled.append(definition)
        return self._shapes[definition]

    def _fill(self, shape: Shape, parent: Any, repeats: bool, within: tuple[Any, ...]) -> None:
        for node in parent.iterchildren(XS + "*"):
            kind = _kind(node)
            many = repeats or node.get("maxOccurs", "1") not in ("0", "1")
            if kind in ("element", "attribute"):
                for declaration in self._declarations(node):
                    self._add(shape, declaration, many and kind == "element", parent)
            elif kind in ("any", "anyAttribute"):
                shape.others = ANYTHING
            elif kind in ("group", "attributeGroup"):
                group = self._find(kind, node, node.get("ref", ""))
                if group is not None and group not in within:
                    self._fill(shape, group, many, (*within, group))
            elif kind in ("extension", "restriction"):
                self._derive(shape, node, within)
            elif kind in ("sequence", "choice", "all", "simpleContent", "complexContent"):
                self._fill(shape, node, many, within)

    def _derive(self, shape: Shape, derivation: Any, within: tuple[Any, ...]) -> None:
        base = self._find("type", derivation, derivation.get("base", ""))
        if base is not None and _kind(base) == "complexType":
            if base not in within:
                self._fill(shape, base, False, (*within, base))
            if _kind(derivation) == "restriction":  # it restates the elements, and inherits the rest
                shape.properties = {name: child for name, child in shape.properties.items() if name[0] in "@#"}
        elif _kind(derivation.getparent()) == "simpleContent":
            shape.properties[TEXT_KEY] = self._named(derivation, derivation.get("base", ""))
        self._fill(shape, derivation, False, within)

    def _declarations(self, node: Any) -> Iterator[Any]:
        reference = node.get("ref")
        pending = [self._find(_kind(node), node, reference) if reference else node]
        seen = {None}  # a WSDL's schemas are compiled, and their mistakes told, only after this
        while pending:
            if (declaration := pending.pop()) not in seen and declaration.get("name"):
                seen.add(declaration)
                yield declaration
                pending += self._substitutes.get(declaration, ())

    def _add(self, shape: Shape, declaration: Any, many: bool, particle: Any) -> None:
        name, child = declaration.get("name"), self._declared(declaration)
        if namespace := _namespace(declaration):
            shape.tags["@" + name if _kind(declaration) == "attribute" else name] = f"{{{namespace}}}{name}"
        if declaration.get("nillable") in ("true", "1"):
            shape.nillable.add(name)
        if _kind(declaration) == "attribute":
            shape.properties["@" + name] = child
            return
        # A name that is declared twice repeats, unless the two are alternatives.
        is_alternative = _kind(particle) == "choice" or _kind(particle.getparent()) == "choice"
        earlier = shape.properties.get(name)
        many = many or (earlier is not None and (earlier.is_list or not is_alternative))
        if earlier is not None and (earlier.items or earlier).types != child.types:
            child = ANYTHING
        shape.properties[name] = Shape({"array"}, items=child) if many else child
