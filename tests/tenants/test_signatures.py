import base64
import hmac
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenants.signatures import SIGNATURE_HEADERS, verify

NOW = 1_800_000_000
KEY = b"a key of our own making!"
SECRET = "whsec_" + base64.b64encode(KEY).decode()
BODY = b'{ "z":1.0,  "a":"\\u0103" }'
SCHEMES = ["standard-webhooks", "github", "stripe", "shopify", "hmac"]


def signed(scheme, secret=SECRET, at=NOW):
    def mac(message, key=None):
        return hmac.digest(key or secret.encode(), message, "sha256")

    if scheme == "standard-webhooks":
        signature = base64.b64encode(mac(f"m1.{at}.".encode() + BODY, base64.b64decode(secret[6:]))).decode()
        return {"webhook-id": "m1", "webhook-timestamp": str(at), "webhook-signature": f"v1,{signature}"}
    return {
        "github": {"x-hub-signature-256": "sha256=" + mac(BODY).hex()},
        "stripe": {"stripe-signature": f"t={at},v1={mac(f'{at}.'.encode() + BODY).hex()}"},
        "shopify": {"x-shopify-hmac-sha256": base64.b64encode(mac(BODY)).decode()},
        "hmac": {"x-signature": mac(BODY).hex()},
    }[scheme]


def test_the_published_standard_webhooks_vector_verifies(shared_data):
    vector = json.loads((shared_data / "webhooks/standard-webhooks-vector.json").read_text())
    now = int(vector["webhook-timestamp"])
    assert verify("standard-webhooks", {}, vector["secret"], vector, vector["body"].encode(), now)


def test_the_published_github_vector_verifies():
    headers = {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"}
    assert verify("github", {}, "It's a Secret to Everybody", headers, b"Hello, World!", NOW)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_only_the_very_bytes_under_the_very_secret_verify(scheme):
    headers = signed(scheme)
    assert verify(scheme, {}, SECRET, headers, BODY, NOW)
    assert not verify(scheme, {}, SECRET, headers, json.dumps(json.loads(BODY)).encode(), NOW)
    assert not verify(scheme, {}, "whsec_b3RoZXI=", headers, BODY, NOW)
    assert not verify(scheme, {}, SECRET, {}, BODY, NOW)
    assert SIGNATURE_HEADERS & headers.keys()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_empty_secret_verifies_nothing(scheme):
    assert not verify(scheme, {}, "", signed(scheme, secret=""), BODY, NOW)


@pytest.mark.parametrize("scheme", ["standard-webhooks", "stripe"])
@pytest.mark.parametrize(("age", "accepted"), [(300, True), (-300, True), (301, False), (-301, False)])
def test_a_timestamp_is_good_for_five_minutes(scheme, age, accepted):
    assert verify(scheme, {}, SECRET, signed(scheme, at=NOW - age), BODY, NOW) is accepted


def test_an_old_signature_is_not_revived_by_a_new_timestamp():
    old = signed("stripe", at=NOW - 900)["stripe-signature"]
    for header in (f"t={NOW},{old}", f"{old},t={NOW}"):
        assert not verify("stripe", {}, SECRET, {"stripe-signature": header}, BODY, NOW)


def test_one_good_signature_among_several_is_enough():
    standard = signed("standard-webhooks")
    standard["webhook-signature"] = "v1a,AAAA v1,!! v1,AAAA " + standard["webhook-signature"]
    assert verify("standard-webhooks", {}, SECRET, standard, BODY, NOW)
    stripe = signed("stripe")["stripe-signature"]
    assert verify("stripe", {}, SECRET, {"stripe-signature": "v0=00,v1=zz," + stripe}, BODY, NOW)
    assert not verify("stripe", {}, SECRET, {"stripe-signature": stripe.replace("v1=", "v0=")}, BODY, NOW)


def test_hmac_follows_its_options():
    options = {"header": "X-Mac", "algorithm": "sha512", "encoding": "base64", "prefix": "HMAC "}
    signature = base64.b64encode(hmac.digest(b"s", BODY, "sha512")).decode()
    assert verify("hmac", options, "s", {"x-mac": "HMAC " + signature}, BODY, NOW)
    assert not verify("hmac", options, "s", {"x-mac": signature}, BODY, NOW)


@settings(max_examples=100)
@given(
    st.sampled_from(SCHEMES),
    st.lists(
        st.sampled_from(["t=", "v1=", "v1,", ",", "sha256=", str(NOW), "²", "9" * 5000, "\udc80"]) | st.text(max_size=5)
    ),
)
def test_junk_in_any_header_is_refused_without_an_error(scheme, pieces):
    headers, junk = signed(scheme), "".join(pieces)
    for name, good in headers.items():
        assert verify(scheme, {}, SECRET, {**headers, name: junk}, BODY, NOW) is (junk == good)
