from fnmatch import fnmatchcase
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.checking.folders import overlap
from tests.flows.publishing.flow_texts import flow

pytestmark = pytest.mark.database

PATTERNS = st.text("ab*?", min_size=1, max_size=4)
NAMES = ["".join(letters) for length in range(9) for letters in product("ab", repeat=length)]


@settings(max_examples=150)
@given(PATTERNS, PATTERNS)
def test_patterns_overlap_exactly_when_some_name_fits_both(one, other):
    assert overlap(one, other) == any(fnmatchcase(name, one) and fnmatchcase(name, other) for name in NAMES)


def copier(files, path):
    return flow("a", front=f"effects: [file_write]\nfiles: {{ {files} }}", keys=f'file: "{path}"')


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ("dir: in", "in/{{ $.id }}.json"),
        ("dir: ., pattern: '*.csv'", "copy.CSV"),
        ("dir: in/, pattern: '*.csv'", "./in/copy-{{ delivery.file }}"),
        ("dir: in, marker: .ok", "in/{{ $.id }}.ok"),
    ],
)
def test_a_flow_may_not_write_a_file_that_it_would_take(refusal, files, path):
    assert "it would run again on what it writes" in refusal(copier(files, path))


@pytest.mark.parametrize(
    ("files", "path"),
    [
        ("dir: in", "out/{{ $.id }}.json"),
        ("dir: in", "in/{{ $.id }}/copy.json"),
        ("dir: in, pattern: '*.csv'", "in/{{ $.id }}.json"),
        ("dir: in, marker: .ok", "in/{{ $.id }}.ack"),
    ],
)
def test_a_flow_may_write_files_that_it_leaves_alone(publish, files, path):
    assert publish(copier(files, path))[0].new


def helper(path):
    return flow("b", front="library: true\neffects: [file_write]", keys=f'file: "{path}"')


def user(block):
    return flow("a", block, front="effects: [file_write]\nfiles: { dir: in }")


@pytest.mark.parametrize("block", ["include\nb", "call_flow\nb", "fork\nb"])
def test_nor_may_it_write_one_by_way_of_another_flow(publish, refusal, block):
    assert "it would run again on what it writes" in refusal(user(block), helper("in/x.json"))
    publish(helper("in/x.json"))
    assert "it would run again on what it writes" in refusal(user(block))


def test_a_new_version_of_a_called_flow_may_not_feed_its_caller(publish, refusal):
    publish(user("call_flow\nb"), helper("out/x.json"))
    assert "the flow `a` takes such files from `in`" in refusal(helper("in/x.json"))
