"""Calling a service that a proto describes."""
