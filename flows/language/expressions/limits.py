"""The ceilings that keep one expression from taking a process's memory or time."""

from flows.language.expressions.errors import Unfit
from flows.language.token import Token

MAX_SOURCE = 200_000
MAX_DEPTH = 64
MAX_BLOCK_DEPTH = 16
MAX_TEXT = 256 * 1024 * 1024
MAX_VISITS = 10_000_000


def check_text_size(size: int) -> None:
    if size > MAX_TEXT:
        raise Unfit(f"the text would be longer than the limit of {MAX_TEXT:,} characters")


def visit(token: Token, count: int) -> None:
    """Count the items that a loop is about to run over, since loops within loops multiply."""
    token.visits += count
    if token.visits > MAX_VISITS:
        raise Unfit(f"its loops run over more than {MAX_VISITS:,} items in all; look items up with group_by()")
