"""What the shared cases need of a door. Each module in adapters/ has one subclass, named `Adapter`."""

from dataclasses import dataclass


@dataclass
class Told:
    """What the sender learns. `text` is all that it can read of the answer.

    `verdict` is delivered, rejected, failed, unauthorized, forbidden or too_large.
    """

    verdict: str
    text: str


class Door:
    """Sends messages to one flow, `orders`. A message is a dict of the text fields `id`, `note` and `password`."""

    name = ""  # As the journal names the door.
    frontmatter = ""  # Lines that open the door.
    files = {}  # Files that those lines name.
    root = "$"  # The path of the message's fields.
    server_command = ("run_all",)  # Starts one process that has this door, a worker and /readyz.

    def __init__(self, tenant, server):
        self.tenant = tenant
        self.server = server

    @classmethod
    def start(cls, installation):
        return installation.start(*cls.server_command)

    def send(self, message, key):
        """Send one message and wait for its end. `key` may be None."""
        raise NotImplementedError

    def close(self):
        """Let go of what `send` opened."""
