"""Flows: their language, engine, delivery and doors."""
