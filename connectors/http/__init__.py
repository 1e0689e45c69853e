"""The guarded HTTP client that flows call out through."""
