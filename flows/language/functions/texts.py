"""Functions on text."""

from collections.abc import Callable
from functools import lru_cache

from flows.language.expressions import kinds
from flows.language.expressions.comparison import member
from flows.language.expressions.errors import Unfit
from flows.language.expressions.limits import check_text_size
from flows.language.expressions.values import as_text, single
from flows.language.functions.declaration import (
    ANYTHING,
    ITEMS,
    TEXT,
    WHOLE,
    Function,
    Parameter,
    Setting,
    from_text,
)
from flows.message.values import Value

MAX_WIDTH = 10_000


def _not_empty(text: str) -> str:
    if not text:
        raise Unfit("expected at least one character, found empty text")
    return text


def _join(values: list[Value], separator: str = "") -> str:
    texts = [as_text(value) for value in values]
    check_text_size(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


def _replace(text: str, old: str, new: str) -> str:
    if len(new) > len(old):
        check_text_size(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


def _contains(setting: Setting, whole: Value, part: Value) -> bool:
    return member(part, single(whole), setting.zone)


@lru_cache(maxsize=256)
def _searcher(pattern: str) -> Callable[[str], object]:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options).search
    except re2.error as error:
        # What follows the colon is a piece of the pattern, which may have come from the message.
        cause = error.args[0].decode(errors="replace").partition(":")[0]
        raise Unfit(f"not a valid pattern: {cause} (patterns are RE2: no look-around, no back-references)") from None


def _width(value: Value) -> int:
    width: int = WHOLE.convert(value)
    if not 0 <= width <= MAX_WIDTH:
        raise Unfit(f"expected a width from 0 to {MAX_WIDTH:,}")
    return width


def _one_character(text: str) -> str:
    if len(text) != 1:
        raise Unfit(f"expected one character, found {len(text)}")
    return text


_WRITTEN = Parameter(kinds.TEXT | kinds.NUMBER | kinds.BOOLEAN, as_text, str, is_written=True)

# fmt: off
TEXT_FUNCTIONS = [
    Function(
        "upper(text)", "The text in capitals.",
        'upper("Brașov")', '"BRAȘOV"',
        str.upper, (TEXT,), kinds.TEXT,
    ),
    Function(
        "lower(text)", "The text in small letters.",
        'lower("North-7")', '"north-7"',
        str.lower, (TEXT,), kinds.TEXT,
    ),
    Function(
        "trim(text)", "The text without white space at either end.",
        'trim("  M7 ")', '"M7"',
        str.strip, (TEXT,), kinds.TEXT,
    ),
    Function(
        "split(text, separator)", "The pieces between the separators. Empty text has none.",
        'split("a,b,,c", ",")', '["a", "b", "", "c"]',
        lambda text, separator: text.split(separator) if text else [], (TEXT, from_text(_not_empty)), kinds.LIST,
    ),
    Function(
        "join(list, separator?)", "The items as one text, each written as a template would write it.",
        'join(["a", 12.50], "; ")', '"a; 12.50"',
        _join, (ITEMS._replace(is_written=True), TEXT), kinds.TEXT,
    ),
    Function(
        "replace(text, old, new)", "The text with every `old` changed to `new`. Neither is a pattern.",
        'replace("1.234.567", ".", "")', '"1234567"',
        _replace, (TEXT, from_text(_not_empty), TEXT), kinds.TEXT,
    ),
    Function(
        "substring(text, start, end?)",
        "The characters from `start` up to, but without, `end`. The first is 0; a negative place counts from the end.",
        'substring("RO49AAAA", 2, 4)', '"49"',
        lambda text, start, end=None: text[start:end], (TEXT, WHOLE, WHOLE), kinds.TEXT,
    ),
    Function(
        "starts_with(text, start)", "Whether the text begins so. Null does not.",
        'starts_with("RO49", "RO")', "true",
        str.startswith, (TEXT, TEXT), kinds.BOOLEAN, for_null=False,
    ),
    Function(
        "ends_with(text, end)", "Whether the text ends so. Null does not.",
        'ends_with("rates.csv", ".xml")', "false",
        str.endswith, (TEXT, TEXT), kinds.BOOLEAN, for_null=False,
    ),
    Function(
        "contains(whole, part)",
        "Whether a text has this part, a list this item, or an object this key. An XML node counts as its text.",
        'contains("urgent: leak", "leak")', "true",
        _contains, (ANYTHING._replace(kinds=kinds.TEXT | kinds.LIST | kinds.OBJECT | kinds.NULL), ANYTHING),
        kinds.BOOLEAN, local=True,
    ),
    Function(
        "matches(text, pattern)",
        "Whether an RE2 pattern is found anywhere in the text; `^` and `$` pin it to the ends. Null does not match.",
        r'matches("M-204", "^M-\d+$")', "true",
        lambda text, search: search(text) is not None, (TEXT, from_text(_searcher)), kinds.BOOLEAN, for_null=False,
    ),
    Function(
        "pad_left(value, width, character?)",
        "The value as text, filled on the left with spaces, or with `character`. A longer one is not cut.",
        'pad_left(42, 5, "0")', '"00042"',
        str.rjust, (_WRITTEN, Parameter(kinds.NUMBER, _width), from_text(_one_character)), kinds.TEXT,
    ),
    Function(
        "string(value)", "A number, a boolean or an XML node as text.",
        "string(12.50)", '"12.50"',
        str, (_WRITTEN,), kinds.TEXT,
    ),
]
# fmt: on
