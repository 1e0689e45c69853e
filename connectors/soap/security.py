"""WS-Security for a request: a UsernameToken, and an X.509 signature. Both are added just before the wire."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import Any, Literal

from lxml import etree

from connectors.wire import NotAllowed
from flows.message import soap

_OASIS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
WSSE, WSU = f"{_OASIS}wssecurity-secext-1.0.xsd", f"{_OASIS}wssecurity-utility-1.0.xsd"
SIGNING_FIELDS = ("signing_key", "signing_certificate")
_PASSWORD = f"{_OASIS}username-token-profile-1.0#Password"
_BASE64 = f"{_OASIS}soap-message-security-1.0#Base64Binary"
_X509 = f"{_OASIS}x509-token-profile-1.0#X509v3"
_ID = f"{{{WSU}}}Id"
_LIFETIME = timedelta(minutes=5)


@dataclass(frozen=True, slots=True)
class Security:
    username_token: Literal["", "text", "digest"] = ""
    signature: bool = False

    def apply(self, raw: bytes, secrets: Mapping[str, str]) -> bytes:
        """Raises NotAllowed."""
        envelope = soap.read_envelope(raw, "text/xml")
        namespace = envelope.version.namespace
        header = envelope.root.find(f"{{{namespace}}}Header")
        if header is None:
            envelope.root.insert(0, header := etree.Element(f"{{{namespace}}}Header"))
        block = etree.SubElement(
            header, f"{{{WSSE}}}Security", {f"{{{namespace}}}mustUnderstand": "1"}, {"wsse": WSSE, "wsu": WSU}
        )
        now = datetime.now(UTC)
        if self.signature:
            stamp = _add(block, WSU, "Timestamp")
            _add(stamp, WSU, "Created", _instant(now))
            _add(stamp, WSU, "Expires", _instant(now + _LIFETIME))
        if self.username_token:
            try:
                self._add_token(block, secrets.get("username", ""), secrets.get("password", ""), _instant(now))
            except ValueError:
                raise NotAllowed("the connection's username or password holds a character that XML cannot") from None
        if self.signature:
            _sign(block, [envelope.body, *envelope.header_blocks[:-1], *block], secrets)
        return etree.tostring(envelope.root, encoding="UTF-8", xml_declaration=True)

    def _add_token(self, block: Any, username: str, password: str, created: str) -> None:
        token = _add(block, WSSE, "UsernameToken")
        _add(token, WSSE, "Username", username)
        if self.username_token == "text":
            _add(token, WSSE, "Password", password, Type=_PASSWORD + "Text")
            return
        nonce = os.urandom(16)
        digest = hashlib.sha1(nonce + created.encode() + password.encode()).digest()  # the profile allows no other
        _add(token, WSSE, "Password", b64encode(digest).decode(), Type=_PASSWORD + "Digest")
        _add(token, WSSE, "Nonce", b64encode(nonce).decode(), EncodingType=_BASE64)
        _add(token, WSU, "Created", created)


@cache
def why_no_signatures() -> str | None:
    try:
        import xmlsec  # noqa: F401
    except Exception as error:  # it also refuses to load beside an lxml that was built on another libxml2
        cause = "" if isinstance(error, ModuleNotFoundError) else f", which cannot be loaded ({error})"
        return f"signing needs the xmlsec extra{cause}: pip install 'farend[xmlsec]'"
    return None


def _sign(block: Any, signed: list[Any], secrets: Mapping[str, str]) -> None:
    if problem := why_no_signatures():
        raise NotAllowed(problem)
    import xmlsec

    key, certificate = _identity(*(secrets.get(name, "") for name in SIGNING_FIELDS))
    _add(block, WSSE, "BinarySecurityToken", certificate, ValueType=_X509, EncodingType=_BASE64).set(_ID, "certificate")
    signature = xmlsec.template.create(
        block, xmlsec.constants.TransformExclC14N, xmlsec.constants.TransformRsaSha256, ns="ds"
    )
    block.append(signature)
    context = xmlsec.SignatureContext()
    context.key = key
    for number, element in enumerate(signed):
        element.set(_ID, f"signed-{number}")
        context.register_id(element, "Id", WSU)
        reference = xmlsec.template.add_reference(signature, xmlsec.constants.TransformSha256, uri=f"#signed-{number}")
        xmlsec.template.add_transform(reference, xmlsec.constants.TransformExclC14N)
    context.sign(signature)
    pointer = _add(xmlsec.template.ensure_key_info(signature), WSSE, "SecurityTokenReference")
    _add(pointer, WSSE, "Reference", URI="#certificate", ValueType=_X509)


@lru_cache(maxsize=64)
def _identity(key_pem: str, certificate_pem: str) -> tuple[Any, str]:
    """The key, and the certificate in base64."""
    import xmlsec
    from cryptography import x509
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    try:
        key = serialization.load_pem_private_key(key_pem.encode(), None)
        certificate = x509.load_pem_x509_certificate(certificate_pem.encode())
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise NotAllowed("`signing_key` and `signing_certificate` must be PEM, the key without a passphrase") from None
    if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
        raise NotAllowed("`signing_key` must be the RSA key of `signing_certificate`")
    loaded = xmlsec.Key.from_memory(key_pem, xmlsec.constants.KeyDataFormatPem)
    encoded = b64encode(certificate.public_bytes(serialization.Encoding.DER)).decode()
    return loaded, encoded


def _add(parent: Any, namespace: str, name: str, text: str | None = None, **attributes: str) -> Any:
    element = etree.SubElement(parent, f"{{{namespace}}}{name}", attributes)
    element.text = text
    return element


def _instant(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
