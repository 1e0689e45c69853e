"""The database as deliveries use it: many writes in one commit."""
