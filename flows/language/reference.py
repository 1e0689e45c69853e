"""Writes the reference page from the declarations: python -m flows.language.reference > docs/reference.md"""

import re
import sys
from collections.abc import Iterator, Mapping

from flows.language.declarations.blocks import BLOCKS
from flows.language.declarations.flow_tests import TEST_KEYS
from flows.language.declarations.frontmatter import FRONTMATTER_KEYS
from flows.language.declarations.steps import STEP_KEYS
from flows.language.functions.table import GROUPS
from flows.language.readers.base import Example, Key, either

_INTRODUCTION = """\
# Reference

Every key, block and function of a flow. [Flow files](writing/flows.md) explains the shape of the file,
[How steps run](writing/steps.md) the order of a step's parts, and [Expressions](writing/expressions.md) the syntax.

Contents: [Frontmatter](#frontmatter), [Step keys](#step-keys), [Blocks](#blocks), [Test keys](#test-keys),
[Functions](#functions). In the examples, `ctx.API` is `https://api.example`.

This page is written by `python -m flows.language.reference > docs/reference.md`."""


def reference() -> str:
    parts = [_INTRODUCTION, "## Frontmatter", *_keys(FRONTMATTER_KEYS), "## Step keys", *_keys(STEP_KEYS), "## Blocks"]
    for block in BLOCKS.values():
        parts += [f"### `{block.name}`", block.doc, *_inner_keys(block.keys), *_example(block.example)]
    parts += ["## Test keys", *_keys(TEST_KEYS), "## Functions", "An argument marked `?` may be left out."]
    for title, functions in GROUPS.items():
        rows = [
            (
                _code(function.signature),
                function.doc + (f" Needs the effect `{function.effect}`." if function.effect else ""),
                f"{_code(function.example)} gives {_code(function.result)}",
            )
            for function in functions
        ]
        parts += [f"### {title}", _table(("Function", "Gives", "Example"), rows)]
    return "\n\n".join(parts) + "\n"


def facts(key: Key) -> str:
    """A key's type and what goes with it, as Markdown sentences."""
    choices = f" ({either(key.type.choices)})" if key.type.choices and key.type.name != "boolean" else ""
    sentences = [
        key.type.name[0].upper() + key.type.name[1:] + choices,
        "Required" if key.required else "",
        f"Default `{key.default}`" if key.default else "",
        f"Goes with {either(key.needs)}" if key.needs else "",
        f"Not with {either(key.excludes)}" if key.excludes else "",
        f"Needs the effect `{key.effect}`" if key.effect else "",
    ]
    return " ".join(f"{sentence}." for sentence in sentences if sentence)


def _keys(keys: Mapping[str, Key]) -> Iterator[str]:
    for key in keys.values():
        yield from (f"### `{key.name}`", key.doc, facts(key), *_inner_keys(key.type.keys))
        if key.example:
            yield from _example(key.example)


def _inner_keys(keys: Mapping[str, Key]) -> Iterator[str]:
    if keys:
        yield _table(("Key", "Meaning", "Value"), [(f"`{key.name}`", key.doc, facts(key)) for key in keys.values()])


def _example(example: Example) -> Iterator[str]:
    marks, language = ("````", "markdown") if re.search("(?m)^(```|## )", example.text) else ("```", "yaml")
    yield f"{marks}{language}\n{example.text}\n{marks}"
    if example.gives:
        yield f"Given `{example.given}`, the last message is `{example.gives}`."
    if example.sends:
        yield f"Given `{example.given}`, it sends `{example.sends}`."


def _code(text: str) -> str:
    return f"`{' '.join(text.splitlines())}`"


def _table(header: tuple[str, ...], rows: list[tuple[str, str, str]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    sys.stdout.buffer.write(reference().encode())
