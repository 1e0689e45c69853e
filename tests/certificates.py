"""Certificates for tests."""

from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa


def self_signed(host):
    """A certificate and its RSA key, as PEM text."""
    key, now = rsa.generate_private_key(65537, 2048), datetime.now(UTC)
    name, pem = x509.Name.from_rfc4514_string(f"CN={host}"), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), False)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


def issued(name, authority=None, expired=False):
    """A certificate and its key, as PEM text. Without an `authority`, which is such a pair, it is one."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, pem = x509.Name.from_rfc4514_string(f"CN={name}"), serialization.Encoding.PEM
    issuer = x509.load_pem_x509_certificate(authority[0].encode()).subject if authority else subject
    signer = serialization.load_pem_private_key(authority[1].encode(), None) if authority else key
    span = now - timedelta(2), now + timedelta(-1 if expired else 1)
    builder = x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number(), *span)
    builder = builder.add_extension(x509.BasicConstraints(not authority, None), True)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return builder.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), private.decode()
