"""The states of a stored message, and the changes between them."""
