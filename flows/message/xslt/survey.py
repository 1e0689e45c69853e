"""What a stylesheet uses: refuses what is never supported, and finds what needs XSLT 2.0 or later."""

import re
from collections.abc import Iterator

from lxml import etree

from flows.message.errors import StylesheetError
from flows.message.xslt import vocabulary as known
from flows.message.xslt.modules import XSL, XSL_NAMESPACE, Element, Module, is_data, version_of
from flows.message.xslt.xpath import Use, expressions_in, uses_in

_TYPE_ATTRIBUTES = ("as", "type")
_QUOTED_FIRST = re.compile(r"""\((["'])(.*)\1,""")

Name = tuple[str | None, str]


class Survey:
    def __init__(self, main: Module) -> None:
        self.later: list[StylesheetError] = []  # each construct that lxml cannot run
        self.only_1: list[StylesheetError] = []  # each construct that only lxml can run
        self.undefined: list[StylesheetError] = []  # libxslt notices these only when a message reaches them
        self.effects: dict[str, int] = {}
        modules = list(main.walk())
        self._scopes = _scopes_of(modules)
        self._templates = _names_of(modules, XSL + "template")
        self._keys = _names_of(modules, XSL + "key")
        self._attribute_sets = _names_of(modules, XSL + "attribute-set")
        self._functions = _names_of(modules, XSL + "function", f"{{{known.EXSLT_DEFINITIONS}}}function")
        for module in modules:
            for element in module.root.iter(etree.Element):
                self._module, self._element = module, element
                self._check_element()
                for expression in self._expressions():
                    for use in uses_in(expression):
                        self._check_use(use)

    def _error(self, message: str) -> StylesheetError:
        return self._module.error(message, self._element.sourceline)

    def _needs_later(self, construct: str) -> None:
        advice = "which needs the `saxon` extra (pip install 'farend[saxon]')"
        self.later.append(self._error(f"{construct} is XSLT 2.0 or later, {advice}"))

    def _check_element(self) -> None:
        element = self._element
        tag = etree.QName(element)
        name = f"{element.prefix}:{tag.localname}" if element.prefix else tag.localname
        is_instruction = tag.namespace == XSL_NAMESPACE
        reason = known.REFUSED_ELEMENTS.get(tag.localname) if is_instruction else known.WRITING_ELEMENTS.get(tag.text)
        if reason:
            raise self._error(f"{name} is not supported: {reason}")
        if (version := version_of(element)) not in (None, "1", "1.0", "1.1"):
            self._needs_later(f'version="{version}"')
        for attribute in element.attrib:
            own = attribute.removeprefix(XSL) if is_instruction or attribute.startswith(XSL) else ""
            if own.startswith("_") or own == "parameter-document":
                raise self._error(f"the attribute {own} of {name} is not supported")
            if own in known.LATER_ATTRIBUTES or (own == "select" and tag.localname in known.LATER_SELECT):
                self._needs_later(f"the attribute {own} of {name}")
            for used in element.get(attribute).split() if own == "use-attribute-sets" else ():
                if _expand(element, used) not in self._attribute_sets:
                    self.undefined.append(self._error(f"no attribute set is named {used}"))
        if is_instruction:
            self._check_instruction(name, tag.localname)
        elif tag.namespace == known.EXSLT_DEFINITIONS:
            self.only_1.append(self._error(f"{name} is supported in XSLT 1.0 only; use xsl:function"))
        elif _is_extension(element):
            raise self._error(f"the extension element {name} is not supported")

    def _check_instruction(self, name: str, local_name: str) -> None:
        element = self._element
        if local_name in known.LATER_ELEMENTS:
            self._needs_later(name)
        elif local_name not in known.ELEMENTS_1:
            raise self._error(f"{name} is not an XSLT element")
        elif local_name == "call-template" and _expand(element, element.get("name", "")) not in self._templates:
            self.undefined.append(self._error(f"no template is named {element.get('name', '')}"))
        elif local_name == "output" and (method := element.get("method")) in ("xhtml", "json", "adaptive"):
            self._needs_later(f'method="{method}"')

    def _expressions(self) -> Iterator[str]:
        element = self._element
        is_instruction = element.tag.startswith(XSL)
        if not is_instruction and is_data(element):
            return
        holds_expressions = is_instruction or etree.QName(element).namespace == known.EXSLT_DEFINITIONS
        for attribute, value in element.attrib.items():
            if (holds_expressions and attribute in known.EXPRESSION_ATTRIBUTES) or attribute == XSL + "use-when":
                yield value
            elif not (is_instruction and attribute in _TYPE_ATTRIBUTES):
                yield from expressions_in(value)
        text = "".join([element.text or "", *(child.tail or "" for child in element)])
        if "{" in text and _expands_text(element):
            yield from expressions_in(text)

    def _check_use(self, use: Use) -> None:
        if use.kind == "syntax":
            self._needs_later(use.name)
            return
        namespace, local_name = _expand(self._element, use.name)
        if namespace is None:
            raise self._error(f"the prefix of {use.name} is not declared")
        if use.kind == "variable" and not self._is_in_scope((namespace, local_name)):
            self.undefined.append(self._error(f"no variable or parameter named ${use.name} is in scope"))
        elif use.kind == "function" and (namespace, local_name) not in self._functions:
            self._check_function(use, namespace, local_name)

    def _is_in_scope(self, variable: Name) -> bool:
        scopes = self._scopes.get(variable, set())
        return None in scopes or not scopes.isdisjoint(self._element.iterancestors())

    def _check_function(self, use: Use, namespace: str, local_name: str) -> None:
        call = f"{use.name}()"
        is_standard = namespace in ("", known.FUNCTIONS_NAMESPACE)
        if use.name == "document" and use.arguments in ("('')", '("")'):
            self.only_1.append(self._error("document('') is supported in XSLT 1.0 only; use a variable"))
        elif is_standard and local_name in known.REFUSED_FUNCTIONS:
            raise self._error(f"{call} is not supported: {known.REFUSED_FUNCTIONS[local_name]}")
        elif local_name in known.EXSLT_FUNCTIONS.get(namespace, ()):
            if local_name not in ("node-set", "object-type"):
                self.only_1.append(self._error(f"{call} is supported in XSLT 1.0 only"))
        elif namespace.startswith(known.LATER_NAMESPACES) or (not namespace and local_name in known.LATER_FUNCTIONS):
            self._needs_later(f"the function {call}")
        elif namespace:
            reason = known.REFUSED_EXTENSIONS.get(local_name, "it is no function that is known here")
            raise self._error(f"{call} is not supported: {reason}")
        elif local_name not in known.FUNCTIONS_1:
            self.undefined.append(self._error(f"there is no function {call}"))
        elif use.arity not in known.FUNCTIONS_1[local_name]:
            self.undefined.append(self._error(f"{call} cannot take {use.arity} argument{'s' * (use.arity != 1)}"))
        key = _QUOTED_FIRST.fullmatch(use.arguments) if use.name == "key" else None
        if key and _expand(self._element, key[2]) not in self._keys:
            self.undefined.append(self._error(f"no key is named {key[2]}"))
        reads_now = namespace == known.EXSLT_DATES and use.arguments.startswith("()")
        if reads_now or (is_standard and local_name in known.CLOCK_FUNCTIONS):
            self.effects.setdefault("clock", self._error("").line)


