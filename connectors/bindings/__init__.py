"""Implementations of manifests. `base` is the interface that every kind has."""
