"""The table of formats, and what a new entry in it gets without more code."""

import io
import re

import pytest

from connectors.files import reading
from connectors.files.offers import Watch
from flows.message.body import Body, ReadOptions
from flows.message.errors import MessageError
from flows.message.formats import FORMATS
from flows.message.formats.base import Found, Table
from flows.message.masking import Masker, MaskRules
from flows.message.media import media_of

CARDS = b"A1 4111222233\nB2 5500111122\n"


class Fixed(Table):
    """Its names are not in its bodies."""

    name, media_types, masking = "fixed", ("text/x-fixed+1",), "by place"

    def rows(self, raw, charset, options):
        return self.stream(io.BytesIO(raw), options, len(raw))

    def stream(self, file, options, max_size):
        return enumerate(({"id": line[:2].decode(), "card": line[3:13].decode()} for line in file), 1)

    def find_masked(self, data, masks, options):
        cards = re.finditer(rb"(?m)^...(.+)", data) if masks(b"card") else ()
        return (Found(*card.span(1), [card[1]]) for card in cards)


@pytest.fixture
def fixed(monkeypatch):
    monkeypatch.setitem(FORMATS, "fixed", Fixed())
    return ReadOptions("fixed")


def rows_in(name, content, options):
    return list(reading.rows(io.BytesIO(content), name, Watch("a", "b", None, options, 1000)))


def test_no_two_formats_claim_one_type_or_ending():
    claims = [claim for format in FORMATS.values() for claim in (*format.media_types, *format.endings)]
    assert len(claims) == len(set(claims))


@pytest.mark.parametrize("name", FORMATS)
def test_a_format_is_recognised_by_its_own_types(name):
    format = FORMATS[name]
    for content_type in filter(None, (*format.media_types, format.default_type)):
        assert media_of(content_type.replace("*", "some").upper()).format == name


@pytest.mark.parametrize(
    ("name", "format", "content"),
    [
        ("a.txt", None, b"\na\n1"),
        ("a.TSV", "json", b"\na\n1"),
        ("a.dat", "csv", b"\na\n1"),
        ("a.txt", "json", b'\n\n{"a":"1"}'),
        ("a.ndjson", "csv", b'\n\n{"a":"1"}'),
    ],
)
def test_the_name_and_then_the_flow_say_how_to_read_by_row(name, format, content):
    assert rows_in(name, content, ReadOptions(format)) == [(3, b'{"a":"1"}')]


@pytest.mark.parametrize("name", ["a.xml", "a.html", "a"])
def test_a_file_without_rows_is_told_which_have_them(name):
    with pytest.raises(MessageError, match=r"reads CSV, \.xlsx.* JSON Lines.* this name says none of them"):
        rows_in(name, b"a\n1", ReadOptions())


def test_a_new_format_is_read_whole_and_by_row(fixed):
    assert Body.of_bytes(CARDS, "text/plain", fixed).value[1] == {"id": "B2", "card": "5500111122"}
    assert rows_in("cards.txt", CARDS, fixed)[1] == (2, b'{"id":"B2","card":"5500111122"}')


def test_a_format_whose_bodies_show_no_names_is_masked_by_place(fixed):
    masker = Masker(MaskRules(["card"], options=fixed))
    assert masker.body(CARDS, "text/plain; charset=utf-8") == b"A1 ***\nB2 ***\n"
    assert masker.text("no such number: 5500111122") == "no such number: ***"


def test_the_journal_takes_no_shortcut_past_a_format_that_is_masked_by_place(fixed):
    assert MaskRules(["card"]).quiet(CARDS)
    assert not MaskRules(["card"], options=fixed).quiet(CARDS)
    assert not MaskRules(["card"]).quiet(b"Text/X-Fixed+1" + CARDS)
