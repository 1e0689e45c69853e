"""The outline of a schema: which names and types it declares where. Validation is the libraries' work, not this."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from flows.message.schemas.failures import path_text

TEXT_KEY = "#text"


@dataclass(eq=False, repr=False)
class Shape:
    types: set[str] = field(default_factory=set)  # JSON Schema's names; empty where anything goes
    format: str | None = None
    refuses_empty: bool = False  # text, or an empty list
    properties: dict[str, "Shape"] = field(default_factory=dict)
    required: set[str] = field(default_factory=set)
    others: "Shape | None" = None  # of the undeclared names, where the schema says that there may be some
    is_closed: bool = False
    has_alternatives: bool = False
    leading_items: list["Shape"] = field(default_factory=list)
    items: "Shape | None" = None
    tags: dict[str, str] = field(default_factory=dict)  # from an XSD: each name with its namespace
    nillable: set[str] = field(default_factory=set)
    subtypes: dict[str, "Shape"] = field(default_factory=dict)  # by the local name that an xsi:type gives

    @property
    def is_list(self) -> bool:
        return "array" in self.types or (not self.types and self.items is not None)

    @property
    def is_scalar(self) -> bool:
        return bool(self.types) and not self.types & {"array", "object"}

    def child(self, name: str) -> "Shape":
        return self.properties.get(name) or self.others or ANYTHING

    def item(self, index: int) -> "Shape":
        return self.leading_items[index] if 0 <= index < len(self.leading_items) else self.items or ANYTHING


ANYTHING = Shape()


def why_missing(root: Shape, path: Sequence[object]) -> str | None:
    """Why no message of this shape has `path`. Being unsure of the format, it allows what XML or a table would."""
    shape = root
    for depth, step in enumerate(path):
        if not isinstance(step, str) or step == "*":
            if shape.leading_items and not isinstance(step, int):
                return None
            if shape.is_list:
                shape = shape.item(step if isinstance(step, int) else 0)
            continue
        if shape.is_list and not shape.properties:
            shape = shape.item(0)
        if step in shape.properties:
            shape = shape.properties[step]
            continue
        here = path_text(path[:depth])
        if shape.is_scalar and not step.startswith("@"):
            return f"the schema says that {here} is of type {' or '.join(sorted(shape.types))}, so it has no `{step}`"
        if shape.others:
            shape = shape.others
            continue
        if likely := _likely_meant(step, shape):
            return f"the schema has no `{step}` in {here}; did you mean `{likely}`?"
        is_xml_root = depth == 0 and len(path) > 1 and path[1] in root.properties
        if shape.is_closed and not is_xml_root:
            return f"the schema has no `{step}` in {here}, only {', '.join(sorted(shape.properties)[:12]) or 'nothing'}"
        return None
    return None


def _likely_meant(name: str, shape: Shape) -> str | None:
    """An object that is not closed may hold more than it lists, so there only a near miss counts."""
    spellings = {declared.casefold(): declared for declared in shape.properties}
    if not shape.is_closed:  # address2 beside address1, or customer_id beside customer, is no slip
        spellings = {
            folded: declared
            for folded, declared in spellings.items()
            if abs(len(declared) - len(name)) <= 1 and not (name[-1:].isdigit() and folded != name.casefold())
        }
    found = get_close_matches(name.casefold(), spellings, n=1, cutoff=0.6 if shape.is_closed else 0.8)
    return spellings[found[0]] if found else None
