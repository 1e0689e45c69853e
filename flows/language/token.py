"""The one state object that passes through every step, and is the scope of every expression."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from flows.message.body import Body
from flows.message.formats.form import gather
from flows.message.values import Value

Pairs = list[tuple[str, str]]


class Headers(dict[str, str]):
    """Headers by lower-case name. The lines of a repeated one are joined by commas; `lines` keeps them apart."""

    __slots__ = ("_pairs",)

    def __init__(self, pairs: Iterable[tuple[str, str]] = ()) -> None:
        self._pairs = [(name.lower(), value) for name, value in pairs]
        for name, value in self._pairs:
            earlier = dict.get(self, name)
            self[name] = value if earlier is None else f"{earlier}, {value}"

    def get(self, name: str, default: Any = None) -> Any:
        return dict.get(self, name.lower(), default)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and dict.__contains__(self, name.lower())

    def lines(self, name: str) -> list[str]:
        name = name.lower()
        return [value for key, value in self._pairs if key == name]


class RequestParts:
    """The incoming request without its credentials. Nothing is parsed until an expression reads it."""

    __slots__ = ("_headers", "_query", "header_pairs", "params", "query_string")

    def __init__(self, header_pairs: Pairs, query_string: str, params: dict[str, str]) -> None:
        self.header_pairs = header_pairs
        self.query_string = query_string
        self.params = params
        self._headers: Headers | None = None
        self._query: dict[str, Value] | None = None

    @property
    def headers(self) -> Headers:
        if self._headers is None:
            self._headers = Headers(self.header_pairs)
        return self._headers

    @property
    def query(self) -> dict[str, Value]:
        """As in a form, a repeated field is a list. Raises UnicodeDecodeError for escapes that are not UTF-8."""
        if self._query is None:
            self._query = gather(parse_qsl(self.query_string, keep_blank_values=True, errors="strict"))
        return self._query


EMPTY_REQUEST = RequestParts([], "", {})


class Response:
    """The answer to the last outbound call. Its headers are indexed only if an expression reads them."""

    __slots__ = ("_value", "header_pairs", "status")

    def __init__(self, status: int, header_pairs: Pairs) -> None:
        self.status = status
        self.header_pairs = header_pairs
        self._value: dict[str, Value] | None = None

    @property
    def value(self) -> dict[str, Value]:
        if self._value is None:
            self._value = {"status": self.status, "headers": Headers(self.header_pairs)}
        return self._value


class Token:
    """`started` (epoch seconds) is what now() gives; uuid() derives from `seed`, `place` and `draws`."""

    # An expression with `x => …` or `{% for %}` sets these before it runs: their parameters, and the items looped over.
    arguments: list[Value]
    visits: int

    def __init__(
        self,
        body: Body,
        request: RequestParts,
        ctx: dict[str, str],
        delivery: dict[str, Value],
        seed: str,
        started: float,
    ) -> None:
        self.body = body
        self.request = request
        self.ctx = ctx
        self.delivery = delivery
        self.seed = seed
        self.started = started
        self.assigns: dict[str, Value] = {}
        self.locals: dict[str, Value] = {}
        self.response: Response | None = None
        self.error: dict[str, Value] | None = None
        self.correlation: dict[str, Value] | None = None
        self.place = ""
        self.draws = 0

    def copy(self) -> "Token":
        """A token with assigns and locals of its own. The values in them are shared."""
        other = Token(self.body, self.request, self.ctx, self.delivery, self.seed, self.started)
        other.assigns = self.assigns.copy()
        other.locals = self.locals.copy()
        other.response = self.response
        other.error = self.error
        other.correlation = self.correlation
        other.place = self.place
        other.draws = self.draws
        return other
