import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flows.language.source import Source
from flows.language.yaml import parse_yaml


def parsed(text):
    source = Source(text)
    node = parse_yaml(source)
    assert source.findings == []
    return node


@pytest.mark.parametrize(
    "text", ["00420", "NO", "on", "yes", "2027-03-04", "12:30", "+40721", "1_000", ".inf", "1.2.3"]
)
def test_what_only_looks_like_another_type_stays_text(text):
    assert parsed(f"a: {text}").value == {"a": text}


def test_numbers_are_exact():
    values = parsed("[12.50, 9007199254740993, -0.0000001, '1', !!str 2]").value
    assert values == [Decimal("12.50"), 9007199254740993, Decimal("-0.0000001"), "1", "2"]
    assert str(values[0]) == "12.50"


def test_an_alias_repeats_its_anchor():
    assert parsed("a: &x {b: [~, true]}\nc: *x").value == {"a": {"b": [None, True]}, "c": {"b": [None, True]}}


@given(st.text(st.sampled_from("aZ0_$/.+- #:'\"\\{}"), max_size=8), st.sampled_from(["", '"', "'"]))
def test_a_one_line_key_is_read_as_the_general_parser_reads_it(value, quote):
    def reading(comment):
        source = Source(f"key: {quote}{value}{quote}\n{comment}")
        node = parse_yaml(source)
        return None if source.findings else (node.value, node.entries["key"].value.start, node.entries["key"].value.end)

    assert reading("") == reading("# a comment takes this to the general parser")


@given(st.text(st.characters(max_codepoint=0xD7FF, exclude_characters="@")), st.booleans())
def test_a_place_in_quoted_text_is_found_in_the_file(before, escaped):
    written = json.dumps(before + "@ after", ensure_ascii=escaped or not before.isprintable())
    text = "key: " + written.replace("\x7f", r"\x7f")
    node = parsed(text).entries["key"].value
    assert node.locate(text, node.text.index("@")).start == text.index("@")
