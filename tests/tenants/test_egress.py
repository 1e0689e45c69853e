from ipaddress import IPv6Address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenants.egress import EgressRules, normalize_target


def rules(*targets):
    return EgressRules("acme", map(normalize_target, targets))


@pytest.mark.parametrize(
    "ip", ["1.2.3.4", "100.128.0.1", "172.32.0.1", "2a00:1::1", "::ffff:1.2.3.4", "64:ff9b::102:304"]
)
def test_public_addresses_need_no_rule(ip):
    assert rules().refusal("partner.example", ip) is None


@pytest.mark.parametrize(
    "ip",
    [
        *("127.0.0.1", "127.8.8.8", "10.1.2.3", "172.31.0.1", "192.168.0.1", "100.64.0.1", "198.18.0.1", "240.0.0.1"),
        *("::1", "fd12::1", "fec0::1", "::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::7f00:1", "64:ff9b:1::102:304"),
        *("2002:a00:1::", "2001:0:102:304::1"),
    ],
)
def test_other_addresses_are_refused_with_the_command_that_allows_them(ip):
    refusal = rules().refusal("Billing.Internal.", ip)
    assert "`farend tenant allow acme billing.internal`" in refusal
    assert ip not in refusal
    assert rules("billing.internal").refusal("Billing.Internal.", ip) is None


@pytest.mark.parametrize(
    "ip",
    [
        *("169.254.1.1", "fe80::1", "fe80::1%eth0", "::ffff:169.254.1.1", "64:ff9b::a9fe:101", "64:ff9b:1::a9fe:101"),
        *("2002:a9fe:101::", "0.0.0.0", "0.1.2.3", "::", "224.0.0.1", "255.255.255.255", "ff02::1", "fd00:ec2::254"),
    ],
)
def test_no_rule_opens_link_local_multicast_or_unspecified_addresses(ip):
    assert "no flow may call" in rules("inside.example", "*.example", "0.0.0.0/0", "::/0").refusal("inside.example", ip)


@pytest.mark.parametrize(
    ("target", "host", "ip", "allowed"),
    [
        ("10.20.0.0/16", "db.internal", "10.20.3.4", True),
        ("10.20.0.0/16", "db.internal", "::ffff:10.20.3.4", True),
        ("10.20.0.0/16", "db.internal", "10.21.0.1", False),
        ("127.0.0.1", "localhost", "127.0.0.1", True),
        ("127.0.0.1", "127.0.0.1", "127.0.0.2", False),
        ("127.0.0.1", "localhost", "::1", False),
        ("[::1]", "[::1]", "::1", True),
        ("*.corp.example", "a.b.corp.example", "10.0.0.1", True),
        ("*.corp.example", "corp.example", "10.0.0.1", False),
        ("*.corp.example", "notcorp.example", "10.0.0.1", False),
        ("corp.example", "a.corp.example", "10.0.0.1", False),
    ],
)
def test_a_rule_allows_what_it_names_and_no_more(target, host, ip, allowed):
    assert (rules(target).refusal(host, ip) is None) == allowed


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        (" Billing.Internal. ", "billing.internal"),
        ("10.0.0.7/32", "10.0.0.7"),
        ("10.0.0.0/255.0.0.0", "10.0.0.0/8"),
        ("FD12:0::/32", "fd12::/32"),
        ("*.bücher.example", "*.xn--bcher-kva.example"),
        ("0.0.0.0/1", "0.0.0.0/1"),
    ],
)
def test_targets_are_stored_in_one_spelling(typed, stored):
    assert normalize_target(typed) == stored


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        *((typed, "no scheme, port or path") for typed in ["http://a.example", "a.example:80", "*", "", "a.*.example"]),
        *((typed, "is not a host") for typed in ["10.0.0", "2130706433", "0x7f000001", "10.0.0.0/33", "a..b"]),
        ("10.0.0.7/8", "the host 10.0.0.7, or the network 10.0.0.0/8"),
        ("169.254.0.0/16", "never be allowed"),
        ("0.0.0.0", "never be allowed"),
    ],
)
def test_a_mistyped_target_gets_advice(typed, advice):
    with pytest.raises(ValueError, match=advice):
        normalize_target(typed)


@given(st.ip_addresses(v=4))
def test_wrapping_an_address_in_ipv6_changes_nothing(address):
    verdict = rules().refusal("a.example", str(address))
    for wrapped in (f"::ffff:{address}", f"64:ff9b::{address}", IPv6Address(0x2002 << 112 | int(address) << 80)):
        assert rules().refusal("a.example", str(wrapped)) == verdict


@given(st.text("019af.:/*-[]%x é", max_size=12) | st.ip_addresses().map(str))
def test_whatever_is_accepted_can_be_stored_and_loaded_again(typed):
    try:
        target = normalize_target(typed)
    except ValueError as error:
        assert typed.strip() in str(error)
    else:
        assert rules(target).targets == {target}
