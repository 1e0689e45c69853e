"""Reading XML, and the nodes that paths give."""

import re
import threading
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from math import isfinite
from typing import Any, NamedTuple

from lxml import etree

from flows.message import charsets
from flows.message.errors import MessageError
from flows.message.values import Value

MAX_DEPTH = 256  # libxml2's own
_LONGEST_ORDINARY_TEXT = 10_000_000
NIL = "{http://www.w3.org/2001/XMLSchema-instance}nil"
SOAP_NAMESPACES = ("http://schemas.xmlsoap.org/soap/envelope/", "http://www.w3.org/2003/05/soap-envelope")
_SOAP_BODIES = {f"{{{namespace}}}Envelope": f"{{{namespace}}}Body" for namespace in SOAP_NAMESPACES}
NAME = re.compile(r"[^\W\d][\w.\-·]*")
_DECLARED = re.compile(rb"""\s*<\?xml\s[^>]{0,80}?encoding\s*=\s*["']([\w.:-]+)""")
Element = etree._Element
Document = etree._ElementTree


class Leaf(NamedTuple):
    """An attribute (`@name`) or a piece of text."""

    name: str
    text: str


class Nodes:
    """An unchanging run of documents, elements and attributes, in document order."""

    __slots__ = ("_children", "nodes")

    def __init__(self, nodes: Sequence[Any] = ()) -> None:
        self.nodes = nodes
        self._children: dict[str, Nodes] | None = None

    def __len__(self) -> int:
        return len(self.nodes)

    def __repr__(self) -> str:
        return f"Nodes({', '.join(map(_name, self.nodes))})"

    def items(self) -> list["Nodes"]:
        return [Nodes((node,)) for node in self.nodes]

    def at(self, index: int) -> "Nodes":
        """The node at `index`, or no node. A negative index counts from the end."""
        return Nodes((self.nodes[index],)) if -len(self.nodes) <= index < len(self.nodes) else Nodes()

    def child(self, name: str) -> "Nodes":
        """The children with this local name, or the attributes for `@name`."""
        # Remembered, or reading a header once for each of its n siblings would take n² steps.
        if self._children is None:
            self._children = {}
        found = self._children.get(name)
        if found is None:
            found = self._children[name] = Nodes(self._find(name))
        return found

    def _find(self, name: str) -> list[Any]:
        found: list[Any] = []
        if name.startswith("@"):
            local, qualified = name[1:], "}" + name[1:]
            for node in self.nodes:
                if isinstance(node, Element):
                    attributes: Sequence[Any] = node.items()
                    found += [Leaf(name, text) for key, text in attributes if key == local or key.endswith(qualified)]
        elif NAME.fullmatch(name):
            tag = "{*}" + name
            for node in self.nodes:
                if isinstance(node, Element):
                    found += node.iterchildren(tag)
                elif isinstance(node, Document) and local_name(node.getroot().tag) == name:
                    found.append(node.getroot())
                elif isinstance(node, Document) and (body := soap_body(node.getroot())) is not None:
                    found += body.iterchildren(tag)  # paths into an envelope start inside its Body
        return found

    def lift(self, names: Sequence[str]) -> None:
        """Let paths into a SOAP envelope reach these children of its payload without naming the payload."""
        body = soap_body(self.element)
        if body is not None and (payload := first_child(body)) is not None:
            inner = Nodes((payload,))
            self._children = {name: inner.child(name) or self.child(name) for name in names}

    @property
    def element(self) -> Element:
        """The one element, or the root of the one document."""
        node = self._only()
        if isinstance(node, Leaf):
            raise MessageError(f"expected an XML element, found {node.name}")
        return node.getroot() if isinstance(node, Document) else node

    @property
    def is_tree(self) -> bool:
        """Whether this is one document, or one element that holds elements: XML that has no text of its own."""
        if len(self.nodes) != 1:
            return False
        node = self.nodes[0]
        return isinstance(node, Document) or (isinstance(node, Element) and first_child(node) is not None)

    def scalar(self) -> str | None:
        """The text of one node. No node, or one marked `xsi:nil`, is None."""
        if not self.nodes:
            return None
        node = self._only()
        if isinstance(node, Leaf):
            return node.text
        if isinstance(node, Element) and not len(node):
            return node.text or (None if node.get(NIL) in ("true", "1") else "")
        inner = node.getroot() if isinstance(node, Document) else first_child(node)
        if inner is not None:
            raise MessageError(
                f"{_name(node)} holds elements, not text; go on to one of them, such as .{local_name(inner.tag)}, "
                "or use copy() to keep it as XML"
            )
        return (node.text or "") + "".join(comment.tail or "" for comment in node)

    def _only(self) -> Any:
        if not self.nodes:
            raise MessageError("expected one XML node, found none")
        if len(self.nodes) > 1:
            raise MessageError(
                f"expected one {_name(self.nodes[0])}, found {len(self.nodes)}; add [*] for all or [0] for the first"
            )
        return self.nodes[0]

    def serialized(self) -> str:
        """As XML text, each element with the namespaces that it needs. An attribute gives its escaped value."""
        return "".join(map(serialize, self.nodes))

    def xpath(self, query: str, namespaces: Mapping[str, str] | None = None) -> Value:
        """XPath 1.0 from each node in turn. For a document, a relative query starts at its root element."""
        search = compile_xpath(query, tuple(namespaces.items()) if namespaces else ())
        try:
            results = [search(Nodes((node,)).element) for node in self.nodes]
        except etree.XPathError as error:
            raise MessageError(f"the XPath {query!r} failed: {error}") from error
        if all(isinstance(result, list) for result in results):
            return Nodes([_as_node(item) for result in results for item in result])
        self._only()
        return _as_value(results[0], query)


