"""What a flow takes over from the libraries that it includes."""

from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from flows.language.drafts import INCLUDE, Draft
from flows.language.program import Program
from flows.language.steps import Callee, Include, Operation, Step


def embedded(library: Program) -> Program:
    """The library with its subflows named `LIBRARY.NAME`, so that they can stand beside those of any flow."""

    def qualified(name: str) -> str:
        return name if "." in name else f"{library.name}.{name}"

    def renamed(old: Any) -> Any:
        """Every Callee in it, wherever an operation keeps one."""
        if isinstance(old, Callee):
            return Callee(qualified(old.name), is_subflow=True) if old.is_subflow else old
        if isinstance(old, Operation) and is_dataclass(old) and not isinstance(old, Include):
            return replace(old, **{field.name: renamed(getattr(old, field.name)) for field in fields(old)})
        if isinstance(old, dict):
            return {key: renamed(value) for key, value in old.items()}
        return tuple(map(renamed, old)) if type(old) is tuple else old

    subflows = {qualified(name): renamed(steps) for name, steps in library.subflows.items()}
    return replace(library, main=renamed(library.main), subflows=subflows)


def included(drafts: list[Draft]) -> Iterator[tuple[Draft, Program]]:
    for draft in drafts:
        for link in draft.links if draft.step.block else ():
            if link.kind is INCLUDE and link.outline and link.outline.program:
                yield draft, link.outline.program


def included_subflows(drafts: list[Draft]) -> Mapping[str, tuple[Step, ...]]:
    return {name: steps for _, library in included(drafts) for name, steps in library.subflows.items()}
