"""Functions whose result is not decided by their arguments."""

import hashlib
import secrets
import time
from decimal import Decimal
from uuid import UUID

from flows.language.expressions import kinds
from flows.language.functions.dates import instant_at
from flows.language.functions.declaration import Function
from flows.language.token import Token


def _uuid(token: Token) -> str:
    token.draws += 1
    digest = hashlib.sha256(f"{token.seed}\0{token.place}\0{token.draws}".encode()).digest()
    return str(UUID(bytes=digest[:16], version=4))


# fmt: off
CHANCE_FUNCTIONS = [
    Function(
        "uuid()", "A new UUID at each use. Every attempt of a message gets the same ones again.",
        "uuid() == uuid()", "false",
        _uuid, (), kinds.TEXT, reads_token=True,
    ),
    Function(
        "clock()", "The instant right now, which differs between attempts.",
        'clock() > "2020-01-01T00:00:00Z"', "true",
        lambda: instant_at(time.time()), (), kinds.INSTANT, effect="clock",
    ),
    Function(
        "random()", "A number with 15 decimals, from 0 up to but never 1, which differs between attempts.",
        "random() < 1", "true",
        lambda: Decimal(secrets.randbelow(10**15)).scaleb(-15), (), kinds.NUMBER, effect="random",
    ),
]
# fmt: on
