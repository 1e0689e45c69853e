"""Writes a mail. Headers are encoded here, since the library would decode what looks like an encoded word in them."""

import mimetypes
import re
from datetime import UTC, datetime
from email import policy, utils
from email.header import Header
from email.message import EmailMessage, MIMEPart
from typing import NamedTuple
from urllib.parse import quote

from connectors.bindings.base import Input
from connectors.values import Value, text_of, to_json
from connectors.wire import NotAllowed

RECIPIENTS = ("to", "cc", "bcc")
_POLICY = policy.SMTP.clone(refold_source="none", cte_type="7bit")
_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"{_ATOM}(?:\.{_ATOM})*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*")
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]+")
_MEDIA_TYPE = re.compile(r"(?!multipart/|message/)([\w.+-]+)/([\w.+-]+)(?:; *charset=([\w-]+))?", re.ASCII | re.I)
# With its name, a header's line may have 998 characters.
_LONGEST_PLAIN = 900


class Mailbox(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        if not self.name:
            return self.address
        name = f'"{utils.quote(self.name)}"' if _is_plain(utils.quote(self.name)) else _encoded(self.name)
        return f"{name}\n <{self.address}>"


def mailboxes(key: str, given: Value) -> list[Mailbox]:
    """Each text is one address, or a name and one address in angle brackets. Raises NotAllowed."""
    return [_mailbox(key, text.strip()) for text in ([given] if isinstance(given, str) else given or ())]


def _mailbox(key: str, text: str) -> Mailbox:
    name, bracket, address = text[:-1].rpartition("<") if text.endswith(">") else ("", "", text)
    local, at, domain = address.strip().rpartition("@")
    address = local + at + _ascii_domain(domain)
    # `a@x, B <b@y>` is a list typed as text. Taken as a name, its first address would silently get nothing.
    if not _ADDRESS.fullmatch(address) or "=?" in address or (bracket and re.search(r"@[\w.-]+>? *[,;]", name)):
        raise NotAllowed(f"`{key}` takes one address in each text, as ann@example.org or Ann <ann@example.org>")
    name = _one_line(name).strip()
    return Mailbox(utils.unquote(name) if name.startswith('"') else name, address)


def _ascii_domain(domain: str) -> str:
    import idna

    try:
        return domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
    except idna.IDNAError:
        return ""


def envelope(input: Input) -> tuple[str, list[str]]:
    """The sender and the recipients. Raises NotAllowed for anything that would keep the mail from being written."""
    senders = mailboxes("from", input["from"])
    recipients = [each.address for key in RECIPIENTS for each in mailboxes(key, input.get(key))]
    if not senders:
        raise NotAllowed("neither the step nor the connection has a `from`")
    if not recipients:
        raise NotAllowed("the mail has no recipient")
    mailboxes("reply_to", input.get("reply_to"))
    for attachment in input.get("attachments", ()):
        _media_type(attachment)
    return senders[0].address, list(dict.fromkeys(recipients))


def compose(input: Input) -> tuple[str, bytes]:
    """The mail's id, and its bytes."""
    mail: MIMEPart = EmailMessage(_POLICY)
    if "html" in input and "text" not in input:
        mail.set_content(input["html"], "html")
    else:
        mail.set_content(input.get("text", ""))
        if "html" in input:
            mail.add_alternative(input["html"], "html")
    if input.get("attachments"):
        mail.make_mixed()
        for attachment in input["attachments"]:
            mail.attach(_attachment(attachment))
    for name, key in (("From", "from"), ("To", "to"), ("Cc", "cc"), ("Reply-To", "reply_to")):
        if found := mailboxes(key, input.get(key)):
            mail.set_raw(name, ",\n ".join(map(str, found)))
    message_id = utils.make_msgid(domain=mailboxes("from", input["from"])[0].address.rpartition("@")[2])
    mail.set_raw("Message-ID", message_id)
    mail.set_raw("Date", utils.format_datetime(datetime.now(UTC)))
    for name, value in {"Subject": input["subject"], **input.get("headers", {})}.items():
        if value is not None:
            text = _one_line(text_of(value, ""))
            mail.set_raw(name, text if _is_plain(text) else _encoded(text))
    return message_id, mail.as_bytes()


def _attachment(given: Input) -> MIMEPart:
    part, content, name = MIMEPart(_POLICY), given["content"], _one_line(given["name"])
    main, sub, charset = _media_type(given)
    if not isinstance(content, bytes):
        content = content.encode() if isinstance(content, str) else to_json(content)
        charset = "utf-8" if main == "text" else ""
    part.set_content(content, main, sub, params={"charset": charset} if charset else None)
    if re.fullmatch(r"[\w .()+-]+", name, re.ASCII):
        parameters = [f'filename="{name}"']
    else:
        pieces = [quote(name[start : start + 20], safe="") for start in range(0, len(name), 20)]
        pieces[0] = f"utf-8''{pieces[0]}"
        parameters = [f"filename*{index}*={piece}" for index, piece in enumerate(pieces)]
    part.set_raw("Content-Disposition", ";\n ".join(["attachment", *parameters]))
    return part


def _media_type(attachment: Input) -> tuple[str, ...]:
    guessed = mimetypes.types_map.get("." + attachment["name"].rpartition(".")[2].lower(), "")
    found = _MEDIA_TYPE.fullmatch(attachment.get("content_type", guessed))
    if not found and "content_type" in attachment:
        raise NotAllowed("an attachment's `content_type` is such as text/csv, and not a multipart or message type")
    return found.groups() if found else ("application", "octet-stream", "")


def _one_line(text: str) -> str:
    return _BREAKS.sub(" ", text)


def _is_plain(text: str) -> bool:
    return text.isascii() and "=?" not in text and len(text) <= _LONGEST_PLAIN


def _encoded(text: str) -> str:
    return Header(text, "utf-8", header_name="Reply-To").encode()
