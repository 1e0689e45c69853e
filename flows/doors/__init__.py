"""Thin adapters from each protocol onto the gate and the intake."""
