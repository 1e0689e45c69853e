"""The edits that the diagram can ask for, and the splices that make each."""

from typing import Annotated

from msgspec import Meta, Struct

from flows.editor import arranging, values
from flows.editor.sequences import SUBFLOW, by_id
from flows.editor.splices import Refusal, Splice
from flows.language.compiler import Compilation
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS

Index = Annotated[int, Meta(ge=0)]


class Place(Struct):
    """The name shows whether the text has changed since the diagram was drawn."""

    sequence: str
    index: Index
    name: str


class _Edit(Struct, tag_field="op", tag=str.lower):
    pass


class Move(_Edit):
    step: Place
    to: int


class Delete(_Edit):
    step: Place


class Add(_Edit):
    """`step` is where the new one is to be, and `lines` what it holds under its heading."""

    step: Place
    lines: str


class Key(_Edit):
    """A blank value removes the key. Without a step, it is a key of the frontmatter."""

    step: Place | None
    key: str
    value: str


class Argument(_Edit):
    """As `Key`, inside `with`."""

    step: Place
    key: str
    value: str


class Block(_Edit):
    step: Place
    tag: str
    body: str


Edit = Move | Delete | Add | Key | Argument | Block


def splices_for(compilation: Compilation, edit: Edit) -> list[Splice]:
    """Raises Refusal."""
    document, sequences, place = compilation.document, by_id(compilation.sequences), edit.step
    if compilation.sequences is None:
        raise Refusal(compilation.findings[0].message)
    if isinstance(edit, Add) and (edit.step.sequence in sequences or edit.step.sequence.startswith(SUBFLOW)):
        return arranging.add_step(
            document, sequences, edit.step.sequence, edit.step.index, edit.step.name.strip(), _typed(edit.lines)
        )
    drafts = sequences.get(place.sequence, []) if place else []
    if place and (place.index >= len(drafts) or drafts[place.index].step.name != place.name):
        raise Refusal(f"the text has changed, and `{place.name}` is no longer there; try again")
    section = drafts[place.index].section if place else document.frontmatter
    match edit:
        case Move():
            return arranging.move_step(document, drafts, edit.step.index, edit.to)
        case Delete():
            return arranging.delete_step(document, drafts, edit.step.index)
        case Block():
            return values.set_block(document, section, edit.tag, _typed(edit.body))
        case Argument() if edit.value.strip():
            return values.set_argument(document, section, edit.key, _typed(edit.value).strip())
        case Argument():
            return values.remove_argument(document, section, edit.key)
        case Key() if edit.value.strip():
            declared = (STEP_KEYS if place else FRONTMATTER_KEYS).get(edit.key)
            return values.set_key(document, section, declared, edit.key, _typed(edit.value).strip())
        case Key():
            return values.remove_key(document, section, edit.key)
    raise Refusal("there is no such sequence")


def _typed(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
