"""Finds lasting trouble, and keeps one row for each stretch of it."""
