class MessageError(Exception):
    """A body cannot be read or written. The text is for users: it names the cause and the place."""


class StylesheetError(MessageError):
    """A stylesheet cannot be used. `line` is in the main stylesheet, counted from 1."""

    def __init__(self, message: str, line: int = 1) -> None:
        super().__init__(message)
        self.line = line


class TransformError(MessageError):
    """A transform failed, or passed a limit."""


class NotXml(MessageError):
    """What a stylesheet was given is no XML document, which is not the stylesheet's fault."""
