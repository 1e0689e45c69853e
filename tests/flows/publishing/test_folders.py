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
