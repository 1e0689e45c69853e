"""Finds credentials in what a far end says, and takes them out."""

from functools import lru_cache

from connectors.wire import Reply
from flows.message.masking import MASK, Masker, MaskRules

# A shorter secret may well be a word of the data, so in a successful answer it is not taken for an echo.
SHORTEST_IN_DATA = 8


class Scrubber:
    def __init__(self, secrets: tuple[str, ...]) -> None:
        self._rules = MaskRules((), secrets)
        self._wide = [secret.encode("utf-16-le")[:-1] for secret in secrets if len(secret) >= SHORTEST_IN_DATA]

    def data(self, data: bytes) -> bytes:
        if self._rules.quiet(data):
            return data
        for secret in self._wide if b"\0" in data else ():
            # Without its last byte, the spelling fits both byte orders.
            data = data.replace(secret, MASK.encode("utf-16-le")[:-1])
        return Masker(self._rules).without_secrets(data)

    def text(self, text: str) -> str:
        return self.data(text.encode(errors="replace")).decode(errors="replace")

    def reply(self, reply: Reply) -> Reply:
        headers = reply.headers
        if self._finds(_header_lines(reply)):
            headers = [(self.text(name), self.text(value)) for name, value in headers]
        return Reply(reply.status, headers, self.data(reply.body))

    def finds_in(self, reply: Reply) -> bool:
        return self._finds(_header_lines(reply)) or self._finds(reply.body)

    def _finds(self, data: bytes) -> bool:
        return self.data(data) != data


def _header_lines(reply: Reply) -> bytes:
    return "\n".join(map(": ".join, reply.headers)).encode()


@lru_cache(maxsize=1024)
def scrubber(secrets: tuple[str, ...], for_data: bool = False) -> Scrubber:
    shortest = SHORTEST_IN_DATA if for_data else 1
    return Scrubber(tuple(secret for secret in secrets if len(secret) >= shortest))
