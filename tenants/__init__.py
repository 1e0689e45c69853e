"""Tenants, their keys, config values and egress rules, and the gate."""
