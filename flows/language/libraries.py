"""What a flow takes over from the libraries that it includes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from flows.language.drafts import Draft
from flows.language.program import Block, Callee, CallFlow, Foreach, Fork, Include, Program, Split, Step, UnsafeWrite


def embedded(library: Program) -> Program:
    """The library with its subflows named `LIBRARY.NAME`, so that they can stand beside those of any flow."""

    def qualified(name: str) -> str:
        return name if "." in name else f"{library.name}.{name}"

    def callee(old: Callee) -> Callee:
        return Callee(qualified(old.name), is_subflow=True) if old.is_subflow else old

    def block(old: Block | None) -> Block | None:
        if isinstance(old, CallFlow | Foreach | Fork):
            return replace(old, callee=callee(old.callee))
        if isinstance(old, Split):
            return Split({name: callee(branch) for name, branch in old.branches.items()})
        return old

    def step(old: Step) -> Step:
        correlation = old.correlation
        if correlation and correlation.on_timeout:
            correlation = replace(correlation, on_timeout=callee(correlation.on_timeout))
        return replace(old, block=block(old.block), correlation=correlation)

    subflows = {qualified(name): tuple(map(step, steps)) for name, steps in library.subflows.items()}
    return replace(library, main=tuple(map(step, library.main)), subflows=subflows)


def included(drafts: list[Draft]) -> Iterator[tuple[Draft, Program]]:
    for draft in drafts:
        for link in draft.links:
            if (
                isinstance(draft.step.block, Include)
                and link.kind == "include"
                and link.outline
                and link.outline.program
            ):
                yield draft, link.outline.program


def included_subflows(drafts: list[Draft]) -> Mapping[str, tuple[Step, ...]]:
    return {name: steps for _, library in included(drafts) for name, steps in library.subflows.items()}


def unsafe_writes(drafts: list[Draft]) -> tuple[UnsafeWrite, ...]:
    writes = [UnsafeWrite(step.name, step.line) for step in (draft.step for draft in drafts) if step.unsafe_to_repeat]
    for draft, library in included(drafts):
        writes += [UnsafeWrite(f"{draft.step.name}/{write.step}", draft.step.line) for write in library.unsafe_writes]
    return tuple(sorted(writes, key=lambda write: write.line))
