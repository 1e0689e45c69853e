"""Keeps secrets out of the journal."""

from flows.message.masking.masker import Masker
from flows.message.masking.rules import MaskRules
from flows.message.masking.spans import MASK

__all__ = ["MASK", "MaskRules", "Masker"]
