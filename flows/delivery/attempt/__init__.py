"""One attempt at a message, from its first step to its commit."""
