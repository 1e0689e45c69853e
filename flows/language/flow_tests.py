"""Reads Test sections, and checks the names in them against the flow."""

from collections.abc import Collection

from flows.language.declarations.flow_tests import TEST_KEYS
from flows.language.expressions.errors import excerpt, suggestion
from flows.language.frontmatter import Frontmatter
from flows.language.program import FlowTest
from flows.language.readers.base import Reader, Type
from flows.language.sections import Section

_PLAIN_KEYS = (
    *("send", "headers", "query", "params", "assigns", "config", "now", "answers", "expect_sent"),
    *("connections", "kv", "correlation", "delivery", "subflow"),
)
_EXPECTED = ("status", "headers", "body", "outcome", "forks", "kv")
_FILE = Type("file", lambda node, reader: reader.files.require(node.text))


def read_tests(
    sections: list[Section], reader: Reader, frontmatter: Frontmatter, calling_steps: Collection[str], config: set[str]
) -> tuple[FlowTest, ...]:
    source = reader.source
    path = frontmatter.values.get("path")
    names = {
        "answers": (calling_steps, "a step that makes a call"),
        "expect_sent": (calling_steps, "a step that makes a call"),
        "config": (config, "declared by `config`"),
        "params": (path.names if path else (), "declared by the flow's `path`"),
    }
    tests: dict[str, FlowTest] = {}
    for section in sections:
        name = section.name.text
        if not name:
            source.error(section.name, "this test section needs a name after the colon")
        elif name in tests:
            source.error(section.name, f"there is already a test of this name, on line {tests[name].line}")
        tests[name] = _read_test(section, reader)
        for key, (known, what) in names.items():
            for given, entry in section.entries[key].value.entries.items() if key in section.entries else ():
                if given not in known and not source.full:
                    source.error(entry.key, f"`{excerpt(given)}` is not {what}{suggestion(given, known)}")
    return tuple(tests.values())


def _read_test(section: Section, reader: Reader) -> FlowTest:
    values = reader.read_keys(section.entries, TEST_KEYS, section.name, "a test")
    if not any(name.startswith("expect") for name in section.entries):
        reader.source.warning(section.name, "this test has no `expect_` key, so it checks nothing")
    file = values.get("send_file")
    if file is not None:
        values["send"] = reader.read(file, _FILE)
    return FlowTest(
        section.name.text,
        reader.source.line_of(section.start),
        send_file=file and file.text,
        expect={part: values[f"expect_{part}"] for part in _EXPECTED if f"expect_{part}" in values},
        **{key: values[key] for key in _PLAIN_KEYS if key in values},
    )
