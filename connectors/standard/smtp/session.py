"""A session with a mail server. Until the content goes out, a failure has sent nothing."""

import asyncio
from collections.abc import Sequence

from aiosmtplib import SMTP, SMTPException, SMTPResponseException

from connectors.bindings.base import Context
from connectors.clients import tls_failure
from connectors.wire import ActionFailed, AnswerLost, NeverSent, NotAllowed

_PORTS = {"starttls": 587, "implicit": 465, "none": 25}


async def connect(context: Context) -> "MailSession":
    fields = context.connection.fields
    client = SMTP(
        sock=await context.dial(fields["host"], fields.get("port", _PORTS[fields["tls"]])),
        hostname=fields["host"],
        username=fields.get("user"),
        password=context.connection.secrets.get("password"),
        use_tls=fields["tls"] == "implicit",
        start_tls=fields["tls"] == "starttls",
        tls_context=None if fields["tls"] == "none" else context.tls(),
        timeout=None,
    )
    try:
        await client.connect()
        if fields["tls"] == "starttls" and client.is_ehlo_or_helo_needed:
            await client.ehlo()  # Only an answer shows that the server has taken the client certificate.
    except SMTPResponseException as error:
        raise _refusal(error, NeverSent) from error
    except OSError as error:
        if fields["tls"] != "none":
            raise tls_failure(error) from error
        raise NeverSent("no session with the mail server could be opened", str(error)) from error
    except SMTPException as error:
        raise NotAllowed(f"the mail server lacks what the connection asks for: {error}") from error
    return MailSession(client)


class MailSession:
    def __init__(self, client: SMTP) -> None:
        self._client = client

    @property
    def usable(self) -> bool:
        return self._client.is_connected

    def close(self) -> None:
        self._client.close()

    async def send(self, sender: str, recipients: Sequence[str], content: bytes, context: Context) -> str:
        """To all or to none, so that trying again repeats it for nobody. Gives the server's last words."""
        client = self._client
        lost: type[NeverSent | AnswerLost] = NeverSent
        try:
            async with asyncio.timeout(context.seconds_left / 2):
                await client.mail(sender)
                for recipient in recipients:
                    await client.rcpt(recipient)
            await context.about_to_send()
            if client.is_connected:
                lost = AnswerLost
            return (await client.data(content)).message
        except SMTPResponseException as error:
            self.close()
            raise _refusal(error, lost) from error
        except OSError as error:
            raise lost("the mail server hung up, or fell silent", str(error)) from error


def _refusal(error: SMTPResponseException, lost: type[NeverSent | AnswerLost]) -> Exception:
    if not 400 <= error.code < 600:
        return lost("the mail server's answer made no sense", error.message)
    recipient = getattr(error, "recipient", "")
    return ActionFailed(str(error.code), " ".join(error.message.split()) + (f" (for {recipient})" if recipient else ""))
