"""Expressions: text -> tree -> checks -> closures over a token."""
