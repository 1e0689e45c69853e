from fnmatch import fnmatchcase
from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from flows.publishing.folders import overlap

PATTERNS = st.text("ab*?", min_size=1, max_size=4)
NAMES = ["".join(letters) for length in range(9) for letters in product("ab", repeat=length)]


@settings(max_examples=150)
@given(PATTERNS, PATTERNS)
def test_patterns_overlap_exactly_when_some_name_fits_both(one, other):
    assert overlap(one, other) == any(fnmatchcase(name, one) and fnmatchcase(name, other) for name in NAMES)
