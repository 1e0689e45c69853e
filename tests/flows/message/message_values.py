"""Strategies for the values that messages are made of."""

from decimal import Decimal

from hypothesis import strategies as st

decimals = st.builds(lambda digits, places: Decimal(f"{digits}E-{places}"), st.integers(), st.integers(1, 30))
json_scalars = st.none() | st.booleans() | st.integers(-(10**40), 10**40) | decimals | st.text()


def trees_of(scalars):
    return st.recursive(
        scalars,
        lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
        max_leaves=12,
    )
