"""TLS alerts that refuse a client certificate. A server that sends one has let no request in.

Under TLS 1.3 the client's handshake ends before the server has judged its certificate, so the alert comes in place of
the first answer.
"""

import asyncio
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress

from connectors.wire import NeverSent, Reply

_REFUSED = "the far end refused the client certificate (`client_cert`)"
_ALERTS = {
    "CERTIFICATE_REQUIRED": "the far end demands a client certificate (`client_cert`), and got none that it can use",
    "UNKNOWN_CA": f"{_REFUSED}: it does not know its authority",
    "CERTIFICATE_EXPIRED": f"{_REFUSED}: it has expired",
    "CERTIFICATE_REVOKED": f"{_REFUSED}: it has been revoked",
    "UNSUPPORTED_CERTIFICATE": f"{_REFUSED}: it is of the wrong kind",
    "DECRYPT_ERROR": f"{_REFUSED}: a signature does not verify",
    "ACCESS_DENIED": f"{_REFUSED}: it grants no access",
    "BAD_CERTIFICATE": f"{_REFUSED}, or the lack of one",
    "CERTIFICATE_UNKNOWN": f"{_REFUSED}, or the lack of one",
    "HANDSHAKE_FAILURE": "the TLS handshake failed; the far end may demand a client certificate (`client_cert`)",
}
REFUSED_BY_PAGE = _ALERTS["BAD_CERTIFICATE"]
_NGINX_PAGE = re.compile(rb"<title>400 (?:No required|The) SSL certificate").search
_UNREAD_BYTES = 2**16


def refused_certificate(error: BaseException | None) -> NeverSent | None:
    """What to raise if this error, or one that led to it, is such an alert."""
    for each in _tls_errors(error):
        if message := _ALERTS.get((getattr(each, "reason", None) or "").partition("_ALERT_")[2]):
            return NeverSent(message, str(each))
    return None


def is_refusal_page(reply: Reply) -> bool:
    """nginx sends no alert, and answers each request with this page."""
    return reply.status == 400 and _NGINX_PAGE(reply.body[:200]) is not None


def tls_failure(error: BaseException) -> NeverSent:
    """What to raise for a TLS connection that has ended before the login."""
    if refusal := refused_certificate(error):
        return refusal
    if any(_tls_errors(error)):
        return NeverSent("no TLS connection to the far end could be made", str(error))
    # Some servers hang up without an alert.
    problem = "the far end hung up before the login; it may want another client certificate (`client_cert`)"
    return NeverSent(problem, str(error))


def _tls_errors(error: BaseException | None) -> Iterator[ssl.SSLError]:
    while error is not None:
        if isinstance(error, ssl.SSLError):
            yield error
        error = error.__cause__


class UnreadAlert:
    """A transport whose write fails closes its socket unread. This second handle can still read the alert there."""

    def __init__(self, transport: asyncio.BaseTransport) -> None:
        self._tls = transport.get_extra_info("ssl_object")
        self._socket = transport.get_extra_info("socket").dup()

    def error(self, known: Exception | None) -> Exception | None:
        """Once the transport has ended: the alert if there is one, or else the `known` error. It closes the handle."""
        with self._socket, suppress(OSError):
            self._socket.setblocking(False)
            self._tls.incoming.write(self._socket.recv(_UNREAD_BYTES))
        try:
            self._tls.read()
        except OSError as error:
            if refused_certificate(error):
                return error
        return known

    def close(self) -> None:
        self._socket.close()
