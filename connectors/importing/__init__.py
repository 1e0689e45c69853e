"""Writes a manifest and a binding from an OpenAPI document, a WSDL or a proto, for a person to review."""
