"""Which names and values a flow masks."""

import re
from collections.abc import Callable, Iterable
from functools import cache, lru_cache

import re2

from flows.message.body import DEFAULT_OPTIONS, ReadOptions
from flows.message.formats import FORMATS
from flows.message.masking.escapes import ANY_BREAK, to_bytes, unescape
from flows.message.masking.known import LONGEST_MATCHED, KnownValues, spellings

COMMON_ENDINGS = (
    *("password", "passwd", "passphrase", "token", "secret", "authorization", "cookie"),
    *("apikey", "accesskey", "privatekey", "secretkey"),
)
COMMON_WORDS = {"password", "passwords", "secret", "secrets"}
COMMON_NAMES = ("tokens", "cookies", "apikeys")
# WS-Security's wrapper of a user's name and password. The password inside it is masked.
_HARMLESS = "usernametoken"

_LONGEST_NAME = 400
_IGNORED = str.maketrans("\N{KELVIN SIGN}", "?", "-_. +")  # that sign's lower case is a plain k
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PATH_MARKS = re.compile(r"[.:\[\]@]")
_PLAIN_RUN = re.compile(rb"[A-Za-z0-9]+")

HIDDEN_WHOLE = [(each, *each.masking) for each in FORMATS.values() if isinstance(each.masking, tuple)]
_BETWEEN_LETTERS = rb"(?:[-_. +]|%20)*"
_NOT_ASCII = rb"[\x80-\xff\x1b]|\\u|%[89a-f]"
# After any of these a name or a secret could be spelled in a way that its plain letters would not show.
_DISGUISES = (
    rb"(?:%|\\u00)(?:2[35bde]|3[0-9]|[46][1-9a-f]|[57][0-9a]|5[cf])|\\u0020",
    rb"#x?[0-9a-f]+(?:;|%3b|\\u003b)",
    rb"[ -~]\x00[ -~]\x00[ -~]",  # three plain characters in UTF-16
    *(re2.escape(sign) for _, _, sign in HIDDEN_WHOLE),
)
_USER_IN_URL = rb"(?::|%3a|\\u003a)(?:\\*/|%2f|\\u002f){2}(?:[^/\s\x22]*)(?:@|%40|\\u0040)"


def _fold(name: str) -> str:
    return name.strip().translate(_IGNORED).lower()


def _longest_plain_run(data: bytes) -> bytes:
    return max(_PLAIN_RUN.findall(data), key=len, default=b"")


class MaskedNames:
    """The common names are always among them."""

    def __init__(self, names: Iterable[str]) -> None:
        # Someone who writes a path, `customer.email`, means its last name.
        self._names = {_fold(part) for name in names for part in (name, name.rpartition(".")[2])} - {""}
        self._names.update(COMMON_NAMES)
        self.masks = lru_cache(maxsize=1024)(self._masks)

    def _masks(self, name: str) -> bool:
        """Whether a name is masked. So is a path with such a name in it: `user[password]`, `wsse:Password`."""
        parts = [_fold(part) for part in {name, *_PATH_MARKS.split(name)}]
        return (
            not self._names.isdisjoint(parts)
            or any(
                part.rstrip("0123456789").endswith(COMMON_ENDINGS) and not part.endswith(_HARMLESS) for part in parts
            )
            or any(word.lower() in COMMON_WORDS for word in _WORDS.findall(name))
        )


class MaskRules(MaskedNames):
    """Built once for a flow."""

    def __init__(
        self, names: Iterable[str] = (), secrets: Iterable[str] = (), options: ReadOptions = DEFAULT_OPTIONS
    ) -> None:
        super().__init__(names)
        self.options = options
        self.codecs = frozenset({"cp1252", "utf-8"})  # what a far end may echo a value in, whatever it declares
        self.secrets = [to_bytes(secret) for secret in secrets]
        self.quiet_text = lru_cache(maxsize=256)(lambda text: self.quiet(to_bytes(text)))
        self.format_of = lru_cache(maxsize=64)(lambda content_type: FORMATS[options.format_of(content_type)])
        self.masks_spelled = cache(self._masks_spelled)
        spelled = {each for secret in self.secrets for each in spellings(secret, self.codecs)}
        self.known = KnownValues(spelled)
        self._signs = self._compile_signs(spelled)

    def _masks_spelled(self, codec: str) -> Callable[[bytes], bool]:
        """The same test for a name as a body spells it: in a charset, and perhaps with escapes."""

        @lru_cache(maxsize=1024)
        def masks(name: bytes) -> bool:
            plain = unescape(name)
            return any(self._masks(plain.decode(each, "replace")) for each in {codec, "utf-8"})

        return lambda name: masks(name[-_LONGEST_NAME:])

    def _compile_signs(self, spelled: set[bytes]) -> re2.Set:
        """Every spelling of a name or a secret shows its longest run of letters and digits, or a disguise."""
        signs = {*_DISGUISES, _USER_IN_URL}
        names = [_longest_plain_run(to_bytes(name))[:24] for name in (*self._names, *COMMON_ENDINGS)]
        values = [_longest_plain_run(each[:LONGEST_MATCHED])[:16] for each in spelled]
        signs.update((ANY_BREAK + b"*").join(bytes([letter]) for letter in run) for run in values)
        signs.update(_BETWEEN_LETTERS.join(bytes([letter]) for letter in run) for run in names if run)
        for name in self._names:
            if not _PLAIN_RUN.search(to_bytes(name)):
                signs.add(b"" if name.isascii() else _NOT_ASCII)
        if min(map(len, names + values)) < 3:  # too short for the sign of UTF-16
            signs.add(rb"\x00")
        for format in FORMATS.values():
            if format.masking == "by place":  # only the flow's `format` or a content type in the row shows it
                types = [""] if format.name == self.options.format else format.media_types
                signs.update(re2.escape(each.strip("*").encode()) for each in types)
        options = re2.Options()
        options.encoding, options.case_sensitive, options.log_errors = re2.Options.Encoding.LATIN1, False, False
        options.max_mem = max(options.max_mem, len(signs) * 16_384)
        patterns = re2.Set.SearchSet(options)
        # A search that runs out of memory reports no match at all. The first pattern tells that from a quiet text.
        patterns.Add(rb"\z")
        patterns.Add(b"|".join(sorted(signs)))
        patterns.Compile()
        return patterns

    def quiet(self, data: bytes) -> bool:
        """True only if `data` holds no masked name and no secret. False may be a false alarm."""
        return self._signs.Match(data) == [0]
