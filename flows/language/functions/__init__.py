"""The functions that an expression may call."""
