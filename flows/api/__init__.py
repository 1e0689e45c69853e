"""The REST API. Importing this package loads nothing: see `routing`."""
