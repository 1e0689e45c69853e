"""Calling a service that a WSDL describes."""
