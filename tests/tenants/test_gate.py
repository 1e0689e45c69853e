import time
from base64 import b64encode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenants import gate
from tenants.egress import EgressRules
from tenants.gate import Directory, Gate, KeyView, Policy, TenantView, credential, key_digest

KEYED, PUBLIC, SIGNED = (Policy(100, auth) for auth in ("key", "public", "signature"))
DIRECTORY = Directory(
    {
        slug: TenantView(1, slug, slug != "closed", 30, EgressRules(slug), {}, (), {})
        for slug in ("acme", "other", "closed")
    },
    {
        key_digest("plain"): KeyView("1", "acme"),
        key_digest("narrow"): KeyView("2", "acme", flows=frozenset({"orders"})),
        key_digest("expired"): KeyView("3", "acme", expires=time.time() - 1),
        key_digest("lasting"): KeyView("4", "acme", expires=time.time() + 86400),
    },
)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.mark.parametrize(
    ("key", "tenant", "flow", "policy", "expected"),
    [
        ("plain", "acme", "orders", KEYED, None),
        ("narrow", "acme", "orders", KEYED, None),
        ("lasting", "acme", "orders", KEYED, None),
        (None, "acme", "orders", PUBLIC, None),
        ("wrong", "acme", "orders", PUBLIC, None),
        (None, "acme", "orders", SIGNED, None),
        (None, "acme", "orders", KEYED, gate.UNAUTHORIZED),
        ("wrong", "acme", "orders", KEYED, gate.UNAUTHORIZED),
        ("expired", "acme", "orders", KEYED, gate.UNAUTHORIZED),
        (None, "acme", "missing", None, gate.UNAUTHORIZED),
        (None, "missing", "orders", None, gate.UNAUTHORIZED),
        (None, "closed", "orders", PUBLIC, gate.UNAUTHORIZED),
        (None, "closed", "orders", SIGNED, gate.UNAUTHORIZED),
        ("plain", "other", "orders", KEYED, gate.FORBIDDEN),
        ("plain", "missing", "orders", None, gate.FORBIDDEN),
        ("plain", "closed", "orders", KEYED, gate.FORBIDDEN),
        ("plain", "closed", "orders", PUBLIC, gate.FORBIDDEN),
        ("narrow", "acme", "refunds", KEYED, gate.FORBIDDEN),
        ("narrow", "acme", "missing", None, gate.FORBIDDEN),
        ("plain", "acme", "missing", None, gate.NOT_FOUND),
    ],
)
def test_who_gets_in(key, tenant, flow, policy, expected):
    assert Gate(1000).admit(DIRECTORY, key, tenant, flow, policy, 100) is expected


def test_a_body_that_announces_too_much_is_refused_but_only_after_its_key_is_judged():
    assert Gate(1000).admit(DIRECTORY, "plain", "acme", "orders", KEYED, 101).status == 413
    assert Gate(1000).admit(DIRECTORY, "wrong", "acme", "orders", KEYED, 101).status == 401


def test_a_rate_limit_says_when_to_come_back_and_spares_other_flows():
    clock, policy = Clock(), Policy(100, rate_limit=(2, 60))
    limited = Gate(1000, clock)

    def send(flow="orders", key="plain"):
        return limited.admit(DIRECTORY, key, "acme", flow, policy, None)

    assert [send(key="wrong").status for _ in range(3)] == [401] * 3
    assert (send(), send()) == (None, None)
    assert (send().status, send().retry_after) == (429, 30)
    assert send("refunds") is None
    clock.now = 30
    assert send() is None
    assert send().status == 429


def test_bad_signatures_cannot_use_up_a_rate_limit():
    signed, policy = Gate(1000, Clock()), Policy(100, "signature", (1, 60))
    for _ in range(3):
        assert signed.admit(DIRECTORY, None, "acme", "orders", policy, None) is None
        assert signed.admit_signed("acme", "orders", policy, verified=False) is gate.UNAUTHORIZED
    assert signed.admit_signed("acme", "orders", policy, verified=True) is None
    assert signed.admit_signed("acme", "orders", policy, verified=True).status == 429


@given(st.lists(st.floats(0, 0.5), max_size=80))
def test_no_rhythm_of_requests_beats_a_rate_limit(pauses):
    clock, admitted = Clock(), 0
    limited = Gate(1000, clock)
    for pause in pauses:
        clock.now += pause
        admitted += limited.admit(DIRECTORY, None, "acme", "orders", Policy(100, "public", (3, 1)), None) is None
        assert admitted <= 3 + 3 * clock.now + 1e-6


def test_the_memory_budget_refuses_until_bodies_leave():
    budget = Gate(100)
    assert budget.reserve(60) is None
    assert budget.reserve(41) is gate.OVER_BUDGET
    assert budget.reserve(40) is None
    budget.release(60)
    assert budget.reserve(41) is None


def test_a_body_larger_than_the_budget_passes_when_it_is_alone():
    budget = Gate(100)
    assert budget.reserve(80) is None
    assert budget.reserve(80, held=80) is None
    assert budget.reserve(1) is gate.OVER_BUDGET


@pytest.mark.parametrize(
    ("header", "key"),
    [
        ("Bearer abc", "abc"),
        ("bearer  abc ", "abc"),
        (f"Basic {b64encode(b'anyone:a:b').decode()}", "a:b"),
        (f"Basic {b64encode(b'only-a-user').decode()}", None),
        *((header, None) for header in [None, "", "Bearer", "abc", "Digest abc", "Basic ä", "Basic a", "Basic Ov8="]),
    ],
)
def test_the_key_is_a_bearer_token_or_a_basic_password(header, key):
    assert credential(header) == key