def _expand(element: Element, name: str) -> Name:
    """A name's namespace and local part. The namespace is None if its prefix is not declared."""
    if name.startswith("Q{"):
        namespace, _, local_name = name[2:].partition("}")
        return namespace.strip(), local_name
    prefix, _, local_name = name.rpartition(":")
    if prefix == "xml":
        return "http://www.w3.org/XML/1998/namespace", local_name
    return element.nsmap.get(prefix) if prefix else "", local_name


def _names_of(modules: list[Module], *tags: str) -> set[Name]:
    return {_expand(element, element.get("name", "")) for module in modules for element in module.root.iter(*tags)}


def _scopes_of(modules: list[Module]) -> dict[Name, set[Element]]:
    """The elements within which each variable is declared; None stands for everywhere."""
    scopes: dict[Name, set[Element]] = {}
    for module in modules:
        for element in module.root.iter(XSL + "variable", XSL + "param"):
            parent = element.getparent()
            scopes.setdefault(_expand(element, element.get("name", "")), set()).add(
                None if parent is module.root else parent
            )
    return scopes


def _settings(element: Element, attribute: str) -> Iterator[str]:
    """The values of an inherited XSLT attribute, from the nearest element outwards."""
    for holder in (element, *element.iterancestors()):
        if (value := holder.get(attribute if holder.tag.startswith(XSL) else XSL + attribute)) is not None:
            yield value


def _expands_text(element: Element) -> bool:
    return next(_settings(element, "expand-text"), "no").strip() not in ("no", "false", "0")


def _is_extension(element: Element) -> bool:
    prefixes = " ".join(_settings(element, "extension-element-prefixes")).split()
    return (element.prefix or "#default") in prefixes and not is_data(element)
