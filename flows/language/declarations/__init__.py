"""Every key and block of a flow file, declared once. Parsing, the reference and the editors all follow these."""
