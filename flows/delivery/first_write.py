"""Finds the write whose intent can ride on a new message's claim, which saves that message a commit."""

from flows.language.program import Program
from flows.language.steps import Assign, Compose, Condition, Ntd, Validate

_INSTANT_BLOCKS = (Validate, Condition, Compose, Ntd, Assign, type(None))


def first_write(program: Program) -> str | None:
    """The first step, if any, that is unsafe to repeat and that a message reaches straight from its claim.

    Nothing may wait or read before it: a crash there would put in doubt a write that had not begun. Its intent needs
    no digest, since only a person can clear it, whatever was sent.
    """
    if program.correlation_key is not None:
        return None
    for step in program.main:
        if step.when or step.correlation or step.kv_get or not isinstance(step.block, _INSTANT_BLOCKS):
            return None
        if step.endpoint or step.action or step.file:
            paged = step.endpoint is not None and step.endpoint.pages is not None
            return step.name if step.footprint().unsafe and not paged else None
        if step.next is not None or step.on_error != "halt_flow":
            return None
    return None
