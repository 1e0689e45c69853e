class MessageError(Exception):
    """A body cannot be read or written. The text is for users: it names the cause and the place."""
