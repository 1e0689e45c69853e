"""Webhook signatures, checked on the raw bytes of a request."""

import base64
import hmac
from collections.abc import Callable, Iterable, Mapping

REPLAY_WINDOW = 300  # seconds, either side of our clock

HMAC_DEFAULTS = {"header": "X-Signature", "algorithm": "sha256", "encoding": "hex", "prefix": ""}

# These are credentials, which a flow must not see. So is the header that an `hmac` flow names.
SIGNATURE_HEADERS = frozenset(
    {
        "webhook-signature",
        "x-hub-signature",
        "x-hub-signature-256",
        "stripe-signature",
        "x-shopify-hmac-sha256",
        "x-signature",
    }
)

_HMAC_PRESETS = {
    "github": {"header": "X-Hub-Signature-256", "prefix": "sha256="},
    "shopify": {"header": "X-Shopify-Hmac-SHA256", "encoding": "base64"},
}
_DECODERS: dict[str, Callable[[str], bytes]] = {
    "hex": bytes.fromhex,
    "base64": lambda text: base64.b64decode(text + "=" * (-len(text) % 4), validate=True),
}


def signature_header(scheme: str, options: Mapping[str, str]) -> str:
    own = {"standard-webhooks": "Webhook-Signature", "stripe": "Stripe-Signature"}
    return own.get(scheme) or {**HMAC_DEFAULTS, **_HMAC_PRESETS.get(scheme, options)}["header"]


def verify(
    scheme: str, options: Mapping[str, str], secret: str, headers: Mapping[str, str], raw: bytes, now: float
) -> bool:
    """Whether the holder of `secret` signed `raw`. Header names are in lower case; `now` is in epoch seconds."""
    try:
        if scheme == "standard-webhooks":
            return _standard_webhooks(secret, headers, raw, now)
        if scheme == "stripe":
            return _stripe(secret, headers, raw, now)
        chosen = options if scheme == "hmac" else _HMAC_PRESETS[scheme]
        return _body_hmac({**HMAC_DEFAULTS, **chosen}, secret, headers, raw)
    except ValueError:  # a header, or the secret, is not of the scheme's form
        return False


def _standard_webhooks(secret: str, headers: Mapping[str, str], raw: bytes, now: float) -> bool:
    identifier, timestamp = headers.get("webhook-id"), headers.get("webhook-timestamp", "")
    if not identifier or not _is_recent(timestamp, now):
        return False
    key = _DECODERS["base64"](secret.removeprefix("whsec_"))
    offered = [entry[3:] for entry in headers.get("webhook-signature", "").split() if entry.startswith("v1,")]
    return _any_matches(offered, "base64", key, f"{identifier}.{timestamp}.".encode() + raw)


def _stripe(secret: str, headers: Mapping[str, str], raw: bytes, now: float) -> bool:
    entries = [entry.strip() for entry in headers.get("stripe-signature", "").split(",")]
    timestamp = next((entry[2:] for entry in entries if entry.startswith("t=")), "")
    offered = [entry[3:] for entry in entries if entry.startswith("v1=")]
    return _is_recent(timestamp, now) and _any_matches(offered, "hex", secret.encode(), f"{timestamp}.".encode() + raw)


def _body_hmac(options: Mapping[str, str], secret: str, headers: Mapping[str, str], raw: bytes) -> bool:
    header, prefix = headers.get(options["header"].lower(), "").strip(), options["prefix"]
    offered = [header[len(prefix) :]] if header.startswith(prefix) else []
    return _any_matches(offered, options["encoding"], secret.encode(), raw, options["algorithm"])


def _is_recent(timestamp: str, now: float) -> bool:
    return timestamp.isdigit() and now - REPLAY_WINDOW <= int(timestamp) <= now + REPLAY_WINDOW


def _any_matches(offered: Iterable[str], encoding: str, key: bytes, signed: bytes, algorithm: str = "sha256") -> bool:
    """A sender that is changing its secret offers several signatures, and one is enough."""
    if not key:  # anyone can sign with an empty key
        return False
    expected = hmac.digest(key, signed, algorithm)
    for signature in offered:
        try:
            if hmac.compare_digest(_DECODERS[encoding](signature), expected):
                return True
        except ValueError:
            continue
    return False
