"""What a format tells about itself, and what it is given. Whatever it cannot read or write raises MessageError."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import BinaryIO, Literal, NamedTuple, Protocol

from flows.message.tables import CsvOptions, Rows
from flows.message.text import text_of
from flows.message.values import Value

Masks = Callable[[bytes], bool]  # whether a name is masked


class Media(NamedTuple):
    name: str
    format: str
    charset: str | None
    boundary: str | None


@dataclass(frozen=True, slots=True)
class Options:
    """What a flow says about its bodies."""

    format: str | None = None
    charset: str | None = None
    csv: CsvOptions | None = None
    soap_fields: tuple[str, ...] = ()  # the top of a JSON Schema, which paths reach without naming the operation


class Found(NamedTuple):
    """A span to mask, and the values in it without their escapes."""

    start: int
    end: int
    values: Sequence[bytes] = ()


class Format(Protocol):
    """It is a protocol so that mypy refuses a subclass which leaves out an attribute that has no default."""

    name: str
    media_types: Sequence[str]  # `*+json` and `text/*` count only for a type that no format lists
    # "by name": the body spells its names. "by place": it does not, and only `find_masked` knows where they apply.
    # A pair of bytes: a body that begins with the one and holds the other is hidden whole, whatever its type.
    masking: Literal["by name", "by place"] | tuple[bytes, bytes]
    endings: Mapping[str, str] = {}  # of file names, each with its content type
    default_type: str = ""  # of a test's or a sample's body that names none, in a flow with this `format`
    is_table: bool = False  # `Table` sets it
    is_nameable: bool = True  # in a flow's `format`
    is_written: bool = True
    is_vague: bool = False  # senders put its types on any body, so a flow's `format` counts for more
    is_plain: bool = False  # it has no structure, so a flow can take any body for it
    is_json: bool = False  # it is UTF-8 by its standard and its values have types
    embeds_charset: bool = False  # in a declaration or in escapes, so that another charset needs it written anew

    @property
    def gives_text(self) -> bool:
        """Whether it has fields, and all of them are text until a schema converts them."""
        return not (self.is_plain or self.is_json)

    def read(self, raw: bytes, media: Media, options: Options) -> Value:
        """`media.charset` is the one that counts, wherever it was named."""

    def write(self, value: Value, media: Media, options: Options) -> str | bytes:
        """Text is then encoded in `media.charset`."""
        return text_of(value, f"a body of the type {media.name}")

    def find_masked(self, data: bytes, masks: Masks, options: Options) -> Iterable[Found]:
        """What the search of every body for the names of JSON, XML and URLs would miss. `data` may be malformed."""
        return ()


class ByRow(Format):
    """A format that `each: row` reads."""

    title = ""  # what to call such files, if not by `name`

    @abstractmethod
    def stream(self, file: BinaryIO, options: Options, max_size: int) -> Iterator[tuple[int, Value]]:
        """Each row with its number: an object, or the bytes of one in JSON."""


class Table(ByRow):
    """A whole body is a list of rows too. A schema may describe one row, and its failures name row and column."""

    is_table = True

    @abstractmethod
    def rows(self, raw: bytes, charset: str | None, options: Options) -> Rows: ...

    def read(self, raw: bytes, media: Media, options: Options) -> Value:
        return [row for _, row in self.rows(raw, media.charset, options)]