@lru_cache(maxsize=1024)
def compile_xpath(query: str, namespaces: tuple[tuple[str, str], ...] = ()) -> Any:
    try:
        # EXSLT's regular expressions would run on Python's engine, whose time has no bound.
        return etree.XPath(query, namespaces=dict(namespaces), regexp=False, smart_strings=False)
    except (etree.XPathError, ValueError, TypeError) as error:
        raise MessageError(f"{query!r} is not valid XPath: {error}") from error


def _as_node(item: Any) -> Any:
    if isinstance(item, str):
        return Leaf("text", item)
    if isinstance(item, tuple):
        return Leaf("a namespace", item[1])
    return item if isinstance(item.tag, str) else Leaf("a comment", item.text or "")


def _as_value(result: Any, query: str) -> Value:
    if not isinstance(result, float):
        return result
    if not isfinite(result):
        raise MessageError(f"the XPath {query!r} gave {result}, which is not a number")
    if abs(result) >= 2**53:
        raise MessageError(f"the XPath {query!r} gave a number too long for XPath; select the text and use number()")
    return int(result) if result.is_integer() else Decimal(f"{result:.15g}")


def soap_body(root: Element) -> Element | None:
    """The Body, if this is a SOAP envelope."""
    tag = _SOAP_BODIES.get(root.tag)
    return next(root.iterchildren(tag), None) if tag else None


def first_child(element: Element) -> Element | None:
    return next(element.iterchildren("*"), None)


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _name(node: Any) -> str:
    if isinstance(node, Leaf):
        return node.name
    return "the XML document" if isinstance(node, Document) else f"<{local_name(node.tag)}>"


_ESCAPES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"}
_ESCAPES |= {"\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_SPECIAL = re.compile("[&<>\"'\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    """Text that reads back the same from an element or an attribute."""
    try:
        return _SPECIAL.sub(lambda found: _ESCAPES[found[0]], text)
    except KeyError as error:
        raise MessageError(f"XML cannot hold the character U+{ord(error.args[0]):04X}") from None


def serialize(node: Any) -> str:
    if isinstance(node, Leaf):
        return escape(node.text)
    return etree.tostring(node.getroot() if isinstance(node, Document) else node, encoding="unicode", with_tail=False)


def declared_charset(raw: bytes) -> str | None:
    found = _DECLARED.match(raw)
    if found is None:
        return None
    # A declaration that can be read a byte at a time is not in UTF-16, whatever it says.
    return "utf-8" if found[1].lower().startswith(b"utf-16") else found[1].decode()


@lru_cache(maxsize=64)
def _parser(thread: int, huge: bool) -> etree.XMLParser:
    """A parser serves one thread at a time, so each thread has its own."""
    internal: Any = "internal"
    # Leave collect_ids on: turning it off makes libxml2 read an external DTD, whatever load_dtd says.
    return etree.XMLParser(encoding="utf-8", resolve_entities=internal, no_network=True, load_dtd=False, huge_tree=huge)


def parse(raw: bytes | str, charset: str | None = None) -> Nodes:
    """The document. Its charset is that of a byte order mark, else `charset`, else the declared one, else UTF-8."""
    if isinstance(raw, str):
        raw, charset = charsets.encode(raw), "utf-8"
    charset = charset or declared_charset(raw)
    if raw.startswith(charsets.BYTE_ORDER_MARKS) or (charset and charset.lower() != "utf-8"):
        raw = charsets.decode(raw, charset).encode()
    huge = len(raw) > _LONGEST_ORDINARY_TEXT
    document = raw.lstrip()
    try:
        root = etree.fromstring(document, _parser(threading.get_ident(), huge))
    except etree.XMLSyntaxError as error:
        charsets.decode(raw)  # a wrong charset is the better explanation
        raise _explain(error, raw.count(b"\n", 0, len(raw) - len(document))) from error
    # Lifting libxml2's bound on the length of a text lifts its bound on depth as well.
    if huge and root.xpath("/*" * (MAX_DEPTH + 1)):
        raise MessageError(f"the XML is nested more than {MAX_DEPTH} levels deep")
    return Nodes((root.getroottree(),))


def _explain(error: Any, skipped_lines: int) -> MessageError:
    cause = re.sub(r", line \d+, column \d+$", "", error.msg or "it is empty").strip()
    if cause.startswith("Excessive depth"):
        return MessageError(f"the XML is nested more than {MAX_DEPTH} levels deep")
    if "amplification" in cause:
        cause = "its entities expand too far"
    elif cause.startswith("Entity"):
        cause += " (entities outside the document are never read)"
    line, column = error.position
    return MessageError(f"not valid XML at line {line + skipped_lines}, column {column}: {cause}")
