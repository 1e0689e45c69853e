"""The SOAP door: /soap/TENANT/FLOW."""

PREFIX = "/soap/"
