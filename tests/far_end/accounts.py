"""Connections for a tenant of the far-end tests, and a provider of OAuth tokens."""

import itertools
import threading
from urllib.parse import parse_qsl

from tests.far_end.receiver import Answer


def add_connection(tenant, connector, name, *options, secrets=None, settings=None, **rest):
    pairs = [("--secret", secrets or {}), ("--set", settings or {})]
    given = [part for option, values in pairs for key in values for part in (option, f"{key}={values[key]}")]
    result = tenant.installation.run("connection", "add", tenant.slug, connector, name, *options, *given, **rest)
    tenant.installation.settle()
    return result


def calling(connection="main", keys="", path="/orders", name="call"):
    return f"""
        flow: {name}
        effects: [http_egress]
        config: [RECEIVER]
        log_level: debug
        {keys}
        ## Step: send
        endpoint: "{{{{ ctx.RECEIVER }}}}{path}"
        connection: {connection}
        """


def form_of(request):
    return dict(parse_qsl(request.body.decode()))


class Provider:
    """Issues tokens at /token, each refresh token for one use, and lets only the newest access token into /orders."""

    def __init__(self, receiver, refresh="refresh-token-0", lifetime=3600, delay=0):
        self.access, self.refresh, self.lifetime, self.delay = None, refresh, lifetime, delay
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        receiver.answer(self.issue, path="/token")
        receiver.answer(self.guard, path="/orders")

    def issue(self, request):
        with self._lock:
            if form_of(request).get("refresh_token", self.refresh) != self.refresh:
                return Answer(400, {"error": "invalid_grant", "error_description": request.body.decode()})
            number = next(self._numbers)
            self.access, self.refresh = f"access-token-{number}", f"refresh-token-{number}"
            body = {"access_token": self.access, "refresh_token": self.refresh, "expires_in": self.lifetime}
            return Answer(200, body | {"token_type": "Bearer"}, delay=self.delay)

    def guard(self, request):
        given = request.header("authorization")
        return Answer() if given == f"Bearer {self.access}" else Answer(401, {"you_sent": given})
