"""Moves, adds and deletes whole steps."""

from dataclasses import replace

from flows.editor.sequences import FAULT, MAIN, SUBFLOW, Pieces
from flows.editor.splices import Refusal, Splice, spliced
from flows.language.document import parse_document
from flows.language.drafts import Draft
from flows.language.jumps import link_steps
from flows.language.nodes import Node
from flows.language.sections import Document, Section
from flows.language.source import Extent, Source
from flows.language.step_reader import check_name


def move_step(document: Document, drafts: list[Draft], index: int, to: int) -> list[Splice]:
    """`to` is the index that the step has afterwards."""
    if not 0 <= to < len(drafts):
        raise Refusal("a step moves only within its own sequence")
    if to == index:
        return []
    moved, others = drafts[index], drafts[:index] + drafts[index + 1 :]
    _keep_jumps(document, drafts, [*others[:to], moved, *others[to:]], f"`{moved.step.name}` cannot go there")
    pieces = Pieces(document)
    low, high = sorted((index, to))
    passed = [pieces.of(draft.section) for draft in drafts[low : high + 1]]
    splices = _rotate(pieces, passed, down=to > index)
    if sorted(Pieces(parse_document(spliced(pieces.text, splices))).texts()) != sorted(pieces.texts()):
        raise Refusal(
            "after this move, some lines would belong to another step; "
            "close any open block, and put a blank line above each heading"
        )
    return splices


def _rotate(pieces: Pieces, passed: list[Extent], down: bool) -> list[Splice]:
    """Sections of other kinds may lie between the steps. They stay, and each run of steps keeps its length."""
    runs: list[list[Extent]] = []
    for piece in passed:
        if runs and runs[-1][-1].end == piece.start:
            runs[-1].append(piece)
        else:
            runs.append([piece])
    splices = []
    for number, run in enumerate(runs):
        leaving, at = (run[0], run[-1].end) if down else (run[-1], run[0].start)
        coming = pieces.text_of(runs[(number + 1) % len(runs)][0] if down else runs[number - 1][-1])
        splices += [Splice(*leaving, coming)] if len(run) == 1 else [Splice(*leaving), Splice(at, at, coming)]
    return splices


def delete_step(document: Document, drafts: list[Draft], index: int) -> list[Splice]:
    """A subflow goes with its only step."""
    section, pieces = drafts[index].section, Pieces(document)
    _keep_jumps(document, drafts, drafts[:index] + drafts[index + 1 :], f"`{section.name.text}` cannot be deleted")
    emptied = (each for each in document.sections if len(each.steps) == 1 and each.steps[0] is section)
    return [Splice(pieces.of(next(emptied, section)).start, pieces.of(section).end)]


def add_step(
    document: Document, sequences: dict[str, list[Draft]], sequence: str, index: int, name: str, lines: str
) -> list[Splice]:
    """A subflow that is not there yet is begun, below the last step of the file."""
    pieces, drafts = Pieces(document), sequences.get(sequence, [])
    _check_name(Section("fault" if sequence == FAULT else "step", Node.raw(name, 0), 0))
    if any(draft.step.name == name for draft in drafts):
        raise Refusal(f"there is already a step `{name}` in this sequence")
    heading = {MAIN: "## Step", FAULT: "## Fault"}.get(sequence, "### Step")
    text = f"\n\n{heading}: {name}\n{lines}"
    subflow = sequence.removeprefix(SUBFLOW)
    if drafts:
        above = drafts[:index]
        at = pieces.of(above[-1].section).end if above else pieces.of(drafts[0].section).start
    elif sequence in (MAIN, FAULT):
        at = pieces.of(sequences[MAIN][-1].section if sequences[MAIN] else document.frontmatter).end
    elif sequence in sequences:
        at = pieces.of(next(each for each in document.of_kind("subflow") if each.name.text == subflow)).end
    else:
        _check_name(Section("subflow", Node.raw(subflow, 0), 0))
        last = [document.frontmatter, *(each for each in document.sections if each.kind != "test")][-1]
        at, text = pieces.of([last, *last.steps][-1]).end, f"\n\n## Subflow: {subflow}{text}"
    # With nothing above it, the heading that was first needs a line break of its own.
    return [Splice(at, at, text if at else text.lstrip() + "\n\n")]


def _check_name(section: Section) -> None:
    source = Source("")
    check_name(section, source)
    if source.findings:
        raise Refusal(source.findings[0].message)


def _keep_jumps(document: Document, before: list[Draft], after: list[Draft], refusal: str) -> None:
    """Jumps that are broken already do not stand in the way of an edit."""

    def mistakes(drafts: list[Draft]) -> list[tuple[int, str]]:
        source = Source(document.source.text)
        link_steps([replace(draft) for draft in drafts], source)
        return [(finding.line, finding.message) for finding in source.findings]

    old, new = mistakes(before), mistakes(after)
    if len(new) > len(old) and (fresh := [each for each in new if each not in old]):
        line, message = fresh[0]
        owner = [draft.step.name for draft in before if draft.step.line <= line][-1]
        raise Refusal(f"{refusal}. In `{owner}`, on line {line}: {message}")
