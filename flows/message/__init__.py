"""Message bodies in every format."""
