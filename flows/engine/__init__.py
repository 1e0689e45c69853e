"""Runs a program over a token, and reaches the world only through a port."""
