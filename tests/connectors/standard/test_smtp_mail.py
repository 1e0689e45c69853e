import email
import email.policy
import re

from hypothesis import given
from hypothesis import strategies as st

from connectors.standard.smtp.mail import compose

PIECES = [
    "\r\n",
    "\n",
    "\x0b",
    "\u2028",
    "Bcc: e",
    "=?utf-8?q?=0A?=",
    "=?",
    "?=",
    '"',
    "\\",
    " ",
    "é",
    "🚚",
    "x" * 99,
    ";",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map(lambda pieces: f"a{''.join(pieces)}z")


@given(TEXTS)
def test_any_text_in_a_header_is_read_back_as_that_text_on_one_line(text):
    attachments = [{"name": text, "content": b""}]
    given = {
        "from": f"{text} <a@example.org>",
        "subject": text,
        "headers": {"X-Note": text},
        "attachments": attachments,
    }
    raw = compose(given)[1]
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    expected = re.sub("[\r\n\x0b\u2028]+", " ", text)
    assert mail["Subject"] == mail["X-Note"] == next(mail.iter_attachments()).get_filename() == expected
    assert [each.addr_spec for each in mail["From"].addresses] == ["a@example.org"]
    assert sorted(mail) == ["Content-Type", "Date", "From", "MIME-Version", "Message-ID", "Subject", "X-Note"]
    assert max(map(len, raw.split(b"\r\n"))) <= 998
