"""The contract of a flow's SOAP door: its WSDL, and answers written to fit it."""
