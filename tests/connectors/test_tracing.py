import pytest

from connectors.tracing import traceparent_in

IDS = f"{'ab' * 16}-{'cd' * 8}"


@pytest.mark.parametrize(
    ("values", "passed"),
    [
        ([f"00-{IDS}-01"], f"00-{IDS}-01"),
        ([f"00-{IDS}-02 "], f"00-{IDS}-02"),
        ([f"07-{IDS}-f1-more"], f"00-{IDS}-01"),
        ([f"00-{IDS}-01-more"], None),
        ([f"ff-{IDS}-01"], None),
        ([f"00-{IDS.upper()}-01"], None),
        ([f"00-{'0' * 32}-{'cd' * 8}-01"], None),
        ([f"00-{'ab' * 16}-{'0' * 16}-01"], None),
        ([f"00-{IDS}-01\n"], None),
        ([f"00-{IDS}-01"] * 3, None),
        ([], None),
    ],
)
def test_only_one_valid_header_is_passed_on(values, passed):
    assert traceparent_in([("accept", "*/*"), *(("traceparent", value) for value in values)]) == passed
