"""A connector from an OpenAPI 3.0 or 3.1 document."""
