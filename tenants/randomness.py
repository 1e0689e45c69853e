"""Random bytes for ids and nonces, drawn from the system in bulk.

Each call to the system's generator hands the interpreter to another thread, which costs far more than the call.
"""

import os

SIZE = 12
_DRAWN = 512
_pool: list[bytes] = []
os.register_at_fork(after_in_child=_pool.clear)


def twelve_bytes() -> bytes:
    try:
        return _pool.pop()
    except IndexError:
        drawn = os.urandom(SIZE * _DRAWN)
        _pool.extend([drawn[start : start + SIZE] for start in range(SIZE, len(drawn), SIZE)])
        return drawn[:SIZE]
